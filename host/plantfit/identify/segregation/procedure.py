"""The segregation procedure, which serves any estimator."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import NamedTuple, Protocol

import numpy as np
from numpy.typing import NDArray

from plantfit.arrays import Floats
from plantfit.models.boxes import Box, halves

Indices = NDArray[np.intp]

# A division improves on its parent if either half has at most this share of the parent's error.
# Not both: the half that holds a sharp nonlinearity keeps the error until it is narrow.
_IMPROVED = 0.8
# Noise hides an improvement from a largest error. So it counts, too, if the squared errors fall by
# more than this many samples' worth, which chance does not bring about.
_BEYOND_CHANCE = 30


class Estimate(NamedTuple):
    """`rates` is [A B b] in continuous time. `squares` sums the squared errors, if they add up."""

    rates: Floats
    error: float
    squares: float = 0.0


class Estimator(Protocol):
    """`states` places each sample in the operating space. An area needs `fewest` samples."""

    states: Floats
    fewest: int
    usual_accuracy: float

    def estimate(self, samples: Indices, parent: Estimate | None) -> Estimate: ...


@dataclass(eq=False)
class _Area:
    bounds: Floats
    samples: Indices
    estimate: Estimate


def segregated(
    estimator: Estimator, accuracy: float, max_regions: int, progress: Callable[[str], None]
) -> list[Box]:
    """Divides the worst area first, so that a limit on regions cuts off the least useful."""
    states = estimator.states
    everything = np.arange(len(states))
    space = np.column_stack([states.min(axis=0), states.max(axis=0)])
    waiting = [_Area(space, everything, estimator.estimate(everything, None))]
    done: list[_Area] = []
    while waiting and len(waiting) + len(done) < max_regions:
        area = max(waiting, key=lambda area: area.estimate.error)
        waiting.remove(area)
        if area.estimate.error > accuracy and (parts := _best_division(estimator, area)):
            waiting += parts
            progress(f"{len(waiting) + len(done)} regions")
        else:
            done.append(area)
    found = ((area.bounds, area.estimate.rates, area.estimate.error) for area in done + waiting)
    return [Box.from_rates(bounds, r, error) for bounds, r, error in found]


def _best_division(estimator: Estimator, area: _Area) -> list[_Area]:
    divisions = []
    for state, middle in enumerate(area.bounds.mean(axis=1)):
        above = estimator.states[area.samples, state] >= middle
        members = area.samples[~above], area.samples[above]
        if min(map(len, members)) < estimator.fewest:
            continue
        parts = [
            _Area(bounds, samples, estimator.estimate(samples, area.estimate))
            for bounds, samples in zip(halves(area.bounds, state, middle), members, strict=True)
        ]
        errors = [part.estimate.error for part in parts]
        squares = sum(part.estimate.squares for part in parts)
        closer = squares < area.estimate.squares * np.exp(-_BEYOND_CHANCE / len(area.samples))
        if np.isfinite(errors).all() and (closer or min(errors) < _IMPROVED * area.estimate.error):
            divisions.append((sum(errors), parts))
    return min(divisions, key=lambda division: division[0])[1] if divisions else []
