"""Running a model over records, and scoring it."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from plantfit.errors import FitError
from plantfit.identify.diagnosis import DIVERGES, merged, residual_findings
from plantfit.identify.holdout import score_of
from plantfit.identify.runs import free_run, horizon_for, runs_over
from plantfit.identify.screening import as_records, matched, span, without_bad_readings
from plantfit.models.model import Model
from plantfit.records.channels import Finding, Several, squeezed
from plantfit.records.record import Record

__all__ = ["Validation", "free_run", "validate"]


@dataclass(frozen=True)
class Validation:
    """The score over `samples` samples; those that set the run's start are not among them.

    Attributes:
        fit_percent: 100 (1 - RMSE / the output's standard deviation), averaged over the outputs.
        rmse: In the output's unit; a tuple for several outputs.
        largest_error: Likewise.
        findings: What was repaired in the records, and what the errors suggest.
        output_fits: Each output's fit, in percent.
        horizon: How many samples ahead the outputs were predicted; None for a free run.
    """

    fit_percent: float
    rmse: float | Several
    largest_error: float | Several
    samples: int
    findings: tuple[Finding, ...]
    output_fits: tuple[float, ...] = ()
    horizon: int | None = None


def validate(
    model: Model,
    records: Record | Sequence[Record],
    warm_up: int | None = None,
    horizon: int | None = None,
) -> Validation:
    """Score a model on data that it was not fitted to.

    Args:
        model: The model.
        records: One or more records of its period and its channels.
        warm_up: How many outputs of each unbroken stretch set the initial state. By default 50
            more than the delay, or a fiftieth of the stretch if that is more; only a few, if the
            output does most of its moving there.
        horizon: Score predictions so many samples ahead. By default it is a free run, unless the
            model is unstable.

    Returns:
        A `Validation`, with `fit_percent`, `rmse`, `largest_error` and `findings`.

    >>> plant = plantfit.from_discrete([0, 0.5], [1, -0.9], 0.01)
    >>> u = np.sign(np.sin(np.arange(500) ** 2 / 900))
    >>> round(plantfit.validate(plant, plantfit.Record(u, plant.simulate(u), 0.01)).fit_percent)
    100
    """
    checked, findings = [], []
    for given in as_records(records):
        record, repairs = without_bad_readings(matched(given, model))
        checked.append(record)
        findings += [*record.findings, *repairs]
    unstable = horizon_for(model, max(map(len, checked)))
    horizon = unstable if horizon is None else horizon
    parts = [run for record in checked for run in runs_over(model, record, warm_up, horizon)]
    nothing = np.empty((0, len(model.outputs)))
    measured = np.concatenate([nothing, *(run.y[run.given :] for run in parts)])
    modelled = np.concatenate([nothing, *(run.modelled[run.given :] for run in parts)])
    scores = list(map(score_of, measured.T, modelled.T, strict=True))
    for output, score in zip(model.outputs, scores, strict=True):
        if score.samples < 2 or np.isnan(score.fit_percent):
            raise FitError(
                f"After the warm-up {output.name} does not move, so there is nothing to score. "
                "Use a longer record."
            )
    findings += _beyond_the_data(model, checked)
    longest = max(parts, key=lambda run: len(run.y))
    diagnoses = []
    for index, score in enumerate(scores):
        unsound = unstable and score.fit_percent < 0
        diagnoses += [DIVERGES] if unsound else residual_findings(model, longest, index)
    findings += merged(diagnoses)
    fits = tuple(score.fit_percent for score in scores)
    with np.errstate(invalid="ignore"):
        largest = np.fmax.reduce(np.abs(measured - modelled))
    return Validation(
        float(np.mean(fits)),
        squeezed([score.rmse for score in scores]),
        squeezed(largest.tolist()),
        max(score.samples for score in scores),
        tuple(dict.fromkeys(findings)),
        fits,
        horizon,
    )


def _beyond_the_data(model: Model, records: Sequence[Record]) -> list[Finding]:
    findings = []
    for j, (least, most) in enumerate(model.input_ranges):
        (low, high), margin = span([record.U[:, j] for record in records]), (most - least) / 4
        if model.evidence.method != "given" and (low < least - margin or most + margin < high):
            name = "The input" if len(model.inputs) == 1 else model.inputs[j].name
            message = (
                f"{name} goes from {low:.4g} to {high:.4g}, but the model was fitted between "
                f"{least:.4g} and {most:.4g}."
            )
            advice = "Fit on both records to cover the whole range."
            findings.append(Finding("extrapolation", message, advice))
    return findings
