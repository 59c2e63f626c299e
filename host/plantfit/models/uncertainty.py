"""How far the data pin the plant down, by frequency and operating point."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike

from plantfit.arrays import Floats, frozen
from plantfit.errors import DataError


@dataclass(frozen=True, eq=False)
class Uncertainty:
    """One standard deviation of the difference between the plant's and the model's complex gain.

    Attributes:
        hertz: Rising frequencies above zero.
        error: Operating points by frequencies by outputs by inputs, in output units per input unit.
        points: The (states, inputs) at which the model was linearised; None if there is only one.
    """

    hertz: Floats
    error: Floats
    points: Floats | None = None

    def __post_init__(self) -> None:
        for name in ("hertz", "error", "points"):
            if getattr(self, name) is not None:
                object.__setattr__(self, name, frozen(getattr(self, name)))
        # JSON has no infinity, and a design treats any huge error alike.
        object.__setattr__(self, "error", frozen(np.fmin(self.error, 1e100)))
        count = 1 if self.points is None else len(self.points)
        if self.error.ndim != 4 or self.error.shape[:2] != (count, self.hertz.size):
            raise DataError("`uncertainty` must be points by frequencies by outputs by inputs")
        if not (np.diff(self.hertz, prepend=0) > 0).all() or (self.error < 0).any():
            raise DataError("`uncertainty` must have rising frequencies and no negative error")

    def at(self, hertz: ArrayLike, point: ArrayLike | None = None) -> Floats:
        """Frequencies by outputs by inputs, at the operating point nearest to (states, inputs).

        Without `point` it is the worst over all of them. Beyond `self.hertz` the ends hold.
        """
        if point is None or self.points is None:
            error = self.error.max(axis=0)
        else:
            sizes = np.ptp(self.points, axis=0)
            offsets = (self.points - np.asarray(point)) / np.where(sizes > 0, sizes, np.inf)
            error = self.error[np.linalg.norm(offsets, axis=1).argmin()]
        wanted, known = np.log(np.maximum(np.atleast_1d(hertz), self.hertz[0])), np.log(self.hertz)
        logs = np.log(np.maximum(error, 1e-300))
        between: Floats = np.apply_along_axis(lambda line: np.interp(wanted, known, line), 0, logs)
        return np.exp(between)
