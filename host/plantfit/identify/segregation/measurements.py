"""The states at each sample: measured, or reconstructed from a position."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from plantfit.arrays import Floats
from plantfit.errors import DataError, FitError
from plantfit.records.record import Record


@dataclass(frozen=True, eq=False)
class Measurements:
    """One row for each sample at which everything is known.

    `rates` is dx/dt and `drive` the inputs that go with it. With measured states that is the mean
    rate until the next sample. `ticks` are consecutive only where the samples are.
    """

    states: Floats
    rates: Floats
    drive: Floats
    u: Floats
    y: Floats
    ticks: NDArray[np.intp]
    period: float
    reconstructed: bool


def measurements(records: Sequence[Record], names: Sequence[str]) -> Measurements:
    def joined(columns: Sequence[Floats]) -> Floats:
        gap = np.full((1, *columns[0].shape[1:]), np.nan)
        return np.concatenate([part for column in columns for part in (column, gap)])

    period = records[0].period
    u, y = joined([r.U for r in records]), joined([r.y for r in records])
    if names:
        states = np.column_stack([joined([_column(r, name) for r in records]) for name in names])
        if not _explains(states, y):
            states = np.column_stack([y, states])
        rates, drive = (np.roll(states, -1, axis=0) - states) / period, u
    else:
        velocity = _central_difference(y, period)
        states = np.column_stack([y, velocity])
        rates = np.column_stack([velocity, _central_difference(velocity, period)])
        # Differencing twice averages the acceleration over four periods, with these weights.
        drive = (np.roll(u, 2, 0) + 3 * np.roll(u, 1, 0) + 3 * u + np.roll(u, -1, 0)) / 8
    ticks = np.flatnonzero(
        np.isfinite(states.sum(axis=1) + rates.sum(axis=1) + drive.sum(axis=1) + y)
    )
    if len(ticks) < 10 * (states.shape[1] + u.shape[1] + 1):
        raise FitError(f"Only {len(ticks)} samples can be used, which is too few. Record longer.")
    states, rates, drive, u, y = (column[ticks] for column in (states, rates, drive, u, y))
    found = Measurements(states, rates, drive, u, y, ticks, period, not names)
    signals = np.column_stack([found.states, found.drive])
    spreads = signals.std(axis=0)
    if not np.ptp(signals, axis=0).all() or (
        np.linalg.cond((signals - signals.mean(axis=0)) / spreads) > 1e9
    ):
        raise FitError(
            "An input or a state is constant, or follows from the others, so their effects cannot "
            "be told apart. Name each state once, and excite the plant with a varied input."
        )
    return found


def output_row(states: Floats, y: Floats) -> Floats:
    """(C, d) of y = C x + d."""
    for i, state in enumerate(states.T):
        if np.array_equal(state, y):
            return np.eye(1, states.shape[1] + 1, i).ravel()
    regressors = np.column_stack([states, np.ones(len(y))])
    return np.asarray(np.linalg.lstsq(regressors, y)[0])


def _explains(states: Floats, y: Floats) -> bool:
    known = np.isfinite(states.sum(axis=1) + y)
    states, y = states[known], y[known]
    if not len(y):
        return True
    row = output_row(states, y)
    return bool(np.std(y - states @ row[:-1]) <= 0.1 * np.std(y))


def _central_difference(x: Floats, period: float) -> Floats:
    return (np.roll(x, -1) - np.roll(x, 1)) / (2 * period)


def _column(record: Record, name: str) -> Floats:
    columns = {record.output.name: record.y, **record.extras}
    if name not in columns:
        raise DataError(f"The record has no state {name!r}. Choose from: {', '.join(columns)}.")
    return columns[name]
