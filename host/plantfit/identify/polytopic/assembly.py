"""A fitted sketch as a tree of regions, in the plant's own units."""

from dataclasses import replace
from typing import Any

import numpy as np
from scipy.linalg import hessenberg

from plantfit.arrays import Floats
from plantfit.identify.polytopic.frames import transformed, whitened
from plantfit.identify.polytopic.knots import anchored, signal
from plantfit.identify.polytopic.refinement import Fit
from plantfit.identify.polytopic.sketch import BULGES, ENTRY, FACTOR, ON, VALUES, Term
from plantfit.identify.polytopic.surrogates import reachable_points
from plantfit.identify.polytopic.tails import with_tails
from plantfit.models.model import Model, Region
from plantfit.models.tree import Split, mapped

_STATE_REACH = 1.5  # How far a state may leave the range that it was seen in, in widths of it.


def assembled(fit: Fit, like: Model) -> Model:
    """The model, with the period, names and ranges of `like`."""
    fit = anchored(whitened(fit, reachable_points(fit)))
    u_centre, u_spread, y_centre, y_spread = fit.data.units
    basis, centre = _final_states(fit, like.period)
    sketch = transformed(fit.sketch, basis, centre)
    reaches = (signal(fit, term) for term in fit.sketch.terms)
    terms = [
        with_tails(sketch, term, -z.max() if term.odd else z.min(), z.max())
        for term, z in zip(sketch.terms, reaches, strict=True)
    ]
    n = sketch.states
    scaling = np.eye(n + 2)  # From (x, u, 1) to (x, v, 1).
    scaling[n, n:] = 1 / u_spread, -u_centre / u_spread

    def region(rows: Floats) -> Region:
        rows = _swept(rows) if not sketch.mechanical else rows
        rows = rows @ scaling
        return Region(rows[:, :n], rows[:, n], rows[:, n + 1])

    tree: Any = sketch.linear[:n]
    for term in sorted(terms, key=lambda term: -term.regions):
        tree = _over(tree, term, scaling)
    reading = sketch.linear[n] @ scaling * y_spread
    reading[-1] += y_centre
    if sketch.mechanical:
        reading = np.eye(n + 2)[0]
    elif n == 1:
        reading[[0, 2]] = 1.0, 0.0
    covered, reached = (
        np.quantile((points[:, :n] - centre) @ basis.T, (0, 1), axis=0).T
        for points in (fit.points, reachable_points(fit))
    )
    limits = reached + np.outer(np.ptp(reached, axis=1), (-_STATE_REACH, _STATE_REACH))
    if sketch.mechanical:
        limits[0] = -np.inf, np.inf
    return replace(
        like,
        tree=mapped(tree, region),
        C=reading[:n],
        D=float(reading[n]),
        d=float(reading[n + 1]),
        input_lag=sketch.lag,
        state_range=covered,
        state_limits=limits,
    )


def _final_states(fit: Fit, period: float) -> tuple[Floats, Floats]:
    """States with a meaning where there is one; otherwise those that leave the rows sparsest."""
    sketch, n = fit.sketch, fit.sketch.states
    u_centre, u_spread, y_centre, y_spread = fit.data.units
    reading, centre = sketch.linear[n], np.zeros(n)
    if sketch.mechanical or n == 1:
        basis = np.eye(n)
        basis[0] = reading[:n] * y_spread
        offset = y_centre + y_spread * (reading[n + 1] - reading[n] * u_centre / u_spread)
        centre[0] = -offset / basis[0, 0]
        if sketch.mechanical:
            basis[1, 1] = sketch.linear[0, 1] * y_spread / period
        return basis, centre
    # Turn the states so that the largest term enters the first alone, and A is upper Hessenberg.
    entry = max(sketch.terms, key=lambda term: term.regions).table[ENTRY, :n]
    turn = np.linalg.qr(entry[:, None], mode="complete")[0]
    further = hessenberg(turn.T @ sketch.linear[:n, :n] @ turn, calc_q=True)[1]
    return (turn @ further).T, centre


def _swept(rows: Floats) -> Floats:
    """Entries that are zero but for rounding become zero, so that the board skips them."""
    return np.where(np.abs(rows) < 1e-13 * np.abs(rows[:, :-1]).max(), 0.0, rows)


def _over(inner: Any, term: Term, scaling: Floats) -> Any:
    """The term's own tree, with a copy of `inner`, plus the term's share, under each leaf."""
    width = len(scaling)
    on, factor, entry = term.table[ON, :width], term.table[FACTOR, :width], term.table[ENTRY]
    knots, values, bulges = term.knots, term.table[VALUES], term.table[BULGES]
    # The scheduling signal has a largest coefficient of one, so a lone state or input is itself.
    physical = on @ scaling
    unit = physical[np.abs(physical[:-1]).argmax()]
    direction = tuple((physical[:-1] / unit + 0.0).tolist())

    def split(low: float, high: float, below: Any, above: Any) -> Any:
        threshold = float(((low + high) / 2 - physical[-1]) / unit)
        sides = (below, above) if unit > 0 else (above, below)
        return Split(direction, threshold, float((high - low) / abs(unit)), *sides)

    def adding(row: Floats) -> Any:
        return mapped(inner, lambda rows: rows + np.outer(entry[: width - 2], row))

    def line(knot: int, slope: float) -> Any:
        return adding(slope * on + (values[knot] - slope * knots[knot]) * factor)

    def pieces(first: int, end: int) -> Any:
        if end - first > 1:
            middle = (first + end) // 2
            return split(knots[middle], knots[middle], pieces(first, middle), pieces(middle, end))
        length = knots[end] - knots[first]
        chord, turn = (values[end] - values[first]) / length, bulges[first] / length / 2
        if not term.curved[first]:
            return line(first, chord)
        return split(knots[first], knots[end], line(first, chord + turn), line(end, chord - turn))

    return split(knots[1], knots[2], inner, adding(factor)) if term.gate else pieces(0, term.pieces)
