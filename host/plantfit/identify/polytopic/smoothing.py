"""A smooth curve in place of a pieced one: it is surer where data is thin, and just beyond."""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from plantfit.identify.polytopic.knots import signal
from plantfit.identify.polytopic.refinement import Fit
from plantfit.identify.polytopic.sketch import BULGES, KNOTS, VALUES, Term
from plantfit.identify.polytopic.tails import REACH

_PIECES = 10
_ROUGHNESSES = (3e-5, 1e-3)  # Fourth differences, as shares of the curve's height.
_ALIKE = 0.25


def with_smooth_curve(fit: Fit, term: Term, max_regions: int) -> Iterator[Fit]:
    """The fit with a spline on even knots that reach past the data, if the curve resembles one."""
    sketch = fit.sketch
    pieces = min(_PIECES, max_regions // (sketch.regions // term.regions) // 2)
    if sketch.mechanical or term.gate or not term.curved.any() or pieces < _PIECES // 2:
        return
    whole = term.unfolded()
    z = signal(fit, whole)
    g = whole.curve(z)
    line, cubic = (np.polynomial.Polynomial.fit(z, g, degree) for degree in (1, 3))
    if np.std(g - cubic(z)) > _ALIKE * np.std(g - line(z)):
        return
    knots = np.linspace(z.min() - REACH * np.ptp(z), z.max() + REACH * np.ptp(z), pieces + 1)
    values = cubic(knots)
    bulges = 4 * cubic((knots[1:] + knots[:-1]) / 2) - 2 * (values[1:] + values[:-1])
    spline = whole.with_knots(knots).setting(KNOTS, knots, False)
    spline = spline.setting(VALUES, values, True).setting(BULGES, bulges, True)
    for share in _ROUGHNESSES:
        roughness = share * float(np.ptp(g - line(z)))
        yield fit.with_sketch(sketch.swapping(term, replace(spline, roughness=roughness)))
