"""What a step response achieved, from logged arrays."""

import math
from dataclasses import dataclass
from itertools import pairwise

import numpy as np
from numpy.typing import ArrayLike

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
    known = np.flatnonzero(np.isfinite(record.extras["setpoint"] + record.y))
    if not len(known):
        return []
    setpoint, reference = record.extras["setpoint"], record.extras.get("reference")
    changes = np.flatnonzero(np.diff(setpoint[known])) + 1
    found = []
    for begin, end in pairwise([0, *changes.tolist(), len(known)]):
        ticks = known[begin:end]
        first = int(ticks[0])
        start = float(setpoint[known[begin - 1]] if begin else record.y[first])
        target = float(setpoint[first])
        size = target - start
        if len(ticks) < 10 or abs(size) <= max(5 * noise, 1e-6 * abs(target)):
            continue
        u, y = record.u[ticks], record.y[ticks]
        progress = (np.interp(np.arange(first, ticks[-1] + 1), ticks, y) - start) / size
        progress, doubt = _smoothed(progress, noise / abs(size))
        settled = settling_ticks(progress, BAND + doubt)
        found.append(
            StepMetrics(
                time=first * record.period,
                start=start,
                target=target,
                settling=None if settled is None else settled * record.period,
                overshoot=100 * max(0.0, float(progress.max()) - 1 - doubt),
                steady_error=target - float(y[-(len(y) // 10) :].mean()),
                effort=_rms(u),
                peak_drive=float(u[np.nanargmax(abs(u))]),
                tracking_rmse=None if reference is None else tracking_rmse(y, reference[ticks]),
            )
        )
    return found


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
