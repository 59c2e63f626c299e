"""What the user asks of a controller, and the ranges that follow from the model."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from plantfit.control.inverse import Inverse
from plantfit.control.transfer import Coefficients, Transfer, coefficients, continuous, roots
from plantfit.errors import DesignError
from plantfit.models.model import Model

type Range = tuple[float, float]

_MOST_OVERSHOOT = 50
_FARTHEST_REACH = 20
_STANDS_STILL = 1e-7
_SPARE = 0.1  # Of an unstable plant's reach, at each end


@dataclass(frozen=True)
class Specification:
    """With every default filled in. The unit of time is the second, and overshoot is in percent.

    `step` is the size of the setpoint step on which settling and overshoot are checked.
    """

    settling: float
    overshoot: float
    step: float
    limits: Range
    setpoints: Range
    reference: tuple[Coefficients, Coefficients] | None = None
    rate_limit: float | None = None
    feedback: float | None = None
    adapt: bool = False
    trip: float | None = None

    def __post_init__(self) -> None:
        if not (self.settling >= 0 and self.step >= 0):
            raise DesignError("The settling time and the step must not be negative.")


@dataclass(frozen=True)
class Extent:
    """`reach` is what the drive can hold, and is None where it can hold any output."""

    data: Range
    reach: Range | None

    @property
    def working(self) -> Range:
        """An encoder counts from zero at power-up, wherever its data lay."""
        ends = (*self.data, *(self.reach or (0.0,)))
        return min(ends), max(ends)


def find_extent(model: Model, inverse: Inverse, limits: Range) -> Extent:
    data = model.output_range
    if data is None or not span(data):
        numerator, denominator = inverse.plant.numerator, inverse.plant.denominator
        # With no data to go by: what the input range holds or, failing that, moves in 100 ticks.
        moved = abs(inverse.plant.response(np.array([0.01]))[0]) * span(model.input_range)
        if abs(denominator[0]) * moved * 1e9 > abs(numerator[0]) * span(model.input_range):
            gain, idle = numerator[0] / denominator[0], inverse.at_rest(0.0)[0]
            low, high = sorted(gain * (u - idle) for u in model.input_range)
            data = low, high
        else:
            data = model.d - moved, model.d + moved
    effective = inverse.effective(limits)
    seen = np.linspace(data[0], data[1], 80)
    outputs = np.union1d(np.linspace(*widened(data, _FARTHEST_REACH), 83), seen)
    holds = np.array([inverse.at_rest(output)[0] for output in outputs.tolist()])
    room = np.minimum(holds - effective[0], effective[1] - holds)
    held = np.flatnonzero(room >= 0)
    if len(held) == len(outputs):
        return Extent(data, None)
    if not len(held):
        raise DesignError(
            f"A drive between {limits[0]:g} and {limits[1]:g} cannot hold the output still "
            f"anywhere near the data; that takes about {np.median(holds):.3g}. Widen the limits."
        )

    def edge(inside: int, outside: int) -> float:
        if not 0 <= outside < len(outputs):
            return float(outputs[inside])
        return float(np.interp(0, room[[outside, inside]], outputs[[outside, inside]]))

    return Extent(data, (edge(held[0], held[0] - 1), edge(held[-1], held[-1] + 1)))


def recoverable(setpoints: Range, plant: Transfer, reach: Range | None) -> Range:
    """An unstable plant needs drive to spare: at the end of its reach, nothing brings it back."""
    if reach is None or not (continuous(plant.poles).real > _STANDS_STILL).any():
        return setpoints
    low, high = widened(reach, -_SPARE)
    if setpoints[0] >= high or setpoints[1] <= low:
        raise DesignError(
            f"This plant is unstable, and the drive can bring it back only from {low:.4g} to "
            f"{high:.4g}. Give setpoints in that range, or wider limits."
        )
    return max(setpoints[0], low), min(setpoints[1], high)


def span(ends: Range) -> float:
    return ends[1] - ends[0]


def widened(ends: Range, spans: float) -> Range:
    return ends[0] - spans * span(ends), ends[1] + spans * span(ends)


def checked_range(name: str, ends: Sequence[float]) -> Range:
    if np.shape(ends) != (2,) or not -math.inf < ends[0] < ends[1] < math.inf:
        raise DesignError(f"The {name} must be two finite numbers, the lower first, not {ends}.")
    return float(ends[0]), float(ends[1])


def check_positive(**values: float | None) -> None:
    for name, value in values.items():
        if value is not None and not 0 < value < math.inf:
            raise DesignError(f"`{name}` must be a finite number above zero, not {value}.")


def check_overshoot(overshoot: float | None) -> None:
    if overshoot is not None and not 0 <= overshoot <= _MOST_OVERSHOOT:
        raise DesignError(f"Give the overshoot in percent, from 0 to {_MOST_OVERSHOOT}.")


def checked_reference(reference: Sequence[Sequence[float]]) -> tuple[Coefficients, Coefficients]:
    """The numerator and denominator in s, highest power first."""
    try:
        above, below = (np.trim_zeros(np.array(p, dtype=float, ndmin=1), "f") for p in reference)
    except TypeError, ValueError:
        raise DesignError("Give the reference model as (numerator, denominator) in s.") from None
    if not 0 < len(above) < len(below) <= 9 or not np.isfinite([*above, *below]).all():
        raise DesignError(
            "The reference model needs more poles than zeros, and at most eight: give finite "
            "coefficients in s, highest power first."
        )
    poles = roots(coefficients(below[::-1]))
    if (poles.real >= -0.01 * abs(poles)).any():
        raise DesignError("The reference model does not settle. Give one with damped poles.")
    if not math.isclose(above[-1], below[-1], rel_tol=0.01):
        raise DesignError(
            f"The reference model's gain is {above[-1] / below[-1]:.4g}, so it would not end at "
            "the setpoint. Make the last coefficients of its numerator and denominator equal."
        )
    return coefficients(above), coefficients(below)
