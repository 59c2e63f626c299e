"""Parts of records to fit and to score on, and the free-run score."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from plantfit.arrays import Floats
from plantfit.records.record import Record

HELD_OUT_SHARE = 0.25
WARM_UP = 50


@dataclass(frozen=True)
class Score:
    """`fit_percent` is 100 (1 - |y - y_model| / |y - mean y|), over `samples` samples."""

    fit_percent: float
    rmse: float
    samples: int


def runs(present: np.ndarray) -> list[tuple[int, int]]:
    """The (start, stop) of each unbroken run of True."""
    edges = np.flatnonzero(np.diff(present, prepend=False, append=False))
    return list(zip(edges[::2].tolist(), edges[1::2].tolist(), strict=True))


def cut(record: Record, start: int, stop: int | None = None) -> Record:
    """A part of a record. Only a part that starts where the record does keeps "rest_input"."""
    if start == 0 and stop in (None, len(record)):
        return record
    part = slice(start, stop)
    extras = {name: column[part] for name, column in record.extras.items()}
    info = {key: value for key, value in record.info.items() if key != "rest_input" or not start}
    return replace(record, u=record.u[part], y=record.y[part], extras=extras, info=info)


def score_of(measured: Floats, modelled: Floats) -> Score:
    """The score over the samples that were measured. A run that diverged scores minus infinity."""
    known = np.isfinite(measured)
    measured, modelled = measured[known], modelled[known]
    if not len(measured):
        return Score(math.nan, math.nan, 0)
    with np.errstate(over="ignore", invalid="ignore"):
        rmse = float(np.sqrt(np.mean((measured - modelled) ** 2)))
    rmse, spread = rmse if math.isfinite(rmse) else math.inf, float(np.std(measured))
    return Score(100 * (1 - rmse / spread) if spread else math.nan, rmse, len(measured))


def longest_stretch(records: Sequence[Record], most: int) -> tuple[Floats, Floats]:
    """(u, y) of the longest part with no missing sample, up to `most` samples of it."""
    spans = [
        (record.u[start:stop], record.y[start:stop])
        for record in records
        for start, stop in runs(np.isfinite(record.u) & np.isfinite(record.y)) or [(0, 0)]
    ]
    u, y = max(spans, key=lambda span: len(span[0]))
    return u[:most], y[:most]
