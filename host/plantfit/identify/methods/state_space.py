"""Linear state-space candidates of any size: subspace starts, refined order by order."""

import math
from dataclasses import replace
from functools import partial

import numpy as np

from plantfit.arrays import Floats
from plantfit.identify.assembly import assembled
from plantfit.identify.coordinates import modal
from plantfit.identify.criterion import Fit
from plantfit.identify.methods.subspace import input_lags, regressions
from plantfit.identify.optimiser import moved_to, refined, started
from plantfit.identify.problem import LONGEST_SEGMENT, REFITTED, Candidate, Problem
from plantfit.identify.selection import EXACT, SLOW_MODE_PRIOR, cost, parameter_price
from plantfit.identify.structure import Structure
from plantfit.models.evidence import Evidence
from plantfit.models.model import Model
from plantfit.models.transfer import monic, numerator_of

_ORDERS = (1, 2, 3, 4, 5, 6, 8, 10, 12, 15, 18, 22, 26, 32)
_DENSE = 5  # With more states than this, the modal form is quicker.
_SEARCHED = 8_000
_LARGE = 12  # States, beyond which a step is dear.
_PATIENCE = 2
SLOW = 0.25  # In slow modes.
_SETTLES = 10  # Time constants in a record.
_MOST_FOR_ONE_LOOP = 8
_E_FOLDS = 10
_CLEARLY = 1.2  # A ratio of losses.
_SURE = 10  # Standard errors.
_NUDGE = 1e-5


def likely_lags(problem: Problem) -> tuple[int, ...]:
    return input_lags(problem.training(_SEARCHED / 4, 0, _SEARCHED // 2), problem.lags)


def by_order(problem: Problem, lags: tuple[int, ...], predicts: bool) -> list[Fit]:
    """A fit of each order until more states stop helping, with the best first.

    One that `predicts` has a predictor gain and no direct term, so feedback does not bias it.
    """
    length = problem.longest if problem.samples <= _SEARCHED else _SEARCHED / 4
    data = problem.training(length, max(lags), _SEARCHED)
    # An input may act at once and again later, which passes for a lag.
    timings = dict.fromkeys([lags, (problem.lags[0],) * len(lags)])
    depth = 12 if problem.siso else 40
    banks = [bank for each in timings for bank in regressions(data, each, depth, predicts)]
    direct = not predicts and problem.delays[0] == 0
    allowed = problem.orders
    if problem.siso:  # Beyond this, the states of one loop mostly mimic a nonlinearity.
        allowed = allowed[: max(_MOST_FOR_ONE_LOOP + 1 - allowed[0], 1)]
    found: list[Fit] = []
    for order in [n for n in sorted({*_ORDERS, allowed[0], allowed[-1]}) if n in allowed]:
        starts = [start for bank in banks if (start := bank.start(order, direct))]
        starts = sorted(starts, key=lambda start: start.loss)[:3]
        starts = [started(start.structure, data, start.starts) for start in starts]
        starts = sorted((s for s in starts if s.loss < math.inf), key=lambda start: start.loss)
        trials = [_refined(start, 3) for start in starts[: 2 if order <= _DENSE else 1]]
        if not trials:
            continue
        fit = _refined(
            min(trials, key=lambda trial: trial.loss), 12 if order <= _LARGE or predicts else 4
        )
        found.append(fit if predicts else stabilised(fit))
        if not predicts and fit.slow_modes > SLOW:  # They may only follow a drift.
            found.append(stabilised(fit, 1 - _SETTLES / problem.longest))
        price = parameter_price(min(found, key=lambda each: each.loss))
        found.sort(key=partial(_cost, price))
        larger = len(
            {n for each in found if (n := each.structure.states) > found[0].structure.states}
        )
        if larger >= _PATIENCE + (not problem.siso) or 4 * fit.structure.freedom > data.samples:
            break
    return [*(_retimed(fit, problem.lags) for fit in found[:1]), *found[1:]]


def _cost(price: float, fit: Fit) -> float:
    slow = SLOW_MODE_PRIOR * fit.slow_modes / len(fit.structure.reading)
    held_out = math.log(fit.held_out + EXACT)
    return cost(fit, price) + held_out + 2 * slow * (fit.structure.gain is None)


def candidate(problem: Problem, fit: Fit, stable: bool) -> Candidate:
    """A `stable` candidate is judged by its free run, whatever it was fitted on."""
    fit = stabilised(fit) if stable else fit
    judged = fit.with_structure(replace(fit.structure, gain=None)) if stable else fit
    kind = (
        "predictor"
        if stable and fit.structure.gain is not None and not problem.siso
        else "state-space"
    )
    return Candidate(kind, judged, partial(_refitted, problem, fit, stable))


def grows(problem: Problem, fit: Fit) -> bool:
    """Whether a mode surely grows, and so quickly that only feedback can have held it."""
    structure = fit.structure
    if not (structure.radius - 1) * problem.longest > _E_FOLDS:
        return False
    changes = [
        structure.moved(_NUDGE * step).radius - structure.radius for step in fit.deviations()
    ]
    if structure.radius - 1 > _SURE * np.linalg.norm(changes) / _NUDGE:
        return True
    # Friction's errors last, which inflates a standard error.
    return stabilised(fit).loss > _CLEARLY * fit.loss


def stabilised(fit: Fit, radius: float = 1.0) -> Fit:
    """With every pole drawn back within that radius, and the rest refitted to suit."""
    structure, n = fit.structure, fit.structure.states
    if structure.radius <= radius or structure.terms:
        return fit
    changes, vectors = np.linalg.eig(structure.linear[:n, :n])
    poles = (1 + changes) / np.maximum(np.abs(1 + changes) * (1 + 1e-9) / radius, 1)
    linear = structure.linear.copy()
    linear[:n, :n] = (vectors * (poles - 1) @ np.linalg.pinv(vectors)).real
    return _with_its_poles(fit, linear)


def _with_its_poles(fit: Fit, linear: Floats) -> Fit:
    """Refined from `linear`, with A held."""
    structure, n = fit.structure, fit.structure.states
    free = structure.free.copy()
    free[:n, :n] = False
    held = refined(fit.with_structure(replace(structure, linear=linear, free=free)), 8)
    return held.with_structure(replace(held.structure, free=structure.free))


def _refined(fit: Fit, steps: int) -> Fit:
    return refined(modal(fit) if fit.structure.states > _DENSE else fit, steps, 5e-3)


def _retimed(fit: Fit, allowed: range) -> Fit:
    """Each input's lag moved for as long as that pays for a parameter."""
    price = parameter_price(fit)
    for i in range(len(fit.structure.lags) if fit.structure.states <= 2 * _DENSE else 0):
        for direction in (-1, 1):
            for _ in range(8):
                lags = list(fit.structure.lags)
                lags[i] += direction
                if lags[i] not in allowed:
                    break
                moved = fit.with_structure(replace(fit.structure, lags=tuple(lags)))
                trial = refined(moved, 4 if moved.structure.states <= _DENSE else 2, 5e-3)
                slower = trial.slow_modes > fit.slow_modes + SLOW
                if slower or not trial.loss < (1 - price) * fit.loss:
                    break
                fit = trial if trial.structure.gain is not None else stabilised(trial)
    return fit


def _refitted(problem: Problem, fit: Fit, stable: bool) -> Model:
    rows = REFITTED * 40**2 // max(fit.structure.parameters, 40) ** 2
    data = problem.cut(LONGEST_SEGMENT / 4, max(fit.structure.lags)).thinned(max(rows, _SEARCHED))
    moved = moved_to(fit, data)
    final = refined(moved, 15, 1e-3 if fit.structure.states <= _LARGE else 5e-3)
    if stable and final.slow_modes > fit.slow_modes + SLOW:  # No rule has passed such a model.
        final = _with_its_poles(moved, moved.structure.linear)
    final = final if final.loss < math.inf else fit
    final = stabilised(final) if stable else final
    model = assembled(final, predicts=not stable)
    if not problem.siso:
        return model

    def polynomials(structure: Structure) -> Floats:
        n, (_, u_spread, _, y_spread) = structure.states, problem.units
        (A, B), (C, D) = ((part[:, :n], part[:, n]) for part in np.split(structure.linear, [n]))
        below = monic(np.linalg.eigvals(A))
        return np.append(numerator_of(below, A, B, C[0], D[0]) * y_spread / u_spread, below)

    nudged = [polynomials(final.structure.moved(_NUDGE * step)) for step in final.deviations()]
    if not nudged:
        return model
    spread = (np.array(nudged) - polynomials(final.structure)).T / _NUDGE
    return replace(model, evidence=Evidence(spread=spread))
