"""Putting signals that each have their own times on one even grid."""

from collections.abc import Sequence

import numpy as np

from plantfit.arrays import Floats
from plantfit.errors import DataError
from plantfit.records.channels import Finding
from plantfit.records.sheet import check_size
from plantfit.records.timing import Gridded, Hints, held_means, period_of, regular_steps, time_unit
from plantfit.units import time_text

type Signal = tuple[str, Floats, Floats]  # Its name, times and values

_ON_TIME = 1e-3  # Of a period


def on_one_grid(inputs: Sequence[Signal], outputs: Sequence[Signal], hints: Hints) -> Gridded:
    """The grid is that of the most frequent output, from where every input is known.

    An input is held until its next value. An output is interpolated, but not across its own gaps;
    one that is logged only when it changes is held too.
    """
    drives, readings = ([_in_order(*signal) for signal in side] for side in (inputs, outputs))
    findings: list[Finding] = []
    _, clock, shown = max(readings, key=lambda signal: len(signal[1]))
    if len(clock) < 2:  # A simulation needs no output.
        _, clock, shown = max(drives, key=lambda signal: len(signal[1]))
    if len(clock) < 2 or not all(len(times) for _, times, _ in drives):
        raise DataError("A signal has too few values with a time. Check the time column.")
    regular, step = regular_steps(clock)[1:]
    if _on_change(clock, shown):  # The sensor's own rate shows where the reading moves quickly.
        quick = np.diff(clock)[np.diff(clock) < 1.5 * np.quantile(np.diff(clock), 0.1)]
        step = float(f"{np.median(quick):.6g}")
    unit = time_unit(clock, regular, hints, findings)
    start = max(times[0] for _, times, _ in drives)
    # A densely sampled input says nothing of the time after its own end.
    dense = [len(times) > 2 and np.median(np.diff(times)) < 1.5 * step for _, times, _ in drives]
    end = min([clock[-1], *(d[1][-1] for d, sampled in zip(drives, dense, strict=True) if sampled)])
    first = max(0, int(np.ceil((start - clock[0]) / step - _ON_TIME)))
    last = int((end - clock[0]) / step + 0.5)
    if last - first < 2:
        raise DataError("The signals' times do not overlap. Check that they share one clock.")
    check_size(last - first)
    grid = clock[0] + step * np.arange(first, last + 2)
    u = [held_means(_snapped(times, grid, step), values, grid) for _, times, values in drives]
    y = [
        _interpolated(_snapped(times, grid, step), values, grid[:-1])
        for _, times, values in readings
    ]
    if held := [name for (name, _, _), sampled in zip(drives, dense, strict=True) if not sampled]:
        message = (
            f"{', '.join(held)} is logged only now and then, so each value is held until the next."
        )
        if first:
            message += f" The {time_text(first * step * unit)} before its first value is left out."
        findings.append(Finding("events", message))
    if gaps := [
        name
        for (name, t, _), own in zip(readings, y, strict=True)
        if len(t) and np.isnan(own).any()
    ]:
        findings.append(Finding("missing", f"{', '.join(gaps)} has gaps. No fit uses them."))
    return Gridded(
        np.transpose(u), np.transpose(y), period_of(step, unit), findings, grid[0] * unit
    )


def _in_order(name: str, times: Floats, values: Floats) -> Signal:
    """Of values that share a time, the last counts."""
    known = np.isfinite(times) & np.isfinite(values)
    steps = np.diff(times[known])
    steps *= np.sign(np.median(steps)) if len(steps) else 1
    if len(steps) and -steps.min() > 10 * np.median(steps) > 0:
        raise DataError(
            f"The time of {name} jumps back, as after a restart. Cut the file there, or sort it."
        )
    times, places = np.unique(times[known][::-1], return_index=True)
    return name, times, values[known][::-1][places]


def _on_change(times: Floats, values: Floats) -> bool:
    """Whether a coarse reading is logged at odd times, and hardly ever twice the same."""
    if len(times) < 20 or 2 * len(np.unique(values)) > len(values):
        return False
    quick, slow = np.quantile(np.diff(times), [0.1, 0.9])
    return bool(slow > 1.9 * quick and np.mean(np.diff(values) == 0) < 0.02)


def _snapped(times: Floats, grid: Floats, step: float) -> Floats:
    """Times that miss the grid only by their rounding are on it."""
    nearest = grid[np.clip(np.rint((times - grid[0]) / step), 0, len(grid) - 1).astype(int)]
    return np.where(np.abs(times - nearest) < _ON_TIME * step, nearest, times)


def _interpolated(times: Floats, values: Floats, grid: Floats) -> Floats:
    if len(times) < 2:
        return np.full(len(grid), np.nan)
    if _on_change(times, values):
        return np.where(grid < times[0], np.nan, values[np.searchsorted(times, grid, "right") - 1])
    broken, _, step = regular_steps(times)
    after = np.clip(np.searchsorted(times, grid), 1, len(times) - 1)
    distance = np.minimum(np.abs(times[after] - grid), np.abs(grid - times[after - 1]))
    between = ~broken[after - 1] & (times[0] <= grid) & (grid <= times[-1])
    return np.where(between | (distance <= step / 2), np.interp(grid, times, values), np.nan)
