"""Poles and zeros in the delta operator, delta = z - 1, as a design moves and cancels them.

Frequencies and rates here are in radians a tick, and polynomials start with the constant term.
"""

import math

import numpy as np
from numpy.polynomial import polynomial
from numpy.typing import ArrayLike, NDArray

from plantfit.arrays import Complexes, Floats
from plantfit.models.transfer import Coefficients as Coefficients
from plantfit.models.transfer import Transfer as Transfer
from plantfit.models.transfer import coefficients as coefficients
from plantfit.models.transfer import monic
from plantfit.models.transfer import roots as roots

_DEADBEAT = 1e-9
_LONGEST = 1e6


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


def time_to_move(plant: Transfer, distance: float) -> float:
    """Ticks until a unit step has gone that far or, if it never does, half as far as it will."""
    settles = (continuous(plant.poles).real < -1e-9).all()
    if settles:
        distance = min(distance, abs(plant.numerator[0] / plant.denominator[0]) / 2)
    ticks = 16
    while True:
        stride = max(1, ticks // 200)
        moved = plant.step(ticks, stride) * math.copysign(1, plant.numerator[0]) >= distance
        if moved.any() or ticks > _LONGEST:
            return float(moved.argmax() * stride if moved.any() else ticks)
        ticks *= 2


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
