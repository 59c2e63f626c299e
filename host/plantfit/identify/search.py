"""The generators propose candidates, one rule chooses, and the winner is refitted and scored."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import replace
from itertools import product

import numpy as np

from plantfit.errors import FitError
from plantfit.identify.criterion import Fit
from plantfit.identify.feedback import answers_the_noise, shares_its_noise
from plantfit.identify.holdout import longest_stretch
from plantfit.identify.methods import state_space
from plantfit.identify.methods.polytopic.balance import NO_MASS, Mass, mass_in
from plantfit.identify.methods.polytopic.general import (
    free_run_candidates,
    predictor_candidates,
    time_constant,
)
from plantfit.identify.methods.polytopic.mechanical import mechanical_candidates
from plantfit.identify.methods.transfer.estimate import Estimate
from plantfit.identify.methods.transfer.generator import (
    estimated,
    transfer_candidate,
    without_clipping,
)
from plantfit.identify.methods.transfer.search import HIGHEST_ORDER
from plantfit.identify.problem import SEARCHED, Candidate, Problem
from plantfit.identify.scoring import with_evidence
from plantfit.identify.segments import EVERYTHING, input_moves
from plantfit.identify.selection import EXACT, ONLY_NOISE, Selection
from plantfit.models.model import Model
from plantfit.records.record import Finding, Record

_TOO_FEW = 200  # Samples, for a nonlinear model.
_MOST_GROWN = 12  # States.
_FOUND = 3.5  # A search that takes this off the cost, a log, has not lost its way.

_FEEDBACK = Finding(
    "feedback",
    "The input reacts to the output, so the data are from a closed loop. The fit allowed for that "
    "with a noise model.",
    "More dither, or larger setpoint steps, make such a fit sharper.",
)


def best_model(problem: Problem) -> tuple[Model, Sequence[Record]]:
    """The model, and the records as it was fitted to them."""
    problem.progress("Choosing the order and the delay")
    stated, findings = problem.closed_loop is not None, []
    mass = mass_in(problem) if problem.siso and problem.integrator is not False else NO_MASS
    with np.errstate(all="ignore"):
        problem, linear, clipped = _free_running(problem, mass)
        findings += [_clipping(clipped)] if clipped else []
        selection = Selection(problem)
        selection.add(linear)
        # One move of the input cannot show that two would not add up, nor tell plant from noise.
        moves = input_moves(problem.spans) > 1 or bool(problem.closed_loop) or not linear
        predictors = _predictors(problem, linear) if moves and not selection.exact else []
        for fit in predictors[:1]:
            if not problem.integrator:
                selection.add([state_space.candidate(problem, fit, stable=True)])
            if problem.closed_loop is not False and state_space.grows(problem, fit):
                selection.add([state_space.candidate(problem, fit, stable=False)])
        if not selection.entries:
            raise FitError("No model of this order can follow the data. Leave the order out.")
        linear_best = selection.best
        testable = problem.samples >= _TOO_FEW and moves
        if problem.max_regions > 1 and testable and not selection.exact:
            problem.progress("Looking for nonlinearity")
            for candidates in _nonlinear(problem, selection, predictors, mass):
                selection.add(list(candidates))
        best = selection.best
        closed = bool(problem.closed_loop) or best.fit.structure.gain is not None
        findings += [_FEEDBACK] if closed and not stated else []
        model = with_evidence(problem, best, linear_best, closed, findings)
    return model, problem.records


def _free_running(problem: Problem, mass: Mass) -> tuple[Problem, list[Candidate], list[float]]:
    """The linear candidate that suits the loop, open or closed, and any levels of clipping.

    Under feedback a free run rewards a model for following the noise, so that must be known first.
    """
    if not problem.siso or problem.orders[0] > HIGHEST_ORDER:
        fits = [] if problem.closed_loop else state_space.by_order(problem, predicts=False)
        if problem.closed_loop is None and (not fits or _shows_feedback(fits[0])):
            problem = _closed(problem)
        return problem, [state_space.candidate(problem, fit, stable=True) for fit in fits[:1]], []
    position = problem.records[0].info.get("motion") == "position"
    coasts = mass.coasts or (position and not mass.slides)
    found = estimated(problem, coasts)
    candidate = transfer_candidate(problem, found)
    unsure = problem.closed_loop is None and not found.trained.exact
    if unsure and (_opposes(problem, found) or _shows_feedback(candidate.fit)):
        problem = _closed(problem)
        found = estimated(problem, coasts)
    unclipped, trial, levels = without_clipping(problem, found)
    # A limit that leaves a linear plant behind is the sensor's, and no part of the model.
    linear = trial.trained.independent > ONLY_NOISE * trial.trained.samples
    if levels and (linear or problem.max_regions == 1):
        return unclipped, [transfer_candidate(unclipped, trial)], levels
    rivals = [trial]
    if trial.trained.undamped_modes and not (trial.trained.data.rich or problem.integrator):
        rivals.append(estimated(problem, settles=True))
    return problem, [transfer_candidate(problem, each) for each in rivals], []


def _closed(problem: Problem) -> Problem:
    """Under feedback, what passes for a direct term is the controller's."""
    delays = problem.delays
    return replace(problem, closed_loop=True, delays=delays[not delays[0] and len(delays) > 1 :])


def _opposes(problem: Problem, found: Estimate) -> bool:
    fit = found.trained
    opposed = fit.orders.delay == 0 and fit.numerator[-1] * fit.numerator[0] < 0
    return bool(opposed) and shares_its_noise(*longest_stretch(problem.records, SEARCHED))


def _shows_feedback(fit: Fit) -> bool:
    whole = replace(fit, data=replace(fit.data, part=EVERYTHING))
    u = np.concatenate([span.v() for span in fit.data.spans])
    drives = [i for i, c in enumerate(fit.data.spans[0].record.inputs) if not c.disturbance]
    pairs = product(u.T[drives], np.nan_to_num(whole.errors).T)
    return EXACT < fit.loss < math.inf and any(answers_the_noise(*pair) for pair in pairs)


def _predictors(problem: Problem, linear: Sequence[Candidate]) -> list[Fit]:
    """In an open loop, they need only the lags and about the order that the free run found."""
    if problem.closed_loop or not linear:
        return state_space.by_order(problem, predicts=True)
    lags, n = linear[0].fit.structure.lags, linear[0].fit.structure.states
    orders = [
        order for order in (range(1, n + 3) if problem.siso else [n]) if order in problem.orders
    ]
    return state_space.by_order(problem, True, lags, orders)


def _nonlinear(
    problem: Problem, selection: Selection, predictors: Sequence[Fit], mass: Mass
) -> Iterator[Iterator[Candidate]]:
    """One generator after another, until a nonlinear candidate leaves only noise."""
    linear = selection.best.fit
    # A linear model spends states on mimicking nonlinearity, so the start is a small one.
    small = 1 + 2 * len(problem.records[0].outputs)
    starts = [fit for fit in predictors if fit.structure.states <= small][:1]
    unstable = linear.structure.gain is not None
    position = problem.records[0].info.get("motion") == "position"
    integrates = not unstable and time_constant(linear.structure) > problem.longest / 2
    if problem.siso and problem.integrator is not False and (position or mass.slides or integrates):
        yield mechanical_candidates(problem, linear.structure.lags[0])
    if selection.best.fit.structure.gain is not None:
        selection.keep_best()
        growing = [fit for fit in [*starts, *predictors[:1]] if state_space.grows(problem, fit)]
        yield predictor_candidates(problem, growing[:1], [], stable=False)
    if unstable:
        return
    if problem.integrator or (mass.coasts and integrates) or selection.gain > _FOUND:
        return
    peers: list[Fit] = []
    done = selection.only_noise and selection.best.fit.structure.terms
    if not done and linear.structure.states <= _MOST_GROWN:
        yield free_run_candidates(problem, linear, peers)
    # Among several outputs, a nonlinearity may show in one alone.
    enough = _FOUND / len(linear.structure.reading)
    if starts and not selection.only_noise and selection.gain < enough:
        yield predictor_candidates(problem, starts, peers, stable=True)


def _clipping(levels: Sequence[float]) -> Finding:
    where = " and ".join(f"{level:.6g}" for level in levels)
    return Finding(
        "clipping",
        f"The output is clipped at {where}: the sensor or the plant reached a limit. The linear "
        "fit left those samples out.",
        "Lower the amplitude, or move the input's centre.",
    )
