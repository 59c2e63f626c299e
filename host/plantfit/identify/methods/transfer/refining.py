"""Moving a candidate's poles to where the free-run error is least."""

import numpy as np
from numpy.polynomial import polynomial as poly

from plantfit.arrays import Floats
from plantfit.identify.methods.transfer.output_error import Orders, TransferFit, evaluated
from plantfit.identify.methods.transfer.pieces import Data
from plantfit.identify.statistics import solved
from plantfit.models.transfer import monic

_INSIDE = 1e-9  # The least distance from a pole to the unit circle.


def started(data: Data, orders: Orders, a: Floats, rounds: int = 5) -> TransferFit:
    """Steiglitz and McBride's iteration, which finds poles far from those of `a`."""
    for _ in range(rounds):
        filtered = evaluated(data, orders, a, from_measured=True)
        previous, a = a, _stepped(filtered, _reduced(filtered), 0.0)
        if np.allclose(a, previous, rtol=0.02, atol=0):
            break
    return evaluated(data, orders, a)


def refined(best: TransferFit, steps: int = 25, to_beat: float = np.inf) -> TransferFit:
    """Levenberg-Marquardt. It gives up early on a candidate that will not get below `to_beat`."""
    damping, start = 1e-6, best
    for step in range(steps):
        gram = _reduced(best)
        promised = _promised(gram) / best.samples
        if best.exact or negligible(promised / best.loss, best, 0.05):
            break
        if step > 1 and best.loss - 4 * promised > to_beat:
            break
        a = _stepped(best, gram, damping)
        trial = evaluated(best.data, best.orders, a, best.weights, settled=0.05)
        if trial.loss < best.loss:
            gained, best, damping = 1 - trial.loss / best.loss, trial, damping / 10
            if gained < 1e-4 or negligible(gained, best, 0.5):
                break
        elif (damping := max(30 * damping, 0.01)) > 1e3:
            break
    return best if best is start else evaluated(best.data, best.orders, best.a, best.weights)


def negligible(share: float, fit: TransferFit, errors: float) -> bool:
    """Whether that share of the loss is worth less than so many independent errors."""
    return not share > 1e-6 or (share < 2e-3 and share * fit.independent < errors)


def with_roots(roots: np.ndarray, integrators: int = 0) -> Floats:
    """The monic polynomial in q with these roots, each mirrored into the unit circle if need be."""
    poles = 1 + np.asarray(roots, dtype=complex)
    radius = np.maximum(np.abs(poles), 1e-300)
    inside = np.minimum(np.minimum(radius, 1 / radius), 1 - _INSIDE)
    roots = np.where(inside < radius, poles * inside / radius - 1, roots)
    return np.concatenate([np.zeros(integrators), monic(roots)])


def roots_of(candidate: TransferFit) -> np.ndarray:
    """The roots in q that are not integrators, slowest first."""
    roots = poly.polyroots(candidate.a[candidate.orders.integrators :])
    return np.asarray(roots[np.argsort(np.abs(roots))])


def _reduced(candidate: TransferFit) -> Floats:
    """The Gram matrix of the slopes to `a` and the residual, with the rest eliminated."""
    orders, gram = candidate.orders, candidate.gram
    rest = len(gram) - 1 - orders.order + orders.integrators
    return gram[rest:, rest:] - gram[rest:, :rest] @ solved(gram[:rest, :rest], gram[:rest, rest:])


def _promised(gram: Floats) -> float:
    return float(gram[-1, :-1] @ solved(gram[:-1, :-1], gram[:-1, -1:])[:, 0])


def _stepped(candidate: TransferFit, gram: Floats, damping: float) -> Floats:
    integrators = candidate.orders.integrators
    a = candidate.a[integrators:].copy()
    a[:-1] += solved(gram[:-1, :-1], gram[:-1, -1:], damping)[:, 0]
    return with_roots(poly.polyroots(a), integrators) if np.isfinite(a).all() else candidate.a
