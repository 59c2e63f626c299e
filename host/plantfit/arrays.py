"""The array types that every value holds."""

import numpy as np
from numpy.typing import ArrayLike, NDArray

type Floats = NDArray[np.float64]
type Complexes = NDArray[np.complex128]


def frozen(values: ArrayLike) -> Floats:
    """A read-only, contiguous float copy."""
    array = np.array(values, dtype=np.float64, order="C")
    array.flags.writeable = False
    return array


def by_channel(samples: Floats) -> Floats:
    """Samples by channels, also for the one-dimensional samples of a single channel."""
    return samples[:, None] if samples.ndim == 1 else samples


def as_given(samples: Floats) -> Floats:
    """The inverse of `by_channel`."""
    return samples[:, 0] if samples.shape[1] == 1 else samples
