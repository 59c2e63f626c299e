"""A smooth curve in place of a pieced one: it is surer where data is thin, and just beyond."""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from plantfit.arrays import Floats
from plantfit.identify.coordinates import signal
from plantfit.identify.criterion import Fit
from plantfit.identify.structure import BULGES, KNOTS, VALUES, Term

_PIECES = 10
_ROUGHNESSES = (3e-5, 1e-3)  # Fourth differences, as shares of the curve's height.
_ALIKE = 0.25


def with_smooth_curve(fit: Fit, term: Term, max_regions: int) -> Iterator[Fit]:
    """The fit with a spline on even knots, if the curve resembles one."""
    structure = fit.structure
    pieces = min(_PIECES, max_regions // (structure.regions // term.regions) // 2)
    if structure.mechanical or term.gate or not term.curved.any() or pieces < _PIECES // 2:
        return
    whole = term.unfolded()
    z = signal(fit, whole)
    g = whole.curve(z)
    line, cubic = (np.polynomial.Polynomial.fit(z, g, degree) for degree in (1, 3))
    if np.std(g - cubic(z)) > _ALIKE * np.std(g - line(z)):
        return
    for share in _ROUGHNESSES:
        yield fit.with_structure(structure.swapping(term, _spline(whole, z, pieces, share)))


def respaced(fit: Fit) -> Fit:
    """Refining may rescale a signal, which leaves a spline's knots short of its data."""
    structure = fit.structure
    for term in (term for term in structure.terms if term.roughness):
        spline = _spline(term, signal(fit, term), term.pieces, _ROUGHNESSES[-1])
        structure = structure.swapping(term, spline)
    return fit.with_structure(structure)


def _spline(term: Term, z: Floats, pieces: int, share: float) -> Term:
    g = term.curve(z)
    line, cubic = (np.polynomial.Polynomial.fit(z, g, degree) for degree in (1, 3))
    knots = np.linspace(z.min(), z.max(), pieces + 1)
    values = cubic(knots)
    bulges = 4 * cubic((knots[1:] + knots[:-1]) / 2) - 2 * (values[1:] + values[:-1])
    spline = term.with_knots(knots).setting(KNOTS, knots, False)
    spline = spline.setting(VALUES, values, True).setting(BULGES, bulges, True)
    return replace(spline, roughness=share * float(np.ptp(g - line(z))))
