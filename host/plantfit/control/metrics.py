"""What a step response achieved, from logged arrays."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from itertools import pairwise
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from plantfit.arrays import Floats
from plantfit.records.record import Record

BAND = 0.02


@dataclass(frozen=True)
class StepMetrics:
    """One step of the setpoint, at `time` seconds, from `start` to `target`.

    `settling` is the time after which the output stays within 2% of the step, or None if it never
    does. `overshoot` is in percent of the step, `steady_error` is the mean of the last tenth, and
    `effort` is the drive's RMS.
    """

    time: float
    start: float
    target: float
    settling: float | None
    overshoot: float
    steady_error: float
    effort: float
    peak_drive: float
    tracking_rmse: float | None


@dataclass(frozen=True)
class Hold:
    """The samples `ticks` have the setpoint `target`. `start` is the last, or the first output."""

    ticks: NDArray[np.intp]
    start: float
    target: float

    @property
    def size(self) -> float:
        return self.target - self.start

    @property
    def samples(self) -> int:
        return int(self.ticks[-1] - self.ticks[0]) + 1


def settling_ticks(progress: Floats, band: float = BAND) -> float | None:
    """When a response that goes from zero to one last enters the band round one."""
    miss = abs(progress - 1)
    outside = np.flatnonzero(~(miss <= band))
    if not len(outside):
        return 0.0
    last = int(outside[-1])
    if last == len(progress) - 1:
        return None
    return last + float(np.nan_to_num((miss[last] - band) / (miss[last] - miss[last + 1]), nan=1))


def tracking_rmse(measured: ArrayLike, reference: ArrayLike) -> float:
    return _rms(np.asarray(measured, dtype=float) - np.asarray(reference, dtype=float))


def step_metrics(record: Record, noise: float = 0.0) -> list[StepMetrics]:
    """One entry for each setpoint that a closed-loop record moves to and holds.

    The record's extras must hold "setpoint", and may hold "reference". With the sensor's `noise`,
    the output is averaged over a short window, and what noise is left counts as no miss.
    """
    return [step for hold in holds(record) if (step := step_of(record, hold, noise))]


def holds(record: Record, cuts: Sequence[int] = ()) -> list[Hold]:
    """Each stretch of ten samples or more with one setpoint. One also ends at each of `cuts`."""
    setpoint = record.extras["setpoint"]
    known = np.flatnonzero(np.isfinite(setpoint + record.y))
    changes = np.flatnonzero(np.diff(setpoint[known])) + 1
    edges = np.unique([0, *changes, *np.searchsorted(known, cuts), len(known)]).astype(int)
    return [
        Hold(
            known[begin:end],
            float(setpoint[known[begin - 1]] if begin else record.y[known[0]]),
            float(setpoint[known[begin]]),
        )
        for begin, end in pairwise(edges.tolist())
        if end - begin >= 10
    ]


def step_of(
    record: Record, hold: Hold, noise: float = 0.0, resolution: float = 0.0
) -> StepMetrics | None:
    """None if the step is lost in the noise. The band is at least the sensor's `resolution`."""
    ticks, size, reference = hold.ticks, hold.size, record.extras.get("reference")
    if abs(size) <= max(5 * noise, 1e-6 * abs(hold.target)):
        return None
    u, y = record.u[ticks], record.y[ticks]
    progress = (np.interp(np.arange(ticks[0], ticks[-1] + 1), ticks, y) - hold.start) / size
    progress, margin = _smoothed(progress, noise / abs(size))
    settled = settling_ticks(progress, max(BAND + margin, 1.5 * resolution / abs(size)))
    return StepMetrics(
        time=int(ticks[0]) * record.period,
        start=hold.start,
        target=hold.target,
        settling=None if settled is None else settled * record.period,
        overshoot=100 * max(0.0, float(progress.max()) - 1 - margin),
        steady_error=hold.target - float(y[-(len(y) // 10) :].mean()),
        effort=_rms(u),
        peak_drive=float(u[np.nanargmax(abs(u))]),
        tracking_rmse=None if reference is None else tracking_rmse(y, reference[ticks]),
    )


def swings(signal: Floats, least: float) -> int:
    """How often a signal goes from above `least` to below its negative, or back."""
    return int(np.count_nonzero(np.diff(np.sign(signal[abs(signal) > least]))))


def out_of_reach(setpoints: ArrayLike, reach: Sequence[float] | None) -> str | None:
    """Names the first setpoint outside `reach`, the outputs that the drive can hold."""
    if reach is None:
        return None
    values, (low, high) = np.ravel(setpoints), reach
    slack = 1e-6 * (high - low)  # A logged setpoint has been rounded to a word.
    if not (beyond := values[(values < low - slack) | (values > high + slack)]).size:
        return None
    low, high = np.round([low, high], 6 - int(np.log10(high - low or 1))) + 0.0
    return (
        f"The setpoint {beyond[0]:.4g} is out of reach: by the model, the drive's limits hold the "
        f"output between {low:.4g} and {high:.4g}."
    )


def beyond_measured(setpoints: ArrayLike, design: Mapping[str, Any]) -> str | None:
    """Names the first setpoint well outside the data. A plant that integrates is alike anywhere."""
    if not (design.get("measured") and design.get("reach")):
        return None
    values, (low, high) = np.ravel(setpoints), design["measured"]
    slack = 0.05 * (high - low)
    if not (beyond := values[(values < low - slack) | (values > high + slack)]).size:
        return None
    return (
        f"The setpoint {beyond[0]:.4g} lies beyond what was measured, {low:.4g} to {high:.4g}, so "
        "the model and its margins are guesses there."
    )


def _smoothed(progress: Floats, noise: float) -> tuple[Floats, float]:
    """A centred mean, short beside the rise, and the most that noise should still show in it."""
    rise = int(np.argmax(progress > 0.9))
    half = min(rise // 8, math.floor((10 * noise / BAND) ** 2))
    width = 2 * half + 1
    sums = np.cumsum(np.append(0, np.pad(progress, half, mode="reflect")))
    smooth = (sums[width:] - sums[:-width]) / width if half else progress
    return smooth, max(0.0, 3.5 * noise / math.sqrt(width) - BAND / 2)


def _rms(values: Floats) -> float:
    return float(np.sqrt(np.nanmean(values**2)))
