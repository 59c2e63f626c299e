"""A model's local slopes, and the points at which it stands still."""

from functools import lru_cache
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from plantfit.arrays import Floats
from plantfit.models.state_space import Region, StateSpace
from plantfit.models.tree import Split, blend
from plantfit.records.channels import Several

_NEWTON_STEPS = 30
_HALVINGS = 12
_EXACT = 1e-11


class Equilibrium(NamedTuple):
    """`exact` is false where the model cannot stand still, and this is as near as it comes."""

    state: Floats
    input: float | Several
    output: float | Several
    exact: bool


def linearise(model: StateSpace, state: Floats, u: ArrayLike) -> tuple[Floats, Floats]:
    """The state's change in one sample, and its derivative [A B] by (x, u), ramps included."""
    point = np.append(state, u)

    def local(region: Region) -> tuple[Floats, Floats]:
        slopes = region.rows[:, :-1].copy()
        return slopes @ point + region.b, slopes

    def mix(node: Split[Any, Any], share: float, below: Any, above: Any) -> tuple[Floats, Floats]:
        (low, low_slopes), (high, high_slopes) = below, above
        ramp = np.outer(high - low, node.on) / node.width
        return low + share * (high - low), low_slopes + share * (high_slopes - low_slopes) + ramp

    change, slopes = blend(model.tree, lambda on: float(np.dot(on, point)), local, mix)
    return change, slopes


def resting_state(model: StateSpace) -> Floats:
    """Where the model stands with no input. An integrator stands at zero."""
    return _rest(model).copy()


@lru_cache(maxsize=8)
def _rest(model: StateSpace) -> Floats:
    """Finding it takes longer than a short run does."""
    return equilibrium(model, input=0.0).state


def middle_point(model: StateSpace) -> Floats:
    """The (states, inputs) that hold the outputs in the middle of the data."""
    ranges = model.output_ranges
    steady = equilibrium(model, output=None if ranges is None else ranges.mean(axis=1))
    return np.append(steady.state, steady.input)


def equilibrium(
    model: StateSpace, *, input: ArrayLike | None = None, output: ArrayLike | None = None
) -> Equilibrium:
    """The steady state with the given inputs, or outputs, or as near as may be to both.

    Among several inputs or outputs, NaN leaves one free.
    """
    n, m = model.states, len(model.inputs)
    held, wanted = (
        np.full(count, np.nan if given is None else given, dtype=float)
        for given, count in ((input, m), (output, len(model.outputs)))
    )
    box = np.vstack([_state_box(model), model.input_ranges])
    size = np.where(np.ptp(box, axis=1) > 0, np.ptp(box, axis=1), 1.0)
    fixed = np.append(np.full(n, np.nan), held)
    free, asked = np.isnan(fixed), ~np.isnan(wanted)
    reading, target = model.reading[asked, :-1], wanted[asked] - model.reading[asked, -1]
    span = np.linalg.norm(reading * size, axis=1)
    span[span == 0] = 1.0

    def mismatch(point: Floats) -> tuple[Floats, Floats]:
        change, slopes = linearise(model, point[:n], point[n:])
        errors = np.append(change / size[:n], (reading @ point - target) / span)
        slopes = np.vstack([slopes / size[:n, None], reading / span[:, None]])
        return errors, (slopes * size)[:, free]

    def settle(start: Floats) -> tuple[float, Floats]:
        point = np.where(free, start, fixed)
        error, slopes = mismatch(point)
        for _ in range(_NEWTON_STEPS):
            step = np.zeros(n + m)
            step[free] = np.linalg.lstsq(slopes, -error, rcond=1e-13)[0] * size[free]
            for halving in range(_HALVINGS):
                trial = point + step / 2**halving
                trial_error, trial_slopes = mismatch(trial)
                if np.linalg.norm(trial_error) < np.linalg.norm(error):
                    break
            else:
                break
            point, error, slopes = trial, trial_error, trial_slopes
            if model.linear or np.linalg.norm(error) < _EXACT**2:
                break
        return float(np.linalg.norm(error) / (1 + np.linalg.norm(point / size))), point

    # Several inputs may hold the outputs in many ways: take one near the middle of the data.
    best = settle(box.mean(axis=1) if m > 1 and free[n:].any() else np.zeros(n + m))
    if not model.linear:
        # Newton's method stalls on a flat region, such as a dead zone: start again elsewhere.
        for share in np.random.default_rng(0).random((24, n + m)):
            if best[0] < _EXACT:
                break
            other = settle(box[:, 0] + share * np.ptp(box, axis=1))
            best = other if other[0] < best[0] / 2 else best
    error, point = best
    u, y = point[n:], model.reading[:, :-1] @ point + model.reading[:, -1]
    held_by, giving = (values.item() if len(values) == 1 else values for values in (u, y))
    return Equilibrium(point[:n], held_by, giving, error < _EXACT)


def _state_box(model: StateSpace) -> Floats:
    if model.state_range is None:
        return np.tile([-0.5, 0.5], (model.states, 1))
    return model.state_range
