"""Small numerical tools that the methods and the diagnoses share."""

import math

import numpy as np
from scipy.fft import next_fast_len

from plantfit.arrays import Floats

_ENOUGH = 200_000  # Samples past these add nothing to a statistic.


def solved(gram: Floats, right: Floats, damping: float = 0.0) -> Floats:
    """Solve normal equations, or a stack of them, whatever their scaling or rank."""
    if not gram.shape[-1]:
        return right
    size = np.sqrt(np.abs(gram.diagonal(0, -2, -1)) + 1e-200)[..., None]
    scaled = gram / size / size.swapaxes(-1, -2) + (1e-13 + damping) * np.eye(gram.shape[-1])
    try:
        return np.asarray(np.linalg.solve(scaled, right / size) / size)
    except np.linalg.LinAlgError:
        return np.zeros_like(right)


def covariances(one: Floats, other: Floats, lags: int) -> Floats:
    """The mean of one[k] other[k + lag] for each lag from 0 to `lags`."""
    one, other = one[:_ENOUGH], other[:_ENOUGH]
    size = next_fast_len(len(one) + lags, real=True)
    product = np.fft.rfft(one, size).conj() * np.fft.rfft(other, size)
    return np.fft.irfft(product, size)[: lags + 1] / len(one)


def correlation_time(errors: Floats) -> float:
    """How many samples of this signal are worth one independent one."""
    covariance = covariances(errors, errors, len(errors) // 4)
    likeness = covariance[1:] / (covariance[0] or 1)
    faded = np.flatnonzero(
        np.abs(likeness[:-1]) + np.abs(likeness[1:]) < 2 / math.sqrt(len(errors))
    )
    likeness = likeness[: faded[0] if len(faded) else None]
    return float(1 + 2 * max(likeness @ likeness, likeness.sum() / 2))


def lagged_columns(signal: Floats, first: int, last: int, start: int) -> list[Floats]:
    """signal[k - lag] for k from `start` on, for each lag from `first` to `last`."""
    return [signal[start - lag : len(signal) - lag] for lag in range(first, last + 1)]


def whitener(signal: Floats, most: int = 24) -> Floats:
    """The filter [1, c1, ...] that leaves the signal white, as short as the data allow."""
    signal = signal[:_ENOUGH]
    most = min(most, len(signal) // 10)
    if not most or not signal.any():
        return np.ones(1)
    columns = np.array([*lagged_columns(signal, 1, most, most), signal[most:]])
    gram, count = columns @ columns.T, columns.shape[1]
    # One triangular factor holds the regression of every order.
    factor = np.linalg.cholesky(gram + np.diag(1e-12 * gram.diagonal() + 1e-300), upper=True)
    left = np.cumsum(factor[::-1, -1] ** 2)[::-1]
    order = int(np.argmin(np.log(left) + np.arange(most + 1) * math.log(count) / count))
    return np.append(1, -np.linalg.solve(factor[:order, :order], factor[:order, -1]))


def white_level(signal: Floats) -> float:
    """The standard deviation of the white part of a signal that is otherwise smooth."""
    rough = np.diff(signal[:_ENOUGH], 2)
    rough = np.abs(rough[np.isfinite(rough)])
    if not len(rough):
        return 0.0
    # Trimming sheds the corners that steps leave, yet keeps the rare flips of a coarse sensor.
    kept = np.minimum(rough, 4 * np.quantile(rough, 0.9) or np.inf)
    return math.sqrt(float(np.mean(kept**2)) / 6)
