"""Greedy growth of a sketch, judged on segments that it is not fitted to."""

import math
from collections.abc import Callable, Iterable
from dataclasses import dataclass, replace

from plantfit.identify.polytopic import proposals
from plantfit.identify.polytopic.frames import whitened
from plantfit.identify.polytopic.knots import anchored
from plantfit.identify.polytopic.pruning import with_plainer_curves, without_terms
from plantfit.identify.polytopic.refinement import Fit, refined

_ROUNDS = 20
_PATIENCE = 2
# Shares of the loss: what a step must gain, and what makes it not worth looking for a better one.
_WORTHWHILE = 0.03
_AMPLE = 0.3
_EXACT = 1e-12
DEBUG = False


def held_out(fit: Fit) -> Fit:
    """The same runs, scored on the outputs that the fit has not seen."""
    return replace(fit, data=replace(fit.data, held_out=True))


@dataclass(frozen=True)
class Search:
    max_regions: int
    affordable: Callable[[Fit], bool]
    progress: Callable[[str], None]

    def grown(self, fit: Fit) -> Fit:
        """The best sketch on a path of growth from a linear one."""
        best, least, misses = fit, held_out(fit).loss, 0
        for _ in range(_ROUNDS):
            larger = self._larger(anchored(whitened(fit))) if fit.loss > _EXACT else None
            if larger is None:
                break
            fit = _pruned(larger)
            loss = held_out(fit).loss
            if DEBUG: print("   ->", fit.sketch.states, fit.sketch.lag, [(t.regions, t.gate) for t in fit.sketch.terms], fit.loss**.5*fit.data.units.y_spread, loss**.5*fit.data.units.y_spread)
            if loss < (1 - _WORTHWHILE) * least:
                best, least, misses = fit, loss, 0
                error = math.sqrt(loss) * fit.data.units.y_spread
                self.progress(f"{fit.sketch.regions} regions, held-out error {error:.3g}")
            elif (misses := misses + 1) == _PATIENCE:
                break
        return best

    def _larger(self, fit: Fit) -> Fit | None:
        trials = self._tried(fit, _best(proposals.finer_curves(fit, self.max_regions), 1))
        if not any(trial.loss < (1 - _AMPLE) * fit.loss for trial in trials):
            trials += self._tried(fit, self._other_structures(fit))
        if not trials:
            return None
        winner = refined(max(trials, key=lambda trial: _appeal(fit, trial)), 30)
        return winner if _merit(fit, winner) > _WORTHWHILE else None

    def _other_structures(self, fit: Fit) -> list[Fit]:
        sketch = fit.sketch
        count = 2 if sketch.terms else 4
        found = _best(proposals.new_terms(fit, self.max_regions, count), count)
        if sketch.terms:
            found += _best(proposals.new_states(fit), 1)
            found += _best(proposals.other_timings(fit), 1)
        elif sketch.mechanical and self.max_regions >= 3:
            found.append(proposals.with_friction(fit))
        return found

    def _tried(self, fit: Fit, candidates: list[Fit]) -> list[Fit]:
        trials = []
        for candidate in candidates:
            trial = refined(candidate, 8, 0.01)
            if len(trial.sketch.terms) > len(fit.sketch.terms) and trial.loss < 0.7 * fit.loss:
                # A new curve's first few knots do not show what it is worth.
                finer = _best(proposals.finer_curves(anchored(trial), self.max_regions), 1)
                others = [refined(other, 5, 0.01) for other in finer]
                trials += [other for other in others if self.affordable(other)]
            if trial.loss < fit.loss and self.affordable(trial):
                trials.append(trial)
        if DEBUG: print("      got", [(t.sketch.states, t.sketch.lag, ['g' if x.gate else x.regions for x in t.sketch.terms], round(1 - t.loss / fit.loss, 3), round(_merit(fit, t), 3)) for t in trials])
        return trials


def _best(found: Iterable[proposals.Proposal], count: int) -> list[Fit]:
    ranked = sorted((p for p in found if p[0] > _WORTHWHILE), key=lambda p: -p[0])
    if DEBUG and ranked: print("      pred", [round(float(p[0]), 3) for p in ranked])
    return [fit for _, fit in ranked[:count]]


def _pruned(fit: Fit) -> Fit:
    for simpler, steps, tries in ((without_terms, 8, 1), (with_plainer_curves, 3, 2)):
        while True:
            nearest = sorted(simpler(fit), key=lambda trial: trial.loss)[:tries]
            trials = (refined(trial, steps, 0.02) for trial in nearest)
            kept = next((trial for trial in trials if _merit(fit, trial) > 0), None)
            if kept is None:
                break
            fit = kept
    return fit


def _appeal(before: Fit, after: Fit) -> float:
    """A gate can mimic part of a curve, but cannot be refined as the curve can."""
    gates = [sum(term.gate for term in fit.sketch.terms) for fit in (before, after)]
    return _merit(before, after) * (0.85 if gates[1] > gates[0] else 1)


def _merit(before: Fit, after: Fit) -> float:
    return cost(before) - cost(after)


def cost(fit: Fit) -> float:
    """The log of the loss, plus a price for each parameter and each doubling of the regions."""
    sketch = fit.sketch
    price = min(max(40 / sum(span.samples for span in fit.data.spans), 0.003), 0.02)
    size = price * _freedom(fit) + 0.04 * math.log2(sketch.regions)
    if sketch.mechanical:  # A state beyond position and velocity burdens every controller.
        size += 0.4 * (sketch.states - 2)
    return math.log(fit.loss + _EXACT / 10) + size


def _freedom(fit: Fit) -> int:
    """Parameters, less those that only change the states' coordinates."""
    sketch, n = fit.sketch, fit.sketch.states
    return sketch.parameters - (n + 1) * (n - 2 * sketch.mechanical)
