"""The textbook model of an axis, straight from its balance of forces.

A wandering load or cogging leaves errors that last. A fit on simulation error bends its curves to
follow them, and then runs badly on another path. This model has too few parameters for that.
"""

import numpy as np

from plantfit.identify.criterion import Fit
from plantfit.identify.methods.polytopic.balance import Forces, plain_forces
from plantfit.identify.optimiser import started
from plantfit.identify.segments import Segments
from plantfit.identify.structure import BULGES, ENTRY, VALUES, Structure, Term, flat_curve

_NARROWEST_STEP = 1e-3  # As a share of the top speed.


def force_fit(like: Structure, data: Segments, runs: Segments) -> Fit | None:
    """On `runs`, the model that balances `data`, if one does. `like` gives its unit of speed."""
    forces = plain_forces(data, like.lags[0])
    if not (forces and forces.damped and -forces.dry < forces.top_speed / 4):
        return None
    return started(_structure(forces, like.linear[0, 1], data.units.u_zero[0]), runs)


def _structure(forces: Forces, unit: float, zero: float) -> Structure:
    # Drag eats some of a force within the sample.
    scale = np.expm1(forces.drag) / forces.drag / unit
    # The sensor's lead stands for the fraction of a sample of delay.
    lead = 0.5 - np.clip(forces.delay - forces.lag, -0.4, 0.6)
    row = np.array([0, forces.drag * unit, forces.gain, forces.offset - forces.gain * zero])
    linear = np.array([[0, unit, 0, 0], scale * row, [1, unit * lead, 0, 0]])
    terms = [_friction(forces, unit)] if forces.dry else []
    terms += [_dead_zone(forces, zero)] if forces.dead else []
    entering = tuple(term.setting(ENTRY, np.array([0, scale]), False) for term in terms)
    return Structure(linear, np.zeros(linear.shape, bool), (forces.lag,), True, entering)


def _friction(forces: Forces, unit: float) -> Term:
    """A step as steep as a sampled model can take without jumping across it."""
    top = forces.top_speed
    width = max(-1.05 * forces.dry, _NARROWEST_STEP * top)
    knots = np.array([-top, -width, width, top])
    values = np.sign(knots) * (forces.dry + forces.lopsided * knots + forces.bend * knots**2)
    bulges = forces.bend * (top - width) ** 2 * np.array([1, 0, -1])
    curve = flat_curve(np.eye(3)[1], knots / unit)
    return curve.setting(VALUES, values, False).setting(BULGES, bulges, bulges != 0)


def _dead_zone(forces: Forces, zero: float) -> Term:
    knots = forces.dead * np.array([-2, -1, 1, 2])
    curve = flat_curve(np.eye(3)[2], zero + knots)
    return curve.setting(VALUES, -forces.gain * forces.dead * np.sign(knots), False)
