"""What a curve does beyond the data: a bend carries on a little, and then it runs straight."""

from dataclasses import replace

import numpy as np

from plantfit.identify.polytopic.sketch import ENTRY, ON, Sketch, Term

REACH = 0.25  # As a share of the range that the data covered.


def with_tails(sketch: Sketch, term: Term, low: float, high: float) -> Term:
    """The whole curve, for data between `low` and `high`."""
    term = term.unfolded()
    if term.gate:
        return term
    ends = [low, high]
    for end, outward in ((0, -1), (-1, 1)):
        reach = REACH * (high - low)
        if not term.roughness:  # A short piece's bend is not known well enough to go far.
            reach = min(reach, np.diff(term.knots)[end])
        far = ends[end] + outward * reach
        if term.curved[end] and _harmless(sketch, term, ends[end], far):
            ends[end] = far
    margin = 1e-6 * (high - low)
    inner = term.knots[1:-1]
    inner = inner[(inner > ends[0] + margin) & (inner < ends[1] - margin)]
    return replace(term.with_knots(np.array([ends[0], *inner, ends[1]])), roughness=0.0)


def _harmless(sketch: Sketch, term: Term, edge: float, far: float) -> bool:
    """Whether the plant is stable at `far`, and its gain has the sign that it has at the edge."""
    n, nudge = sketch.states, 1e-4 * (far - edge)
    loop = np.outer(np.append(term.table[ENTRY, :n], 0.0), term.table[ON, : n + 1])
    places = np.array([edge, far])
    slopes = (term.curve(places) - term.curve(places - nudge)) / nudge
    near, there = (sketch.linear[:, : n + 1] + slope * loop for slope in slopes)
    stable = np.abs(1 + np.linalg.eigvals(there[:n, :n])).max() <= 1 + 1e-12
    return bool(stable and np.linalg.det(near) * np.linalg.det(there) > 0)
