"""Starting models of every order from one regression, with no iteration and no false minima.

The outputs are regressed on the past, seen through a bank of Laguerre filters, whose pole sets how
far back it reaches. The combinations of that past which predict most of the future are the states.
With past outputs in the bank this is the predictor-based subspace method, which feedback does not
bias and which allows unstable plants. With inputs alone it aims at the free run.
"""

import math
from collections.abc import Callable, Iterator, Sequence
from functools import cached_property, partial

import numpy as np
from numba import njit

from plantfit.arrays import Floats
from plantfit.identify.criterion import Fit
from plantfit.identify.segments import Segments
from plantfit.identify.statistics import solved
from plantfit.identify.structure import Structure

_RIDGE = 1e-9
_CHANCE = 8  # In samples' worth of squared error.
_MOST_REGRESSORS = 300


class Regression:
    """`depth` filters with the pole `pole` on each input and, if it `predicts`, on each output.

    Each (input, lag) in `further` counts as one more input, when only the loss is wanted.
    """

    def __init__(
        self,
        data: Segments,
        lags: tuple[int, ...],
        pole: float,
        depth: int,
        predicts: bool,
        further: Sequence[tuple[int, int]] = (),
    ) -> None:
        inputs = data.inputs(lags)
        for i, lag in further:
            pairs = zip(inputs, data.inputs((lag,) * len(data.units.u_centre)), strict=True)
            inputs, lags = [np.column_stack([v, late[:, i]]) for v, late in pairs], (*lags, lag)
        self.data, self.lags, self.predicts = data, lags, predicts
        self.outputs = data.measured[0].shape[1]
        channels = len(lags) + predicts * self.outputs
        room = min(_MOST_REGRESSORS, data.samples // self.outputs // 5) // channels
        self.pole, self.depth = pole, max(1, min(depth, room))
        self.size = channels * self.depth
        # The columns are (past, inputs, 1, outputs).
        self.gram = np.zeros((self.size + len(lags) + 1 + self.outputs,) * 2)
        self.count, self._openings = 0, []
        for v, y, counted in zip(inputs, data.measured, data.counted, strict=True):
            past = _laguerre(np.hstack([v, _bridged(y)]) if predicts else v, pole, self.depth)
            used = counted & np.isfinite(y).all(axis=1)
            used[: int(min(self.memory, len(y) / 10))] = False
            rows = np.hstack([past, v, np.ones((len(y), 1)), y])[used]
            self.gram += rows.T @ rows
            self.count += len(rows)
            self._openings.append(past[0])

    @property
    def memory(self) -> float:
        """About how many samples back the bank sees."""
        return self.depth * (1 + self.pole) / (1 - self.pole)

    @cached_property
    def loss(self) -> float:
        """The mean over the outputs of the log of the squared error."""
        errors = self._errors(self._regressors(np.eye(self.size, len(self.gram)), False))[1]
        variances = np.einsum("ij,jk,ik->i", errors, self.gram, errors) / max(self.count, 1)
        return float(np.mean(np.log(np.abs(variances) + 1e-14)))

    def start(self, order: int, direct: bool) -> Fit | None:
        """The model with that many states, and a direct term if asked."""
        if order > self.size or not self.count:
            return None
        width, m = len(self.gram), len(self.lags)
        weights = self._states[:order]
        states = weights @ np.eye(self.size, width)
        states[:, self.size + m] = -weights @ self.gram[self.size + m, : self.size] / self.count
        reading, errors = self._errors(self._regressors(states, direct))
        if not direct:
            reading = np.insert(reading, [order] * m, 0.0, axis=1)
        causes = np.vstack([self._regressors(states, True), errors[: self.predicts * self.outputs]])
        rows = self._regressed(weights @ (self._advance - np.eye(self.size, width)), causes)
        linear = np.vstack([rows[:, : order + m + 1], reading])
        free = np.ones(linear.shape, bool)
        free[order:, order:-1] = direct
        gain = rows[:, order + m + 1 :] if self.predicts else None
        starts = np.array(self._openings) @ weights.T + states[:, self.size + m]
        return Fit(Structure(linear, free, self.lags, gain=gain), self.data, starts)

    @cached_property
    def _advance(self) -> Floats:
        """The next sample's past, from this sample's columns."""
        a, behind = self.pole, np.subtract.outer(*[np.arange(self.depth)] * 2)
        own = np.tril((1 - a * a) * (-a) ** np.maximum(behind - 1, 0), -1) + a * (behind == 0)
        entry = math.sqrt(1 - a * a) * (-a) ** behind[:, :1]
        each = np.eye(self.size // self.depth)
        fed = np.pad(np.kron(each, entry), ((0, 0), (0, self.outputs * (not self.predicts))))
        return np.hstack([np.kron(each, own), np.insert(fed, len(self.lags), 0.0, axis=1)])

    @cached_property
    def _states(self) -> Floats:
        """Uncorrelated combinations of the past, with the most telling first."""
        size, one = self.size, self.size + len(self.lags)
        regressors = self._regressors(np.eye(size, len(self.gram)), not self.predicts)
        future, step = self._errors(regressors)[0][:, :size], self._advance[:, :size]
        observability = future.T @ future
        for _ in range(math.ceil(math.log2(2 * self.memory))):
            observability, step = observability + step.T @ observability @ step, step @ step
        mean = self.gram[one, :size] / self.count
        strengths, axes = np.linalg.eigh(
            self.gram[:size, :size] / self.count - np.outer(mean, mean)
        )
        spreads = np.sqrt(np.maximum(strengths, _RIDGE * strengths[-1]) + 1e-100)
        root = axes * spreads
        return np.asarray(
            np.linalg.eigh(root.T @ observability @ root)[1].T[::-1] @ (axes / spreads).T
        )

    def _regressors(self, states: Floats, direct: bool) -> Floats:
        one = self.size + len(self.lags)
        return np.vstack([states, np.eye(len(self.gram))[self.size if direct else one : one + 1]])

    def _errors(self, regressors: Floats) -> tuple[Floats, Floats]:
        """The outputs' weights on the regressors, and what is left of them."""
        outputs = np.eye(len(self.gram))[-self.outputs :]
        weights = self._regressed(outputs, regressors)
        return weights, outputs - weights @ regressors

    def _regressed(self, targets: Floats, regressors: Floats) -> Floats:
        """Least squares. Each row of either argument is a combination of the columns."""
        along = regressors @ self.gram
        return solved(along @ regressors.T, along @ targets.T, _RIDGE).T


def regressions(
    data: Segments, lags: tuple[int, ...], depth: int, predicts: bool
) -> Iterator[Regression]:
    """One for each time scale that the segments are long enough to show."""
    longest = max(span.samples for span in data.spans)
    for scale in (1, 3, 10, 40, 200):
        if scale == 1 or 40 * scale < longest:
            yield Regression(data, lags, 1 - 1 / scale, depth if scale < 10 else 6, predicts)


def input_lags(data: Segments, allowed: range) -> tuple[int, ...]:
    """For each input, the lag at which its effect on the one-step prediction begins."""
    lags: tuple[int, ...] = (allowed[0],) * data.spans[0].record.U.shape[1]
    pole = min(regressions(data, lags, 6, True), key=lambda each: each.loss).pole
    chance = _CHANCE / data.samples

    def loss(i: int, later: tuple[int, ...], lag: int) -> float:
        trial = (*lags[:i], lag, *lags[i + 1 :])
        return Regression(data, trial, pole, 5, True, [(i, each) for each in later]).loss

    for i in range(len(lags) if len(allowed) > 1 else 0):
        lag, least = _onset(partial(loss, i, ()), allowed, chance)
        # The strongest effect need not be the first.
        for _ in range(3):
            if lag == allowed[0]:
                break
            earlier, both = _onset(partial(loss, i, (lag,)), range(allowed[0], lag), chance)
            if not both < least - 3 * chance:
                break
            lag, least = earlier, loss(i, (), earlier)
        lags = (*lags[:i], lag, *lags[i + 1 :])
    return lags


def _onset(loss: Callable[[int], float], allowed: range, chance: float) -> tuple[int, float]:
    """The best lag, and the least loss.

    Several fit alike. The longest of them is right if one more fits clearly worse; otherwise the
    data do not show where the response begins, and the shortest is safe.
    """
    losses: dict[int, float] = {}
    trials = np.geomspace(1, len(allowed), 2 * len(allowed).bit_length()) - 1 + allowed[0]
    for _ in range(4):
        losses |= {lag: loss(lag) for lag in set(trials.round().astype(int).tolist()) - {*losses}}
        tried, least = sorted(losses), min(losses.values())
        alike = [lag for lag in tried if losses[lag] <= least + chance]
        at = tried.index(alike[-1])
        trials = np.linspace(tried[max(at - 1, 0)], tried[min(at + 1, len(tried) - 1)], 7)
    sharp = losses.get(alike[-1] + 1, -math.inf) > losses[alike[-1]] + 3 * chance
    return alike[-1] if sharp else alike[0], least


def _bridged(y: Floats) -> Floats:
    """With straight lines across the missing samples."""
    known, at = np.isfinite(y), np.arange(len(y))
    pairs = zip(y.T, known.T, strict=True)
    return np.array([np.interp(at, at[k], c[k]) if k.any() else 0.0 * at for c, k in pairs]).T


@njit(cache=True, fastmath=True)
def _laguerre(signals: Floats, pole: float, depth: int) -> Floats:
    """`depth` columns for each signal, from its samples before this one. They start settled."""
    past, scale = np.empty((len(signals), signals.shape[1] * depth)), math.sqrt(1 - pole * pole)
    for c in range(past.shape[1]):
        past[0, c] = signals[0, c // depth] * scale / (1 - pole)
    for k in range(len(signals) - 1):
        for j in range(signals.shape[1]):
            first = j * depth
            past[k + 1, first] = pole * past[k, first] + scale * signals[k, j]
            for c in range(first + 1, first + depth):
                past[k + 1, c] = pole * (past[k, c] - past[k + 1, c - 1]) + past[k, c - 1]
    return past
