"""The verdict on a record, and on a model."""

import math
from contextlib import suppress

import numpy as np

from plantfit.device.board import EXPLANATIONS
from plantfit.errors import DataError, FitError
from plantfit.identify.diagnosis import POOR_FIT
from plantfit.identify.feedback import refuse_without_excitation
from plantfit.identify.holdout import score_of
from plantfit.identify.screening import span
from plantfit.identify.validation import validate
from plantfit.models.boxes import format_boxes
from plantfit.models.model import Model
from plantfit.models.text import percent
from plantfit.models.tree import splits
from plantfit.records.record import Finding, Record
from plantfit.report.subjects import Log
from plantfit.report.summary import Level, Summary, Table
from plantfit.units import amount, time_text

_GOOD_FIT = 80.0
_NOTABLE = 10.0


def log_summary(log: Log) -> Summary:
    record, rows = log.record, []
    verdict = (
        f"{len(record):,} samples of {record.input.label} and {record.output.label}, "
        f"{time_text(record.period)} apart."
    )
    findings = [*stream_findings(record), *record.findings, *_flaws(record)]
    levels: list[Level] = ["check" if findings else "good"]
    for name, model in log.models.items():
        try:
            with np.errstate(all="ignore"):  # An unstable model overflows.
                score = validate(model, record)
        except FitError as error:
            findings.append(Finding("unscored", str(error)))
            continue
        verdict += f" The free run of {name} fits {percent(score.fit_percent)} of it."
        said = {finding.code for finding in model.evidence.findings}
        findings += [finding for finding in score.findings if finding.code not in said]
        whole = score_of(record.y, log.free_runs[name]).fit_percent
        if whole > score.fit_percent + _NOTABLE:  # A lone step is over within the warm-up.
            verdict += f" With the first samples, which set its start, that is {percent(whole)}."
        levels.append(_level(max(score.fit_percent, whole)))
        errors = (amount(e, record.output.unit) for e in (score.rmse, score.largest_error))
        rows.append([name, percent(score.fit_percent), *errors])
    if not log.models and not findings:
        verdict += " Next, `plantfit fit` makes a model of it."
    signals = [
        [channel.label, *(amount(end, digits=5) for end in span([y])), f"{np.isnan(y).sum():,}"]
        for channel, y in ((record.input, record.u), (record.output, record.y))
    ]
    tables = [
        Table("Signals", ["signal", "least", "greatest", "missing"], signals),
        Table(
            "Free run, as plantfit validate scores it",
            ["model", "fit", "RMSE", "largest error"],
            rows,
        ),
    ]
    level = "bad" if record.info.get("fault") else max(levels, key=["good", "check", "bad"].index)
    return Summary(level, verdict, list(dict.fromkeys(findings)), tables)


def stream_findings(record: Record) -> list[Finding]:
    """What the board said of a recording or a run."""
    fault, lost, findings = record.info.get("fault"), record.info.get("samples_lost"), []
    if fault:
        message = f"The board stopped with the fault '{fault}'."
        findings.append(Finding("fault", message, EXPLANATIONS.get(fault, "")))
    if lost:
        advice = "They show as gaps. Use a longer period, or lighten the host's load."
        findings.append(Finding("lost", f"Samples lost on the way to the host: {lost}.", advice))
    return findings


def model_summary(model: Model) -> Summary:
    evidence, count = model.evidence, len(model.regions)
    kind = "A linear model" if count == 1 else f"A polytopic model of {count} regions"
    verdict = f"{kind} from {model.input.label} to {model.output.label}. "
    level: Level = "check"
    if evidence.fit_percent is None:
        verdict += "It has no score on held-out data: `plantfit validate` gives it one."
    else:
        verdict += f"Its free run fits {percent(evidence.fit_percent)} of held-out data."
        if _level(evidence.fit_percent) == "good" and not evidence.findings:
            level, verdict = "good", f"{verdict} It is ready for `plantfit design`."
    unit = model.output.unit
    facts = [
        ["method", evidence.method],
        ["period", time_text(model.period)],
        ["states", str(model.states)],
        ["delay, in samples", str(model.delay)],
        ["input range", "{:.4g} to {:.4g} ".format(*model.input_range) + model.input.unit],
        ["held-out RMSE", amount(evidence.rmse, unit)],
        ["sensor noise", amount(evidence.noise, unit)],
    ]
    tables, listing = [Table("Structure", [], facts)], ""
    if count == 1:
        tables, listing = [_physical(model), *tables], str(model).split("\n\n")[1]
    elif not any(split.width for split in splits(model.tree)):
        with suppress(DataError):  # Only boxes have such a table.
            listing = format_boxes(model)
    return Summary("bad" if evidence.poor else level, verdict, evidence.findings, tables, listing)


def _level(fit: float) -> Level:
    return "good" if fit >= _GOOD_FIT else "check" if fit >= POOR_FIT else "bad"


def _flaws(record: Record) -> list[Finding]:
    """What shows before any fit."""
    findings = []
    for channel, y, advice in (
        (record.input, record.u, "A fit must assume what it was before. Log the step itself."),
        (record.output, record.y, "Check the sensor and the column, or raise the amplitude."),
    ):
        low, high = span([y])
        if not low < high:
            findings.append(Finding("constant", f"{channel.name} never changes.", advice))
    try:
        refuse_without_excitation([record])
    except FitError as error:
        findings.append(Finding("feedback", str(error)))
    return findings


def _physical(model: Model) -> Table:
    rows = [
        [
            name.replace("_", " "),
            amount(quantity.value, digits=5),
            f"± {quantity.interval[1] - quantity.value:.2g}" * math.isfinite(quantity.error),
            quantity.unit,
        ]
        for name, quantity in model.physical().items()
    ]
    return Table("Physical parameters", ["parameter", "value", "95% interval", "unit"], rows)
