"""Checking records before a fit, and setting aside what would mislead it."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from plantfit.arrays import Floats
from plantfit.errors import FitError
from plantfit.records.record import Finding, Record
from plantfit.records.timing import rows_text
from plantfit.units import time_text

_SAME_PERIOD = 0.01


def as_records(records: Record | Sequence[Record]) -> list[Record]:
    """One or more records of one period, with something in them."""
    found = list(records) if isinstance(records, list | tuple) else [records]
    if not found or not all(isinstance(record, Record) for record in found):
        raise FitError(
            "Give a Record or a list of them: plantfit.read(path), or plantfit.Record(u, y, "
            "period)."
        )
    checked: list[Record] = found  # type: ignore[assignment]
    for record in checked:
        require_period(record, checked[0].period, "the first record")
        if np.isnan(record.u).all() or np.isnan(record.y).all():
            raise FitError("A record holds no samples. Check its columns, or record again.")
    return checked


def require_period(record: Record, period: float, owner: str) -> None:
    if abs(record.period / period - 1) > _SAME_PERIOD:
        raise FitError(
            f"A record's period is {time_text(record.period)}, but that of {owner} is "
            f"{time_text(period)}. Record at one period."
        )


def span(signals: Sequence[Floats]) -> tuple[float, float]:
    lows, highs = zip(*((np.fmin.reduce(s), np.fmax.reduce(s)) for s in signals), strict=True)
    return float(min(lows)), float(max(highs))


def resolution(record: Record) -> float:
    """The least step between two of the sensor's readings, or 0 if it gave only one."""
    first = record.y[:20_000]
    steps = np.diff(np.unique(first[np.isfinite(first)]))
    return float(steps.min()) if len(steps) else 0.0


def without_spikes(record: Record) -> tuple[Record, list[Finding]]:
    """Drop lone readings that lie far from both neighbours, such as a sensor's error codes."""
    y = record.y
    if len(y) < 20:
        return record, []
    steps = np.diff(y, prepend=y[2], append=y[-3])
    sizes = np.abs(steps)
    sample = slice(None, None, len(y) // 100_000 + 1)
    low, high = np.nanquantile(y[sample], [0.02, 0.98])
    usual = np.quantile(np.nan_to_num(sizes[sample]), 0.9)
    far = sizes > max(10 * usual, (high - low) / 2 or np.inf)
    spikes = np.flatnonzero(far[:-1] & far[1:])
    spikes = spikes[steps[spikes] * steps[spikes + 1] < 0]
    # A quick plant answers a one-sample pulse of the input with just such a spike.
    pulses = (
        np.count_nonzero(np.diff(record.u, 2)[:-1] * np.diff(record.u)[2:] < 0)
        if len(spikes)
        else 0
    )
    spikes = spikes[(y[spikes] < 2 * low - high) | (y[spikes] > 2 * high - low) | (not pulses)]
    if not len(spikes):
        return record, []
    y = y.copy()
    y[spikes] = np.nan
    where = rows_text(spikes + 1).replace("row", "sample")
    message = f"The output is an outlier, far from both neighbours, at {where}. No fit uses it."
    return replace(record, y=y), [Finding("outliers", message, "Check the sensor's wiring.")]


def as_step(record: Record, rest_input: float | None) -> tuple[Record, list[Finding]]:
    """Give a log whose input never changes the step that must have come before it."""
    if rest_input is not None:
        record = replace(record, info={**record.info, "rest_input": rest_input})
    low, high = span([record.u])
    if low < high:
        return record, []
    findings, before = [], record.info.get("rest_input", 0.0)
    if "rest_input" not in record.info and high:
        findings.append(
            Finding(
                "step-only",
                f"The input is {high:g} in every sample, so the fit assumed that the plant was at "
                "rest, with the input at 0, before the log began. The gain rests on that "
                "assumption; the time constants do not.",
                "If the input was something else, give --rest-input. Better, log the step itself.",
            )
        )
    record = replace(record, info={**record.info, "rest_input": before})
    y = record.y
    if len(y) > 3 and before == 0 and 0 < y[0] / ((y[3] - y[0]) / 3 or np.inf) < 1.5:
        # The first reading came one sample into a rise from zero.
        record = replace(record, u=np.append(high, record.u), y=np.append(0, y), extras={})
    return record, findings


def plateaus(records: Sequence[Record]) -> list[float]:
    """The output's extremes at which it lingers, as it would against a sensor's limit."""
    total = sum(map(len, records))
    return [
        end
        for end in span([record.y for record in records])
        if max(4, total / 200) < sum(np.count_nonzero(r.y == end) for r in records) < 0.8 * total
    ]


def without_levels(record: Record, levels: Sequence[float]) -> Record:
    return replace(record, y=np.where(np.isin(record.y, levels), np.nan, record.y))
