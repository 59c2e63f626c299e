"""Seeded plants for teaching, whose equations can be revealed afterwards."""

import random
import re
from collections.abc import Sequence
from dataclasses import dataclass
from math import copysign

from plantfit.emulator.plant import Plant
from plantfit.errors import PlantfitError


@dataclass(frozen=True)
class Mystery:
    plant: Plant
    equation: str
    parameters: dict[str, float]


def reveal(name: str) -> Mystery:
    """The truth about the emulated plant with the `name` "mystery-N", for checking a fit.

    It is one of five kinds, on the generic rig, and the same on every computer.

    Returns:
        A `Mystery`: the `plant`, its `equation`, and its `parameters`, in seconds and rad/s.

    >>> print(plantfit.reveal("mystery-7").equation)
    tau y' + y = gain u(t - dead_time)
    """
    numbered = re.fullmatch(r"mystery-(\d{1,9})", name)
    if not numbered:
        raise PlantfitError(
            f"{name!r} is not a mystery plant. Those are numbered, as in mystery-7."
        )
    draw = random.Random(int(numbered[1])).random  # Python promises to keep this sequence.

    def between(low: float, high: float) -> float:
        return float(f"{low * (high / low) ** draw():.3g}")

    kind = int(5 * draw())
    gain, slow = between(0.6, 2.5), between(0.2, 0.8)
    dead_time = round(between(0.03, 0.2), 2) if kind in (1, 2) else 0.0
    dead_zone = between(0.2, 0.5) if kind == 4 else 0.0
    values = {"gain": gain}
    if kind == 3:
        frequency, damping = between(4, 12), between(0.15, 0.6)
        equation = "y'' + 2 damping frequency y' + frequency^2 y = frequency^2 gain u"
        values |= {"frequency": frequency, "damping": damping}
        stiffness, friction = frequency**2, 2 * damping * frequency
    elif kind == 2:
        quick = between(0.04, 0.12)
        equation = "(tau1 s + 1) (tau2 s + 1) y = gain u(t - dead_time)"
        values |= {"tau1": slow, "tau2": quick, "dead_time": dead_time}
        stiffness, friction = 1 / (slow * quick), 1 / slow + 1 / quick
    else:
        acting = {0: "u", 1: "u(t - dead_time)", 4: "sign(u) max(|u| - dead_zone, 0)"}[kind]
        equation = f"tau y' + y = gain {acting}"
        extras = {"dead_time": dead_time, "dead_zone": dead_zone}
        values |= {"tau": slow} | {name: value for name, value in extras.items() if value}

    def derivative(x: Sequence[float], u: float) -> Sequence[float]:
        goal = gain * copysign(max(abs(u) - dead_zone, 0.0), u)
        if len(x) == 1:
            return ((goal - x[0]) / slow,)
        return x[1], stiffness * (goal - x[0]) - friction * x[1]

    initial = (0.0,) * (2 if kind in (2, 3) else 1)
    plant = Plant(derivative, initial, step=0.01, dead_time=dead_time, noise=0.005)
    return Mystery(plant, equation, values)
