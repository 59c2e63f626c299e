"""Keeping quick reversals from blurring the friction near standstill.

When the velocity passes through zero within one sample, the friction over that sample is a mix of
both directions'. A fit would widen the step to match, and so spoil it for slow motion, where a
controller needs it most. So the shape of the step is learnt between such reversals, and then held.
"""

from dataclasses import replace

import numpy as np

from plantfit.identify.criterion import Fit
from plantfit.identify.structure import BULGES, KNOTS, ON, STEP_KNOTS, VALUES, Structure, Term

_MARGIN = 2
_SHORTEST = 24


def with_sharp_friction(fit: Fit) -> Fit | None:
    """If the newest term is a friction step: the same with knots for it, cut at quick reversals."""
    if not (fit.structure.mechanical and fit.structure.terms):
        return None
    friction = fit.structure.terms[-1]
    if not friction.odd or friction.step or friction.pieces < 2 or friction.free[ON].any():
        return None
    structure = _levelled(fit.structure, friction)
    friction = structure.terms[-1]
    step, width = -friction.table[VALUES, 1], friction.knots[1]
    if not 0 < step < 1.1 * width < friction.knots[-1] / 4:
        return None
    spans, starts = [], []
    for span, states in zip(fit.data.spans, fit.trajectories(), strict=True):
        v = states[:, 1]
        quick = np.flatnonzero((v[1:] * v[:-1] < 0) & (np.abs(np.diff(v)) > 2 * step))
        firsts, ends = [0, *(quick + 1 + _MARGIN)], [*(quick + 1 - _MARGIN), span.samples]
        for first, end in zip(firsts, ends, strict=True):
            if end - first >= _SHORTEST:
                spans.append(span._replace(first=span.first + first, end=span.first + end))
                starts.append(states[first, :-1])
    data = replace(fit.data, spans=spans)
    sharp = structure.swapping(friction, _sharpened(friction, step))
    if data.samples < fit.data.samples / 2:
        return fit.with_structure(sharp)
    return Fit(sharp, data, np.array(starts))


def _levelled(structure: Structure, friction: Term) -> Structure:
    """The same model, with the curve's slope just past its step moved into the linear part."""
    table, linear = friction.table.copy(), structure.linear.copy()
    slope = (table[VALUES, 2] - table[VALUES, 1] + table[BULGES, 1]) / np.diff(friction.knots)[1]
    table[VALUES] -= slope * table[KNOTS]
    linear[1, 1] += slope
    return replace(structure.swapping(friction, replace(friction, table=table)), linear=linear)


def _sharpened(friction: Term, step: float) -> Term:
    """Fixed knots at widening distances: sliding ones meet false minima, as data here is scarce."""
    near, reach = step * np.array(STEP_KNOTS), friction.knots[-1]
    near = near[near < reach / 2]
    sharp = replace(friction, step=step).with_knots(np.array([0, *near, reach]))
    sharp.table[VALUES, 1 : len(near) + 1] = -np.minimum(step, 0.99 * near)
    curved = sharp.curved & (np.arange(sharp.pieces) == len(near))
    return sharp.setting(BULGES, sharp.table[BULGES, : sharp.pieces] * curved, curved)


def holding_standstill(structure: Structure) -> Structure:
    """A mechanical structure with its friction step and its sensor's lead held."""
    terms = []
    for term in structure.terms:
        free = term.free.copy()
        near = np.flatnonzero(term.near_standstill(term.knots))
        free[VALUES, near[1:-1]] = free[BULGES, near[:-1]] = False
        terms.append(replace(term, free=free))
    free = structure.free.copy()
    free[-1] = False
    return replace(structure, free=free, terms=tuple(terms))
