"""Free runs of a model, and the state that they start from."""

from dataclasses import replace

import numpy as np
from numpy.typing import ArrayLike

from plantfit.arrays import Floats, as_given, by_channel
from plantfit.errors import DataError
from plantfit.models.equilibria import equilibrium, linearise, resting_state
from plantfit.models.state_space import Region, StateSpace
from plantfit.models.stepping import run

_LONGEST_WINDOW = 20_000
_REFINEMENTS = 12


def simulate(
    model: StateSpace, u: ArrayLike, y0: ArrayLike | None = None, *, state: ArrayLike | None = None
) -> Floats:
    """The free run for the input `u`.

    It starts from `state`, or from the state that explains the first outputs `y0`; either way the
    input before the first sample is taken to be u[0]. With neither it starts at rest for u = 0.
    """
    return as_given(run(model, *beginning(model, u, y0, state))[0])


def trajectory(
    model: StateSpace, u: ArrayLike, y0: ArrayLike | None = None, *, state: ArrayLike | None = None
) -> Floats:
    """The states of that free run, one row a sample."""
    return run(model, *beginning(model, u, y0, state), keep_states=True)[1]


def initial_state(model: StateSpace, u: ArrayLike, y0: ArrayLike | None = None) -> Floats:
    """The state that `simulate` starts from."""
    return beginning(model, u, y0)[1]


def lagged(u: Floats, lag: ArrayLike, before: ArrayLike) -> Floats:
    """`u` as it reaches the states: each input `lag` samples late, and `before` until then."""
    if not np.any(lag):
        return u
    v = np.full(u.shape, before, dtype=float)
    for late, given, samples in zip(by_channel(v).T, by_channel(u).T, np.ravel(lag), strict=True):
        late[samples:] = given[: max(len(u) - samples, 0)]
    return v


def beginning(
    model: StateSpace, u: ArrayLike, y0: ArrayLike | None, state: ArrayLike | None = None
) -> tuple[Floats, Floats]:
    """The lagged inputs, samples by channels, and the first state."""
    inputs = columns(u, "u", len(model.inputs))
    if not np.isfinite(inputs).all():
        raise DataError(
            f"u[{np.argmin(np.isfinite(inputs).all(axis=1))}] is not a finite number. "
            "Fill the gap, or simulate the stretches on either side of it one by one."
        )
    if not len(inputs) or (y0 is None and state is None):
        return lagged(inputs, model.lags, 0.0), resting_state(model)
    v = lagged(inputs, model.lags, inputs[0])
    if state is not None:
        start = columns(state, "state", 1)[:, 0]
        if len(start) != model.states or not np.isfinite(start).all():
            raise DataError(f"This model's state is {model.states} finite numbers. Give as many.")
        return v, start
    outputs = columns(y0, "y0", len(model.outputs))
    if len(outputs) > len(inputs):
        raise DataError(
            f"y0 has {len(outputs)} samples but u has only {len(inputs)}. "
            "Give the first few outputs only, such as y[:50]."
        )
    outputs = outputs[:_LONGEST_WINDOW]
    if not np.isfinite(outputs).any():
        raise DataError("y0 holds no measured output. Give at least one, or leave y0 out.")
    return v, _explaining_state(model, v[: len(outputs)], outputs)


def columns(values: ArrayLike | None, name: str, count: int) -> Floats:
    """An argument as samples by `count` channels. A flat list of several is one sample."""
    try:
        array = np.asarray(values, dtype=np.float64)
    except TypeError, ValueError:
        raise DataError(f"{name} must be a sequence of numbers.") from None
    if count == 1 and sum(length != 1 for length in array.shape) > 1:
        raise DataError(f"{name} has the shape {array.shape}. Give one column of numbers.")
    if count > 1 and (array.ndim > 2 or array.shape[-1:] != (count,)):
        raise DataError(
            f"{name} has the shape {array.shape}. Give one row a sample, with {count} columns."
        )
    return array.reshape(-1, count)


def first_known(y: Floats) -> Floats:
    """Each output's first measured value; NaN if it has none."""
    return np.asarray(y[np.isfinite(y).argmax(axis=0), np.arange(y.shape[1])])


def output_scales(model: StateSpace) -> Floats:
    """How large each output's errors are, against the others', as far as the model says."""
    ranges = model.output_ranges
    for sizes in (model.evidence.rmse, None if ranges is None else np.ptp(ranges, axis=1)):
        if sizes is not None and np.min(sizes) > 0:
            return np.ravel(np.divide(sizes, np.max(sizes)))
    return np.ones(len(model.outputs))


def _explaining_state(model: StateSpace, v: Floats, y: Floats) -> Floats:
    """The most probable state, given that the input can only have put it in certain places."""
    steady = equilibrium(model, output=first_known(y))
    centre = _plausible(model, steady.state)
    spread = _narrowed(_reachable(model, centre, steady.input))
    guesses = [np.zeros(model.states)]
    if not model.linear:
        # A region such as friction's step forgets the state at once, and a search cannot leave it.
        typical = Region.from_rows(np.median([region.rows for region in model.regions], axis=0))
        linear = replace(model, tree=typical, state_limits=None)
        guesses.append(_most_probable(linear, v, y, centre, spread, guesses[0])[0])
    found = [_most_probable(model, v, y, centre, spread, guess) for guess in guesses]
    # The posterior, with the noise at the level that each leaves.
    z, _ = min(found, key=lambda f: f[1] * (1 + f[0] @ f[0] / len(y)))
    state: Floats = centre + spread @ z
    return state if model.state_limits is None else np.clip(state, *model.state_limits.T)


def _plausible(model: StateSpace, state: Floats) -> Floats:
    """To hold an output that lies on a saturation, a state may have to be far past the data."""
    if model.state_limits is None or model.state_range is None:
        return state
    bounded = np.isfinite(model.state_limits).all(axis=1)
    return np.where(bounded, np.clip(state, *model.state_range.T), state)


def _reachable(model: StateSpace, state: Floats, u: ArrayLike) -> Floats:
    """A square root of the covariance that a restless input gives the state."""
    n = model.states
    slopes = linearise(model, state, u)[1]
    if not model.linear:  # The local slopes alone may be those of a dead zone.
        slopes = (slopes + np.mean([region.rows[:, :-1] for region in model.regions], 0)) / 2
    step = np.eye(n) + slopes[:, :n]
    step /= 1.0001 * np.abs(np.linalg.eigvals(step)).max(initial=1.0)
    swings = np.ptp(model.input_ranges, axis=1)
    root = slopes[:, n:] * np.where(swings > 0, swings, 1.0)
    for _ in range(12):
        root = _narrowed(np.hstack([root, step @ root]))
        step = step @ step
    sizes = np.linalg.norm(root, axis=1)
    sizes[sizes == 0] = sizes.max(initial=0.0) or 1.0
    wanted = 10 * sizes if model.state_range is None else np.ptp(model.state_range, axis=1) / 2
    wanted = np.where(wanted > 0, wanted, sizes)
    return np.hstack([root * (wanted / sizes)[:, None], np.diag(wanted) * 0.03])


def _narrowed(root: Floats) -> Floats:
    """A square root of the same covariance, with no more columns than rows."""
    return np.asarray(np.linalg.qr(root.T, mode="r")).T


def _most_probable(
    model: StateSpace, v: Floats, y: Floats, centre: Floats, spread: Floats, z: Floats
) -> tuple[Floats, float]:
    """Gauss-Newton on state = centre + spread @ z, with z standard normal beforehand.

    Returns z, and the squared error that it leaves.
    """
    linear = model.linear and model.state_limits is None
    nudge = 1.0 if linear else 1e-6
    scales, known = output_scales(model), np.isfinite(y).T

    def misfit(z: Floats) -> Floats:
        error: Floats = ((y - run(model, v, centre + spread @ z)[0]) / scales).T[known]
        return np.clip(np.nan_to_num(error, nan=1e100), -1e100, 1e100)

    error = misfit(z)
    for _ in range(0 if not len(z) else 1 if linear else _REFINEMENTS):
        slopes = np.column_stack([error - misfit(z + nudge * e) for e in np.eye(len(z))]) / nudge
        left, strengths, right = np.linalg.svd(slopes, full_matrices=False)
        target = error + slopes @ z
        along = left.T @ target
        variance = _noise_variance(target - left @ along, len(z))
        variance += (1e-10 * strengths[0]) ** 2 + 1e-300
        step = right.T @ (along * strengths / (strengths**2 + variance)) - z
        cost = error @ error + variance * z @ z
        for share in (1.0, 0.5, 0.2, 0.05):
            trial = z + share * step
            trial_error = misfit(trial)
            trial_cost = trial_error @ trial_error + variance * trial @ trial
            if trial_cost < cost:
                z, error = trial, trial_error
                break
        if trial_cost > 0.999 * cost:
            break
    return z, float(error @ error)


def _noise_variance(unexplained: Floats, fitted: int) -> float:
    """The variance of white noise that would mislead as much as this residual does."""
    energy, spare = float(unexplained @ unexplained), len(unexplained) - fitted
    if spare < 1 or energy == 0:
        return 0.0
    likeness = np.clip(unexplained[1:] @ unexplained[:-1] / energy, 0, 0.95)
    return float(energy / spare * (1 + likeness) / (1 - likeness))
