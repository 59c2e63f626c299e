"""Greedy growth of a sketch, judged on outputs that it is not fitted to."""

import math
from collections.abc import Callable, Iterable
from dataclasses import dataclass, replace

import numpy as np

from plantfit.identify.polytopic import proposals
from plantfit.identify.polytopic.frames import aligned, whitened
from plantfit.identify.polytopic.knots import anchored
from plantfit.identify.polytopic.pruning import with_plainer_curves, without_terms
from plantfit.identify.polytopic.refinement import Fit, refined, settled
from plantfit.identify.polytopic.reversals import with_sharp_friction
from plantfit.identify.polytopic.smoothing import with_smooth_curve
from plantfit.identify.polytopic.surrogates import is_tame
from plantfit.identify.statistics import correlation_time

ONLY_NOISE = 0.5  # The independent share of errors that are mostly white.

_ROUNDS = 20
_PATIENCE = 2
# Shares of the loss: what a step must gain, and what makes it not worth looking for a better one.
_WORTHWHILE = 0.03
_AMPLE = 0.3
_STATE_PRICE = 8  # In parameters, beyond its own: a state makes room for many false minima.
_EXACT = 1e-12
_FADED = 0.01
_SMOOTHNESS_BONUS = 0.15


def held_out(fit: Fit) -> float:
    """The loss of the same runs on the outputs that the fit has not seen."""
    return replace(fit, data=fit.data.other_part).loss


@dataclass(frozen=True)
class Search:
    max_regions: int
    affordable: Callable[[Fit], bool]
    progress: Callable[[str], None]
    near: Fit | None = None  # A linear fit, if every trial must be tame beside it.

    def grown(self, *starts: Fit) -> Fit:
        """The best sketch on a path of growth, from the start whose first step does best.

        A path that leads only to wild models is taken again, through tame ones alone.
        """
        steps = [(start, self._larger(start)) for start in starts]
        price = parameter_price(starts[0])
        linear, larger = min(steps, key=lambda step: cost(step[1] or step[0], price))
        best, least, misses, gained = linear, held_out(linear), 0, False
        for _ in range(_ROUNDS):
            if larger is None:
                break
            fit, unseen = larger, held_out(larger)
            gained |= unseen < (1 - _AMPLE) * least
            if unseen < (1 - _WORTHWHILE) * least and is_tame(fit, linear, best):
                sharp = with_sharp_friction(fit)
                if sharp and self.has_room_for(sharp):
                    fit = refined(sharp, 15)
                best, least, misses = fit, held_out(fit), 0
                error = math.sqrt(least) * fit.data.units.y_spread
                self.progress(f"{fit.sketch.regions} regions, held-out error {error:.3g}")
            elif (misses := misses + 1) == _PATIENCE:
                break
            larger = self._larger(fit)
        if best is linear and gained and self.near is None:
            return replace(self, near=linear).grown(linear)
        return self._smoothed(best)

    def has_room_for(self, fit: Fit) -> bool:
        return fit.sketch.regions <= self.max_regions and self.affordable(fit)

    def _smoothed(self, fit: Fit) -> Fit:
        for index in range(len(fit.sketch.terms)):
            smooth = with_smooth_curve(fit, fit.sketch.terms[index], self.max_regions)
            trials = [settled(trial, 12) for trial in smooth if self.affordable(trial)]
            # The stiffest curve that does about as well is the surest beyond the data.
            least = min(map(_doubt, [*trials, fit]))
            fit = next((t for t in trials if _doubt(t) < least + _SMOOTHNESS_BONUS), fit)
        return fit

    def _larger(self, fit: Fit) -> Fit | None:
        if not _EXACT < fit.loss < math.inf:
            return None
        fit = anchored(whitened(fit))
        trials = self._tried(fit, _best(proposals.finer_curves(fit, self.max_regions), 1))
        if fit.sketch.mechanical or not any(t.loss < (1 - _AMPLE) * fit.loss for t in trials):
            trials += self._tried(fit, self._other_structures(fit))

        # On a mechanical plant, only the best trial shows whether there is a load.
        closest = min([fit, *trials], key=lambda trial: trial.loss)
        price = parameter_price(closest if fit.sketch.mechanical else fit)
        # A state added first would mimic the nonlinearity, and never be taken back.
        if any(trial.sketch.terms and trial.loss < fit.loss / 2 for trial in trials):
            trials = [trial for trial in trials if trial.sketch.terms]

        def appeal(trial: Fit) -> float:
            # A gate can mimic part of a curve, but cannot be refined as the curve can.
            new_gate = _gates(trial) > _gates(fit)
            return cost(fit, price) - cost(trial, price) - 0.15 * new_gate

        winners = (aligned(refined(t, 30)) for t in sorted(trials, key=appeal, reverse=True))
        if (winner := next(filter(self._allowed, winners), None)) is None:
            return None
        # A first term need only be a start: whether it beats a linear model is settled later.
        promising = not fit.sketch.terms and winner.loss < (1 - _AMPLE / 2) * fit.loss
        return _pruned(winner) if promising or appeal(winner) > _WORTHWHILE else None

    def _other_structures(self, fit: Fit) -> list[Fit]:
        count = 2 if fit.sketch.terms else 4
        found = _best(proposals.new_terms(fit, self.max_regions, count), count)
        if fit.sketch.terms or fit.sketch.mechanical:
            found += _best(proposals.new_states(fit), 1)
        if fit.sketch.terms and not fit.sketch.mechanical:
            found += _best(proposals.other_timings(fit), 1)
        rubbing = list(proposals.friction(fit, self.max_regions))
        # A dead zone and friction each mimic the other, so they are tried together too.
        for base in [fit, *([] if fit.sketch.terms else rubbing[-1:])]:
            found += proposals.dead_zones(base, self.max_regions)
        return [*found, *rubbing]

    def _tried(self, fit: Fit, candidates: list[Fit]) -> list[Fit]:
        trials = [refined(candidate, 8, 0.01) for candidate in candidates]
        # A new curve's first few knots do not show what it is worth, so the best two get more.
        new = [t for t in trials if len(t.sketch.terms) > len(fit.sketch.terms)]
        new = [t for t in new if t.loss < (1 - _AMPLE) * fit.loss and not t.sketch.terms[-1].gate]
        for trial in [] if fit.sketch.mechanical else sorted(new, key=lambda t: t.loss)[:2]:
            finer = _best(proposals.finer_curves(anchored(trial), self.max_regions), 1)
            trials += [refined(other, 5, 0.01) for other in finer]
        return [trial for trial in trials if trial.loss < fit.loss and self.affordable(trial)]

    def _allowed(self, fit: Fit) -> bool:
        tame = self.near is None or is_tame(fit, self.near, self.near)
        return tame and not _hides_a_load(fit)


def independent_share(fit: Fit) -> float:
    """How many independent errors each sample is worth: one, if only white noise is left."""
    errors = np.concatenate(fit.data.outputs) - np.concatenate(fit.outputs())
    return 1 / correlation_time(errors[np.isfinite(errors)])


def parameter_price(fit: Fit) -> float:
    """The share of the loss that a parameter must remove: more, the fewer independent errors."""
    share = independent_share(fit)
    if fit.sketch.mechanical and share < ONLY_NOISE:  # A load spoils a segment whole.
        return min(3 / len(fit.data), 0.1)
    return min(max(6 / (share * fit.data.samples), 0.002), 0.03)


def cost(fit: Fit, price: float) -> float:
    """The log of the loss, plus a price for each parameter and each doubling of the regions."""
    sketch, n = fit.sketch, fit.sketch.states
    # Some parameters only change the states' coordinates.
    freedom = sketch.parameters - (n + 1) * (n - 2 * sketch.mechanical)
    size = price * freedom + 0.04 * math.log2(sketch.regions)
    if sketch.mechanical:  # Each further state or term burdens the controller built on it.
        size += 0.4 * (n + max(len(sketch.terms), 1) - 3)
    else:
        size += price * _STATE_PRICE * n
    return math.log(fit.loss + _EXACT / 10) + size


def _best(found: Iterable[proposals.Proposal], count: int) -> list[Fit]:
    ranked = sorted((p for p in found if p[0] > _WORTHWHILE), key=lambda p: -p[0])
    return [fit for _, fit in ranked[:count]]


def _pruned(fit: Fit) -> Fit:
    price = parameter_price(fit)
    for simpler, steps, tries in ((without_terms, 8, 1), (with_plainer_curves, 3, 2)):
        while True:
            nearest = sorted(simpler(fit), key=lambda trial: trial.loss)[:tries]
            trials = (refined(trial, steps, 0.02) for trial in nearest)
            kept = next((t for t in trials if cost(t, price) < cost(fit, price)), None)
            if kept is None:
                break
            fit = kept
    return fit


def _doubt(fit: Fit) -> float:
    return cost(fit, 0.0) + math.log(held_out(fit) + _EXACT) + 0.06 * math.log2(fit.sketch.regions)


def _hides_a_load(fit: Fit) -> bool:
    """An actuator's state that outlasts a segment is only a force that each sets for itself."""
    n = fit.sketch.states
    if not fit.sketch.mechanical or n == 2:
        return False
    radius = np.abs(1 + np.linalg.eigvals(fit.sketch.linear[2:n, 2:n])).max()
    return bool(radius ** max(span.samples for span in fit.data.spans) > _FADED)


def _gates(fit: Fit) -> int:
    return sum(term.gate for term in fit.sketch.terms)
