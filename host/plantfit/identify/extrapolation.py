"""What a curve does beyond the data: a bend carries on a little, and then it runs straight."""

from dataclasses import replace

import numpy as np

from plantfit.arrays import Floats
from plantfit.identify.structure import ENTRY, ON, Structure, Term

REACH = 0.25  # As a share of the range that the data covered.


def with_tails(structure: Structure, term: Term, z: Floats) -> Term:
    """The whole curve, for data in which its signal took the values `z`."""
    low, high = -z.max() if term.odd else z.min(), z.max()
    term = term.unfolded()
    if term.gate or not high > low:
        return term
    reach = REACH * (high - low)
    ends = [low, high]
    for end, outward in ((0, -1), (-1, 1)):
        # A short piece's bend is not known well enough to go far.
        sure = reach if term.roughness else np.diff(term.knots)[end]
        most = outward * min(reach, sure) * term.curved[end]
        trials = ends[end] + most / 2 ** np.arange(4) if most else ()
        ends[end] = next((t for t in trials if _harmless(structure, term, ends[end], t)), ends[end])
    return replace(_between(term, *ends), roughness=0.0)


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
