"""Chooses the integers that stand for signals and rows, such that no sum can leave int32."""

import math
from collections.abc import Mapping
from dataclasses import dataclass
from fractions import Fraction
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from plantfit.arrays import Floats
from plantfit.blocks.affine import Signal
from plantfit.blocks.lowering import Row
from plantfit.errors import TableError
from plantfit_wire import layout

_GRID = 1 << 10  # An origin is a multiple of this many steps, so coarse rows can still give zero.
_CARRY_FROM = 10  # A state that moves by less than 2^-10 of its range a tick keeps its remainder.
_MOST_SHIFT = 28


class Slot(NamedTuple):
    """Where a signal is stored, and how: value = origin + scale * word, with 0 <= word <= span."""

    place: int
    origin: float
    scale: float
    span: int

    @classmethod
    def of(cls, signal: Signal, place: int) -> Slot:
        """Scales are powers of two, so that copies and differences are exact."""
        width = (signal.high - signal.low) or abs(signal.low) or 1.0
        if not 1e-30 < width < 1e30:
            raise TableError(
                f"The range of {signal.name!r}, {signal.low:g} to {signal.high:g}, cannot be "
                "scaled. Check the model's stability and units."
            )
        scale = 2.0 ** math.ceil(math.log2(width / layout.FULL_SCALE))
        origin = min(math.ceil(signal.low / (scale * _GRID)) * scale * _GRID, signal.high)
        return cls(place, origin, scale, int((signal.high - origin) / scale))

    @property
    def high(self) -> float:
        return self.origin + self.scale * self.span

    def word(self, value: float) -> int:
        return round(min(self.span, max(0.0, (value - self.origin) / self.scale)))

    def words(self, values: Floats) -> NDArray[np.int32]:
        steps = (values - self.origin) / self.scale
        return np.rint(np.clip(steps, 0, self.span, out=steps), out=steps).astype(np.int32)

    def value(self, word: int) -> float:
        return self.origin + self.scale * word


class Term(NamedTuple):
    source: Slot
    mantissa: int
    shift: int

    def at(self, word: int) -> int:
        """What the kernel's two half products come to."""
        return (word * self.mantissa) >> (15 + self.shift)


@dataclass(frozen=True)
class ScaledRow:
    """word = clamp((base >> base_shift) + ((constant + terms) >> down), 0, span >> up) << up"""

    constant: int
    base: int
    base_shift: int
    terms: list[Term]
    down: int
    up: int
    carries: bool


def rounded(coefficient: float) -> float:
    """The nearest value with a mantissa that the kernel can hold."""
    fraction, exponent = math.frexp(coefficient)
    return math.ldexp(round(fraction * layout.MANTISSA_BIAS) / layout.MANTISSA_BIAS, exponent)


def scale_row(operation: Row, slots: Mapping[Signal, Slot], precise: bool) -> ScaledRow:
    """The finest scaling of a row that cannot overflow. `precise` spends a second term a signal."""
    target, row = operation.target, operation.value
    goal, terms = slots[target], dict(row.terms)
    base, factor = _base(operation.stands_for or target, terms, slots)
    if base:
        terms[base] -= factor
    parts = [(slots[s], rounded(c)) for s, c in terms.items()]
    if precise:
        parts += [(slots[s], rounded(c - rounded(c))) for s, c in terms.items()]

    # Rounding a coefficient must not move the row where its signals are at rest.
    anchors = {slots[s]: slots[s].word(0.0) for s in row.terms}
    at_anchors = Fraction(row.constant) - Fraction(goal.origin)
    for signal, coefficient in row.terms.items():
        at_anchors += Fraction(coefficient) * Fraction(slots[signal].value(anchors[slots[signal]]))
    base_step = factor * slots[base].scale if base else 0.0
    if base:
        at_anchors -= Fraction(base_step) * anchors[slots[base]]

    least_up = max(0, round(math.log2(base_step / goal.scale))) if base else 0
    steepest = max((abs(c) * slot.scale for slot, c in parts), default=0.0)
    for exponent in range(least_up - _MOST_SHIFT, _MOST_SHIFT + 1):
        unit = goal.scale * 2.0**exponent
        if steepest >= 2 * unit:
            continue
        up = max(least_up, exponent)
        down = up - exponent
        scaled = [t for slot, c in parts if (t := _term(slot, c * slot.scale / unit)).mantissa]
        own = not operation.mixed and base is (operation.stands_for or target)
        carries = own and down >= _CARRY_FROM and bool(scaled or at_anchors)
        constant = round(at_anchors / Fraction(unit)) - sum(t.at(anchors[t.source]) for t in scaled)
        # Every partial sum is the row with its other signals at word 0, so these two bound all.
        ends = [term.at(term.source.span) for term in scaled]
        lowest = constant + sum(end for end in ends if end < 0)
        highest = constant + sum(end for end in ends if end > 0) + (1 << down)
        if lowest >= -layout.FULL_SCALE and highest <= layout.FULL_SCALE:
            shift = round(math.log2(goal.scale * 2**up / base_step)) if base else 0
            half = 0 if carries else (1 << down) >> 1
            place = slots[base].place if base else layout.ZERO
            return ScaledRow(constant + half, place, min(shift, 31), scaled, down, up, carries)
    raise TableError(
        f"{target.name!r} is the small difference of terms too large for 32 bits. "
        "Lower the model's order, or sample less often."
    )


def _base(
    target: Signal, terms: Mapping[Signal, float], slots: Mapping[Signal, Slot]
) -> tuple[Signal | None, float]:
    """A signal that the row can take by a shift alone: exact, and cheaper than a term."""
    if target in terms:
        return target, 1.0  # The rest is the increment, which must keep all its digits.
    exact = [s for s, c in terms.items() if math.frexp(c)[0] == 0.5]
    best = max(exact, key=lambda s: terms[s] * slots[s].scale, default=None)
    return best, terms[best] if best else 0.0


def _term(source: Slot, gain: float) -> Term:
    shift = min(31, max(0, 1 - math.frexp(gain)[1]))
    mantissa = round(gain * 2.0 ** (15 + shift))
    return Term(
        source, max(1 - layout.MANTISSA_BIAS, min(layout.MANTISSA_BIAS - 1, mantissa)), shift
    )
