"""Levenberg-Marquardt on simulation error, with every segment's initial state eliminated."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from plantfit.arrays import Floats
from plantfit.identify.polytopic.priors import surprises
from plantfit.identify.polytopic.segments import Segments
from plantfit.identify.polytopic.sensitivity import run_segment
from plantfit.identify.polytopic.sketch import Sketch
from plantfit.identify.polytopic.widths import spread_knots, width_constraints
from plantfit.identify.statistics import solved


@dataclass(frozen=True, eq=False)
class Fit:
    """A sketch on some segments. `starts` has each segment's initial state."""

    sketch: Sketch
    data: Segments
    starts: Floats

    @cached_property
    def losses(self) -> Floats:
        """Each segment's squared errors, raised a little for unlikely states and parameters."""
        errors = np.array([loss for loss, _, _ in self._runs(derive=False)])
        lengths = [span.samples for span in self.data.spans]
        departures = surprises(self.sketch)[0]
        unlikely = np.sum(self.starts**2, axis=1) / lengths + departures @ departures / sum(lengths)
        raised: Floats = errors * (1 + unlikely)
        return raised

    @cached_property
    def loss(self) -> float:
        """The mean squared error."""
        return float(self.losses.sum()) / self.data.samples

    @cached_property
    def points(self) -> Floats:
        """(x, v) at every sample but each segment's first few, which its initial state colours."""
        return np.vstack([run[min(len(run) // 20, 40) :] for run in self.trajectories()])

    def trajectories(self) -> list[Floats]:
        """(x, v) at every sample of each segment."""
        return [points[:-1, :-1].copy() for _, points, _ in self._runs(derive=False)]

    def outputs(self) -> list[Floats]:
        return [points[:-1] @ self.sketch.linear[-1] for _, points, _ in self._runs(derive=False)]

    @cached_property
    def normal(self) -> "Normal":
        n, size = self.sketch.states, self.sketch.parameters + 1
        grams = np.zeros((len(self.data), n, n + size))
        total, variances = np.zeros((size, size)), np.ones(len(self.data))
        for i, (loss, _, jacobian) in enumerate(self._runs(derive=True)):
            if np.isfinite(loss) and (gram := jacobian.T @ jacobian).trace() < 1e60:
                grams[i], variances[i] = gram[:n], loss / len(jacobian) + 1e-30
                total += gram[n:, n:]
        own, cross = grams[:, :, :n], grams[:, :, n:]
        own = own + np.eye(n) * (1e-10 * own + variances[:, None, None])
        cross[:, :, -1] -= variances[:, None] * self.starts
        couplings = solved(own, cross)
        total -= cross.reshape(-1, size).T @ couplings.reshape(-1, size)
        departures, rows = surprises(self.sketch)
        weighted = np.median(variances) * rows.T
        hessian, gradient = total[:-1, :-1], total[:-1, -1]
        return Normal(hessian + weighted @ rows, gradient - weighted @ departures, couplings)

    @cached_property
    def constraints(self) -> tuple[Floats, Floats]:
        return width_constraints(self.sketch)

    def with_sketch(self, sketch: Sketch) -> "Fit":
        """Another sketch in the same coordinates. Any further states start at zero."""
        starts = np.zeros((len(self.data), sketch.states))
        starts[:, : self.sketch.states] = self.starts
        return Fit(sketch, self.data, starts)

    def _runs(self, derive: bool) -> Iterator[tuple[float, Floats, Floats]]:
        sketch, n = self.sketch, self.sketch.states
        width = n + sketch.parameters + 1 if derive else 0
        longest = max(span.samples for span in self.data.spans)
        points, jacobian = np.zeros((longest + 1, n + 2)), np.empty((longest * derive, width))
        pieces = np.array([(t.pieces, t.odd) for t in sketch.terms], dtype=np.int64).reshape(-1, 2)
        model = (sketch.linear, sketch.tables, pieces, *sketch.numbered(n, width - 1))
        work, first = np.zeros((3, n, width)), np.eye(n, width)
        signals = self.data.inputs(sketch.lag), self.data.outputs
        for start, v, y in zip(self.starts, *signals, strict=True):
            points[0, :n], work[0] = start, first
            loss = run_segment(*model, v, y, points, jacobian, work)
            run, rows = points[: len(v) + 1], jacobian[: len(v)]
            if self.data.stride and np.isfinite(loss):
                changes = self.data.changes(y - run[:-1] @ sketch.linear[-1], y)
                loss = float(changes @ changes)
                rows = self.data.changes(rows, y) if derive else rows
            yield loss, run, rows


@dataclass(frozen=True, eq=False)
class Normal:
    """The Gauss-Newton equations, hessian @ step = gradient, with the initial states eliminated."""

    hessian: Floats
    gradient: Floats
    couplings: Floats

    def damped(self, damping: float) -> Floats:
        diagonal = np.abs(self.hessian.diagonal())
        floor = 1e-6 * np.median(diagonal) + 1e-14 * diagonal.max() + 1e-100
        damped: Floats = self.hessian + np.diag(damping * (diagonal + floor))
        return damped

    def step(self, damping: float) -> Floats:
        return solved(self.damped(damping), self.gradient[:, None])[:, 0]

    def step_within(self, damping: float, rows: Floats, slack: Floats) -> Floats:
        """The best step with rows @ step >= -slack, found through its multipliers."""
        both = solved(self.damped(damping), np.column_stack([self.gradient, rows.T]))
        step, pushes = both[:, 0], both[:, 1:]
        # A step may take a piece most of the way to its limit, and need not undo an excess.
        short = -0.9 * np.maximum(slack, 0) - rows @ step
        active = short > 0
        for _ in range(6):
            if not active.any():
                break
            multipliers = np.zeros(len(rows))
            multipliers[active] = solved(
                rows[active] @ pushes[:, active], short[active, None], 1e-9
            )[:, 0]
            push = pushes @ multipliers
            needed = (multipliers > 0) | (~active & (short > rows @ push))
            step = both[:, 0] + push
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


def refined(fit: Fit, steps: int, tolerance: float = 3e-3) -> Fit:
    """Stops early once two steps in a row each gain less than `tolerance` of the loss."""
    return _descended(fit, steps, tolerance, _stepped)


def settled(fit: Fit, steps: int) -> Fit:
    """Refined along flat valleys too, if there is enough data to mean something by them."""
    return refined(fit, steps) if fit.data.few else _descended(fit, steps, 1e-3, _leapt)


def _descended(fit: Fit, steps: int, tolerance: float, move: Callable[[Fit, float], Fit]) -> Fit:
    damping, slow = 1e-4, 0
    for _ in range(steps):
        if not np.isfinite(fit.loss):
            break
        best = move(fit, damping)
        if best.loss < fit.loss:
            bolder = move(fit, damping / 10)
            if bolder.loss < best.loss:
                best, damping = bolder, max(damping / 10, 1e-11)
        while not best.loss < fit.loss and damping < 1e3:
            damping *= 6
            best = _stepped(fit, damping)
        if not best.loss < fit.loss:
            break
        slow = slow + 1 if best.loss > (1 - tolerance) * fit.loss else 0
        fit = best
        if slow == 2:
            break
    return fit


def started(sketch: Sketch, data: Segments, starts: Floats | None = None) -> Fit:
    """The sketch as it is on other segments, with only their initial states fitted."""
    if starts is None:
        starts = np.zeros((len(data), sketch.states))
        if sketch.mechanical:  # From standstill, friction would hide every other velocity.
            starts[:, :2] = [_motion(y) / (1, sketch.linear[0, 1]) for y in data.outputs]
        if sketch.terms:  # A long nonlinear segment has false minima, and its opening has fewer.
            opening = [s._replace(end=min(s.end, s.first + 100)) for s in data.spans]
            starts = started(sketch, Segments(opening, data.units), starts).starts
    fit = Fit(sketch.fixed(), data, starts)
    for _ in range(8):
        before, steps = fit, fit.normal.start_steps(np.zeros(0))
        for share in (1.0, 0.3, 0.05):
            trial = replace(before, starts=before.starts + share * steps)
            better = trial.losses < fit.losses
            if better.all():
                fit = trial
                break
            fit = replace(fit, starts=np.where(better[:, None], trial.starts, fit.starts))
        if not fit.loss < 0.995 * before.loss:
            break
    return replace(fit, sketch=sketch)


def _motion(y: Floats) -> Floats:
    """The first position, and about how far it moves in a sample."""
    known = np.flatnonzero(np.isfinite(y))[:8]
    return np.array([y[known[0]], (y[known[-1]] - y[known[0]]) / max(np.ptp(known), 1)])


def _leapt(fit: Fit, damping: float) -> Fit:
    """A long step climbs the side of a curved valley, and a short one from there comes down."""
    trial = _stepped(fit, damping)
    return _stepped(trial, 30 * damping) if fit.loss <= trial.loss < 30 * fit.loss else trial


def _stepped(fit: Fit, damping: float) -> Fit:
    step = fit.normal.step_within(damping, *fit.constraints)
    sketch = fit.sketch.moved(step)
    spread_knots(sketch)
    # Damping shortens the initial states' own steps too, so that some step always descends.
    own = fit.normal.couplings[:, :, -1] * damping / (1 + damping)
    return Fit(sketch, fit.data, fit.starts + fit.normal.start_steps(step) - own)
