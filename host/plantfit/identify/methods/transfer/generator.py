"""The transfer-function candidate of a single loop, and what its residual shows of the data."""

from dataclasses import replace
from functools import partial

import numpy as np

from plantfit.arrays import Floats
from plantfit.identify.coordinates import fit_of
from plantfit.identify.criterion import Fit
from plantfit.identify.methods.transfer.estimate import Estimate, estimate, from_poles, model_of
from plantfit.identify.methods.transfer.output_error import TransferFit
from plantfit.identify.methods.transfer.pieces import prepared
from plantfit.identify.methods.transfer.search import HIGHEST_ORDER, Choices
from plantfit.identify.problem import LONGEST_SEGMENT, Candidate, Problem
from plantfit.identify.runs import free_run
from plantfit.identify.screening import plateaus, without_levels
from plantfit.identify.verdict import with_ranges
from plantfit.models.evidence import Evidence
from plantfit.models.model import Model


def estimated(problem: Problem, coasts: bool = False, settles: bool = False) -> Estimate:
    """`coasts` and `settles` are those of `Choices`."""
    choices = _choices(problem, coasts, settles)
    return estimate(prepared(problem.spans), choices, bool(problem.closed_loop))


def restarted(problem: Problem, found: Estimate, guide: Fit) -> Candidate:
    """From the poles and the lag of a state-space fit."""
    poles, delay = guide.structure.poles, max(guide.structure.lags[0] + 1, problem.delays[0])
    return transfer_candidate(problem, from_poles(found, poles, delay, _choices(problem)))


def _choices(problem: Problem, coasts: bool = False, settles: bool = False) -> Choices:
    motion, integrator = problem.records[0].info.get("motion"), problem.integrator
    if settles or (integrator is None and motion in ("speed", "level")):
        integrator = False
    return Choices(
        range(problem.orders[0], min(problem.orders[-1], HIGHEST_ORDER) + 1),
        problem.delays,
        {None: range(3), False: range(1), True: range(1, 3)}[integrator],
        problem.most_states,
        moves=motion == "position" or coasts,
        coasts=coasts,
        settles=settles,
    )


def transfer_candidate(problem: Problem, found: Estimate) -> Candidate:
    model = model_of(found.on(found.trained.data.training()), problem.records[0].period)
    fit = fit_of(model, problem.training(LONGEST_SEGMENT / 3, model.lags[0]))
    refit, trained = partial(_refitted, problem, found), with_ranges(model, problem.records)
    return Candidate("transfer", fit, refit, found.trained.orders.integrators, trained)


def without_clipping(problem: Problem, found: Estimate) -> tuple[Problem, Estimate, list[float]]:
    """If the output sat at limits that the plant went past: the fit without those samples."""
    fit = found.trained
    levels = [] if fit.orders.integrators or fit.exact else plateaus(problem.records)
    records = [without_levels(record, levels) for record in problem.records]
    left = np.concatenate([record.y for record in records])
    if not levels or np.isfinite(left).mean() < 0.2 or not np.nanstd(left):
        return problem, found, []
    errors = np.concatenate([_beyond(fit, problem, problem, level) for level in levels])
    if not np.mean(errors**2) > 1e-4 * fit.data.variance:
        return problem, found, []
    unclipped = replace(problem, records=records)
    orders = range(problem.orders[0], min(fit.orders.order, problem.orders[-1]) + 1)
    trial = estimated(replace(unclipped, orders=orders))
    error, beyond = trial.trained.loss**0.5, partial(_beyond, trial.trained, problem, unclipped)
    hidden = [level for level in levels if np.quantile(beyond(level), 0.75) > 2 * error]
    better = hidden and error < 0.8 * fit.loss**0.5
    return (unclipped, trial, hidden) if better else (problem, found, [])


def _beyond(fit: TransferFit, whole: Problem, given: Problem, level: float) -> Floats:
    """How far the free run is past `level` at the samples where the output sits there."""
    model = model_of(fit, whole.records[0].period)
    pairs = zip(whole.records, given.records, strict=True)
    run = np.concatenate([free_run(model, rest, len(rest))[r.y == level] for r, rest in pairs])
    return np.asarray(np.nan_to_num((run - level) * np.sign(level - fit.data.output_centre)))


def _refitted(problem: Problem, found: Estimate) -> Model:
    model = model_of(found.on(found.trained.data.whole()), problem.records[0].period)
    model = replace(model, evidence=Evidence(spread=found.spread()))
    return with_ranges(model, problem.records, rescale=True)
