"""Candidates that know nothing of mechanics: curves and gates, grown on any linear start."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import partial

import numpy as np

from plantfit.identify.assembly import assembled
from plantfit.identify.coordinates import whitened
from plantfit.identify.criterion import Fit
from plantfit.identify.methods.polytopic.final_fit import refinements, refitted
from plantfit.identify.methods.polytopic.growth import Growth
from plantfit.identify.methods.polytopic.pruning import needs_terms
from plantfit.identify.optimiser import moved_to, refined
from plantfit.identify.problem import LONGEST_SEGMENT, SEARCHED, USUAL_SEGMENT, Candidate, Problem
from plantfit.identify.segments import Segments
from plantfit.identify.selection import ONLY_NOISE
from plantfit.identify.structure import Structure
from plantfit.identify.surrogates import agreeing
from plantfit.models.model import Model

_NEARLY = 1.5  # A ratio of mean squared errors.
_CLUELESS = 0.7  # A share of the output's variance.


def free_run_candidates(problem: Problem, linear: Fit, peers: list[Fit]) -> Iterator[Candidate]:
    """Grown on the error of the free run, from `linear` and from plain chains of lags.

    `peers` collects the fits of all such searches.
    """
    lag, memory = max(linear.structure.lags), linear.structure.time_constant
    integrates, memory = memory > problem.longest / 2, min(memory, problem.samples / 10)
    length = min(max(USUAL_SEGMENT, 8 * memory), LONGEST_SEGMENT)
    data, training = problem.cut(length, lag), problem.training(length, lag)
    if not problem.siso:
        data, training = problem.cut(LONGEST_SEGMENT / 4, lag), _sample(problem, lag, SEARCHED)
    given = whitened(moved_to(linear, training))
    starts = [] if integrates and problem.siso else [refined(given, 10)]
    # A linear model spends states and delay on mimicking nonlinearity, so plainer ones that fit
    # nearly as well are starts too. Little data leaves more in doubt, and makes searches cheap.
    direct = bool(given.structure.reading[0, -2])
    few, least = data.few, min(fit.loss for fit in [given, *starts])
    orders = (1, 2, 3) if few else range(1, min(3, given.structure.states + integrates))
    for order in (order for order in orders if problem.siso and order in problem.orders):
        chain = refined(_lag_chain(order, memory + lag, training, problem.lags[0], direct), 20)
        if chain.loss < _NEARLY * least or few or (order > 1 and integrates):
            starts.append(chain)
    if least > _CLUELESS and problem.siso:  # As with an even curve: the linear dynamics are chance.
        starts += [_lag_chain(2, guess, training, problem.lags[0], direct) for guess in (5, 50)]
    starts = sorted((s for s in starts if s.loss < math.inf), key=lambda s: s.structure.states)
    for group in [[start] for start in starts] if few or not starts else [starts]:
        fit = Growth(problem).grown(*group)
        if fit.structure.terms and needs_terms(fit):
            peers.append(fit)
            yield Candidate("general", fit, partial(_refitted, problem, fit, peers, data))
            if fit.independent_share > ONLY_NOISE:
                break


def predictor_candidates(
    problem: Problem, starts: Sequence[Fit], peers: list[Fit], stable: bool
) -> Iterator[Candidate]:
    """Grown on the one-step error, whose search a poor linear start does not trap.

    If the plant is `stable`, growth goes on from there on the error of the free run.
    """
    lag = max(max(start.structure.lags) for start in starts)
    data = problem.cut(USUAL_SEGMENT if problem.siso else LONGEST_SEGMENT / 4, lag)
    training = _sample(problem, lag, SEARCHED // 2)
    fit = Growth(problem).grown(*(refined(whitened(moved_to(s, training)), 5) for s in starts))
    if fit.structure.terms and stable:
        fit = _running_freely(fit)
        fit = Growth(problem).grown(fit) if fit.loss < math.inf else fit
    if fit.structure.terms and fit.loss < math.inf and needs_terms(fit):
        peers.append(fit)
        yield Candidate("general", fit, partial(_refitted, problem, fit, peers, data))


def _sample(problem: Problem, lag: int, readings: int) -> Segments:
    """About so many readings to search on, over all the outputs."""
    samples = max(readings // len(problem.records[0].outputs), 2 * USUAL_SEGMENT)
    return problem.training(samples / 4, lag, samples)


def _running_freely(fit: Fit) -> Fit:
    """Refined on longer and longer horizons, as the predictor's gain fades."""
    for _ in range(2):
        weaker = replace(fit.structure, gain=fit.structure.gain_columns / 4, holds_gain=True)
        trial = refined(fit.with_structure(weaker), 6)
        fit = trial if trial.loss < math.inf else fit
    return refined(fit.with_structure(replace(fit.structure, gain=None)), 20)


def _refitted(problem: Problem, best: Fit, found: Sequence[Fit], data: Segments) -> Model:
    if len(found) == 1 or not data.few:
        return refitted(problem, best, [data])
    peers = [[fit, *refinements(fit, [data])][-1] for fit in found]
    drawn = agreeing(peers[found.index(best)], peers, np.sqrt([fit.held_out for fit in found]))
    return assembled(drawn if problem.has_room_for(drawn) else best)


def _lag_chain(order: int, memory: float, data: Segments, lag: int, direct: bool) -> Fit:
    """First-order lags in series, which together remember about `memory` samples.

    Everything is free, but only the output's gain and offset are fitted yet.
    """
    rates = np.minimum(order / memory * np.linspace(1.3, 0.7, order), 1.0)
    linear = np.zeros((order + 1, order + 2))
    linear[:order, :order] = np.diag(rates[1:], -1) - np.diag(rates)
    linear[0, order] = rates[0]
    reading = np.zeros(linear.shape, bool)
    reading[order, [order - 1, order + 1]] = True
    fit = refined(Fit(Structure(linear, reading, (lag,)), data, np.zeros((len(data), order))), 2)
    free = np.ones(linear.shape, bool)
    free[order, order] = direct
    return whitened(fit.with_structure(replace(fit.structure, free=free)))
