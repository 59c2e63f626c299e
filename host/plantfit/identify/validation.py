"""Running a model over records, and scoring it."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from plantfit.arrays import Floats
from plantfit.errors import FitError
from plantfit.identify.diagnosis import Run, residual_findings
from plantfit.identify.holdout import WARM_UP, runs, score_of
from plantfit.identify.screening import as_records, require_period, span
from plantfit.models.model import Model
from plantfit.records.record import Finding, Record


@dataclass(frozen=True)
class Validation:
    """The free run's score over `samples` samples; those that set its start are not among them."""

    fit_percent: float
    rmse: float
    largest_error: float
    samples: int
    findings: tuple[Finding, ...]


def validate(
    model: Model, records: Record | Sequence[Record], warm_up: int | None = None
) -> Validation:
    """Score a model's free run on data that it was not fitted to.

    The first `warm_up` outputs of each unbroken stretch set the initial state. By default they are
    50 more than the delay, or a fiftieth of the stretch if that is more; only a few, if the output
    does most of its moving there.
    """
    checked = as_records(records)
    for record in checked:
        require_period(record, model.period, "the model")
    parts = [run for record in checked for _, run in runs_over(model, record, warm_up)]
    measured = np.concatenate([[], *(run.y[run.given :] for run in parts)])
    modelled = np.concatenate([[], *(run.modelled[run.given :] for run in parts)])
    score = score_of(measured, modelled)
    if score.samples < 2 or np.isnan(score.fit_percent):
        raise FitError(
            "After the warm-up the output does not move, so there is nothing to score. Use a "
            "longer record."
        )
    findings = [finding for record in checked for finding in record.findings]
    findings += _beyond_the_data(model, checked)
    findings += residual_findings(model, max(parts, key=lambda run: len(run.y)))
    largest = float(np.nanmax(np.abs(measured - modelled)))
    return Validation(score.fit_percent, score.rmse, largest, score.samples, tuple(findings))


def free_run(model: Model, record: Record, warm_up: int | None = None) -> Floats:
    """The model's output for the record's input, started afresh after each gap; NaN within one."""
    require_period(record, model.period, "the model")
    modelled = np.full(len(record), np.nan)
    for start, run in runs_over(model, record, warm_up):
        modelled[start : start + len(run.y)] = run.modelled
    return modelled


def runs_over(model: Model, record: Record, warm_up: int | None) -> list[tuple[int, Run]]:
    """A run for each stretch of known input, with the index at which it starts."""
    found = []
    for start, stop in runs(np.isfinite(record.u)):
        u, y = record.u[start:stop], record.y[start:stop]
        given = _warm_up(model, y) if warm_up is None else min(warm_up, len(u))
        known = np.flatnonzero(np.isfinite(y))
        if len(known):
            given = max(given, int(known[0]) + 1)
            found.append((start, Run(u, y, model.simulate(u, y[:given]), given)))
    return found


def _warm_up(model: Model, y: Floats) -> int:
    usual = min(max(WARM_UP + model.input_lag, len(y) // 50), len(y) // 2)
    rest, whole = (part[np.isfinite(part)] for part in (y[usual:], y))
    # A step's whole transient could lie in the warm-up, and leave only noise to score.
    keeps_the_motion = len(rest) and 2 * rest.std() > whole.std()
    return usual if keeps_the_motion else min(usual, 2 * model.states)


def _beyond_the_data(model: Model, records: Sequence[Record]) -> list[Finding]:
    (low, high), (least, most) = span([record.u for record in records]), model.input_range
    margin = (most - least) / 4
    if model.evidence.method == "given" or (least - margin <= low and high <= most + margin):
        return []
    message = (
        f"The input goes from {low:.4g} to {high:.4g}, but the model was fitted between "
        f"{least:.4g} and {most:.4g}."
    )
    return [Finding("extrapolation", message, "Fit on both records to cover the whole range.")]
