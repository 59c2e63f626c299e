"""Kapucu and Baysec's difference equation, by least squares on its one-step error."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np

from plantfit.arrays import Floats
from plantfit.errors import FitError
from plantfit.identify.holdout import HELD_OUT_SHARE, runs
from plantfit.identify.statistics import lagged_columns
from plantfit.records.record import Record

HIGHEST_ORDER = 200
_BLOCK = 4096
_WELL_POSED = 1e9  # Up to this condition number, the normal equations keep seven digits.


@dataclass(frozen=True, eq=False)
class Solution:
    """a(1/z) y = b(1/z) u + offset. Each column of `spread` is one independent standard deviation
    of (a[1:], b[delay:], offset)."""

    a: Floats
    b: Floats
    offset: float
    spread: Floats
    one_step_rmse: float
    full_rank: bool


def least_squares(
    records: Sequence[Record], na: int, nb: int, delay: int, offset: bool
) -> tuple[Solution, Solution | None]:
    """The solution on all samples and, if they suffice, without the last quarter of each record."""
    if not (0 <= na <= HIGHEST_ORDER and 1 <= nb <= HIGHEST_ORDER and delay >= 0):
        raise FitError(f"Give na from 0 and nb from 1, up to {HIGHEST_ORDER}, and a delay from 0.")
    past, unknowns = max(na, delay + nb - 1), na + nb + offset
    early, late = [], []
    for record in records:
        cut = len(record) - int(len(record) * HELD_OUT_SHARE)
        known = np.isfinite(record.u) & np.isfinite(record.y)
        for start, stop in [(0, len(record))] if known.all() else runs(known):
            middle = min(max(cut, start + past), stop)
            early.append((record.u[start:middle], record.y[start:middle]))
            late.append(
                (
                    record.u[max(middle - past, start) : stop],
                    record.y[max(middle - past, start) : stop],
                )
            )
    counts = [sum(max(len(u) - past, 0) for u, _ in part) for part in (early, late)]
    if sum(counts) < unknowns:
        raise FitError(
            f"These orders have {unknowns} unknowns, and the data give {sum(counts)} equations. "
            "Record for longer, or lower na, nb or the delay."
        )
    centres = [float(s[:_BLOCK].mean()) * offset for s in max(early, key=lambda p: len(p[0]))]

    def blocks(part: list[tuple[Floats, Floats]]) -> Iterator[Floats]:
        for inputs, outputs in part:
            for first in range(0, len(inputs) - past, _BLOCK):
                window = slice(first, first + _BLOCK + past)
                u, y = inputs[window] - centres[0], outputs[window] - centres[1]
                ones = [np.ones(len(y) - past)] * offset
                driven = lagged_columns(u, delay, delay + nb - 1, past)
                yield np.array([*lagged_columns(y, 1, na, past), *driven, *ones, y[past:]])

    empty = np.zeros((unknowns + 1, unknowns + 1))
    grams = np.cumsum(
        [sum((b @ b.T for b in blocks(part)), empty) for part in (early, late)], axis=0
    )
    sizes = np.sqrt(np.diag(grams[1])) + 1e-300
    strengths = np.linalg.eigvalsh(grams / sizes / sizes[:, None])
    if np.all(strengths[:, 0] * _WELL_POSED > strengths[:, -1]):
        factors = list(np.linalg.cholesky(grams, upper=True))
    else:
        factors = [empty]
        for part in (early, late):
            tops = [np.linalg.qr(block.T, mode="r") for block in blocks(part)]
            factors.append(np.linalg.qr(np.vstack([factors[-1], *tops]), mode="r"))

    def solution(factor: Floats, count: int) -> Solution:
        left, values, right = np.linalg.svd(factor[:-1, :-1] / sizes[:-1])
        seen = values > 1e-11 * values[0]
        inverse = right[seen].T / values[seen] / sizes[:-1, None]
        found = inverse @ (left[:, seen].T @ factor[:-1, -1])
        misfit = factor[:, :-1] @ found - factor[:, -1]
        deviation = math.sqrt(misfit @ misfit / max(count - seen.sum(), 1))
        uncentred = np.diag(np.repeat([-1.0, 1.0], [na, nb + 1]))[:, :unknowns]
        uncentred[-1, : na + nb] = np.repeat([-centres[1], -centres[0]], [na, nb])
        found = uncentred @ found
        a, b = np.append(1, found[:na]), np.append(np.zeros(delay), found[na:-1])
        spread = deviation * uncentred @ inverse
        return Solution(a, b, float(found[-1] + centres[1]), spread, deviation, bool(seen.all()))

    enough = counts[0] >= unknowns and counts[1] > 0
    return solution(factors[-1], sum(counts)), solution(factors[-2], counts[0]) if enough else None
