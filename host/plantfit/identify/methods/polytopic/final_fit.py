"""The last refinement of a chosen structure, on all the outputs."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import replace

from plantfit.identify.assembly import assembled
from plantfit.identify.coordinates import anchored, whitened
from plantfit.identify.criterion import Fit
from plantfit.identify.methods.polytopic.reversals import holding_standstill
from plantfit.identify.methods.polytopic.smoothing import respaced
from plantfit.identify.optimiser import moved_to, refined, settled
from plantfit.identify.problem import REFITTED, Problem
from plantfit.identify.segments import EVERYTHING, Segments
from plantfit.models.model import Model

_LONG = 30_000
_NEARLY = 1.1  # A ratio of losses.


def refitted(problem: Problem, best: Fit, cuts: Sequence[Segments]) -> Model:
    """Of the refinements on each way of cutting the data, the one that does best on the last."""
    problem.progress(f"Refining {best.structure.regions} regions on all the data")
    cuts = [data.thinned(REFITTED) for data in cuts]
    finals = [fit for fit in refinements(best, cuts) if problem.has_room_for(fit)] or [best]
    return assembled(min(finals, key=lambda fit: moved_to(fit, cuts[-1]).loss))


def refinements(best: Fit, cuts: Sequence[Segments]) -> Iterator[Fit]:
    fit = whitened(best)
    if fit.structure.mechanical:
        fit = anchored(refined(replace(fit, data=replace(fit.data, part=EVERYTHING)), 15))
        fit = fit.with_structure(holding_standstill(fit.structure))
    for data in cuts:
        wider = moved_to(fit, data)
        if wider.loss < math.inf:
            steps = 5 if data.samples > _LONG else 30
            mechanical = fit.structure.mechanical
            fit = refined(wider, steps) if mechanical else settled(anchored(wider), steps)
            if any(term.roughness for term in fit.structure.terms):
                spaced = refined(respaced(fit), 3)
                fit = spaced if spaced.loss < _NEARLY * fit.loss else fit
            yield fit
