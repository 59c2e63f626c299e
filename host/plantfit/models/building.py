"""Models from transfer functions."""

from typing import Any, Literal

import numpy as np
from numpy.polynomial import polynomial as poly
from numpy.typing import ArrayLike

from plantfit.arrays import Floats
from plantfit.errors import PlantfitError
from plantfit.models.model import Model, Region
from plantfit.models.transfer import Transfer, coefficients, discretised, shifted
from plantfit.units import seconds

# Past this order, binomial coefficients cost more digits than the delta operator saves.
_HIGHEST_DELTA_ORDER = 8


def from_transfer(transfer: Transfer, period: float, offset: float = 0.0, **fields: Any) -> Model:
    """denominator y = numerator u + offset. The states are y and its scaled differences."""
    a, b, n = np.array(transfer.denominator), transfer.padded, transfer.order
    markov = np.zeros(n + 1)
    for i in range(n + 1):
        markov[i] = b[n - i] - a[n - i : n] @ markov[:i]
    A = np.eye(n, k=1)
    A[-1] = 0.0 - a[:n]
    rates = np.sort(np.abs(poly.polyroots(a[transfer.integrators :])))
    rates = np.concatenate([np.full(transfer.integrators, rates[0] if len(rates) else 1), rates])
    size = np.cumprod(np.concatenate([[1], rates[:-1]]))
    region = Region(A * size / size[:, None], markov[1:] / size, np.eye(n)[-1] * offset / size)
    return Model(period, region, np.eye(n)[0], float(markov[0]), input_lag=transfer.lag, **fields)


def from_discrete(
    b: ArrayLike, a: ArrayLike, period: float | str, offset: float = 0.0, **fields: Any
) -> Model:
    """The model a0 y(k) + a1 y(k-1) + ... = b0 u(k) + b1 u(k-1) + ... + offset.

    Args:
        b: [b0, b1, ...]. Leading zeros are the delay.
        a: [a0, a1, ...].
        period: Seconds between samples, or text such as "10ms".
        offset: The constant term, in the output's unit.
        fields: Further fields of the `Model`, such as `input_range`.

    Returns:
        A linear `Model`.

    >>> model = plantfit.from_discrete([0, 0, 0.5], [1, -0.9], "10ms")
    >>> round(model.gain(), 9), model.delay
    (5.0, 2)
    """
    top, bottom = _checked(b, "b"), _checked(a, "a")
    if bottom[0] == 0:
        raise PlantfitError("The denominator's first coefficient must not be zero.")
    lag = max(int(np.flatnonzero(top)[0]) - 1, 0)
    top, offset, bottom = top[lag:] / bottom[0], offset / bottom[0], bottom / bottom[0]
    n = max(len(top), len(bottom), 2) - 1
    top, bottom = (np.append(p, np.zeros(n + 1 - len(p))) for p in (top, bottom))
    if n > _HIGHEST_DELTA_ORDER:
        A = np.eye(n, k=1) - np.eye(n)
        A[:, 0] -= bottom[1:]
        region = Region(A, top[1:] - bottom[1:] * top[0], np.eye(n)[0] * offset)
        return Model(seconds(period), region, np.eye(n)[0], float(top[0]), input_lag=lag, **fields)
    denominator = shifted(bottom[::-1], 1)
    denominator[np.maximum.accumulate(np.abs(denominator)) < 4e-16 * np.abs(bottom).sum()] = 0
    transfer = Transfer(coefficients(shifted(top[::-1], 1)), coefficients(denominator), lag)
    return from_transfer(transfer, seconds(period), offset, **fields)


def from_continuous(
    numerator: ArrayLike,
    denominator: ArrayLike,
    period: float | str,
    dead_time: float = 0.0,
    **fields: Any,
) -> Model:
    """The exact model of numerator(s) / denominator(s) behind a zero-order hold.

    Args:
        numerator: Coefficients, from the highest power of s, with s in 1/seconds.
        denominator: Likewise.
        period: Seconds between samples, or text such as "10ms".
        dead_time: Seconds, rounded to whole periods.
        fields: Further fields of the `Model`, such as `input_range`.

    Returns:
        A linear `Model`.

    >>> heater = plantfit.from_continuous([0.9], [60, 1], period=0.5, dead_time=4)
    >>> round(heater.physical()["time_constant"].value, 6), heater.input_lag
    (60.0, 8)
    """
    top, bottom = _checked(numerator, "numerator", "f"), _checked(denominator, "denominator", "f")
    if len(bottom) < max(len(top), 2) or dead_time < 0:
        raise PlantfitError("A plant needs a pole, no more zeros than poles, and dead_time >= 0.")
    step = seconds(period)
    powers = step ** np.arange(len(bottom), dtype=float)[::-1] / bottom[0]
    top = np.pad(top[::-1], (0, len(bottom) - len(top)))
    transfer = discretised(top * powers, bottom[::-1] * powers)
    delayed = Transfer(transfer.numerator, transfer.denominator, round(dead_time / step))
    return from_transfer(delayed, step, **fields)


def mass_spring_damper(m: float, c: float, k: float, period: float | str) -> Model:
    """The exact sampled model of m y'' + c y' + k y = u, whatever its damping."""
    if not m > 0:
        raise PlantfitError("The mass must be above zero.")
    return from_continuous([1], [m, c, k], period)


def _checked(given: ArrayLike, name: str, trim: Literal["f", "b"] = "b") -> Floats:
    values = np.atleast_1d(np.asarray(given, dtype=float))
    if values.ndim != 1 or not np.isfinite(values).all() or not values.any():
        raise PlantfitError(f"`{name}` must be a list of finite coefficients, not all zero.")
    used = np.flatnonzero(values)
    return values[used[0] :] if trim == "f" else values[: used[-1] + 1]
