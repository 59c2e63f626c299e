"""Taking back what later growth has made needless."""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from plantfit.identify.polytopic.refinement import Fit
from plantfit.identify.polytopic.sketch import BULGES, ENTRY, KNOTS, Term


def without_terms(fit: Fit) -> Iterator[Fit]:
    """The fit without each term but the newest.

    In a mechanical fit that may go too: its gain is often only that friction had more steps.
    """
    terms = fit.sketch.terms
    spare = terms if fit.sketch.mechanical and len(terms) > 1 else terms[:-1]
    return (without(fit, term) for term in spare)


def without(fit: Fit, *terms: Term) -> Fit:
    """The fit without these terms, whose best linear part is left behind."""
    sketch, n = fit.sketch, fit.sketch.states
    points = np.column_stack([fit.points, np.ones(len(fit.points))])
    linear, used = sketch.linear, sketch.free[n - 1]
    for term in terms:
        row = np.zeros(n + 2)
        row[used] = np.linalg.lstsq(points[:, used], term.value(points))[0]
        linear = linear + np.outer(np.append(term.table[ENTRY, :n], 0.0), row)
    others = tuple(other for other in sketch.terms if other not in terms)
    return fit.with_sketch(replace(sketch, linear=linear, terms=others))


def with_plainer_curves(fit: Fit) -> Iterator[Fit]:
    """The fit without each inner knot, and without each bend."""
    for term in fit.sketch.terms:
        if term.gate or term.regions <= 2:
            continue
        for piece in range(term.pieces):
            if term.free[KNOTS, piece]:
                yield fit.with_sketch(fit.sketch.swapping(term, _merged(term, piece)))
            if term.curved[piece]:
                curved = term.curved & (np.arange(term.pieces) != piece)
                straight = term.setting(BULGES, term.table[BULGES, : term.pieces] * curved, curved)
                yield fit.with_sketch(fit.sketch.swapping(term, straight))


def _merged(term: Term, knot: int) -> Term:
    """One piece for the two that meet at a knot, bent to match them if either was."""
    merged = term.with_knots(np.delete(term.knots, knot))
    curved, bulges = merged.curved.copy(), merged.table[BULGES, : merged.pieces].copy()
    curved[knot - 1] = term.curved[knot - 1 : knot + 1].any()
    low, middle, high = term.curve(np.linspace(term.knots[knot - 1], term.knots[knot + 1], 3))
    bulges[knot - 1] = curved[knot - 1] * (4 * middle - 2 * (low + high))
    return merged.setting(BULGES, bulges, curved)
