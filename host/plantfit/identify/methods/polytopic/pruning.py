"""Taking back what later growth has made needless."""

from collections.abc import Iterator
from dataclasses import replace
from typing import Any

import numpy as np

from plantfit.identify.coordinates import in_states, whitened
from plantfit.identify.criterion import Fit
from plantfit.identify.optimiser import refined
from plantfit.identify.structure import BULGES, ENTRY, KNOTS, ON, Term

_NEEDED = 0.6  # The share of the held-out loss that the terms may leave.


def without_terms(fit: Fit, proven: int) -> Iterator[Fit]:
    """The fit without each term but the last `proven`, which have just earned their place.

    In a mechanical fit those may go too: their gain is often only that friction had more steps.
    """
    terms = fit.structure.terms
    spare = terms[: len(terms) - proven * (not fit.structure.mechanical)]
    return (without(fit, term) for term in spare if len(terms) > 1)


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


def without_a_state(fit: Fit) -> Fit:
    """Less the combination of states that the outputs and the terms see least."""
    fit = whitened(fit)
    structure, n = fit.structure, fit.structure.states
    seen = np.vstack([structure.reading[:, :n], *(t.table[ON, :n] for t in structure.terms)])
    seen /= np.linalg.norm(seen, axis=1, keepdims=True) + 1e-100
    gramian, step = seen.T @ seen, np.eye(n) + structure.linear[:n, :n]
    step /= max(structure.radius, 1.0)
    for _ in range(7):
        gramian, step = gramian + step.T @ gramian @ step, step @ step
    fit = in_states(fit, np.linalg.eigh(gramian)[1].T[::-1], np.zeros(n))
    structure = fit.structure

    def less(array: Any) -> Any:
        return np.delete(np.delete(array, n - 1, axis=0), n - 1, axis=1)

    terms = []
    for term in structure.terms:
        table, free = term.table.copy(), term.free.copy()
        for array in (table, free):
            array[: ENTRY + 1, n - 1 : -1] = array[: ENTRY + 1, n:].copy()
        terms.append(replace(term, table=table, free=free))
    gain = None if structure.gain is None else structure.gain[:-1]
    linear, free = less(structure.linear), less(structure.free)
    smaller = replace(structure, linear=linear, free=free, terms=tuple(terms), gain=gain)
    return Fit(smaller, fit.data, fit.starts[:, :-1])
