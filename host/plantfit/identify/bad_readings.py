"""Finding the samples at which a sensor did not show the plant."""

import numpy as np
from numpy.typing import NDArray

from plantfit.arrays import Floats

Stretch = tuple[int, int]

_SHORT_BURST = 8
_SHORTEST_FREEZE = 20
_MOST_FREEZES = 20
_SAMPLED = 100_000


def least_step(y: Floats) -> float:
    """The least step between two of a sensor's readings, or 0 if it gave only one."""
    first = y[:20_000]
    steps = np.diff(np.unique(first[np.isfinite(first)]))
    return float(steps.min()) if len(steps) else 0.0


def bursts(u: Floats, y: Floats) -> list[Stretch]:
    """Where `y` jumps far away and back, as at a sensor's error code. `u` has a column an input."""
    index = np.flatnonzero(np.isfinite(y))
    if len(index) < 20:
        return []
    y = y[index]
    steps = np.diff(y, prepend=y[2], append=y[-3])
    steps[1:-1][np.diff(index) > 3] = 0  # Much can happen in a gap.
    thin = slice(None, None, len(y) // _SAMPLED + 1)
    usual = max(np.quantile(np.abs(steps[thin]), 0.8), least_step(y))
    far = np.flatnonzero(np.abs(steps) > 15 * usual)
    found: list[Stretch] = []
    # A first or last reading has one neighbour: it must also lie far from where the others head.
    for end, (own, near, next_) in ((0, y[:3]), (len(y), y[:-4:-1])):
        if abs(own - near) < 4 * abs(near - next_):
            far = far[far != end]
    for start, stop in zip(far[:-1].tolist(), far[1:].tolist(), strict=True):
        returns = abs(steps[start] + steps[stop]) < 0.5 * abs(steps[start] - steps[stop])
        inside = stop - start == 1 or (start > 0 and stop < len(y))
        flat = stop - start <= _SHORT_BURST or y[start] == y[stop - 1] == y[(start + stop) // 2]
        if returns and inside and flat and not (found and found[-1][1] == start):
            found.append((start, stop))
    rest = np.ones(len(y), dtype=bool)
    for start, stop in found:
        rest[start:stop] = False
    if not found or rest.mean() < 0.6:
        return []
    low, high = np.quantile(y[rest][thin], [0.02, 0.98])
    pulses = np.bincount(np.concatenate([_pulse_lengths(column) for column in u.T]))
    codes, counts = np.unique(y[[start for start, _ in found]], return_counts=True)
    repeated = set(codes[counts > 2].tolist())

    def is_bad(start: int, stop: int) -> bool:
        # A quick plant answers a pulse of the input with just such a burst.
        length, jump = stop - start, abs(steps[start]) / (high - low or usual)
        if jump > 0.5 and not 2 * low - high <= y[start] <= 2 * high - low:
            alike = pulses[max(length - 1, 0) : length + 2].sum()
            return not 0.45 * pulses.sum() < alike <= 2 * len(found) + 2
        far_enough = jump > (0.1 if y[start] in repeated else 0.5)
        return bool(length <= _SHORT_BURST and far_enough and not pulses[: length + 1].any())

    return [(int(index[a]), int(index[b - 1]) + 1) for a, b in found if is_bad(a, b)]


def _pulse_lengths(u: Floats) -> NDArray[np.intp]:
    """The samples from each change of the input to the next, where that goes the other way."""
    steps = np.nan_to_num(np.diff(u))
    changes = np.flatnonzero(steps)
    return np.extract(np.diff(np.sign(steps[changes])) != 0, np.diff(changes))


def frozen_stretches(u: Floats, y: Floats) -> list[Stretch]:
    """Where `y` keeps one value although the rest of the record says that it should move.

    A plant also stands still in a dead zone, against a limit, or within one count of its sensor.
    """
    edges = np.flatnonzero(np.diff(y, prepend=np.nan, append=np.nan) != 0)
    lengths, suspects = np.diff(edges), []
    long = np.flatnonzero(lengths >= _SHORTEST_FREEZE)
    for run in long[np.argsort(-lengths[long])][:_MOST_FREEZES].tolist():
        start, stop = int(edges[run]), int(edges[run + 1])
        neighbours = np.append(lengths[max(run - 10, 0) : run], lengths[run + 1 : run + 11])
        visits = np.count_nonzero((y[edges[:-1]] == y[start]) & (20 * lengths > stop - start))
        dead_time = start == 0 and 4 * stop < len(y)
        if dead_time or visits > 2 or len(neighbours) < 10:
            continue
        if lengths[run] >= _SHORTEST_FREEZE * np.median(neighbours) and (
            _swept(u, start, stop) or _noise_stops(y, start)
        ):
            suspects.append((start, stop))
    if not suspects:
        return []
    expected, error = rough_response(u, y, suspects)
    # Within the stretch it need only be the response's changes that stand out.
    least = max(3 * least_step(y), error)
    return sorted((a + 1, b) for a, b in suspects if np.ptp(expected[a:b]) > 3 * least)


def _swept(u: Floats, start: int, stop: int) -> bool:
    """Whether the inputs go both as low and as high in the stretch as they do elsewhere."""
    parts = u[start:stop], np.delete(u, np.s_[start:stop], axis=0)
    inside, outside = (part[np.isfinite(part).all(axis=1)] for part in parts)
    if not len(inside) or not len(outside):
        return False
    low, high = np.quantile(inside, [0.1, 0.9], axis=0)
    least, lower, higher, most = np.quantile(outside, [0.01, 0.2, 0.8, 0.99], axis=0)
    wide = 2 * (high - low) >= most - least
    return bool(np.all((low <= lower) & (high >= higher) & wide) and np.any(high > low))


def _noise_stops(y: Floats, start: int) -> bool:
    """A noisy reading that goes dead, at a value that is neither zero nor an end of its range."""
    steps = np.diff(y[max(start - 16, 0) : start + 1])
    turns = np.count_nonzero(steps[1:] * steps[:-1] < 0)
    noisy = turns >= 5 and np.count_nonzero(steps) > 12
    if not noisy or np.abs(steps[-4:]).max() < np.median(np.abs(steps)) / 4:  # Ringing dies away.
        return False
    return bool(y[start] != 0 and np.nanmin(y) < y[start] < np.nanmax(y))


def rough_response(u: Floats, y: Floats, left_out: list[Stretch]) -> tuple[Floats, float]:
    """The output as a sum of lags of the inputs, fitted elsewhere, and that fit's RMS error."""
    from scipy.signal import lfilter

    used, stride = np.isfinite(y), len(y) // 20_000 + 1
    for start, stop in left_out:
        used[start:stop] = False
    u = np.nan_to_num(u - np.nanmean(u, axis=0))
    lags = np.geomspace(0.5, len(y), 14)
    columns = [np.ones((len(y[::stride]), 1))]
    for pole in np.exp(-1 / lags):
        columns.append(lfilter([0, 1 - pole], [1, -pole], u, axis=0)[::stride])
        columns.append(pole ** np.arange(0, len(y), stride)[:, None])
    terms, kept, wanted = np.hstack(columns), used[::stride], y[::stride]
    terms /= np.abs(terms).max(axis=0) + 1e-300
    expected = terms @ np.linalg.lstsq(terms[kept], wanted[kept], rcond=1e-3)[0]
    return np.repeat(expected, stride), float(np.std((wanted - expected)[kept]))
