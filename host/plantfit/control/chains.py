"""Filters on the board, as chains of integrators: a value, and its differences from tick to tick.

At rest every difference is zero, so no rounding of a coefficient can change a filter's gain.
"""

from collections.abc import Sequence

import numpy as np
from numpy.polynomial import polynomial

from plantfit.blocks.affine import Affine, Expression, Signal, affine, dot
from plantfit.blocks.program import Program
from plantfit.control.specification import Range, span, widened
from plantfit.control.transfer import Transfer, coefficients, continuous, roots

_NEGLIGIBLE = 1e-9


def chain(
    program: Program, name: str, poly: Sequence[float], within: Range, swing: float
) -> list[Signal]:
    """States for the poles of `poly`, with room for an input that moves by `swing` either way."""
    if len(poly) == 1:
        return []
    rates = abs(continuous(roots(poly)))
    frequencies = np.append(np.geomspace(rates.min() / 10, np.pi, 100), np.minimum(rates, np.pi))
    size = abs(Transfer((poly[0],), tuple(poly)).response(frequencies))
    states = [program.signal(name, *within)]
    for order in range(1, len(poly) - 1):
        most = 2 * swing * float((size * abs(np.expm1(1j * frequencies)) ** order).max())
        states.append(program.signal(f"{name} difference {order}", -most, most))
    return states


def advanced(states: Sequence[Signal], last_change: Expression) -> dict[Signal, Affine]:
    changes = [*states[1:], last_change]
    return {state: state + change for state, change in zip(states, changes, strict=True)}


def pole_placing_input(poly: Sequence[float], states: Sequence[Signal], gap: Expression) -> Affine:
    """The last state's change that gives the chain the poles of `poly`."""
    return affine(gap) * poly[0] - dot(poly[1:-1], states[1:])


class Filter:
    """Any transfer function with this stable, monic denominator, of one source."""

    def __init__(self, program: Program, name: str, poly: Sequence[float], source: Signal) -> None:
        self._poly, self._source, ends = poly, source, (source.low, source.high)
        self.states = chain(program, name, poly, widened(ends, 0.5), span(ends))

    def advance(self) -> dict[Signal, Affine]:
        if not self.states:
            return {}
        return advanced(
            self.states, pole_placing_input(self._poly, self.states, self._source - self.states[0])
        )

    def output(self, numerator: Sequence[float]) -> Affine:
        direct, rest = map(coefficients, polynomial.polydiv(numerator, self._poly))
        total = self._source * direct[0]
        if self.states:
            total += dot(rest, self.states[: len(rest)]) / self._poly[0]
        return total


def pruned(expression: Affine, scale: float) -> Affine:
    """Without the terms that are only the design's rounding error beside `scale`."""
    least = _NEGLIGIBLE * scale
    terms = {s: c for s, c in expression.terms.items() if abs(c) * max(-s.low, s.high) > least}
    return Affine(terms, expression.constant if abs(expression.constant) > least else 0.0)
