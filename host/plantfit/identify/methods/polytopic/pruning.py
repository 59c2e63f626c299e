"""Taking back what later growth has made needless."""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from plantfit.identify.criterion import Fit
from plantfit.identify.optimiser import refined
from plantfit.identify.structure import BULGES, ENTRY, KNOTS, Term

_NEEDED = 0.6  # The share of the held-out loss that the terms may leave.


def without_terms(fit: Fit) -> Iterator[Fit]:
    """The fit without each term but the newest.

    In a mechanical fit that may go too: its gain is often only that friction had more steps.
    """
    terms = fit.structure.terms
    spare = terms if fit.structure.mechanical and len(terms) > 1 else terms[:-1]
    return (without(fit, term) for term in spare)


def without(fit: Fit, *terms: Term) -> Fit:
    """The fit without these terms, whose best linear part is left behind."""
    structure, n = fit.structure, fit.structure.states
    points = np.column_stack([fit.points, np.ones(len(fit.points))])
    linear, used = structure.linear, structure.free[n - 1]
    for term in terms:
        row = np.zeros(structure.width)
        row[used] = np.linalg.lstsq(points[:, used], term.value(points))[0]
        linear = linear + np.outer(np.pad(term.table[ENTRY, :n], (0, len(linear) - n)), row)
    others = tuple(other for other in structure.terms if other not in terms)
    return fit.with_structure(replace(structure, linear=linear, terms=others))


def with_plainer_curves(fit: Fit) -> Iterator[Fit]:
    """The fit without each inner knot, and without each bend."""
    for term in fit.structure.terms:
        if term.gate or term.regions <= 2:
            continue
        for piece in range(term.pieces):
            if term.free[KNOTS, piece]:
                yield fit.with_structure(fit.structure.swapping(term, _merged(term, piece)))
            if term.curved[piece]:
                curved = term.curved & (np.arange(term.pieces) != piece)
                straight = term.setting(BULGES, term.table[BULGES, : term.pieces] * curved, curved)
                yield fit.with_structure(fit.structure.swapping(term, straight))


def _merged(term: Term, knot: int) -> Term:
    """One piece for the two that meet at a knot, bent to match them if either was."""
    merged = term.with_knots(np.delete(term.knots, knot))
    curved, bulges = merged.curved.copy(), merged.table[BULGES, : merged.pieces].copy()
    curved[knot - 1] = term.curved[knot - 1 : knot + 1].any()
    low, middle, high = term.curve(np.linspace(term.knots[knot - 1], term.knots[knot + 1], 3))
    bulges[knot - 1] = curved[knot - 1] * (4 * middle - 2 * (low + high))
    return merged.setting(BULGES, bulges, curved)


def needs_terms(fit: Fit) -> bool:
    """The gain may be from new states alone, such as one that counts the time to mimic a drift."""
    bare = refined(without(fit, *fit.structure.terms), 10)
    share = _NEEDED if fit.structure.gain is None else 1.0
    return bool(fit.held_out < share ** (1 / len(fit.structure.reading)) * bare.held_out)
