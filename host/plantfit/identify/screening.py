"""Checking records before a fit, and setting aside what would mislead it."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from plantfit.arrays import Floats
from plantfit.errors import FitError
from plantfit.identify.bad_readings import bursts, frozen_stretches, least_step
from plantfit.models.model import Model
from plantfit.models.state_space import channel_counts
from plantfit.records.channels import Finding, Several, labels, squeezed
from plantfit.records.record import Record
from plantfit.records.wrapping import unwrapped
from plantfit.units import rows_text, time_text

_SAME_PERIOD = 0.01
_EXTREME = 1e40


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
        if any(np.isnan(side).all(axis=0).any() for side in (record.u, record.y)):
            raise FitError(
                "A record has a column with no samples. Check its columns, or record again."
            )
        for signal in (*record.U.T, *record.Y.T):
            if (size := max(map(abs, span([signal])))) and not 1 / _EXTREME < size < _EXTREME:
                raise FitError(
                    f"A column reaches {size:.3g}, which no fit can compute with. Check how the "
                    "log was read, or rescale that column."
                )
    return [_in_order(record, checked[0], "the first record") for record in checked]


def require_period(record: Record, period: float, owner: str) -> None:
    if abs(record.period / period - 1) > _SAME_PERIOD:
        raise FitError(
            f"A record's period is {time_text(record.period)}, but that of {owner} is "
            f"{time_text(period)}. Record at one period."
        )


def span(signals: Sequence[Floats]) -> tuple[float, float]:
    lows, highs = zip(*((np.fmin.reduce(s), np.fmax.reduce(s)) for s in signals), strict=True)
    return float(min(lows)), float(max(highs))


def resolution(record: Record) -> float | Several:
    """The least step between two of each sensor's readings, or 0 if it gave only one."""
    return squeezed([least_step(output) for output in record.Y.T])


def matched(record: Record, model: Model) -> Record:
    """The record with its channels in the model's order. Refuses another period or count."""
    require_period(record, model.period, "the model")
    return _in_order(record, model, "the model")


def _in_order(record: Record, like: Model | Record, owner: str) -> Record:
    if channel_counts(record) != channel_counts(like):
        raise FitError(
            f"A record has {channel_counts(record)}, but {owner} has {channel_counts(like)}: from "
            f"{labels(like.inputs)} to {labels(like.outputs)}. Name those columns."
        )
    orders = []
    for own, wanted in ((record.inputs, like.inputs), (record.outputs, like.outputs)):
        names, others = ([channel.name for channel in side] for side in (own, wanted))
        same = set(names) == set(others) and len(set(names)) == len(names)
        orders.append([names.index(name) for name in others] if same else list(range(len(own))))
    if all(order == sorted(order) for order in orders):
        return record
    u, y = record.U[:, orders[0]], record.Y[:, orders[1]]
    return replace(record, u=u, y=y, input=like.input, output=like.output)


def screened(record: Record, rest_input: Any = None) -> tuple[Record, list[Finding]]:
    """The record as a fit should see it, and what was repaired or assumed."""
    record, repairs = without_bad_readings(record)
    record, assumed = _as_step(record, rest_input)
    return record, [*repairs, *assumed]


def without_bad_readings(record: Record) -> tuple[Record, list[Finding]]:
    """Unwrap angles, and mark outliers and the readings of a frozen sensor as missing."""
    u, y, findings = record.U.copy(), record.Y.copy(), []
    advice, drives = "Check the sensor's wiring.", u[:, [not c.disturbance for c in record.inputs]]
    for channel, signal in zip(record.inputs, u.T, strict=True):
        found = bursts(drives, signal) if channel.disturbance and drives.size else []
        # A disturbance may truly come in pulses, so only what lies far outside them is an error.
        found = [(a, b) for a, b in found if _is_far_out(signal, a, b)]
        for start, stop in found:
            signal[start:stop] = signal[start - 1 if start else stop]
        if found:
            message = f"{channel.name} jumps far away and back at {_where(found)}, and was held."
            findings.append(Finding("outliers", message, advice))
    for channel, signal in zip(record.outputs, y.T, strict=True):
        name = "The output" if len(record.outputs) == 1 else channel.name
        signal[:], wraps = unwrapped(signal, name, range(1, len(y) + 1), "sample")
        findings += wraps
        for code, search, what in (
            ("outliers", bursts, "is an outlier, far from its neighbours,"),
            ("frozen", frozen_stretches, "is frozen, although the input should have moved it,"),
        ):
            if found := search(u, signal):
                message = f"{name} {what} at {_where(found)}. No fit uses that."
                findings.append(Finding(code, message, advice))
            for start, stop in found:
                signal[start:stop] = np.nan
    return (replace(record, u=u, y=y) if findings else record), findings


def _is_far_out(signal: Floats, start: int, stop: int) -> bool:
    low, high = np.nanquantile(signal[signal != signal[start]], [0.02, 0.98])
    return bool(
        high > low and abs(signal[start] - (low + high) / 2) > 3 * (high - low) and stop - start < 9
    )


def _where(found: Sequence[tuple[int, int]]) -> str:
    places = [str(stop) if stop - start == 1 else f"{start + 1} to {stop}" for start, stop in found]
    several = len(found) == 1 and found[0][1] - found[0][0] > 1
    return rows_text(places, "samples" if several else "sample")


def _as_step(record: Record, rest_input: Any) -> tuple[Record, list[Finding]]:
    """Give a log whose input never changes the step that must have come before it."""
    if rest_input is not None:
        record = replace(record, info={**record.info, "rest_input": rest_input})
    if not record.siso:
        return record, []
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
    ends = [
        end
        for end in span([record.y for record in records])
        if sum(np.count_nonzero(record.y == end) for record in records) > max(4, total / 200)
    ]
    rest = np.concatenate([r.y[np.isfinite(r.y) & ~np.isin(r.y, ends)] for r in records])
    return ends if len(rest) > total / 10 and np.ptp(rest) > 0 else []


def without_levels(record: Record, levels: Sequence[float]) -> Record:
    return replace(record, y=np.where(np.isin(record.y, levels), np.nan, record.y))
