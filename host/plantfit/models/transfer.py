"""Transfer functions in the delta operator, delta = z - 1.

A pole near z = 1 is then a small number that keeps all its digits, and an integrator is an exact
zero. Frequencies and rates are in radians a tick, and polynomials start with the constant term.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from numpy.polynomial import polynomial
from numpy.typing import ArrayLike

from plantfit.arrays import Complexes, Floats
from plantfit.models.state_space import StateSpace, only_region, require_siso

type Coefficients = tuple[float, ...]


@dataclass(frozen=True)
class Transfer:
    """numerator(delta) / denominator(delta), `lag` ticks late. The denominator is monic."""

    numerator: Coefficients
    denominator: Coefficients
    lag: int = 0

    @property
    def order(self) -> int:
        return len(self.denominator) - 1

    @property
    def integrators(self) -> int:
        return int(np.flatnonzero(self.denominator)[0])

    @property
    def gain(self) -> float:
        """The static gain or, with integrators, the gain to the output's change in one sample."""
        return self.numerator[0] / self.denominator[self.integrators]

    @property
    def padded(self) -> Floats:
        """The numerator, as long as the denominator: its last entry is the direct term."""
        return np.pad(self.numerator, (0, self.order + 1 - len(self.numerator)))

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
        above = np.asarray(polynomial.polyval(delta, self.numerator) * late, dtype=complex)
        return above, np.asarray(polynomial.polyval(delta, self.denominator), dtype=complex)

    def response(self, frequencies: Floats) -> Complexes:
        above, below = self.parts(frequencies)
        return above / below

    def step(self, ticks: int, stride: int = 1) -> Floats:
        """Every `stride`th value of the step response, leaving out the lag."""
        n, rate = self.order, max(abs(self.denominator[0]) ** (1 / self.order), 1 / ticks)
        scale = rate ** np.arange(n + 1)
        # The state is the input and its filtered differences, each scaled to be near one.
        move = np.eye(n + 1)
        move[: n - 1, 1:n] += rate * np.eye(n - 1)
        top = np.append(-np.array(self.denominator[:n]) * scale[:n], scale[n])
        move[n - 1] += top / scale[n - 1]
        above = self.padded
        reading = np.append(above[:n] * scale[:n], 0) + above[n] * top
        move, states = np.linalg.matrix_power(move, stride), np.eye(n + 1)[:, n:]
        while states.shape[1] < ticks / stride:
            states, move = np.hstack([states, move @ states]), move @ move
        response: Floats = reading @ states[:, : -(-ticks // stride)] / scale[n]
        return response


def coefficients(values: ArrayLike) -> Coefficients:
    return tuple(np.real(np.asarray(values)).astype(float).tolist())


def roots(poly: Sequence[float]) -> Complexes:
    return np.asarray(np.roots(poly[::-1]), dtype=complex)


def shifted(coefficients: ArrayLike, by: float) -> Floats:
    """p(x + by) from p(x): `by` = 1 takes a polynomial in z to one in delta; -1 undoes it."""
    result = np.array(coefficients, dtype=float)
    for done in range(len(result) - 1):
        for i in range(len(result) - 2, done - 1, -1):
            result[i] += by * result[i + 1]
    return result


def monic(roots: ArrayLike) -> Floats:
    """The real polynomial with these roots, lowest power first."""
    return np.array(np.atleast_1d(np.poly(np.asarray(roots))).real[::-1], dtype=float)


def transfer_of(model: StateSpace) -> Transfer:
    """The transfer function of a linear single loop."""
    region = only_region(model)
    require_siso(model, "a transfer function", "Pick a pair with model.channel(input, output).")
    a = monic(np.linalg.eigvals(region.A))
    b = numerator_of(a, region.A, region.B, model.C, model.D)
    return Transfer(coefficients(b), coefficients(a), model.input_lag)


def zero_order_hold(A: Floats, B: Floats) -> tuple[Floats, Floats]:
    """A and B in increment form, for dx/dt = A x + B u with u held and time counted in samples."""
    from scipy.linalg import expm

    n = len(A)
    # The integral of exp(A t) gives exp(A) - 1 with no subtraction, which would lose slow poles.
    integral = expm(np.block([[A, np.eye(n)], [np.zeros((n, 2 * n))]]))[:n, n:]
    return integral @ A, integral @ B


def discretised(numerator: Floats, denominator: Floats) -> Transfer:
    """The zero-order-hold equivalent of equally long polynomials in s, with time in samples."""
    n = len(denominator) - 1
    A = np.eye(n, k=1)
    A[-1] = -denominator[:n]
    a = monic(np.expm1(polynomial.polyroots(denominator)))
    a[: np.flatnonzero(denominator)[0]] = 0
    C = numerator[:n] - numerator[n] * denominator[:n]
    b = numerator_of(a, *zero_order_hold(A, np.eye(n)[-1]), C, numerator[n])
    return Transfer(coefficients(b), coefficients(a))


def numerator_of(denominator: Floats, A: Floats, B: Floats, C: Floats, D: float) -> Floats:
    """Of C (sI - A)^-1 B + D, whose `denominator` is the characteristic polynomial of A."""
    markov = [D]
    for _ in C:
        markov.append(float(C @ B))
        B = A @ B
    return np.convolve(denominator[::-1], markov)[: len(denominator)][::-1].astype(float)
