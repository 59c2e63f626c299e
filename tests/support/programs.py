"""Seeded random programs that use every kind of step."""

import numpy as np

from plantfit.blocks.affine import dot
from plantfit.blocks.excitations import TAPS
from plantfit.blocks.program import Play, Program
from plantfit.models.tree import Split


def random_program(seed, hard=True):
    """Ranges span twelve decades, and rows are strong enough to hit their clamps."""
    random = np.random.default_rng(seed)
    program = Program(0.001)

    def port(name):
        size, shift = 10 ** random.uniform(-6, 6), random.choice([0, 0.5, 1, 3])
        return program.port(name, size * (shift - 1), size * (shift + 1), size * shift)

    signals = [port(name) for name in ("measured", "setpoint", "drive", "a", "b", "c", "d")]

    def unit(signal):
        return (signal - (signal.low + signal.high) / 2) / ((signal.high - signal.low) / 2)

    def mixture(strength):
        chosen = random.choice(len(signals), random.integers(1, 5), replace=False)
        sizes = (
            strength * random.normal(size=len(chosen)) * 10 ** random.uniform(-4, 0, len(chosen))
        )
        return dot(sizes, [unit(signals[i]) for i in chosen])

    def row(target):
        half = (target.high - target.low) / 2
        start = target if random.random() < 0.5 else target.low + half
        return start + mixture(random.choice([1e-4, 1, 8])) * half

    def tree(depth):
        if depth == 0 or random.random() < 0.2:
            return {target: row(target) for target in signals[2:] if random.random() < 0.6}
        on = mixture(1)
        low, high = on.bounds()
        width = (high - low) * random.choice([0, 0.3, 2] if hard else [0.3, 2])
        return Split(on, random.uniform(low, high), width, tree(depth - 1), tree(depth - 1))

    left, right = (program.let(name, unit(signals[i]) * 3.3) for name, i in (("l", 0), ("r", 3)))
    played = program.signal("played", -1, 1)
    levels = tuple(random.uniform(-1, 1, 4))
    program.steps.append(Play(played, levels, 2, TAPS[seed % 5] * (seed % 2), seed % 2))
    signals += [
        program.product("product", left, right),
        program.delay("late", signals[1], 3),
        played,
    ]
    made = signals[7:]
    del signals[7:]
    program.set({signals[6]: signals[6] * 0.5 + row(signals[6]) * 0.5 + dot([1e-9] * 3, made)})
    for _ in range(3):
        program.set(tree(3))
    for name, signal in zip(("product", "late", "played"), made, strict=True):
        program.ports[name] = signal
    return program
