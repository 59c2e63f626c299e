"""The array types that every value holds."""

from typing import TypeAlias

import numpy as np
from numpy.typing import ArrayLike, NDArray

Floats: TypeAlias = NDArray[np.float64]
Complexes: TypeAlias = NDArray[np.complex128]


def frozen(values: ArrayLike) -> Floats:
    """A read-only, contiguous float copy."""
    array = np.array(values, dtype=np.float64, order="C")
    array.flags.writeable = False
    return array
