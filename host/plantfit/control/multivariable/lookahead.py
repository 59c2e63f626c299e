"""The bounds on the drives and the kept sensors, as they will be some ticks from now.

The regulator's future is linear in z. Adding corrections c to its drives costs the sum of
c' curvature c, so the least ones that hold the bounds solve a quadratic programme. Its dual has one
multiplier for each bound, however far ahead, which Hildreth's method finds with sums and clamps.
"""

from dataclasses import dataclass
from itertools import pairwise

import numpy as np

from plantfit.arrays import Floats
from plantfit.control.multivariable.gains import Motion, Regulator
from plantfit.control.multivariable.plant import Plant

_SOFTNESS = 0.003  # Of a bound that lies ahead; it keeps the multipliers finite.
_WATCHED = 30  # Ticks
_PROMPT = 4  # A sensor is prompt if its answer to a pulse peaks within so many ticks of starting.
_APPROACH = 0.6  # It may go this far to its bound in a tick, so that a wrong gain does no harm.


@dataclass(frozen=True)
class Lookahead:
    """Each bound is held on its mean over so many windows, which widen up to `horizon` ticks.

    The multipliers start from the last tick's, and are improved `sweeps` times. The kept sensors'
    bounds are drawn in by the share `margin` of their span. A drive in `unhelped` is only
    clamped when it saturates, and the others keep to their own outputs.
    """

    horizon: int
    drive_windows: int
    sensor_windows: int
    sweeps: int = 1
    margin: float = 0.0
    unhelped: tuple[int, ...] = ()


@dataclass(frozen=True, eq=False)
class Bounds:
    """Value i is `free`[i] less `coupling`[i] of the excesses; its excess lies beyond `ends`[i].

    `free` is over (z, the regulator's drives), and those lose `correction` of the excesses. Then,
    for each row of `prompt`, which is over (z, drives), they go back along `prompt_correction` by
    its excess.
    """

    free: Floats
    ends: Floats
    coupling: Floats
    correction: Floats
    prompt: Floats
    prompt_ends: Floats
    prompt_correction: Floats
    sweeps: int


def bounds(
    plant: Plant,
    motion: Motion,
    regulator: Regulator,
    limits: Floats,
    rates: dict[int, float],
    keep: dict[int, Floats],
    ahead: Lookahead,
) -> Bounds:
    """`limits` and `rates` (a tick) go by drive, and `keep` by sensor, all scaled as `plant` is."""
    at, (m, size) = motion.at, regulator.gain.shape
    every, ease = np.eye(size + m), np.linalg.inv(regulator.curvature)
    holding = np.vstack([np.hstack([motion.transition, motion.input_matrix]), every[size:]])
    reading = motion.reading + every[at.residuals, :size]
    # Each is a row over (z, drives), its ends, its windows, and whether it is the drives' own.
    windows = _windows(0, ahead.horizon, ahead.drive_windows)
    windows *= bool(ahead.drive_windows or m > 1)
    helped = [j for j in range(m) if j not in ahead.unhelped]
    watched = [(every[size + j], limits[j], windows, True) for j in helped]
    for j, rate in rates.items():
        change = every[size + j] - every[at.last_drives[j]]
        watched.append((change, np.array([-rate, rate]), windows, True))
    prompt = []
    for i, ends in keep.items():
        ends = ends + np.array([1, -1]) * ahead.margin * np.ptp(ends)
        # The reading now and at each tick ahead, if the drives are set once and then held
        ahead_rows = [np.append(reading[i], np.zeros(m))]
        for _ in range(_WATCHED + max(plant.lags)):
            ahead_rows.append(ahead_rows[-1] @ holding)
        pulses = np.diff([row[size:] for row in ahead_rows], axis=0)
        sizes = np.linalg.norm(pulses, axis=1)
        first, peak = (int((sizes > share * sizes.max()).argmax()) for share in (1e-3, 0.95))
        windows = _windows(first, ahead.horizon, ahead.sensor_windows)
        if is_prompt := peak - first <= _PROMPT:
            # Aimed sooner than this, the drives would have to ring.
            soon, before = ahead_rows[2 * peak - first + 1], ahead_rows[first]
            prompt.append((soon - (1 - _APPROACH) * before, _APPROACH * ends))
        watched.append((ahead_rows[1], ends, windows[not is_prompt or peak > first :], False))

    ticks = max((end for _, _, windows, _ in watched for _, end in windows), default=1)
    rows = [
        (*_mean(row, motion, regulator, start, end, ticks), ends, start > 0 or not own)
        for row, ends, windows, own in watched
        for start, end in windows
    ]
    rows.sort(key=lambda row: not row[3])  # The drives' present values have the last word.
    effects = np.reshape([row[1] for row in rows], (len(rows), ticks, m))
    gram = np.einsum("ikm,jkm->ij", effects @ ease, effects)
    own = np.diag(gram) * (1 + _SOFTNESS * np.array([row[3] for row in rows]))
    direct = np.reshape([row[size:] for row, _ in prompt], (-1, m))
    return Bounds(
        np.reshape([row[0] for row in rows], (-1, size + m)),
        np.reshape([row[2] for row in rows], (-1, 2)),
        (gram - np.diag(np.diag(gram))) / own,
        ease @ effects[:, 0].T / own,
        np.reshape([row for row, _ in prompt], (-1, size + m)),
        np.reshape([ends for _, ends in prompt], (-1, 2)),
        ease @ direct.T / np.sum(direct @ ease * direct, axis=1),
        ahead.sweeps,
    )


def _windows(first: int, horizon: int, count: int) -> list[tuple[int, int]]:
    """The first tick alone, then `count` spans, each twice as far as the last."""
    edges = {0, 1, *(max(1, round(horizon / 2**halvings)) for halvings in range(count))}
    return list(pairwise(first + edge for edge in sorted(edges)))


def _mean(
    row: Floats, motion: Motion, regulator: Regulator, start: int, end: int, ticks: int
) -> tuple[Floats, Floats]:
    """A row's mean over those ticks: over (z, drives) now, and over the correction at each tick."""
    size = motion.at.size
    closed = motion.transition + motion.input_matrix @ regulator.gain
    followed = (row[:size] + row[size:] @ regulator.gain) / (end - start)
    total, effects = np.zeros(size), np.zeros((ticks, len(regulator.gain)))
    for tick in reversed(range(end)):
        effects[tick] = total @ motion.input_matrix + (tick >= start) * row[size:] / (end - start)
        total = total @ closed + (tick >= start) * followed
    return row if end == 1 else np.append(total, np.zeros(effects.shape[1])), effects
