"""Greedy growth of a structure, judged on outputs that it is not fitted to."""

import math
from collections.abc import Iterable
from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from plantfit.identify.coordinates import anchored, whitened
from plantfit.identify.criterion import Fit
from plantfit.identify.methods.polytopic import proposals
from plantfit.identify.methods.polytopic.pruning import (
    with_plainer_curves,
    without_a_state,
    without_terms,
)
from plantfit.identify.methods.polytopic.reversals import with_sharp_friction
from plantfit.identify.methods.polytopic.rigid_body import aligned
from plantfit.identify.methods.polytopic.smoothing import with_smooth_curve
from plantfit.identify.optimiser import moved_to, refined, settled
from plantfit.identify.problem import Problem
from plantfit.identify.segments import LONGEST_BLOCK
from plantfit.identify.selection import EXACT, ONLY_NOISE, cost, parameter_price
from plantfit.identify.surrogates import is_tame

_ROUNDS = 20
_PATIENCE = 2
_PLENTY = 20  # Independent errors for each parameter.
_SAMPLED = 4_000  # Readings.
# Shares of the loss: what a step must gain, and what makes it not worth looking for a better one.
_WORTHWHILE = 0.03
_AMPLE = 0.3
_RECOVERABLE = 30  # A ratio of losses.
_FADED = 0.01
_SMOOTHNESS_BONUS = 0.15


@dataclass(frozen=True)
class Growth:
    problem: Problem
    near: Fit | None = None  # A linear fit, if every trial must be tame beside it.

    def grown(self, *starts: Fit) -> Fit:
        """The best structure on a path of growth, from the start whose first step does best.

        A path that leads only to wild models is taken again, through tame ones alone.
        """
        steps = [(start, self._larger(start)) for start in starts]
        price = parameter_price(starts[0])
        linear, larger = min(steps, key=lambda step: cost(step[1] or step[0], price))
        best, misses, gained = linear, 0, False
        for _ in range(_ROUNDS):
            if larger is None:
                break
            fit, left = larger, _share_left(larger, best)
            gained |= left < 1 - _AMPLE
            if left < 1 - _WORTHWHILE and is_tame(fit, linear, best):
                sharp = with_sharp_friction(fit)
                if sharp and self.problem.has_room_for(sharp):
                    fit = refined(sharp, 15)
                best, misses = fit, 0
                error = math.sqrt(fit.held_out) * fit.data.units.y_spread[0]
                self.problem.progress(
                    f"{fit.structure.regions} regions, held-out error {error:.3g}"
                )
            elif (misses := misses + 1) == _PATIENCE:
                break
            larger = self._larger(fit)
        if best is linear and gained and self.near is None:
            return replace(self, near=linear).grown(linear)
        return self._smoothed(self._with_fewer_states(best))

    def _with_fewer_states(self, fit: Fit) -> Fit:
        """The linear start may have spent states on mimicking what the terms now explain."""
        structure, price = fit.structure, parameter_price(fit) if fit.structure.terms else 0.0
        if structure.mechanical or not price or structure.states <= self.problem.orders[0]:
            return fit
        smaller = without_a_state(fit)
        if smaller.loss < _RECOVERABLE * fit.loss:
            smaller = refined(smaller, 12)
        cheaper = cost(smaller, price) < cost(fit, price)
        holds = smaller.held_out < fit.held_out / (1 - _WORTHWHILE * 3)
        return self._with_fewer_states(smaller) if cheaper and holds else fit

    def _smoothed(self, fit: Fit) -> Fit:
        for index in range(len(fit.structure.terms)):
            smooth = with_smooth_curve(fit, fit.structure.terms[index], self.problem.max_regions)
            trials = [settled(trial, 12) for trial in smooth if self.problem.has_room_for(trial)]
            # The stiffest curve that does about as well is the surest beyond the data.
            least = min(map(_risk, [*trials, fit]))
            fit = next((t for t in trials if _risk(t) < least + _SMOOTHNESS_BONUS), fit)
        return fit

    def _larger(self, fit: Fit) -> Fit | None:
        if not EXACT < fit.loss < math.inf:
            return None
        whole = anchored(whitened(fit))
        fit = self._on_a_sample(whole)
        trials = self._tried(fit, _best(proposals.finer_curves(fit, self.problem.max_regions), 1))
        if fit.structure.mechanical or not any(t.loss < (1 - _AMPLE) * fit.loss for t in trials):
            trials += self._tried(fit, self._other_structures(fit))

        stalled = not any(trial.loss < (1 - _AMPLE / 2) * fit.loss for trial in trials)
        general = fit.structure.terms and not fit.structure.mechanical
        if stalled and general and fit.independent_share < ONLY_NOISE:
            trials += self._tried(fit, _best(proposals.new_resonances(fit), 1))

        # On a mechanical plant, only the best trial shows whether there is a load.
        closest = min([fit, *trials], key=lambda trial: trial.loss)
        price = parameter_price(closest if fit.structure.mechanical else whole)
        # A state added first would mimic the nonlinearity, and never be taken back.
        if any(trial.structure.terms and trial.loss < fit.loss / 2 for trial in trials):
            trials = [trial for trial in trials if trial.structure.terms]

        def appeal(trial: Fit, fit: Fit = fit) -> float:
            # A gate can mimic part of a curve, but cannot be refined as the curve can.
            new_gate = _gates(trial) > _gates(fit)
            return cost(fit, price) - cost(trial, price) - 0.15 * new_gate

        trials.sort(key=appeal, reverse=True)
        winners = (aligned(refined(moved_to(trial, whole.data), 30)) for trial in trials)
        if (winner := next(filter(self._allowed, winners), None)) is None:
            return None
        # A first term need only be a start: whether it beats a linear model is settled later.
        promising = not fit.structure.terms and winner.loss < (1 - _AMPLE / 2) * whole.loss
        added = len(winner.structure.terms) - len(whole.structure.terms)
        return _pruned(winner, added) if promising or appeal(winner, whole) > _WORTHWHILE else None

    def _on_a_sample(self, fit: Fit) -> Fit:
        """A part of the data, with its extremes, is enough to find the best next step on."""
        structure = fit.structure
        samples = max(_SAMPLED // len(structure.reading), _SAMPLED // 2)
        length = max(LONGEST_BLOCK, 8 * structure.time_constant)
        if structure.mechanical or 4 * length > samples:  # A load spoils a segment whole.
            return fit
        data = self.problem.training(length, max(structure.lags), samples)
        if 1.5 * data.samples > fit.data.samples:
            return fit
        sampled = moved_to(fit, data)
        return refined(sampled, 3, 0.01) if sampled.loss < math.inf else fit

    def _other_structures(self, fit: Fit) -> list[Fit]:
        # A new state or lag is far from its best, so its predicted gain says little.
        least = -math.inf if fit.independent_share < ONLY_NOISE else _WORTHWHILE
        count = 2 if fit.structure.terms else 4
        found = _best(proposals.new_terms(fit, self.problem.max_regions, count), count)
        if fit.structure.terms or fit.structure.mechanical:
            found += _best(proposals.new_states(fit), 1, least)
        if fit.structure.terms and not fit.structure.mechanical:
            direct = self.problem.delays[0] == 0 and fit.structure.gain is None
            found += _best(proposals.other_timings(fit, self.problem.lags, direct), 1, least)
        rubbing = list(proposals.friction(fit, self.problem.max_regions))
        # A dead zone and friction each mimic the other, so they are tried together too.
        for base in [fit, *([] if fit.structure.terms else rubbing[-1:])]:
            found += proposals.dead_zones(base, self.problem.max_regions)
        return [*found, *rubbing]

    def _tried(self, fit: Fit, candidates: list[Fit]) -> list[Fit]:
        trials = [refined(candidate, 8, 0.01) for candidate in candidates]
        # A new curve's first few knots do not show what it is worth, so the best two get more.
        new = [t for t in trials if len(t.structure.terms) > len(fit.structure.terms)]
        new = [
            t for t in new if t.loss < (1 - _AMPLE) * fit.loss and not t.structure.terms[-1].gate
        ]
        for trial in [] if fit.structure.mechanical else sorted(new, key=lambda t: t.loss)[:2]:
            finer = _best(proposals.finer_curves(anchored(trial), self.problem.max_regions), 1)
            trials += [refined(other, 5, 0.01) for other in finer]
        return [
            trial for trial in trials if trial.loss < fit.loss and self.problem.has_room_for(trial)
        ]

    def _allowed(self, fit: Fit) -> bool:
        tame = self.near is None or is_tame(fit, self.near, self.near)
        return (
            fit.loss < math.inf
            and tame
            and not _hides_a_load(fit)
            and self.problem.has_room_for(fit)
        )


def _best(found: Iterable[proposals.Proposal], count: int, least: float = _WORTHWHILE) -> list[Fit]:
    ranked = sorted((p for p in found if p[0] > least), key=lambda p: -p[0])
    return [fit for _, fit in ranked[:count]]


def _pruned(fit: Fit, added: int) -> Fit:
    price, fewer = parameter_price(fit), partial(without_terms, proven=added)
    # A term must still gain what it had to in order to be added.
    for simpler, steps, tries, margin in (
        (fewer, 8, 1, _WORTHWHILE),
        (with_plainer_curves, 3, 2, 0),
    ):
        while True:
            nearest = sorted(simpler(fit), key=lambda trial: trial.loss)[:tries]
            trials = (refined(trial, steps, 0.02) for trial in nearest)
            kept = next((t for t in trials if cost(t, price) < cost(fit, price) + margin), None)
            if kept is None:
                break
            fit = kept
    return fit


def _share_left(fit: Fit, before: Fit) -> float:
    """Of the held-out loss. With many independent errors, the training's tells as much."""
    held_out, training = fit.held_out / (before.held_out or EXACT), fit.loss / before.loss
    many = fit.independent_share * fit.data.samples > _PLENTY * fit.structure.freedom
    return math.sqrt(held_out * training) if many else held_out


def _risk(fit: Fit) -> float:
    return cost(fit, 0.0) + math.log(fit.held_out + EXACT) + 0.06 * math.log2(fit.structure.regions)


def _hides_a_load(fit: Fit) -> bool:
    """An actuator's state that outlasts a segment is only a force that each sets for itself."""
    n = fit.structure.states
    if not fit.structure.mechanical or n == 2:
        return False
    radius = np.abs(1 + np.linalg.eigvals(fit.structure.linear[2:n, 2:n])).max()
    return bool(radius ** max(span.samples for span in fit.data.spans) > _FADED)


def _gates(fit: Fit) -> int:
    return sum(term.gate for term in fit.structure.terms)
