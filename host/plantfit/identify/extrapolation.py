"""What a curve does beyond the data: a bend carries on a little, and then it runs straight."""

from dataclasses import replace

import numpy as np

from plantfit.arrays import Floats
from plantfit.identify.structure import BULGES, ENTRY, ON, VALUES, Structure, Term

REACH = 0.25  # As a share of the range that the data covered.


def with_tails(structure: Structure, term: Term, z: Floats) -> Term:
    """The whole curve, for data in which its signal took the values `z`."""
    low, high = -z.max() if term.odd else z.min(), z.max()
    term = term.unfolded()
    if term.gate or not high > low:
        return term
    ends = [low, high]
    for end, most in zip((0, -1), _reaches(term, high - low), strict=True):
        trials = ends[end] + most / 2 ** np.arange(4) if most else ()
        ends[end] = next((t for t in trials if _harmless(structure, term, ends[end], t)), ends[end])
    return replace(_between(term, *ends), roughness=0.0)


def chatter(structure: Structure) -> float:
    """The largest pole left of the imaginary axis, at any curve's least or greatest slope.

    A sampled plant has none outside the unit circle. A spare state of a fit may, where the data
    pass too quickly to show it, and the model then oscillates from sample to sample.
    """
    n, largest = structure.states, 0.0
    for term in (term for term in structure.terms if not (term.gate or structure.mechanical)):
        knots, shares = term.knots, np.repeat([[0.0], [1.0]], term.pieces, axis=1)
        widths = np.diff(knots)
        before, after = _reaches(term, (1 + term.odd) * (knots[-1] - knots[0]))
        shares[0, 0], shares[1, -1] = before / widths[0] * (not term.odd), 1 + after / widths[-1]
        rises = np.diff(term.table[VALUES, : term.pieces + 1])
        slopes = (rises + term.table[BULGES, : term.pieces] * (1 - 2 * shares)) / widths
        loop = np.outer(term.table[ENTRY, :n], term.table[ON, :n])
        extremes = np.multiply.outer([slopes.min(), slopes.max()], loop)
        poles = 1 + np.linalg.eigvals(structure.linear[:n, :n] + extremes)
        largest = np.abs(poles[poles.real < 0]).max(initial=largest)
    return float(largest)


def _reaches(term: Term, width: float) -> Floats:
    """How far the bends carry on below and above. A short piece's is not known well enough."""
    sure = np.inf if term.roughness else np.diff(term.knots)[[0, -1]]
    return np.asarray(np.minimum(REACH * width, sure) * term.curved[[0, -1]] * (-1, 1))


def straight_beyond(term: Term) -> Term:
    """With a straight piece past each end. A run of a structure would carry the end bends on."""
    knots, ends = term.knots, [0, -1]
    width, values = np.ptp(knots), term.curve(knots)
    turns = term.table[BULGES, : term.pieces][ends] * (1, -1)
    slopes = (np.diff(values)[ends] + turns) / np.diff(knots)[ends]
    far = values[ends] + slopes * (-width, width)
    wider = term.with_knots(np.array([knots[0] - width, *knots, knots[-1] + width]))
    wider = wider.setting(VALUES, np.array([far[0], *values, far[1]]), False)
    return wider.setting(BULGES, np.pad(term.table[BULGES, : term.pieces], 1), False)


def _between(term: Term, low: float, high: float) -> Term:
    margin, inner = 1e-6 * (high - low), term.knots[1:-1]
    inner = inner[(inner > low + margin) & (inner < high - margin)]
    return term.with_knots(np.array([low, *inner, high]))


def _harmless(structure: Structure, term: Term, edge: float, far: float) -> bool:
    """Whether the plant is stable at `far`, and its gain has the sign that it has at the edge."""
    n, nudge = structure.states, 1e-4 * (far - edge)
    entry = np.pad(term.table[ENTRY, :n], (0, len(structure.reading)))
    loop = np.outer(entry, term.table[ON, : structure.width - 1])
    places = np.array([edge, far])
    slopes = (term.curve(places) - term.curve(places - nudge)) / nudge
    near, there = (structure.linear[:, :-1] + slope * loop for slope in slopes)
    stable = np.abs(1 + np.linalg.eigvals(there[:n, :n])).max() <= 1 + 1e-12
    square = slice(min(near.shape))
    return bool(
        stable and np.prod(np.linalg.det([near[square, square], there[square, square]])) > 0
    )
