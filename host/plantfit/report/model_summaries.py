"""The verdict on a record, and on a model."""

import math
from collections.abc import Mapping
from contextlib import suppress
from typing import Any

import numpy as np

from plantfit.errors import DataError, FitError
from plantfit.identify.feedback import refuse_without_excitation
from plantfit.identify.screening import span
from plantfit.identify.validation import Validation
from plantfit.models.boxes import format_boxes
from plantfit.models.model import Model
from plantfit.models.physical import telling
from plantfit.models.text import gain_rows, modes, percent
from plantfit.models.tree import splits
from plantfit.records.channels import each, labels
from plantfit.records.record import Finding, Record
from plantfit.report.region_tables import region_tables
from plantfit.report.subjects import Log
from plantfit.report.summary import (
    DESCRIBES,
    Level,
    Summary,
    Table,
    fit_level,
    stream_findings,
    worst,
)
from plantfit.units import amount, time_text

_NOTABLE = 10.0


def log_summary(log: Log) -> Summary:
    record, rows = log.record, []
    verdict = (
        f"{len(record):,} samples of {labels(record.inputs)} and {labels(record.outputs)}, "
        f"{time_text(record.period)} apart."
    )
    findings = [*stream_findings(record), *record.findings, *_flaws(record)]
    levels: list[Level] = ["check" if findings else "good"]
    for name, model in log.models.items():
        if isinstance(score := log.scores[name], FitError):
            findings.append(Finding("unscored", str(score)))
            levels.append("check")
            continue
        run = "prediction" if score.horizon else "free run"
        called = "the model" if name == "model" else name
        verdict += f" The {run} of {called} fits {percent(score.fit_percent)} of it."
        said = {finding.code for finding in model.evidence.findings}
        findings += [finding for finding in score.findings if finding.code not in said]
        if (fit := log.fit(name)) > score.fit_percent + _NOTABLE:
            verdict += f" With the first samples, which set its start, that is {percent(fit)}."
        levels.append(fit_level(fit))
        if levels[-1] != "good":
            findings.insert(0, _mismatch(f"The model {name}".removesuffix(" model"), "it", fit))
        figures = score.output_fits, each(score.rmse), each(score.largest_error)
        for output, own, *errors in zip(record.outputs, *figures, strict=True):
            whose = name + f": {output.name}" * (len(record.outputs) > 1)
            rows.append([whose, percent(own), *(amount(error, output.unit) for error in errors)])
    signals = [
        [channel.label, *(amount(end, digits=5) for end in span([y])), f"{np.isnan(y).sum():,}"]
        for channel, y in zip(
            record.inputs + record.outputs, [*record.U.T, *record.Y.T], strict=True
        )
    ]
    tables = [
        Table("Signals", ["signal", "least", "greatest", "missing"], signals),
        Table(
            f"{'Prediction' if log.predicts else 'Free run'}, as plantfit validate scores it",
            ["model", "fit", "RMSE", "largest error"],
            rows,
        ),
    ]
    level = "bad" if record.info.get("fault") else worst(levels)
    step = "Next, `plantfit fit` makes a model of it."
    if level != "good":
        step = "Next, deal with the findings, and `plantfit record` again if they call for it."
    elif log.models:
        step = "Next, `plantfit design` makes a controller from the model."
    return Summary(level, verdict, list(dict.fromkeys(findings)), tables, next_step=step)


def _mismatch(subject: str, record: str, fit: float) -> Finding:
    advice = "Check that both are of one plant, in the same units. If so, fit with this record too."
    return Finding("mismatch", f"{subject} {DESCRIBES[fit_level(fit)]} {record}.", advice)


def model_summary(name: str, model: Model, logs: Mapping[str, Log]) -> Summary:
    """A record beside the model is evidence too."""
    evidence, count = model.evidence, len(model.regions)
    kind = "A linear model" if count == 1 else f"A polytopic model of {count} regions"
    verdict = f"{kind} from {labels(model.inputs)} to {labels(model.outputs)}. "
    level: Level = "check"
    step = "Next, `plantfit validate` scores it on another record."
    if evidence.fit_percent is None:
        verdict += "It has no score on held-out data."
    else:
        run = f"prediction {evidence.horizon} samples ahead" if evidence.horizon else "free run"
        verdict += f"Its {run} fits {percent(evidence.fit_percent)} of held-out data."
        level = worst([fit_level(evidence.fit_percent), "check" if evidence.findings else "good"])
    findings = list(evidence.findings)
    for log_name, log in logs.items():
        if isinstance(log.scores.get(name), Validation) and fit_level(log.fit(name)) != "good":
            level = worst([level, fit_level(log.fit(name))])
            which = "this record" if log_name == "record" else log_name
            findings.insert(0, _mismatch("It", which, log.fit(name)))
    if evidence.poor or level == "bad":
        level, step = "bad", "Next, deal with the findings and `plantfit fit` again."
    elif level == "good":
        step = "It is ready for `plantfit design`."

    def by_output(values: Any) -> str:
        return ", ".join(
            amount(v, y.unit) for v, y in zip(each(values), model.outputs, strict=False)
        )

    ranges = zip(model.input_ranges, model.inputs, strict=True)
    facts = [
        ["method", evidence.method],
        ["period", time_text(model.period)],
        ["states", str(model.states)],
        ["delay, in samples", ", ".join(map(str, each(model.delay)))],
        ["input range", ", ".join(f"{a:.4g} to {amount(b, u.unit, 4)}" for (a, b), u in ranges)],
        ["held-out RMSE", by_output(evidence.rmse)],
        ["sensor noise", by_output(evidence.noise)],
    ]
    tables, listing = [Table("Structure", [], facts)], ""
    if count == 1 and not model.siso:
        headings, *gains = gain_rows(model)
        tables.insert(0, Table("Static gains", ["output", *headings[1:]], gains))
        listing = "time constants: " + modes(model.regions[0], model.period)
    elif count == 1:
        tables, listing = [_physical(model), *tables], str(model).split("\n\n")[1]
    else:
        tables += region_tables(model)
        if not any(split.width for split in splits(model.tree)):
            with suppress(DataError):  # Only boxes have such a table.
                listing = format_boxes(model)
    return Summary(level, verdict, findings, tables, listing, step)


def _flaws(record: Record) -> list[Finding]:
    """What shows before any fit."""
    findings = []
    for channels, signals, advice in (
        (record.inputs, record.U, "A fit must assume what it was before. Log the step itself."),
        (record.outputs, record.Y, "Check the sensor and the column, or raise the amplitude."),
    ):
        for channel, signal in zip(channels, signals.T, strict=True):
            low, high = span([signal])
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
        for name, quantity in telling(model).items()
    ]
    return Table("Physical parameters", ["parameter", "value", "95% interval", "unit"], rows)
