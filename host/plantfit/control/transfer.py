"""Transfer functions in delta = z - 1, which keeps slow poles apart however short the period.

Frequencies and rates here are in radians a tick, and polynomials start with the constant term.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import TypeAlias

import numpy as np
from numpy.polynomial import polynomial
from numpy.typing import ArrayLike, NDArray

from plantfit.arrays import Complexes, Floats
from plantfit.models.transfer import monic

Coefficients: TypeAlias = tuple[float, ...]

_DEADBEAT = 1e-9


@dataclass(frozen=True)
class Transfer:
    """numerator(delta) / denominator(delta), `lag` ticks late. The denominator is monic."""

    numerator: Coefficients
    denominator: Coefficients
    lag: int = 0

    @property
    def order(self) -> int:
        return len(self.denominator) - 1

    @cached_property
    def poles(self) -> Complexes:
        return roots(self.denominator)

    @cached_property
    def zeros(self) -> Complexes:
        return roots(self.numerator)

    def parts(self, frequencies: Floats) -> tuple[Complexes, Complexes]:
        """The numerator, with the lag, and the denominator on the unit circle."""
        delta = np.expm1(1j * frequencies)
        late = np.exp(-1j * self.lag * frequencies)
        above = polynomial.polyval(delta, self.numerator) * late
        return above, np.asarray(polynomial.polyval(delta, self.denominator), dtype=complex)

    def response(self, frequencies: Floats) -> Complexes:
        above, below = self.parts(frequencies)
        return above / below

    def step(self, ticks: int, stride: int = 1) -> Floats:
        """Every `stride`th value of the step response, leaving out the lag."""
        n, rate = self.order, abs(self.denominator[0]) ** (1 / self.order)
        scale = rate ** np.arange(n + 1)
        # The state is the input and its filtered differences, each scaled to be near one.
        move = np.eye(n + 1)
        move[: n - 1, 1:n] += rate * np.eye(n - 1)
        top = np.append(-np.array(self.denominator[:n]) * scale[:n], self.denominator[0])
        move[n - 1] += top / scale[n - 1]
        above = np.pad(self.numerator, (0, n + 1 - len(self.numerator)))
        reading = np.append(above[:n] * scale[:n], 0) + above[n] * top
        move, states = np.linalg.matrix_power(move, stride), np.eye(n + 1)[:, n:]
        while states.shape[1] < ticks / stride:
            states, move = np.hstack([states, move @ states]), move @ move
        response: Floats = reading @ states[:, : -(-ticks // stride)] / self.denominator[0]
        return response


def coefficients(values: ArrayLike) -> Coefficients:
    return tuple(np.real(np.asarray(values)).astype(float).tolist())


def roots(poly: Sequence[float]) -> Complexes:
    return np.asarray(np.roots(poly[::-1]), dtype=complex)


def unit_gain(zeros: ArrayLike) -> Floats:
    """The polynomial with these roots that is one at rest."""
    poly = monic(zeros)
    return poly / float(poly[0])


def continuous(deltas: ArrayLike) -> Complexes:
    """The s-plane roots, in radians a tick, that sample to these."""
    z = 1 + np.asarray(deltas, dtype=complex)
    return np.log(np.where(abs(z) < _DEADBEAT, _DEADBEAT, z))


def sampled(rates: ArrayLike) -> Complexes:
    deltas: Complexes = np.expm1(np.asarray(rates, dtype=complex))
    return deltas


def damping(deltas: ArrayLike) -> Floats:
    """The damping ratio of each root: one for a lag, and negative outside the unit circle."""
    s = continuous(deltas)
    ratio: Floats = -s.real / np.maximum(abs(s), 1e-300)
    return ratio


def damped(deltas: Complexes, least: float) -> Complexes:
    """The same roots at the same frequencies, with at least this damping ratio."""
    s = continuous(deltas)
    turned = abs(s) * (-least + 1j * np.sign(s.imag) * np.sqrt(1 - least**2))
    moved = sampled(np.where(deltas.imag == 0, -abs(s), turned))
    return np.where(damping(deltas) < least, moved, deltas)


def cancellable(zeros: Complexes) -> NDArray[np.bool_]:
    """Cancelling any other zero would make the drive ring or run away."""
    return (damping(zeros) > 0.6) & (zeros.real > -1)


def flat_form(a: Floats, b: Floats, c: Floats, lag: int) -> tuple[Transfer, Floats]:
    """The transfer function of delta x = a x + b u, y = c x, and the basis that it implies.

    Column j of the basis is the state's part in the jth difference of u / denominator.
    """
    denominator = monic(np.linalg.eigvals(a))
    columns = [b]
    for coefficient in denominator[-2:0:-1]:
        columns.append(a @ columns[-1] + coefficient * b)
    basis = np.column_stack(columns[::-1])
    numerator = c @ basis
    numerator[abs(numerator) < 1e-14 * (abs(c) @ abs(basis))] = 0
    trimmed = polynomial.polytrim(numerator)
    return Transfer(coefficients(trimmed), coefficients(denominator), lag), basis
