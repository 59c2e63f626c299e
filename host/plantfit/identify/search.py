"""The generators propose candidates, one rule chooses, and the winner is refitted and scored."""

from collections.abc import Iterator, Sequence

import numpy as np

from plantfit.identify.criterion import Fit
from plantfit.identify.linear_search import LinearSearch, linear_search
from plantfit.identify.methods import state_space
from plantfit.identify.methods.polytopic.balance import NO_MASS, Mass, mass_in
from plantfit.identify.methods.polytopic.general import (
    free_run_candidates,
    predictor_candidates,
)
from plantfit.identify.methods.polytopic.mechanical import mechanical_candidates
from plantfit.identify.problem import Candidate, Problem
from plantfit.identify.scoring import with_evidence
from plantfit.identify.segments import input_moves
from plantfit.models.model import Model
from plantfit.records.record import Finding, Record

_TOO_FEW = 200  # Samples, for a nonlinear model.
_MOST_GROWN = 12  # States.
# A search that takes this off the cost, a log, has not lost its way.
_FOUND, _FOUND_MECHANICAL = 3.5, 1.0

_FEEDBACK = Finding(
    "feedback",
    "The input reacts to the output, so the data are from a closed loop. The fit allowed for that "
    "with a noise model.",
    "More dither, or larger setpoint steps, make such a fit sharper.",
)


def best_model(problem: Problem) -> tuple[Model, Sequence[Record]]:
    """The model, and the records as it was fitted to them."""
    problem.progress("Choosing the order and the delay")
    mass = mass_in(problem) if problem.siso and problem.integrator is not False else NO_MASS
    with np.errstate(all="ignore"):
        found = linear_search(problem, mass)
        selection, linear = found.selection, found.selection.best
        # One move of the input cannot show that two would not add up.
        testable = problem.samples >= _TOO_FEW and input_moves(problem.spans) > 1
        if problem.max_regions > 1 and testable and not selection.final:
            problem.progress("Looking for nonlinearity")
            for candidates in _nonlinear(found, mass):
                selection.add([each for each in candidates if problem.has_room_for(each.fit)])
        closed = bool(found.problem.closed_loop) or selection.best.fit.structure.gain is not None
        findings = [_FEEDBACK] if closed and problem.closed_loop is None else []
        findings += [_clipping(found.clipped)] if found.clipped else []
        model = with_evidence(found.problem, selection.best, linear, closed, findings)
    return model, found.problem.records


def _nonlinear(found: LinearSearch, mass: Mass) -> Iterator[Iterator[Candidate]]:
    """One generator after another, until a nonlinear candidate leaves little to gain."""
    problem, selection, predictors = found.problem, found.selection, found.predictors
    linear = selection.best.fit.structure
    # A linear model spends states on mimicking nonlinearity, so the start is a small one.
    starts = [fit for fit in predictors if fit.structure.states <= 1 + 2 * len(linear.reading)][:1]
    position = problem.records[0].info.get("motion") == "position"
    integrates = linear.gain is None and linear.time_constant > problem.longest / 2
    best_linear = selection.best.fit
    if problem.siso and problem.integrator is not False and (position or mass.slides or integrates):
        yield mechanical_candidates(problem, linear.lags[0], linear.poles)
    if selection.best.fit.structure.gain is not None:
        selection.keep_best()
        growing = [fit for fit in [*starts, *predictors[:1]] if state_space.grows(problem, fit)]
        yield predictor_candidates(problem, growing[:1], [], stable=False)
    explained = selection.gain > _FOUND_MECHANICAL or (mass.coasts and integrates)
    if linear.gain is not None or problem.integrator or explained:
        return
    peers: list[Fit] = []
    if linear.states <= _MOST_GROWN:
        yield free_run_candidates(problem, best_linear, peers)
    # Among several outputs, a nonlinearity may show in one alone.
    if starts and not selection.only_noise and selection.gain < _FOUND / len(linear.reading):
        yield predictor_candidates(problem, starts, peers, stable=True)


def _clipping(levels: Sequence[float]) -> Finding:
    where = " and ".join(f"{level:.6g}" for level in levels)
    return Finding(
        "clipping",
        f"The output is clipped at {where}: the sensor or the plant reached a limit. The linear "
        "fit left those samples out.",
        "Lower the amplitude, or move the input's centre.",
    )
