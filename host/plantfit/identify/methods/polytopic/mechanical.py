"""Candidates whose states are position and velocity."""

from collections.abc import Iterator
from dataclasses import replace
from functools import partial

import numpy as np

from plantfit.arrays import Complexes
from plantfit.identify.assembly import assembled
from plantfit.identify.criterion import Fit
from plantfit.identify.methods.polytopic.final_fit import refitted
from plantfit.identify.methods.polytopic.force_model import force_fit
from plantfit.identify.methods.polytopic.growth import Growth
from plantfit.identify.methods.polytopic.proposals import (
    at_the_motor,
    dead_zones,
    friction,
    has_input_curve,
)
from plantfit.identify.methods.polytopic.pruning import needs_terms, without
from plantfit.identify.methods.polytopic.rigid_body import (
    aligned,
    rigid_body,
    with_lag,
    with_resonance,
)
from plantfit.identify.optimiser import refined, started
from plantfit.identify.problem import LONGEST_SEGMENT, REFITTED, Candidate, Problem
from plantfit.identify.segments import LONGEST_BLOCK, Segments

# Ratios of mean squared errors.
_ANOTHER_START = 0.85
_NEARLY = 1.5

_RINGS = 2  # Radians of ringing in which a mode may fade by e.
_LOADED = 0.1  # The independent share of the errors that a load leaves.


def mechanical_candidates(problem: Problem, lag: int, poles: Complexes) -> Iterator[Candidate]:
    """One grown on the error of short runs, and under a load one from the balance of forces.

    A linear model mistakes friction for delay, so its `lag` is only a second guess. If its
    `poles` ring, a body with that resonance is grown too.
    """
    # An integrator remembers every disturbance, so runs are short, or judged by errors of speed.
    length = max(min(LONGEST_BLOCK, problem.samples // 4), 50)
    short, training = problem.cut(length, lag), problem.training(length, lag)
    whole = problem.cut(LONGEST_SEGMENT, lag).thinned(REFITTED)
    best = _grown(Growth(problem), training, lag)
    uncut = started(best.structure, training)
    cuts = [short, replace(whole, stride=length // 5)]
    if best.structure.terms:
        yield Candidate("mechanical", uncut, partial(refitted, problem, best, cuts), 1)
    for fit in _flexible(problem, training, poles):
        cuts = [replace(data, stride=fit.data.stride) for data in (short, whole)]
        yield Candidate("mechanical", fit, partial(refitted, problem, fit, cuts), 1)
    if uncut.independent_share > _LOADED:
        return
    trained = force_fit(uncut.structure, training, training)
    final = trained and force_fit(trained.structure, whole, short.thinned(REFITTED))
    if not (trained and final and problem.has_room_for(final)):
        return
    # If the two disagree about a dead zone, the balance is too noisy to tell.
    if has_input_curve(final.structure) == has_input_curve(trained.structure):
        yield Candidate("forces", trained, partial(assembled, final), 1)


def _rigid(problem: Problem, training: Segments) -> Fit:
    start, lag = rigid_body(training), problem.lags[0]
    return refined(with_lag(start, lag), 10) if lag else start


def _grown(growth: Growth, training: Segments, lag: int) -> Fit:
    best = growth.grown(_rigid(growth.problem, training))
    if abs(lag - best.structure.lags[0]) > 1:
        delayed = aligned(refined(with_lag(best, lag), 10))
        if delayed.held_out < _ANOTHER_START * best.held_out:
            best = growth.grown(delayed)
    return _with_a_dead_zone(growth, started(best.structure, training)) or best


def _flexible(problem: Problem, training: Segments, poles: Complexes) -> list[Fit]:
    ringing = [pole for pole in poles if np.angle(pole) > -_RINGS * np.log(abs(pole)) > 0]
    if not ringing or problem.most_states < 4:
        return []
    # The drift of the position would drown the ringing, so errors count over half a cycle.
    pole = max(ringing, key=abs)
    rigid = _rigid(problem, replace(training, stride=round(np.pi / np.angle(pole))))
    start = with_resonance(rigid, pole)
    # Friction first: beside a resonance, a dead zone would be quicker to mimic it.
    rubbing = [refined(fit, 10) for fit in friction(start, problem.max_regions)]
    start = min([start, *rubbing], key=lambda fit: fit.loss)
    starts = [start, *(refined(at_the_motor(start, term), 25) for term in start.structure.terms)]
    start = min(starts, key=lambda fit: fit.loss)
    found = Growth(problem).grown(start)
    return [found] if found.structure.terms and problem.has_room_for(found) else []


def _with_a_dead_zone(growth: Growth, grown: Fit) -> Fit | None:
    """In place of its terms: until the delay and the actuator are known, a dead zone hides."""
    problem = growth.problem
    bare = refined(without(grown, *grown.structure.terms), 5)
    trials = (refined(zone, 8, 0.01) for zone in dead_zones(bare, problem.max_regions))
    dead = min(filter(problem.has_room_for, trials), key=lambda trial: trial.loss, default=None)
    if dead is None or dead.loss > _NEARLY * grown.loss:
        return None
    regrown = growth.grown(aligned(refined(dead, 15)))
    uncut = started(regrown.structure, grown.data)
    return regrown if uncut.held_out < grown.held_out and needs_terms(uncut) else None
