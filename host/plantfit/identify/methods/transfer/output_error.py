"""One linear model and its free-run error on the data, with all that is linear in it solved for."""

import math
from dataclasses import dataclass, replace
from functools import cache, cached_property

import numpy as np
from numpy.polynomial import polynomial as poly

from plantfit.arrays import Floats
from plantfit.identify.holdout import WARM_UP
from plantfit.identify.methods.transfer.kernel import regressors
from plantfit.identify.methods.transfer.pieces import Data, Piece
from plantfit.identify.statistics import correlation_time, solved
from plantfit.models.transfer import discretised, monic

_CHUNK = 4096
_EXACT = 1e-13  # An error this far below the output's variance is rounding.


@dataclass(frozen=True)
class Orders:
    """y(k) = (b0 + b1/z + ...) / (1 + a1/z + ...) u(k - delay), with `taps` b's and `order` a's.

    With `smooth`, the numerator is that of a continuous plant with no zeros, times one free gain.
    """

    order: int
    delay: int
    taps: int
    integrators: int = 0
    smooth: bool = False

    @property
    def parameters(self) -> float:
        """Of two that fit alike, the physical one should win."""
        return self.order - self.integrators + (0.7 if self.smooth else self.taps)

    def numerators(self, a: Floats) -> Floats:
        """One column for each free coefficient: the polynomial in q that it multiplies."""
        if not self.smooth:
            return _tap_numerators(self.order, self.taps)
        return np.convolve(smooth_numerator(a), [1, 1])[:, None]


@dataclass(frozen=True, eq=False)
class TransferFit:
    """`weights` has one row a piece, as the kernel takes it. `gram` is that of the columns
    (numerator coefficients, offset, free coefficients of `a`, residual), with each piece's initial
    state eliminated. `loss` is the mean square error over the fitted samples."""

    data: Data
    orders: Orders
    a: Floats
    weights: Floats
    gram: Floats
    loss: float
    samples: int
    residuals: tuple[Floats, ...]

    @property
    def numerator(self) -> Floats:
        return self.weights[0, self.orders.order : -1]

    @cached_property
    def errors(self) -> Floats:
        """The residuals of the fitted samples."""
        pairs = zip(self.data.pieces, self.residuals, strict=True)
        return np.concatenate([residual[piece.fitted] for piece, residual in pairs])

    @cached_property
    def held_loss(self) -> float:
        """An integrator's run is set back on the data where a held-out end begins."""
        parts = []
        for piece, residual in zip(self.data.pieces, self.residuals, strict=True):
            start, level = int(np.argmax(piece.held)), 0.0
            if self.orders.integrators and start and not piece.fitted[start:].any():
                level = residual[max(0, start - min(WARM_UP, start // 10 + 1)) : start].mean()
            parts.append(residual[piece.held] - level)
        errors = np.concatenate(parts)
        return float(errors @ errors) / max(len(errors), 1) + _EXACT * self.data.variance

    @property
    def exact(self) -> bool:
        return self.loss < 10 * _EXACT * self.data.variance

    @cached_property
    def independent(self) -> float:
        """How many independent samples the fitted ones are worth."""
        worth = self.samples / (1 if self.exact else correlation_time(self.errors))
        return max(worth, min(self.samples, 25))

    @cached_property
    def undamped_modes(self) -> int:
        """How many poles leave a response that hardly fades within the record."""
        radii = np.abs(1 + poly.polyroots(self.a))
        return int(np.sum((1 - radii) * self.data.longest < 3))

    @property
    def parameters(self) -> float:
        return self.orders.parameters + (0 if self.data.at_rest else self.orders.order / 2)


def evaluated(
    data: Data,
    orders: Orders,
    a: Floats,
    weights: Floats | None = None,
    *,
    settled: float = 1e-3,
    from_measured: bool = False,
    numerator: Floats | None = None,
) -> TransferFit:
    """The best model with the denominator `a` and, if one is given, that `numerator`.

    It passes over the data again while solving for the rest gains more than the share `settled`.
    """
    n = orders.order
    numerators = orders.numerators(a) if numerator is None else np.zeros((n + 1, 0))
    free, shared = 0 if data.at_rest else n, numerators.shape[1] + 1
    columns = column_map(data, orders, numerators)
    samples = sum(int(np.count_nonzero(piece.fitted)) for piece in data.pieces)
    floor = _EXACT * data.variance * samples
    found = np.zeros((len(data.pieces), 2 * n + 2))
    if numerator is not None:
        found[:, n:-1] = numerator
    elif weights is not None:
        found[:, :free], found[:, -1] = weights[:, :free], weights[:, -1]
        found[:, n:-1] = numerators @ _coordinates(numerators, weights[0, n:-1])
    power = 0 if data.at_rest else orders.integrators
    for _ in range(3):
        passes = [
            _passed(piece, orders.delay, a, row, power, from_measured)
            for piece, row in zip(data.pieces, found, strict=True)
        ]
        grams = columns.T @ np.array([gram for gram, _ in passes]) @ columns
        initial = solved(grams[:, :free, :free], grams[:, :free, free:])
        gram = (grams[:, free:, free:] - grams[:, free:, :free] @ initial).sum(axis=0)
        step = solved(gram[:shared, :shared], gram[:shared, -1:])[:, 0]
        before = float(grams[:, -1, -1].sum())
        after = max(float(gram[-1, -1] - step @ gram[:shared, -1]), 1e-10 * before) + floor
        found[:, :free] += initial[:, :, -1] - initial[:, :, :shared] @ step
        found[:, n:-1] += numerators @ step[:-1]
        found[:, -1] += step[-1]
        if from_measured or not before > (1 + settled) * after:
            break
    else:
        after = before + floor
    loss = after / samples if math.isfinite(after) else math.inf
    return TransferFit(data, orders, a, found, gram, loss, samples, tuple(r for _, r in passes))


def column_map(data: Data, orders: Orders, numerators: Floats) -> Floats:
    """From the kernel's columns to (initial state, numerator, offset, free a, residual)."""
    n, each = orders.order, np.eye(3 * orders.order + 3)
    return np.hstack(
        [
            each[:, : 0 if data.at_rest else n],
            each[:, n : 2 * n + 1] @ numerators,
            each[:, 2 * n + 1 : 2 * n + 2],
            each[:, 2 * n + 2 + orders.integrators :],
        ]
    )


def rows_of(candidate: TransferFit, piece: Piece, weights: Floats) -> Floats:
    power = 0 if candidate.data.at_rest else candidate.orders.integrators
    return kernel_rows(piece, candidate.orders.delay, candidate.a, weights, power)


def kernel_rows(piece: Piece, delay: int, a: Floats, weights: Floats, power: int) -> Floats:
    """The kernel's row for every sample of a piece."""
    everything = np.ones(len(piece.y), dtype=bool)
    rows, residual = np.empty((len(piece.y), 3 * len(a))), np.empty(len(piece.y))
    u = piece.delayed(delay)
    regressors(a, weights, u, piece.y, everything, 0, power, False, _start(a), rows, residual)
    return rows


def rates(roots: np.ndarray) -> np.ndarray:
    """The continuous poles of roots in q. A pole at or left of z = 0 becomes a fast one."""
    poles = 1 + roots.astype(complex)
    return np.asarray(np.log(np.where((poles.imag == 0) & (poles.real < 1e-3), 1e-3, poles)))


def smooth_numerator(a: Floats) -> Floats:
    """The sampled numerator, with its first coefficient 1, of a plant with these poles only."""
    numerator = discretised(np.eye(len(a))[0], monic(rates(poly.polyroots(a)))).padded[:-1]
    return np.asarray(numerator / numerator[0])


def reordered(candidate: TransferFit, **changes: int) -> TransferFit:
    orders = replace(candidate.orders, **changes)  # type: ignore[arg-type]
    return evaluated(candidate.data, orders, candidate.a, candidate.weights)


def _passed(
    piece: Piece, delay: int, a: Floats, weights: Floats, power: int, from_measured: bool
) -> tuple[Floats, Floats]:
    u, state, width = piece.delayed(delay), _start(a), 3 * len(a)
    rows, residual = np.empty((min(_CHUNK, len(u)), width)), np.empty(len(u))
    gram = np.zeros((width, width))
    for first in range(0, len(u), _CHUNK):
        part = slice(first, first + _CHUNK)
        signals = u[part], piece.y[part], piece.fitted[part]
        count = regressors(
            a, weights, *signals, first, power, from_measured, state, rows, residual[part]
        )
        gram += rows[:count].T @ rows[:count]
    return gram, residual


def _start(a: Floats) -> Floats:
    state = np.zeros((len(a), 3))
    state[-2, 0] = 1.0
    return state


def _coordinates(numerators: Floats, numerator: Floats) -> Floats:
    """Coordinates that keep a numerator's low powers, which say what it does slowly."""
    count = numerators.shape[1]
    return np.linalg.solve(numerators[:count], numerator[:count]).astype(float)


@cache
def _tap_numerators(order: int, taps: int) -> Floats:
    advance = poly.polypow([1, 1], order + 1 - taps)
    return np.column_stack([np.convolve(advance, power) for power in np.eye(taps)])
