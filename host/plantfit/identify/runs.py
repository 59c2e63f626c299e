"""A model's outputs beside a record's: a free run or, for an unstable model, predictions."""

import math
from dataclasses import dataclass, replace

import numpy as np

from plantfit.arrays import Floats, as_given, by_channel
from plantfit.identify.holdout import WARM_UP, runs
from plantfit.identify.screening import matched
from plantfit.models.model import Model
from plantfit.models.simulation import initial_state, simulate
from plantfit.records.record import Record

_LONGEST_HORIZON = 100
_E_FOLDS = 5  # A free run that grows by more than exp(5) shows only its first error.


@dataclass(frozen=True, eq=False)
class Run:
    """Samples by channels over an unbroken input, from the record's sample `start` on.

    The first `given` outputs set the initial state. With a `horizon`, `modelled` holds predictions
    so many samples ahead.
    """

    u: Floats
    y: Floats
    modelled: Floats
    given: int
    start: int = 0
    horizon: int | None = None

    @property
    def residual(self) -> Floats:
        return np.clip(np.nan_to_num(self.y - self.modelled), -1e100, 1e100)

    def first(self, samples: int) -> Run:
        return replace(
            self, u=self.u[:samples], y=self.y[:samples], modelled=self.modelled[:samples]
        )


def horizon_for(model: Model, samples: int) -> int | None:
    """None where a free run can be scored; else the time in which an error grows e times."""
    if model.evidence.horizon:
        return model.evidence.horizon
    radii = [np.abs(1 + np.linalg.eigvals(region.A)).max() for region in model.regions]
    # Growth in some regions only may be held in by the others.
    radius = min(radii) if model.predictor is None else max(radii)
    rate = math.log(max(radius, 1.0))
    return min(math.ceil(1 / rate), _LONGEST_HORIZON) if rate * samples > _E_FOLDS else None


def free_run(model: Model, record: Record, warm_up: int | None = None) -> Floats:
    """The model's outputs for the record's inputs, started afresh after each gap; NaN within one.

    An unstable model gives its predictions, `horizon_for` samples ahead.
    """
    record = matched(record, model)
    modelled = np.full(record.Y.shape, np.nan)
    for run in runs_over(model, record, warm_up, horizon_for(model, len(record))):
        modelled[run.start : run.start + len(run.y)] = run.modelled
    return as_given(modelled)


def stretches(record: Record) -> list[tuple[int, int]]:
    """The (start, stop) of each stretch of known inputs in which an output was measured."""
    found = runs(np.asarray(np.isfinite(record.U).all(axis=1)))
    return [(start, stop) for start, stop in found if np.isfinite(record.y[start:stop]).any()]


def runs_over(model: Model, record: Record, warm_up: int | None, horizon: int | None) -> list[Run]:
    return [run_over(model, record, *ends, warm_up, horizon) for ends in stretches(record)]


def run_over(
    model: Model, record: Record, start: int, stop: int, warm_up: int | None, horizon: int | None
) -> Run:
    u, y = record.U[start:stop], record.Y[start:stop]
    given = _warm_up(model, y) if warm_up is None else min(warm_up, len(u))
    given = max(given, int(np.isfinite(y).any(axis=1).argmax()) + 1)
    modelled = model.simulate(u, y[:given]) if horizon is None else model.predict(u, y, horizon)
    return Run(u, y, by_channel(modelled), given, start, horizon)


def unforced(model: Model, run: Run) -> Floats:
    """What the run would have been had the inputs stood still: at their means or, if they only
    step a few times, at their first values."""
    busy = np.count_nonzero(np.diff(run.u, axis=0), axis=0) > 10
    held = np.broadcast_to(np.where(busy, run.u.mean(axis=0), run.u[0]), run.u.shape)
    if run.horizon:
        return by_channel(model.predict(held, run.y, run.horizon))
    state = initial_state(model, run.u, run.y[: run.given])
    return by_channel(simulate(model, held, state=state))


def _warm_up(model: Model, y: Floats) -> int:
    usual = min(max(WARM_UP + max(model.lags), len(y) // 50), len(y) // 2)

    def keeps_its_motion(output: Floats) -> bool:
        # A step's whole transient could lie in the warm-up, and leave only noise to score.
        rest, whole = (part[np.isfinite(part)] for part in (output[usual:], output))
        return bool(len(rest) and 2 * rest.std() > whole.std())

    return usual if any(map(keeps_its_motion, y.T)) else min(usual, 2 * model.states)
