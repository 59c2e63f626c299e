"""Speed and acceleration from a noisy position, and the input that goes with them."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from plantfit.arrays import Floats
from plantfit.identify.segments import Mask, Segments

WINDOWS = (4, 16, 48)  # In samples: short for a quick plant, and long for a noisy sensor.

_FEWEST_ROWS = 50
_MOVING = 0.2  # As a share of the usual speed. Below it, friction may hold the plant still.


@dataclass(frozen=True, eq=False)
class Motion:
    """Means under a triangular window, at the samples where the plant is `moving` one way.

    `u` is the whole input, `lag` samples late, and of unit spread but not centred.
    """

    window: int
    lag: int
    u: Floats
    moving: Mask
    position: Floats
    speed: Floats
    acceleration: Floats

    def drive(self, dead: float) -> Floats:
        """Two columns: the input past a dead zone, and what a sample's more delay adds to it."""
        means = _means(self.u - np.clip(self.u, -dead, dead), self.window)
        now, before = means[self.moving], np.roll(means, 1)[self.moving]
        return np.column_stack([(now + before) / 2, before - now])


def motions(data: Segments, lag: int) -> Iterator[Motion]:
    """One for each window that sees the plant move both ways."""
    u = np.concatenate(data.inputs((lag,)))[:, 0] - data.units.u_zero[0]
    y = np.concatenate(data.outputs)[:, 0]
    y[np.cumsum([0, *(span.samples for span in data.spans[:-1])])] = y[-1] = np.nan
    for window in (window for window in WINDOWS if len(y) > 4 * window):
        position, speed = _means(y, window), _means(np.gradient(y), window)
        acceleration = (np.roll(y, window) - 2 * y + np.roll(y, -window)) / window**2
        known = np.isfinite(position + speed)  # No window may reach across a segment's end.
        usual = np.linalg.norm(speed[known]) / np.sqrt(known.sum() or 1)
        least = np.maximum(_MOVING * usual, window * np.abs(acceleration))
        forward, backward = (known & (sign * speed > least) for sign in (1, -1))
        if min(forward.sum(), backward.sum()) >= _FEWEST_ROWS:
            at = forward | backward
            yield Motion(window, lag, u, at, position[at], speed[at], acceleration[at])


def _means(signal: Floats, window: int) -> Floats:
    weights = (window - np.abs(np.arange(-window, window + 1))) / window**2
    return np.convolve(signal, weights, "same")
