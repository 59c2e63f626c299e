"""The linear candidates, fitted in the way that suits the loop, open or closed."""

import math
from dataclasses import dataclass, replace
from itertools import product

import numpy as np

from plantfit.errors import FitError
from plantfit.identify.criterion import Fit
from plantfit.identify.feedback import answers_the_noise, shares_its_noise
from plantfit.identify.holdout import longest_stretch
from plantfit.identify.methods import state_space
from plantfit.identify.methods.polytopic.balance import Mass
from plantfit.identify.methods.transfer.estimate import Estimate
from plantfit.identify.methods.transfer.generator import (
    estimated,
    restarted,
    transfer_candidate,
    without_clipping,
)
from plantfit.identify.methods.transfer.refining import roots_of
from plantfit.identify.methods.transfer.search import HIGHEST_ORDER
from plantfit.identify.problem import SEARCHED, Candidate, Problem
from plantfit.identify.segments import EVERYTHING, input_moves
from plantfit.identify.selection import EXACT, ONLY_NOISE, Selection

_WHITE = 0.9  # An independent share.
_SETTLED = 10  # Time constants in a record.
_LARGE = 12  # States.
_MISSED = 0.1  # The gain one step ahead that shows dynamics which a transfer function has missed.


@dataclass(frozen=True)
class LinearSearch:
    """`problem` now says whether the loop was closed, and lacks outputs at the `clipped` levels.

    `predictors` has a fit with a predictor gain for each order, with the best first.
    """

    problem: Problem
    selection: Selection
    predictors: list[Fit]
    clipped: list[float]


def linear_search(problem: Problem, mass: Mass) -> LinearSearch:
    """Under feedback a transfer function's free run rewards following the noise, so its loop must
    be known first. State-space candidates are proposed alike in either loop."""
    found, clipped, lags = None, list[float](), None
    if problem.siso and problem.orders[0] <= HIGHEST_ORDER:
        problem, estimates, clipped = _transfer_functions(problem, mass)
        found, candidates = estimates[0], [transfer_candidate(problem, e) for e in estimates]
        lags = None if problem.closed_loop else candidates[0].fit.structure.lags
    else:
        lags = state_space.likely_lags(problem)
        fits = [] if problem.closed_loop else state_space.by_order(problem, lags, False)[:1]
        if problem.closed_loop is None and (not fits or _shows_feedback(fits[0])):
            problem = _closed(problem)
        candidates = [state_space.candidate(problem, fit, stable=True) for fit in fits]
    selection = Selection(problem)
    selection.add(candidates)
    lags = lags or state_space.likely_lags(problem)
    predictors = [] if selection.final else _predictors(problem, lags, candidates)
    for fit in predictors[:1]:
        if problem.closed_loop is not False and state_space.grows(problem, fit):
            selection.add([state_space.candidate(problem, fit, stable=False)])
        # With a few steps only a start from rest pins the gain down, and a predictor has none.
        if found and selection.entries and not (found.trained.data.rich or problem.closed_loop):
            break
        stable = state_space.candidate(problem, fit, stable=True)
        if found and selection.entries and selection.gain_in_one_step(stable) > _MISSED:
            selection.add([restarted(problem, found, stable.fit)])
        if not problem.integrator:
            selection.add([stable])
    if candidates and not found:
        plainer = _plainer(predictors, candidates[0].fit.structure.states)
        selection.add([state_space.candidate(problem, fit, stable=True) for fit in plainer])
    if not selection.entries and problem.closed_loop:
        fits = state_space.by_order(problem, lags, False)[:1]
        selection.add([state_space.candidate(problem, fit, stable=True) for fit in fits])
    if not selection.entries:
        raise FitError("The data are too few for a model. Record for longer, or lower the order.")
    return LinearSearch(problem, selection, predictors, clipped)


def _transfer_functions(
    problem: Problem, mass: Mass
) -> tuple[Problem, list[Estimate], list[float]]:
    position = problem.records[0].info.get("motion") == "position"
    coasts = mass.coasts or (position and not mass.slides)
    found = estimated(problem, coasts)
    unsure = problem.closed_loop is None and not found.trained.exact
    if unsure and (
        _opposes(problem, found) or _shows_feedback(transfer_candidate(problem, found).fit)
    ):
        problem = _closed(problem)
        found = estimated(problem, coasts)
    unclipped, found, levels = without_clipping(problem, found)
    fit = found.trained
    # A limit that leaves a linear plant behind is the sensor's, and no part of the model.
    if levels and (fit.independent > ONLY_NOISE * fit.samples or problem.max_regions == 1):
        return unclipped, [found], levels
    # In a few steps, a mode that outlasts the record, or a second slow one, may follow a drift.
    slow = np.sum((1 - np.abs(1 + roots_of(fit))) * problem.longest < _SETTLED)
    outlasts = fit.orders.integrators or abs(roots_of(fit)[0]) * problem.longest < 1 or slow > 1
    if outlasts and not (fit.data.rich or problem.integrator):
        return problem, [found, estimated(problem, settles=True)], []
    return problem, [found], []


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


def _predictors(problem: Problem, lags: tuple[int, ...], others: list[Candidate]) -> list[Fit]:
    """Beside a sound free run, they need only about the order that it found."""
    if others and not (problem.closed_loop and problem.siso):
        fit = others[0].fit
        # One move cannot tell the plant from the noise, and white noise needs no model.
        if input_moves(problem.spans) <= 1 or fit.independent_share > _WHITE:
            return []
        n, outputs = fit.structure.states, len(fit.structure.reading)
        most = n + 2 if problem.siso else max(n, 2 * outputs + 2)
        orders = problem.orders[: max(most + 1 - problem.orders[0], 1)]
        if n > _LARGE and not problem.siso:  # So large a free run may stop short of the order.
            orders = range(n, problem.orders.stop)
        problem = replace(problem, orders=orders)
    return state_space.by_order(problem, lags, True)


def _plainer(predictors: list[Fit], most: int) -> list[Fit]:
    """The best predictor may spend states on the noise alone, and a slow one on a drift. These are
    the best with at most so many states, and the best without that slow mode."""
    smaller = [fit for fit in predictors if fit.structure.states <= most]
    quicker = [fit for fit in smaller if fit.slow_modes < smaller[0].slow_modes - state_space.SLOW]
    return [fit for fit in (*smaller[:1], *quicker[:1]) if fit is not predictors[0]]
