"""Greedy growth of a sketch, judged on segments that it is not fitted to."""

import math
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from plantfit.identify.polytopic import proposals
from plantfit.identify.polytopic.frames import whitened
from plantfit.identify.polytopic.knots import anchored
from plantfit.identify.polytopic.refinement import Fit, refined, started
from plantfit.identify.polytopic.segments import Segments

_ROUNDS = 20
_PATIENCE = 2
# Shares of the loss: what a step must gain, and what makes it not worth looking for a better one.
_WORTHWHILE = 0.03
_AMPLE = 0.3
_EXACT = 1e-12
DEBUG = False


class Judged(NamedTuple):
    """One sketch on the segments that it was fitted to, and on those held out."""

    fit: Fit
    held: Fit


@dataclass(frozen=True)
class Search:
    held_out: Segments
    max_regions: int
    affordable: Callable[[Fit], bool]
    progress: Callable[[str], None]

    def judged(self, fit: Fit) -> Judged:
        return Judged(fit, started(fit.sketch, self.held_out))

    def grown(self, start: Judged) -> Judged:
        """The best sketch on a path of growth from a linear one."""
        best, fit, misses = start, start.fit, 0
        for _ in range(_ROUNDS):
            larger = self._larger(anchored(whitened(fit))) if fit.loss > _EXACT else None
            if larger is None:
                break
            fit, judged = larger, self.judged(larger)
            if DEBUG:
                print(
                    "   ->",
                    fit.sketch.states,
                    fit.sketch.lag,
                    [(t.regions, t.gate) for t in fit.sketch.terms],
                    fit.loss**0.5 * fit.data.units.y_spread,
                    judged.held.loss**0.5 * fit.data.units.y_spread,
                )
            if judged.held.loss < (1 - _WORTHWHILE) * best.held.loss:
                best, misses = judged, 0
                error = math.sqrt(judged.held.loss) * fit.data.units.y_spread
                self.progress(f"{fit.sketch.regions} regions, held-out error {error:.3g}")
            elif (misses := misses + 1) == _PATIENCE:
                break
        return best

    def _larger(self, fit: Fit) -> Fit | None:
        trials = self._tried(fit, self._best(proposals.finer_curves(fit, self.max_regions), 1))
        if not any(trial.loss < (1 - _AMPLE) * fit.loss for trial in trials):
            trials += self._tried(fit, self._other_structures(fit))
        if not trials:
            return None
        winner = refined(max(trials, key=lambda trial: _merit(fit, trial)), 30)
        return winner if _merit(fit, winner) > _WORTHWHILE else None

    def _other_structures(self, fit: Fit) -> list[Fit]:
        sketch = fit.sketch
        count = 2 if sketch.terms else 4
        found = self._best(proposals.new_terms(fit, self.max_regions, count), count)
        if sketch.terms:
            found += self._best(proposals.new_states(fit), 1)
            found += self._best(proposals.other_timings(fit), 1)
        elif sketch.mechanical and self.max_regions >= 3:
            found.append(proposals.with_friction(fit))
        return found

    def _best(self, found: Iterable[proposals.Proposal], count: int) -> list[Fit]:
        ranked = sorted((p for p in found if p[0] > _WORTHWHILE), key=lambda p: -p[0])
        if DEBUG:
            print("      pred", [round(p[0], 3) for p in ranked])
        return [fit for _, fit in ranked[:count]]

    def _tried(self, fit: Fit, candidates: list[Fit]) -> list[Fit]:
        trials = [refined(candidate, 8, 0.01) for candidate in candidates]
        if DEBUG:
            print(
                "      got",
                [
                    (
                        t.sketch.states,
                        t.sketch.lag,
                        [(x.regions, x.gate)[::1] if x.gate else x.regions for x in t.sketch.terms],
                        round(1 - t.loss / fit.loss, 3),
                        round(_merit(fit, t), 3),
                    )
                    for t in trials
                ],
            )
        return [trial for trial in trials if trial.loss < fit.loss and self.affordable(trial)]


def _merit(before: Fit, after: Fit) -> float:
    """The fall in log loss, less a price for each parameter and each doubling of the regions."""
    price = np.clip(40 / before.data.samples, 0.003, 0.02)
    doublings = math.log2(after.sketch.regions / before.sketch.regions)
    gain = math.log(before.loss / max(after.loss, 1e-100))
    return float(gain - price * (_freedom(after) - _freedom(before)) - 0.04 * doublings)


def _freedom(fit: Fit) -> int:
    """Parameters, less those that only change the states' coordinates."""
    sketch, n = fit.sketch, fit.sketch.states
    return sketch.parameters - (n + 1) * (n - 2 * sketch.mechanical)
