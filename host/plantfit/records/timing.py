"""From a logger's timestamps to an even grid."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from plantfit.arrays import Floats
from plantfit.errors import DataError
from plantfit.records.channels import Finding
from plantfit.units import TIME_UNITS, rows_text, time_text

_LONGEST_GAP = 1000  # A longer pause is kept as this many missing samples.
_EVEN = 0.1
_DAY = 86_400.0


@dataclass(frozen=True, eq=False)
class Gridded:
    u: Floats
    y: Floats
    period: float
    findings: list[Finding]
    start: float = 0.0  # Seconds, on the file's own clock


@dataclass(frozen=True)
class Hints:
    """What is known of the times, in seconds: their `unit`, the `period` that the user or the file
    states, and the `usual` period of such records."""

    unit: float | None = None
    period: float | None = None
    usual: float | None = None


def gridded(
    time: Floats,
    u: Floats,
    y: Floats,
    rows: Sequence[int] | NDArray[np.int64],
    hints: Hints,
) -> Gridded:
    """Samples by channels on an even grid, with missing ones at each gap or jump of the clock."""
    findings = []
    if not (timed := np.isfinite(time)).all():
        where = rows_text(np.asarray(rows)[~timed])
        findings.append(Finding("missing", f"The time is missing in {where}. No fit uses that."))
        time, u, y, rows = time[timed], u[timed], y[timed], np.asarray(rows)[timed]
    if np.mean(np.diff(time) < 0) > 0.5:
        time, u, y, rows = time[::-1], u[::-1], y[::-1], rows[::-1]
    steps = np.diff(time)
    if not np.any(steps > 0):
        raise DataError(
            "The time column never rises. Choose another with --time, or give --period."
        )
    if np.mean(steps < 0) > 0.1:
        raise DataError(
            "The time column goes up and down. Sort the rows by time, or choose another column "
            "with --time."
        )
    if np.mean(steps == 0) > 0.1:
        time = _spread_out(time)
        findings.append(
            Finding(
                "timing", "Many rows share a timestamp, so the samples are taken as evenly spaced."
            )
        )
    elif not steps.all():
        kept = np.append(True, steps != 0)
        findings.append(
            Finding(
                "timing",
                f"A timestamp repeats at {rows_text(np.asarray(rows)[~kept])}, which is left out.",
            )
        )
        time, u, y, rows = time[kept], u[kept], y[kept], np.asarray(rows)[kept]
    steps = np.diff(time)
    broken, regular, step = regular_steps(time)
    unit = time_unit(time, regular, hints, findings)
    breaks = np.flatnonzero(broken) + 1
    findings += _break_findings(steps[breaks - 1] * unit, [rows[i] for i in breaks.tolist()])
    whole = bool(np.all(regular == np.rint(regular)))
    slack = max(_EVEN * step, 0.99 if whole and np.ptp(regular) == 1 else 0)
    uneven = np.mean(np.abs(regular - step) > slack) > 0.01
    if uneven:
        spacing = f"{time_text(regular.min() * unit)} to {time_text(regular.max() * unit)}"
        findings.append(
            Finding(
                "jitter",
                f"The timing is uneven (jitter): samples are {spacing} apart, so they were "
                f"resampled to an even grid of {time_text(step * unit)}.",
                "Log from a timer for a sharper model.",
            )
        )
    parts: list[tuple[Floats, ...]] = []
    for start, stop in zip([0, *breaks], [*breaks, len(time)], strict=True):
        if start:
            missing = int(
                np.clip(
                    round(steps[start - 1] / step) - 1,
                    1,
                    min(_LONGEST_GAP, 1 + 4 * len(time) // len(breaks)),
                )
            )
            parts.append(tuple(np.full((missing, s.shape[1]), np.nan) for s in (u, y)))
        part = u[start:stop], y[start:stop]
        parts.append(_resampled(time[start:stop], *part, step) if uneven else part)
    u, y = (
        parts[0] if len(parts) == 1 else (np.concatenate(side) for side in zip(*parts, strict=True))
    )
    return Gridded(u, y, period_of(step, unit), findings, time[0] * unit)


def across_midnight(seconds: Floats) -> Floats:
    """Times of day, carried on into the next day."""
    known = np.isfinite(seconds)
    steps = np.diff(seconds[known], prepend=seconds[known][:1])
    carried = seconds.copy()
    carried[known] += _DAY * np.cumsum((steps > -_DAY) & (steps < -0.9 * _DAY))
    return carried


def period_of(step: float, unit: float) -> float:
    return float(f"{step * unit:.{4 if unit == _DAY else 12}g}")


def regular_steps(time: Floats) -> tuple[NDArray[np.bool_], Floats, float]:
    """Which steps of the time are gaps or jumps, the other steps, and the typical one."""
    steps = np.diff(time)
    low, usual, high = np.quantile(steps[steps > 0][:1_000_000], [0.1, 0.5, 0.9])
    broken = (steps < 0) | (steps > max(1.5 * usual, min(high + (high - low), 3 * usual)))
    return broken, steps[~broken], _typical(steps[~broken], time)


def _typical(regular: Floats, time: Floats) -> float:
    """The mean step, or the round number that it only misses by the timestamps' rounding."""
    mean = float(regular.mean())
    tolerance = (
        min(np.ptp(regular) * 2 / len(regular), 1e-3 * mean)
        + np.abs(time[[0, -1]]).max() * 1e-15 / len(regular)
        + 1e-9 * mean
    )
    return next(
        (r for digits in range(9) if abs((r := float(f"{mean:.{digits}e}")) - mean) <= tolerance),
        mean,
    )


def _spread_out(time: Floats) -> Floats:
    """Timestamps too coarse to tell rows apart: place the rows evenly between their changes."""
    changes = np.flatnonzero(np.diff(time)) + 1
    if len(changes) < 2:
        raise DataError("The time column is too coarse to give the period. Give --period.")
    step = (time[changes[-1]] - time[changes[0]]) / (changes[-1] - changes[0])
    jumps = np.diff(time, prepend=time[0])
    pauses = np.where(np.abs(jumps) > 4 * np.median(np.abs(jumps[changes])), jumps, 0)
    step -= pauses[changes[1:]].sum() / (changes[-1] - changes[0])
    return np.asarray(np.arange(len(time)) * step + np.cumsum(pauses))


def time_unit(time: Floats, regular: Floats, hints: Hints, findings: list[Finding]) -> float:
    """The seconds in one unit of `time`, whose steps outside gaps are `regular`."""
    step = float(regular.mean())
    counts = bool(np.all(regular == 1))
    if hints.unit:
        return hints.unit
    if hints.period and counts:
        return hints.period
    if period := hints.period or hints.usual:
        return min(TIME_UNITS, key=lambda size: abs(np.log(step * size / period)))
    for size in (1.0, 1e-3, 1e-6, 1e-9):
        if (
            1e9 < time[0] * size < 4e9 and step * size < 4000 and (size < 1 or step < 100)
        ):  # Since 1970.
            return size
    if 36_526 < time[0] < 73_050 and step < 0.05 and _is_round(step * _DAY) and not _is_round(step):
        return _DAY  # A spreadsheet's date of this century, saved as a number.
    if np.any(time != np.rint(time)):
        return 1.0
    if counts and time[0] in (0, 1):
        message = "The time column names no unit and steps by 1, so it is taken as seconds."
        findings.append(Finding("time-unit", message, "If it counts samples, give --period."))
        return 1.0
    ticks = np.ptp(regular) > 1 or np.any(np.diff(time) < 0)
    if not ticks or step >= 500:
        raise DataError(
            f"The time column steps by {step:g} and names no unit. Give --time-unit s, ms or us."
        )
    findings.append(
        Finding(
            "time-unit",
            "The time column names no unit. It counts like a board's timer, so it is taken as ms.",
            "If it is not, give --time-unit.",
        )
    )
    return 1e-3


def _is_round(number: float) -> bool:
    return abs(float(f"{number:.1e}") / number - 1) < 1e-3


def _break_findings(jumps: Floats, rows: list[int]) -> list[Finding]:
    findings, at = [], np.array(rows, dtype=np.int64)
    if np.any(jumps > 0):
        where = f"{rows_text(at[jumps > 0])} (the longest is {time_text(jumps.max())})"
        findings.append(
            Finding("gap", f"There is a gap in time before {where}. No fit reaches across a gap.")
        )
    if np.any(jumps < 0):
        where = rows_text(at[jumps < 0])
        findings.append(
            Finding(
                "wrap",
                f"The time counter wraps or restarts at {where}. No fit reaches across that.",
            )
        )
    return findings


def _resampled(time: Floats, u: Floats, y: Floats, step: float) -> tuple[Floats, Floats]:
    """The outputs between their samples, and the mean of each held input over each new period."""
    grid = time[0] + step * np.arange(int((time[-1] - time[0]) / step + 1e-9) + 2)
    inputs = [held_means(time, column, grid) for column in u.T]
    return np.transpose(inputs), np.transpose(
        [np.interp(grid[:-1], time, column) for column in y.T]
    )


def held_means(time: Floats, u: Floats, grid: Floats) -> Floats:
    """The mean of `u`, held from each `time` on, between each point of the grid and the next."""
    edges = np.append(time, max(grid[-1], time[-1]) + grid[1] - grid[0])

    def mean_held(values: Floats) -> Floats:
        area = np.concatenate([[0], np.cumsum(values * np.diff(edges))])
        return np.asarray(np.diff(np.interp(grid, edges, area)) / np.diff(grid))

    held = u[np.maximum(np.searchsorted(time, grid[:-1], "right") - 1, 0)]
    mean = mean_held(np.nan_to_num(u))
    mean = np.where(np.abs(mean - held) < 1e-7 * np.nanmax(np.abs(u), initial=0), held, mean)
    return np.where(mean_held(np.isnan(u) * 1.0) > 1e-6, np.nan, mean)
