"""Record, fit, design and run on seeded random plants behind the emulated board.

python tools/benchmarks/random_plants.py [--plants 100] [--seed 0] [--signal multisine]
"""

import argparse
from collections import Counter
from collections.abc import Sequence
from math import copysign
from typing import Any

import numpy as np
from emulated_truth import true_run
from scipy import signal

import plantfit
from plantfit.control.metrics import step_metrics
from plantfit.emulator.plant import Plant
from plantfit.errors import RigError

LATE_BY, OVERSHOOT = 1.15, 2.0
SIGNALS: dict[str, dict[str, Any]] = {
    "multisine": {},  # The generic rig's own experiment
    "multilevel": {"amplitude": 2, "hold": "200ms"},
}


def random_plant(seed: int) -> tuple[Plant, str, float, float]:
    """A plant for the generic rig, its description, and a settling time and step to ask of it."""
    rng = np.random.default_rng(seed)

    def between(low: float, high: float) -> float:
        return float(np.exp(rng.uniform(np.log(low), np.log(high))))

    slow, gain = between(0.15, 1.0), between(0.7, 2.0) * rng.choice([1, 1, 1, -1])
    kind = rng.choice(["lags", "resonant", "integrating"], p=[0.5, 0.25, 0.25])
    if kind == "resonant":
        below = [(slow / 2) ** 2, between(0.1, 0.7) * slow, 1]
    elif kind == "integrating":
        below, gain = [slow / 2, 1, 0], gain / 2
    else:
        below = [slow, 1]
    for _ in range(rng.integers(3 if kind == "lags" else 2)):
        below = np.polymul(below, [slow * between(0.1, 0.6), 1]).tolist()
    zero = slow * between(0.1, 0.6) if len(below) > 2 and rng.random() < 0.35 else 0
    delay = slow * between(0.05, 0.8) if rng.random() < 0.5 else 0
    dead = between(0.1, 0.5) if rng.random() < 0.3 else 0
    a, b, c, _ = signal.tf2ss(np.trim_zeros([-gain * zero, gain], "f"), below)
    top, reading = a[0].tolist(), c[0].tolist()

    def derivative(x: Sequence[float], u: float) -> list[float]:
        acting = copysign(max(abs(u) - dead, 0.0), u)
        return [acting + sum(k * state for k, state in zip(top, x, strict=True)), *x[:-1]]

    def output(x: Sequence[float]) -> float:
        return float(sum(k * state for k, state in zip(reading, x, strict=True)))

    plant = Plant(derivative, (0.0,) * len(b), output, 0.01, delay, noise=between(0.002, 0.02))
    traits = {"zero": zero, "delay": delay, "dead zone": dead, "noise": plant.noise}
    text = f"{kind}, order {len(b)}, {slow:.2f} s"
    text += "".join(f", {name} {value:.2g}" for name, value in traits.items() if value)
    return plant, text, delay + 2 * zero + slow * between(2.5, 5), 1.0


def trial(seed: int, shape: str = "multisine") -> tuple[str, str]:
    """The verdict ("met", "refused", "missed" or "unstable"), and what it rests on."""
    plant, text, settling, size = random_plant(seed)
    with plantfit.connect(plant) as board:
        try:
            record = plantfit.record(board, signal=shape, seed=seed + 1, **SIGNALS[shape])
            controller = plantfit.design(plantfit.fit(record), settling=settling, step=size)
        except plantfit.PlantfitError as error:
            return "refused", f"{text}: {error}"
        try:
            run = true_run(board, controller, setpoint=[size, 2 * size], every=4 * settling)
        except plantfit.FaultError as error:
            return "unstable", f"{text}: {error}"
        except RigError as error:  # The recording may lie far from these setpoints.
            return "refused", f"{text}: {error}"
    step = step_metrics(run)[-1]
    took = (step.settling or np.inf) / settling
    text += f": settling x {took:.2f}, overshoot {step.overshoot:.1f}%"
    if abs(run.y[-len(run) // 8 :] - step.target).max() > 0.2 * size:
        return "unstable", text
    return "met" if took <= LATE_BY and step.overshoot < OVERSHOOT else "missed", text


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--plants", type=int, default=100)
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--signal", choices=SIGNALS, default="multisine")
    options, verdicts = parser.parse_args(), Counter[str]()
    for seed in range(options.seed, options.seed + options.plants):
        verdict, text = trial(seed, options.signal)
        verdicts[verdict] += 1
        print(f"{seed:4} {verdict:8} {text}", flush=True)
    print(", ".join(f"{verdicts[v]} {v}" for v in ("met", "refused", "missed", "unstable")))


if __name__ == "__main__":
    main()
