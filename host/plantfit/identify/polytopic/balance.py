"""Inertia and dry friction, by least squares on the balance of forces.

A linear model takes dry friction for heavy damping or for a spring, and a search from there finds a
dead zone in the input instead. This estimate is rough, but it has no false minima.
"""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np

from plantfit.arrays import Floats
from plantfit.identify.polytopic.segments import Segments, cut, unbroken, units_of
from plantfit.records.record import Record

_WINDOWS = (4, 16, 48)  # In samples: short for a quick plant, and long for a noisy sensor.
SLIDING_DELAY = _WINDOWS[-1]  # With more delay than this, the forces would not have balanced.
_FEWEST_ROWS = 50
_SEGMENT = 2_000
_ENOUGH = 16_000
_MOVING = 0.2  # As a share of the usual speed. Below it, friction may hold the plant still.
_TELLING = 0.1  # The share of the acceleration's variance that may be left.


class Balance(NamedTuple):
    """A sample's change of speed is drag * speed + gain * input + offset + dry * sign(speed).

    `left` is the share of its variance that this leaves, and `left_by_spring` the same with the
    position in place of the sign.
    """

    drag: float
    gain: float
    offset: float
    dry: float
    left: float
    left_by_spring: float


def balances(data: Segments, lag: int) -> Iterator[Balance]:
    """One for each window in which the plant moves both ways, and friction opposes it."""
    for window in _WINDOWS:
        rows = _rows(data, lag, window)
        if min(np.sum(rows[:, 0] > 0), np.sum(rows[:, 0] < 0)) < _FEWEST_ROWS:
            continue
        (drag, gain, offset, dry), left = _regressed(rows, np.sign(rows[:, 0]))
        if dry < 0:
            yield Balance(drag, gain, offset, dry, left, _regressed(rows, rows[:, 3])[1])


def slides(records: Sequence[Record]) -> bool:
    """Whether the output is plainly the position of a mass that dry friction holds back."""
    spans = unbroken(records, 0)
    if not spans:
        return False
    units = units_of(spans)
    if not (units.u_spread > 0 and units.y_spread > 0):
        return False
    data = cut(spans, _SEGMENT, units)
    found = balances(data.thinned(_ENOUGH), 0) if data else ()
    return any(each.left < min(_TELLING, each.left_by_spring / 3) for each in found)


def _regressed(rows: Floats, further: Floats) -> tuple[list[float], float]:
    columns, change = np.column_stack([rows[:, :3], further]), rows[:, -1]
    weights = np.linalg.lstsq(columns, change)[0]
    return weights.tolist(), float(np.var(change - columns @ weights) / (change.var() or 1.0))


def _rows(data: Segments, lag: int, window: int) -> Floats:
    """Speed, input, 1, position and acceleration under a triangular window, in one-way motion."""
    weights = (window - np.abs(np.arange(-window, window + 1))) / window**2
    parts = [np.zeros((0, 5))]
    for v, y in zip(data.inputs(lag), data.outputs, strict=True):
        if len(y) > 4 * window:
            strides = (y[window:] - y[:-window]) / window
            change = (strides[window:] - strides[:-window]) / window
            signals = np.gradient(y), (v + np.append(v[0], v[:-1])) / 2, np.ones(len(y)), y
            parts.append(np.array([*(np.convolve(x, weights, "valid") for x in signals), change]).T)
    rows = np.vstack(parts)
    rows = rows[np.isfinite(rows).all(axis=1)]
    speed = np.abs(rows[:, 0])
    usual = np.linalg.norm(speed) / np.sqrt(len(speed) or 1)
    moving: Floats = rows[speed > np.maximum(_MOVING * usual, window * np.abs(rows[:, -1]))]
    return moving
