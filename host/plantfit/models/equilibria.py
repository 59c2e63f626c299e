"""A model's local slopes, and the points at which it stands still."""

from typing import NamedTuple

import numpy as np

from plantfit.arrays import Floats
from plantfit.models.model import Model, RegionTree
from plantfit.models.tree import Split

_NEWTON_STEPS = 30
_HALVINGS = 12
_EXACT = 1e-11


class Equilibrium(NamedTuple):
    """`exact` is false where the model cannot stand still, and this is as near as it comes."""

    state: Floats
    input: float
    output: float
    exact: bool


def linearise(model: Model, state: Floats, u: float) -> tuple[Floats, Floats]:
    """The state's change in one sample, and its derivative [A B] by (x, u), ramps included."""
    point = np.append(state, u)

    def visit(node: RegionTree) -> tuple[Floats, Floats]:
        if not isinstance(node, Split):
            slopes = np.column_stack([node.A, node.B])
            return slopes @ point + node.b, slopes
        share = node.share_above(float(np.dot(node.on, point)))
        if share in (0, 1):
            return visit(node.above if share else node.below)
        (low, low_slopes), (high, high_slopes) = visit(node.below), visit(node.above)
        ramp = np.outer(high - low, node.on) / node.width
        return low + share * (high - low), low_slopes + share * (high_slopes - low_slopes) + ramp

    return visit(model.tree)


def resting_state(model: Model) -> Floats:
    """Where the model stands with no input. An integrator stands at zero."""
    return equilibrium(model, input=0.0).state


def equilibrium(
    model: Model, *, input: float | None = None, output: float | None = None
) -> Equilibrium:
    """The standstill with the given input, or the given output, or as near as may be to both."""
    n = model.states
    reading = np.append(model.C, model.D)
    size = np.append(_state_sizes(model), np.ptp(model.input_range) or 1.0)
    unknowns = n + (input is None)

    def mismatch(point: Floats) -> tuple[Floats, Floats]:
        change, slopes = linearise(model, point[:n], point[n])
        change, slopes = change / size[:n], slopes / size[:n, None]
        if output is not None:
            span = np.linalg.norm(reading * size) or 1.0
            change = np.append(change, (reading @ point + model.d - output) / span)
            slopes = np.vstack([slopes, reading / span])
        return change, (slopes * size)[:, :unknowns]

    def settle(point: Floats) -> tuple[float, Floats]:
        error, slopes = mismatch(point)
        for _ in range(_NEWTON_STEPS):
            step = np.zeros(n + 1)
            step[:unknowns] = np.linalg.lstsq(slopes, -error, rcond=1e-13)[0] * size[:unknowns]
            for halving in range(_HALVINGS):
                trial = point + step / 2**halving
                trial_error, trial_slopes = mismatch(trial)
                if np.linalg.norm(trial_error) < np.linalg.norm(error):
                    break
            else:
                break
            point, error, slopes = trial, trial_error, trial_slopes
            if len(model.regions) == 1 or np.linalg.norm(error) < _EXACT**2:
                break
        return float(np.linalg.norm(error) / (1 + np.linalg.norm(point / size))), point

    best = settle(np.append(np.zeros(n), input or 0.0))
    if len(model.regions) > 1:
        # Newton's method stalls on a flat region, such as a dead zone: start again elsewhere.
        low, high = np.vstack([_state_box(model), model.input_range]).T
        for share in np.random.default_rng(0).random((24, n + 1)):
            if best[0] < _EXACT:
                break
            start = low + share * (high - low)
            start[n] = start[n] if input is None else input
            other = settle(start)
            best = other if other[0] < best[0] / 2 else best
    error, point = best
    return Equilibrium(point[:n], float(point[n]), float(reading @ point + model.d), error < _EXACT)


def _state_box(model: Model) -> Floats:
    if model.state_range is None:
        return np.tile([-0.5, 0.5], (model.states, 1))
    return model.state_range


def _state_sizes(model: Model) -> Floats:
    spans: Floats = np.ptp(_state_box(model), axis=1)
    return np.where(spans > 0, spans, 1.0)
