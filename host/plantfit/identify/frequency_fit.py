"""A transfer function through a measured frequency response, by its relative error.

A fit in time weighs the largest motions, and may miss a small resonance that decides a loop's
stability. Frequencies are in radians a tick.
"""

import math

import numpy as np
from numpy.polynomial import polynomial

from plantfit.arrays import Complexes, Floats
from plantfit.models.transfer import Transfer, coefficients

_HIGHEST_ORDER = 5
_LEAST_ERROR = 0.03  # Of the response: no linear model of a real plant comes nearer.
_ROUNDS = 12
_PRICE = 4.0  # Of a coefficient, in the log likelihood


def misfit(modelled: Complexes, response: Complexes, error: Floats) -> float:
    """The RMS difference, in standard errors."""
    return float(np.sqrt(np.mean(abs(modelled - response) ** 2 / _variance(response, error))))


def _variance(response: Complexes, error: Floats) -> Floats:
    return np.asarray(error**2 + (_LEAST_ERROR * abs(response)) ** 2)


def fit_response(
    frequencies: Floats, response: Complexes, error: Floats, stiffness: float, longest_lag: int
) -> Transfer | None:
    """`stiffness` is the steady input for a unit of output, which no tone shows; 0 integrates."""
    lags = np.unique(np.geomspace(1, longest_lag + 2, 8).round().astype(int)) - 1
    best, least = None, math.inf
    for order in range(1, _HIGHEST_ORDER + 1):
        for zeros in range(order):
            for lag in lags.tolist():
                early = response * np.exp(1j * lag * frequencies)
                found = _rational(frequencies, early, error, stiffness, order, zeros)
                found = Transfer(found.numerator, found.denominator, lag)
                miss = misfit(found.response(frequencies), response, error)
                cost = 2 * len(response) * math.log(max(miss, 0.5)) + _PRICE * (order + zeros)
                # Only a negative stiffness explains an unstable pole.
                unstable = np.sum(abs(1 + found.poles) > 1 + 1e-9)
                if cost < least and unstable <= (stiffness * found.numerator[0] < 0):
                    best, least = found, cost
    return best


def _rational(
    frequencies: Floats,
    response: Complexes,
    error: Floats,
    stiffness: float,
    order: int,
    zeros: int,
) -> Transfer:
    """Sanathanan and Koerner's iteration. The numerator is one at rest."""
    delta, rate = np.expm1(1j * frequencies), float(np.exp(np.log(frequencies).mean()))
    powers = (delta[:, None] / rate) ** np.arange(1, order + 1)
    columns = np.hstack([response[:, None] * powers, -powers[:, :zeros]])
    target, spread = 1 - stiffness * response, np.sqrt(_variance(response, error))
    below = 1 / np.maximum(abs(response), error)
    for _ in range(_ROUNDS):
        weighted = np.column_stack([columns, target]) / (abs(below) * spread)[:, None]
        system = np.vstack([weighted.real, weighted.imag])
        sizes = np.linalg.norm(system[:, :-1], axis=0)
        solution = np.linalg.lstsq(system[:, :-1] / sizes, system[:, -1])[0] / sizes
        denominator = np.append(stiffness, solution[:order] / rate ** np.arange(1, order + 1))
        below = polynomial.polyval(delta, denominator)
    numerator = np.append(1, solution[order:] / rate ** np.arange(1, zeros + 1))
    above, below = numerator / denominator[-1], denominator / denominator[-1]
    return Transfer(coefficients(above), coefficients(below))
