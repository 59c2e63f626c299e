"""Transfer functions, to and from the one model.

Polynomials here are in the increment q = z - 1, lowest power first. A pole near z = 1 is then a
small number that keeps all its digits, and an integrator is an exact zero.
"""

import math
from dataclasses import dataclass
from typing import Any, Literal

import numpy as np
from numpy.polynomial import polynomial as poly
from numpy.typing import ArrayLike

from plantfit.arrays import Floats
from plantfit.errors import PlantfitError
from plantfit.models.model import Model, Region
from plantfit.units import seconds

# Past this order, binomial coefficients cost more digits than the increment saves.
_HIGHEST_INCREMENT_ORDER = 8


@dataclass(frozen=True, eq=False)
class Transfer:
    """denominator(q) y(k) = numerator(q) u(k - lag) + constant.

    The denominator is monic, and the numerator is as long: its last entry is the direct term.
    """

    numerator: Floats
    denominator: Floats
    constant: float = 0.0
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
        return float(self.numerator[0] / self.denominator[self.integrators])

    def coefficients(self) -> tuple[Floats, Floats]:
        """(b, a) in powers of 1/z, as scipy.signal.lfilter takes them."""
        b, a = (shifted(p, -1)[::-1] for p in (self.numerator, self.denominator))
        return np.concatenate([np.zeros(self.lag), b]), a

    def model(self, period: float, **fields: Any) -> Model:
        """The model whose states are the output and its scaled successive increments."""
        a, b, n = self.denominator, self.numerator, self.order
        markov = np.zeros(n + 1)
        for i in range(n + 1):
            markov[i] = b[n - i] - a[n - i : n] @ markov[:i]
        A = np.eye(n, k=1)
        A[-1] = 0.0 - a[:n]
        rates = np.sort(np.abs(poly.polyroots(a[self.integrators :])))
        rates = np.concatenate([np.full(self.integrators, rates[0] if len(rates) else 1), rates])
        size = np.cumprod(np.concatenate([[1], rates[:-1]]))
        offset = np.eye(n)[-1] * self.constant
        region = Region(A * size / size[:, None], markov[1:] / size, offset / size)
        return Model(period, region, np.eye(n)[0], float(markov[0]), input_lag=self.lag, **fields)


def shifted(coefficients: ArrayLike, by: float) -> Floats:
    """p(x + by) from p(x): `by` = 1 takes a polynomial in z to one in q, and -1 takes it back."""
    result = np.array(coefficients, dtype=float)
    for done in range(len(result) - 1):
        for i in range(len(result) - 2, done - 1, -1):
            result[i] += by * result[i + 1]
    return result


def monic(roots: ArrayLike) -> Floats:
    """The real polynomial with these roots, lowest power first."""
    return np.array(np.atleast_1d(np.poly(np.asarray(roots))).real[::-1], dtype=float)


def only_region(model: Model) -> Region:
    if len(model.regions) > 1:
        raise PlantfitError(
            f"This model has {len(model.regions)} regions, so it has no single transfer function. "
            'Look at model.regions, or fit with method="linear".'
        )
    return model.regions[0]


def transfer_of(model: Model) -> Transfer:
    """The transfer function of a linear model."""
    region = only_region(model)
    a = monic(np.linalg.eigvals(region.A))
    numerator = _numerator(a, region.A, region.B, model.C, model.D)
    constant = _numerator(a, region.A, region.b, model.C, model.d)[0]
    return Transfer(numerator, a, float(constant), model.input_lag)


def from_discrete(
    b: ArrayLike, a: ArrayLike, period: float | str, offset: float = 0.0, **fields: Any
) -> Model:
    """The model a0 y(k) + a1 y(k-1) + ... = b0 u(k) + b1 u(k-1) + ... + offset.

    `fields` are further fields of the Model, such as `input_range`.
    """
    top, bottom = _checked(b, "b"), _checked(a, "a")
    if bottom[0] == 0:
        raise PlantfitError("The denominator's first coefficient must not be zero.")
    lag = max(int(np.flatnonzero(top)[0]) - 1, 0)
    top, offset, bottom = top[lag:] / bottom[0], offset / bottom[0], bottom / bottom[0]
    n = max(len(top), len(bottom), 2) - 1
    top, bottom = (np.append(p, np.zeros(n + 1 - len(p))) for p in (top, bottom))
    if n > _HIGHEST_INCREMENT_ORDER:
        A = np.eye(n, k=1) - np.eye(n)
        A[:, 0] -= bottom[1:]
        region = Region(A, top[1:] - bottom[1:] * top[0], np.eye(n)[0] * offset)
        return Model(seconds(period), region, np.eye(n)[0], float(top[0]), input_lag=lag, **fields)
    denominator = shifted(bottom[::-1], 1)
    denominator[np.maximum.accumulate(np.abs(denominator)) < 4e-16 * np.abs(bottom).sum()] = 0
    transfer = Transfer(shifted(top[::-1], 1), denominator, offset, lag)
    return transfer.model(seconds(period), **fields)


def from_continuous(
    numerator: ArrayLike,
    denominator: ArrayLike,
    period: float | str,
    dead_time: float = 0.0,
    **fields: Any,
) -> Model:
    """The exact model of numerator(s) / denominator(s) behind a zero-order hold.

    Both lists start at the highest power of s. `dead_time` is rounded to whole periods.
    """
    top, bottom = _checked(numerator, "numerator", "f"), _checked(denominator, "denominator", "f")
    if len(bottom) < max(len(top), 2) or dead_time < 0:
        raise PlantfitError("A plant needs a pole, no more zeros than poles, and dead_time >= 0.")
    step = seconds(period)
    powers = step ** np.arange(len(bottom), dtype=float)[::-1] / bottom[0]
    top = np.pad(top[::-1], (0, len(bottom) - len(top)))
    transfer = sampled(top * powers, bottom[::-1] * powers)
    delayed = Transfer(transfer.numerator, transfer.denominator, lag=round(dead_time / step))
    return delayed.model(step, **fields)


def sampled(numerator: Floats, denominator: Floats) -> Transfer:
    """The zero-order-hold equivalent of polynomials in s, with time counted in samples."""
    n = len(denominator) - 1
    A = np.eye(n, k=1)
    A[-1] = -denominator[:n]
    halvings = max(0, math.ceil(math.log2(2 * np.abs(A).sum() + 1)))
    small, term, integral = A / 2**halvings, np.eye(n), np.zeros((n, n))
    for k in range(1, 16):  # The integral of exp(A t), so that exp(A) - 1 needs no subtraction.
        integral += term / k / 2**halvings
        term = term @ small / k
    for _ in range(halvings):
        integral = 2 * integral + integral @ A @ integral
    a = monic(np.expm1(poly.polyroots(denominator)))
    a[: np.flatnonzero(denominator)[0]] = 0
    C = numerator[:n] - numerator[n] * denominator[:n]
    return Transfer(_numerator(a, A @ integral, integral[:, -1], C, numerator[n]), a)


def _numerator(denominator: Floats, A: Floats, B: Floats, C: Floats, D: float) -> Floats:
    markov = [D]
    for _ in C:
        markov.append(float(C @ B))
        B = A @ B
    return np.convolve(denominator[::-1], markov)[: len(denominator)][::-1].astype(float)


def _checked(coefficients: ArrayLike, name: str, trim: Literal["f", "b"] = "b") -> Floats:
    values = np.atleast_1d(np.asarray(coefficients, dtype=float))
    if values.ndim != 1 or not np.isfinite(values).all() or not values.any():
        raise PlantfitError(f"`{name}` must be a list of finite coefficients, not all zero.")
    used = np.flatnonzero(values)
    return values[used[0] :] if trim == "f" else values[: used[-1] + 1]
