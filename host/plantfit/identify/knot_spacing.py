"""The constraint that knots stay in order, and far enough apart for the rise between them."""

import numpy as np

from plantfit.arrays import Floats
from plantfit.identify.structure import (
    BULGES,
    ENTRY,
    FACTOR,
    KNOTS,
    ON,
    VALUES,
    Structure,
    Term,
)

# A piece may undo at most this much of its own signal in one sample. Any steeper and the state
# jumps across it, which makes the loss too rough to descend.
_STEEPEST = 1.0
# As shares of the whole curve. An end piece's slope holds for all that lies beyond the data.
_NARROWEST = 2e-5
_NARROWEST_END = 0.04
_FRICTION_END = 0.3  # Of the top speed. A shorter piece only follows the load of the quickest move.


def width_constraints(structure: Structure) -> tuple[Floats, Floats]:
    """(rows, slack): to first order, every piece stays wide enough if rows @ step >= -slack."""
    size = structure.parameters
    rows, slack = [np.zeros((0, size + 1))], [np.zeros(0)]
    for term, numbers in zip(structure.terms, structure.numbered(0, size)[2], strict=True):
        piece, per_rise = np.arange(term.pieces), _width_per_rise(structure, term)
        rising = np.sign(np.diff(term.table[VALUES, : term.pieces + 1])) * per_rise
        row = np.zeros((term.pieces, size + 1))
        for end, sign in ((piece, -1), (piece + 1, 1)):
            row[piece, numbers[KNOTS, end]] = sign
            row[piece, numbers[VALUES, end]] = -sign * rising
        row[piece, numbers[BULGES, piece]] = -np.sign(term.table[BULGES, piece]) * per_rise
        rows.append(row)
        slack.append(np.diff(term.knots) - _needed(structure, term))
    return np.vstack(rows)[:, :-1], np.concatenate(slack)


def spread_knots(structure: Structure) -> None:
    """Move the knots of a freshly made structure apart, where they are too close."""
    for term in structure.terms:
        knots, needed = term.knots, _needed(structure, term)
        if (np.diff(knots) < needed).any():
            offsets = np.append(0, np.cumsum(needed))
            slack = knots - offsets
            rising, falling = np.maximum.accumulate(slack), np.minimum.accumulate(slack[::-1])
            knots[:] = offsets + (rising if term.odd else (rising + falling[::-1]) / 2)


def narrowest_ends(term: Term) -> Floats:
    """The least widths of a curve's first and last pieces."""
    ends = term.knots[[0, -1]]
    friction = _FRICTION_END * np.abs(ends) * bool(term.step)
    narrowest: Floats = np.maximum(_NARROWEST_END * np.ptp(ends), friction)
    return narrowest


def _width_per_rise(structure: Structure, term: Term) -> float:
    on, factor, entry = term.table[ON, : structure.states], term.table[FACTOR], term.table[ENTRY]
    return float(abs(on @ entry[: structure.states]) * (factor @ factor) ** 0.5 / _STEEPEST)


def _needed(structure: Structure, term: Term) -> Floats:
    values, bulges = term.table[VALUES, : term.pieces + 1], term.table[BULGES, : term.pieces]
    rises = np.abs(values[1:] - values[:-1]) + np.abs(bulges)
    span = abs(term.knots[-1] - term.knots[0])
    needed: Floats = _width_per_rise(structure, term) * rises + _NARROWEST * span
    if not term.gate:
        ends = [-1] if term.odd else [0, -1]
        needed[ends] = np.maximum(needed[ends], narrowest_ends(term)[ends])
    return needed
