"""The one criterion: the squared prediction error of a structure on some segments.

The horizon runs from one step, with a predictor gain, through the length of a segment to the free
run. Every segment's initial state is a parameter too, and is eliminated from the equations.
"""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np

from plantfit.arrays import Floats
from plantfit.identify.knot_spacing import width_constraints
from plantfit.identify.regularisation import penalties
from plantfit.identify.segments import Segments
from plantfit.identify.sensitivity import COLUMNS_AT_ONCE, ROWS_AT_ONCE, run_segment
from plantfit.identify.statistics import correlation_time, solved
from plantfit.identify.structure import Structure


@dataclass(frozen=True, eq=False)
class Fit:
    """A structure on some segments. `starts` has each segment's initial state."""

    structure: Structure
    data: Segments
    starts: Floats

    @cached_property
    def losses(self) -> Floats:
        """Each segment's squared errors, raised a little for unlikely states and parameters."""
        errors = np.array([loss for loss, _, _ in self._runs(derive=False)])
        lengths = [span.y.size for span in self.data.spans]
        departures = penalties(self.structure)[0]
        unlikely = np.sum(self.starts**2, axis=1) / lengths + departures @ departures / sum(lengths)
        raised: Floats = errors * (1 + unlikely)
        return raised

    @cached_property
    def loss(self) -> float:
        """The mean squared error."""
        return float(self.losses.sum()) / max(self.data.samples, 1)

    @cached_property
    def held_out(self) -> float:
        """The loss of the same runs on the validation outputs."""
        return replace(self, data=self.data.validation).loss

    @cached_property
    def points(self) -> Floats:
        """(x, v) at every sample but each segment's first few, which its initial state colours."""
        return np.vstack([run[min(len(run) // 20, 40) :] for run in self.trajectories()])

    @cached_property
    def errors(self) -> Floats:
        """One row a sample, with NaN for those that do not count."""
        return np.concatenate(self.data.outputs) - np.concatenate(self.outputs())

    @cached_property
    def independent_share(self) -> float:
        """How many independent errors each sample is worth: one, if only white noise is left."""
        errors = self.errors.T.ravel()
        return 1 / correlation_time(errors[np.isfinite(errors)])

    @property
    def slow_modes(self) -> float:
        """Counts the modes whose time constant is over a third of a record, and others in part."""
        longest = max(len(span.record) for span in self.data.spans)
        decays = np.abs(1 - np.abs(self.structure.poles)) * longest
        return float(np.sum((3 / np.maximum(decays, 3)) ** 2))

    def trajectories(self) -> list[Floats]:
        """(x, v) at every sample of each segment."""
        return [points[:-1, :-1].copy() for _, points, _ in self._runs(derive=False)]

    def outputs(self) -> list[Floats]:
        return [points[:-1] @ self.structure.reading.T for _, points, _ in self._runs(derive=False)]

    @cached_property
    def normal(self) -> Normal:
        n, size = self.structure.states, self.structure.parameters + 1
        grams = np.zeros((len(self.data), n, n + size))
        total, variances = np.zeros((size, size)), np.ones(len(self.data))
        for i, (loss, _, jacobian) in enumerate(self._runs(derive=True)):
            if loss < np.inf and len(jacobian) and (gram := jacobian.T @ jacobian).trace() < 1e60:
                grams[i], variances[i] = gram[:n], loss / len(jacobian) + 1e-30
                total += gram[n:, n:]
        own, cross = grams[:, :, :n], grams[:, :, n:]
        own = own + np.eye(n) * (1e-10 * own + variances[:, None, None])
        cross[:, :, -1] -= variances[:, None] * self.starts
        couplings = solved(own, cross)
        total -= cross.reshape(-1, size).T @ couplings.reshape(-1, size)
        hessian, gradient = total[:-1, :-1], total[:-1, -1]
        departures, rows = penalties(self.structure)
        if len(rows):
            weighted = np.median(variances) * rows.T
            hessian, gradient = hessian + weighted @ rows, gradient - weighted @ departures
        return Normal(hessian, gradient, couplings)

    def deviations(self) -> Floats:
        """One row for each independent standard deviation of the parameters, if any is known."""
        hessian = self.normal.hessian
        if not np.isfinite(hessian.sum() + self.loss):
            return np.zeros((0, len(hessian)))
        sizes = np.sqrt(np.abs(hessian.diagonal())) + 1e-100
        strengths, directions = np.linalg.eigh(hessian / sizes / sizes[:, None])
        seen = strengths > 1e-12 * abs(strengths[-1])  # The rest only change the coordinates.
        variances = self.loss / self.independent_share / strengths[seen]
        rows = (directions[:, seen] * np.sqrt(variances)).T / sizes
        return np.asarray(rows[np.abs(rows).max(axis=1) < 1e20])

    @cached_property
    def constraints(self) -> tuple[Floats, Floats]:
        return width_constraints(self.structure)

    def with_structure(self, structure: Structure) -> Fit:
        """Another structure in the same coordinates. Any further states start at zero."""
        starts = np.zeros((len(self.data), structure.states))
        starts[:, : self.structure.states] = self.starts
        return Fit(structure, self.data, starts)

    def _runs(self, derive: bool) -> Iterator[tuple[float, Floats, Floats]]:
        structure, data, n = self.structure, self.data, self.structure.states
        width = n + structure.parameters + 1 if derive else 0
        padded = width + -width % COLUMNS_AT_ONCE
        longest = max(span.samples for span in data.spans)
        points = np.zeros((longest + 1, structure.width))
        jacobian = np.empty(((longest * len(structure.reading) + 1) * derive, padded))
        pieces = np.array([(t.pieces, t.odd) for t in structure.terms], np.int64).reshape(-1, 2)
        values = map(np.ascontiguousarray, (structure.linear, structure.gain_columns))
        model = (
            *values,
            structure.tables,
            pieces,
            *structure.numbered(n, width - 1),
            width - 1,
        )
        work = np.zeros((2, n + -n % ROWS_AT_ONCE, padded))
        first = np.eye(n, padded)
        signals = data.inputs(structure.lags), data.measured, data.counted
        for start, v, y, counted in zip(self.starts, *signals, strict=True):
            points[0, :n], work[0, :n] = start, first
            arguments: Any = (*model, v, y, counted, points, jacobian, work)
            loss, count = run_segment(*arguments)
            run, rows = points[: len(v) + 1], jacobian[:count, :width]
            if data.stride and np.isfinite(loss):
                known = counted & np.isfinite(y[:, 0])
                changes = data.changes((y[:, 0] - run[:-1] @ structure.linear[-1])[known], known)
                loss = float(changes @ changes)
                rows = data.changes(rows, known) if derive else rows
            yield loss, run, rows


@dataclass(frozen=True, eq=False)
class Normal:
    """The Gauss-Newton equations, hessian @ step = gradient, with the initial states eliminated."""

    hessian: Floats
    gradient: Floats
    couplings: Floats

    @cached_property
    def _scales(self) -> Floats:
        diagonal = np.abs(self.hessian.diagonal())
        middle = np.sort(diagonal)[len(diagonal) // 2]
        return np.diag(diagonal + 1e-6 * middle + 1e-14 * diagonal.max() + 1e-100)

    def damped(self, damping: float) -> Floats:
        return self.hessian + damping * self._scales

    def step(self, damping: float) -> Floats:
        return solved(self.damped(damping), self.gradient[:, None])[:, 0]

    def step_within(self, damping: float, rows: Floats, slack: Floats) -> Floats:
        """The best step with rows @ step >= -slack, found through its multipliers."""
        both = solved(self.damped(damping), np.column_stack([self.gradient, rows.T]))
        step, responses = both[:, 0], both[:, 1:]
        # A step may take a piece most of the way to its limit, and need not undo an excess.
        short = -0.9 * np.maximum(slack, 0) - rows @ step
        active = short > 0
        for _ in range(6):
            if not active.any():
                break
            multipliers = np.zeros(len(rows))
            multipliers[active] = solved(
                rows[active] @ responses[:, active], short[active, None], 1e-9
            )[:, 0]
            correction = responses @ multipliers
            needed = (multipliers > 0) | (~active & (short > rows @ correction))
            step = both[:, 0] + correction
            if (needed == active).all():
                break
            active = needed
        return step

    def start_steps(self, step: Floats) -> Floats:
        steps: Floats = self.couplings @ np.append(-step, 1.0)
        return steps

    def beyond(self, known: int) -> tuple[Floats, Floats]:
        """Hessian and gradient of the later parameters, if the first `known` adjust to them."""
        cross = self.hessian[:known, known:]
        adjusted = solved(self.damped(1e-8)[:known, :known], cross).T
        return (
            self.hessian[known:, known:] - adjusted @ cross,
            self.gradient[known:] - adjusted @ self.gradient[:known],
        )
