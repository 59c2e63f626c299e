"""Trying every delay at once, and walking to the best."""

from dataclasses import replace

import numpy as np
from scipy.fft import next_fast_len

from plantfit.arrays import Floats
from plantfit.identify.methods.transfer.output_error import (
    TransferFit,
    evaluated,
    kernel_rows,
    reordered,
)
from plantfit.identify.methods.transfer.pieces import Data
from plantfit.identify.methods.transfer.refining import negligible, refined
from plantfit.identify.statistics import solved


def unexplained(data: Data, a: Floats, delays: range) -> Floats:
    """For each delay, the share of the output that a free numerator over `a` leaves unexplained.

    Every sum over the samples is a correlation in the delay, so a few transforms give them all.
    """
    n, count = len(a) - 1, len(delays)
    gram, along, left = np.zeros((count, n, n)), np.zeros((count, n, 1)), 0.0
    upper = np.triu_indices(n)
    for piece in data.pieces:
        # The input, filtered from the longest delay before the first output to the last.
        u = np.concatenate([piece.delayed(delays[-1])[: count - 1], piece.delayed(delays[0])])
        u = np.pad(u, (len(piece.y) + count - 1 - len(u), 0), constant_values=piece.before)
        rows = kernel_rows(replace(piece, u=u, y=u), 0, a, np.zeros(2 * n + 2), 0)
        filtered = rows[:, n : 2 * n].T
        others = rows[: len(piece.y), [2 * n + 1, *range(0 if data.at_rest else n)]]
        others = others * piece.fitted[:, None]
        others = np.linalg.qr(others / (np.linalg.norm(others, axis=0) + 1e-300))[0].T
        y = piece.y * piece.fitted
        y = y - others @ y @ others
        left += float(y @ y)
        size = next_fast_len(len(u), real=True)
        inputs = np.fft.rfft(filtered, size)

        def sums(moving: np.ndarray, fixed: Floats, size: int = size) -> Floats:
            return np.fft.irfft(moving * np.fft.rfft(fixed, size).conj(), size)[:, :count].T[::-1]

        along[:, :, 0] += sums(inputs, y)
        products = np.fft.rfft(filtered[upper[0]] * filtered[upper[1]], size)
        squares = np.empty_like(gram)
        squares[:, *upper] = squares[:, *upper[::-1]] = sums(products, piece.fitted.astype(float))
        shared = np.stack([sums(inputs, other) for other in others], axis=2)
        gram += squares * (1 + 1e-9 * np.eye(n)) - shared @ shared.transpose(0, 2, 1)
        gram += 1e-10 * np.diag((filtered**2).sum(axis=1))
    return np.asarray(1 - (along * solved(gram, along)).sum(axis=(1, 2)) / (left or 1))


def best_delay(best: TransferFit, delays: range, scan: bool = True) -> TransferFit:
    """The candidate at the delay that suits it, within `delays`."""
    if scan and not best.exact:
        delay = best.orders.delay
        reach = 30 + delay
        near = range(max(delays[0], delay - reach), min(delays[-1], delay + reach) + 1)
        # The scan's numerator lacks the first tap, so it acts one sample later.
        proposed = near[int(np.argmin(unexplained(best.data, best.a, near)))] + 1
        if abs(proposed - delay) > 1 and proposed in delays:
            best = better(best, refined(reordered(best, delay=proposed), 10, best.loss))
    for direction in (1, -1):
        step, start = 1, best
        while step and not best.exact:
            delay = min(max(best.orders.delay + direction * step, delays[0]), delays[-1])
            if delay == best.orders.delay:
                break
            moved = evaluated(best.data, replace(best.orders, delay=delay), best.a, best.weights)
            previous, best = best, better(best, refined(moved, 8, best.loss))
            step = step * 2 if best is not previous else step // 4
        if best is not start:
            break
    return best


def better(best: TransferFit, trial: TransferFit) -> TransferFit:
    return best if negligible(1 - trial.loss / best.loss, trial, 0.5) else trial
