"""Predicting a few samples ahead, which also scores a model whose free run would diverge."""

import numpy as np
from numpy.typing import ArrayLike

from plantfit.arrays import Floats, as_given
from plantfit.errors import DataError
from plantfit.models.equilibria import middle_point
from plantfit.models.linear import matrices
from plantfit.models.simulation import beginning, columns
from plantfit.models.state_space import StateSpace
from plantfit.models.stepping import predicted


def predict(model: StateSpace, u: ArrayLike, y: ArrayLike, horizon: int = 1) -> Floats:
    """Each output from the inputs so far, and the outputs up to `horizon` samples before it."""
    inputs, measured = columns(u, "u", len(model.inputs)), columns(y, "y", len(model.outputs))
    if len(inputs) != len(measured) or not isinstance(horizon, int | np.integer) or horizon < 1:
        raise DataError("Give as many outputs as inputs, and a horizon of 1 or more whole samples.")
    known = np.flatnonzero(np.isfinite(measured).any(axis=1))[: 2 * model.states]
    v, start = beginning(model, inputs, measured[: known.max(initial=0) + 1])
    gain = kalman_gain(model) if model.predictor is None else model.predictor
    return as_given(predicted(model, v, start, measured, gain, min(int(horizon), len(v))))


def kalman_gain(model: StateSpace) -> Floats:
    """A predictor gain for a model that has none, states by outputs.

    It supposes loads of 1% of each input's range, and the sensor's noise or else 0.1% of each
    output's range, in the middle of the data.
    """
    from scipy.linalg import LinAlgError, solve_discrete_are

    ranges = model.output_ranges
    A, B, C, _ = matrices(model, None if model.linear else middle_point(model))
    noise = np.ones(len(C)) * 1e-3 * (1.0 if ranges is None else np.ptp(ranges, axis=1))
    noise = np.fmax(noise if model.evidence.noise is None else model.evidence.noise, 1e-3 * noise)
    noise[noise == 0] = 1e-3
    step, C, loads = np.eye(len(A)) + A, C / noise[:, None], B * np.ptp(model.input_ranges, axis=1)
    moves = 1e-4 * loads @ loads.T
    moves += 1e-6 * np.diag(np.diag(moves)) + 1e-12 * np.eye(len(A)) / np.sum(C**2)
    try:
        P = solve_discrete_are(step.T, C.T, moves, np.eye(len(C)))
    except LinAlgError, ValueError:
        raise DataError(
            "The outputs do not show every mode that fails to decay, so the model cannot predict. "
            "Fit a lower order."
        ) from None
    gain: Floats = np.linalg.solve(C @ P @ C.T + np.eye(len(C)), C @ P @ step.T).T / noise
    return gain
