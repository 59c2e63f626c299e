"""Piecewise-linear curves, and the trees that evaluate them on the board."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from plantfit.arrays import Floats
from plantfit.blocks.affine import Affine, Signal
from plantfit.models.tree import Split


@dataclass(frozen=True)
class Curve:
    """Straight lines through the knots (x, y), carried on past both ends. x rises."""

    x: tuple[float, ...]
    y: tuple[float, ...]

    @classmethod
    def through(cls, x: Floats, y: Floats, tolerance: float, most: int = 8) -> Curve:
        """The fewest of these points, up to `most` lines, that miss none by over `tolerance`."""
        kept = [0, len(x) - 1]
        while len(kept) <= most:
            miss = abs(np.interp(x, x[kept], y[kept]) - y)
            if miss.max() <= tolerance:
                break
            kept = sorted([*kept, int(miss.argmax())])
        return cls(tuple(map(float, x[kept])), tuple(map(float, y[kept])))

    def __call__(self, x: Floats) -> Floats:
        return np.interp(x, self.x, self.y)

    def slope(self, x: float) -> float:
        i = int(np.searchsorted(self.x[1:-1], x, side="right"))
        return (self.y[i + 1] - self.y[i]) / (self.x[i + 1] - self.x[i])

    def inverse(self) -> Curve:
        return Curve(self.y, self.x)

    def tree(
        self, on: Signal | Affine, leaf: Callable[[Affine, float], Any] = lambda line, _: line
    ) -> Any:
        """A balanced tree over `on`. `leaf` gets each line, and the x at its middle."""

        def between(x: Sequence[float], y: Sequence[float]) -> Any:
            if len(x) == 2:
                return leaf((on - x[0]) * self.slope(x[0]) + y[0], (x[0] + x[1]) / 2)
            half = len(x) // 2
            below, above = between(x[: half + 1], y[: half + 1]), between(x[half:], y[half:])
            return Split(on, x[half], 0.0, below, above)

        return between(self.x, self.y)
