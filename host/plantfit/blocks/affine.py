"""Signals, and affine expressions of them."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass

type Expression = "Affine" | "Signal" | float


class _Arithmetic:
    __array_ufunc__ = None  # A numpy scalar on the left must defer to the methods below.

    def as_affine(self) -> Affine:
        raise NotImplementedError

    def __add__(self, other: Expression) -> Affine:
        left, right = self.as_affine(), affine(other)
        terms = dict(left.terms)
        for signal, coefficient in right.terms.items():
            terms[signal] = terms.get(signal, 0.0) + coefficient
        return Affine({s: c for s, c in terms.items() if c}, left.constant + right.constant)

    def __mul__(self, factor: float) -> Affine:
        own, factor = self.as_affine(), float(factor)
        terms = {s: c * factor for s, c in own.terms.items() if factor}
        return Affine(terms, own.constant * factor)

    __radd__ = __add__
    __rmul__ = __mul__

    def __neg__(self) -> Affine:
        return self * -1

    def __sub__(self, other: Expression) -> Affine:
        return self + -affine(other)

    def __rsub__(self, other: Expression) -> Affine:
        return -self + other

    def __truediv__(self, divisor: float) -> Affine:
        return self * (1 / divisor)


@dataclass(frozen=True, eq=False)
class Signal(_Arithmetic):
    """A value that lasts from tick to tick and never leaves [low, high].

    A result outside that range is clamped or, if `fault` is a fault code, ends the run.
    """

    name: str
    low: float
    high: float
    initial: float = 0.0
    fault: int = 0

    def as_affine(self) -> Affine:
        return Affine({self: 1.0}, 0.0)

    def clamp(self, value: float) -> float:
        return min(self.high, max(self.low, value))


@dataclass(frozen=True, eq=False)
class Affine(_Arithmetic):
    terms: Mapping[Signal, float]
    constant: float

    def as_affine(self) -> Affine:
        return self

    def value(self, values: Mapping[Signal, float]) -> float:
        total = self.constant
        for signal, coefficient in self.terms.items():
            total += coefficient * values[signal]
        return total

    def bounds(self) -> tuple[float, float]:
        """The least and the greatest value while every signal is in its range."""
        ends = [sorted((c * s.low, c * s.high)) for s, c in self.terms.items()]
        return self.constant + sum(e[0] for e in ends), self.constant + sum(e[1] for e in ends)


def affine(expression: Expression) -> Affine:
    if isinstance(expression, _Arithmetic):
        return expression.as_affine()
    return Affine({}, float(expression))


def dot(coefficients: Iterable[float], expressions: Iterable[Expression]) -> Affine:
    products = (affine(e) * c for c, e in zip(coefficients, expressions, strict=True))
    return sum(products, affine(0.0))
