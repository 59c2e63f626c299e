"""Local models by an extended Kalman filter on (x1, x2, A21, A22, B2, b2).

B2 has an entry for each input.
"""

import math

import numpy as np
from numpy.typing import ArrayLike

from plantfit.arrays import Floats
from plantfit.errors import FitError
from plantfit.identify.segregation.kalman_pass import kalman_pass
from plantfit.identify.segregation.least_squares import LeastSquares
from plantfit.identify.segregation.measurements import Measurements
from plantfit.identify.segregation.procedure import Estimate, Indices

# Q as a share of the likeliest for one linear model. With all of it, the filter would pass the
# nonlinearity off as noise, and no division could show an improvement.
_TRUSTED = 1e-2
_SPEED_NOISE = 0.005  # As a share of the spread of the velocity.
_WIDEST = 15


class Kalman:
    """An area's error is the mean of r' P^-1 r + s' R^-1 s in a second, state-only pass.

    r is the filter's correction and s what it leaves of the measurement. The error is about 1
    where only noise is left. Q is a covariance a second, and R a covariance a sample.
    """

    fewest = 100
    usual_accuracy = 1.2

    def __init__(
        self, data: Measurements, Q: ArrayLike | None, R: ArrayLike | None, P0: ArrayLike | None
    ) -> None:
        if data.states.shape[1] != 2:
            raise FitError(
                "The Kalman method has two states, a position and its velocity. "
                "Name those two or none, or use segregate-ls for other states."
            )
        self._data = data
        self._first_guess = LeastSquares(data).estimate(np.arange(len(data.u)))
        measured = data.states[:, : 1 if data.reconstructed else 2]
        noises = [_noise_variance(column, data) for column in measured.T]
        self.R = _covariance("R", R, np.diag(noises))
        if (np.diag(self.R.diagonal()) != self.R).any() or not self.R.diagonal().all():
            raise FitError("R must be diagonal and above zero. Give one variance a measured state.")

        self.states = _steadied(data, self.R[0, 0]) if data.reconstructed else data.states
        sizes = np.append(data.states.std(axis=0), data.u.std(axis=0))
        effects = np.abs(self._first_guess.rates[1, :-1]) * sizes
        acceleration = max(effects.max(), sizes[1] ** 2 / sizes[0])
        # A difference of positions has their noise, and misses a change of input between them.
        differenced = self.R[0, 0] / (2 * data.period**2) + (acceleration * data.period / 4) ** 2
        state = self.R[0, 0], 4 * differenced if data.reconstructed else self.R[1, 1]
        parameters = (acceleration / np.append(sizes, 1.0)) ** 2
        self.P0 = _covariance("P0", P0, np.diag([*state, *parameters]))
        self.Q = _covariance("Q", 0.0 if Q is None else Q, np.zeros_like(self.P0), partial=2)
        if Q is None:
            self.Q[1, 1] = _TRUSTED * self._likeliest_disturbance(acceleration)

    def estimate(self, samples: Indices, parent: Estimate | None) -> Estimate:
        row = (parent or self._first_guess).rates[1]
        for _ in range(2):  # Again, because the first pass linearises round a poor guess.
            row = self._pass(samples, row, self.Q, self.P0)[0]
        states_only = np.outer(*[np.arange(len(self.P0)) < 2] * 2)
        error = self._pass(samples, row, self.Q * states_only, self.P0 * states_only)[1]
        return Estimate(np.array([np.eye(len(row))[1], row]), error if error >= 0 else math.inf)

    def _likeliest_disturbance(self, acceleration: float) -> float:
        samples, costs = np.arange(min(len(self.states), 50_000)), {}
        row = self._first_guess.rates[1]
        for exponent in range(2, -11, -1):
            Q = np.zeros_like(self.P0)
            Q[1, 1] = acceleration**2 * self._data.period * 10.0**exponent
            found, error, log_variance = self._pass(samples, row, Q, self.P0)
            if math.isfinite(error + log_variance):
                costs[Q[1, 1]] = error + log_variance
                row = found if error < 2 else row
        return float(min(costs, key=costs.__getitem__, default=0.0))

    def _pass(
        self, samples: Indices, row: Floats, Q: Floats, P0: Floats
    ) -> tuple[Floats, float, float]:
        """Positions count from the area's middle, where A21 and b2 are least entangled."""
        data = self._data
        states = self.states[samples]
        middle = states[:, 0].mean()
        states[:, 0] -= middle
        x = np.array([0, 0, *row[:-1], row[-1] + row[0] * middle])
        opens = np.diff(data.ticks[samples], prepend=-2) != 1
        noises = self.R.diagonal().copy()
        u, places = data.u[samples], tuple(range(len(x)))
        scores = kalman_pass(states, u, opens, data.period, Q, noises, P0, x, places)
        return np.array([*x[2:-1], x[-1] - x[2] * middle]), *scores


def _steadied(data: Measurements, variance: float) -> Floats:
    """The states with the velocity taken over more samples, as far as the noise calls for.

    Noise that carries it to and fro across a boundary would leave fragments too short to filter.
    """
    position, velocity = data.states.T
    for half in range(1, _WIDEST + 1):
        offsets = np.arange(-half, half + 1)
        weights = offsets / (offsets @ offsets * data.period)
        if variance * weights @ weights < (_SPEED_NOISE * velocity.std()) ** 2:
            break
    states, unbroken = (
        data.states.copy(),
        data.ticks[2 * half :] - data.ticks[: -2 * half] == 2 * half,
    )
    states[half:-half, 1][unbroken] = np.correlate(position, weights)[unbroken]
    return states


def _noise_variance(signal: Floats, data: Measurements) -> float:
    """From fourth differences, in which little is left of a well sampled motion."""
    unbroken = data.ticks[4:] - data.ticks[:-4] == 4
    differences = np.diff(signal, 4)[unbroken]
    variance = np.mean(differences**2) / 70 if len(differences) else 0.0
    return float(max(variance, 1e-14 * signal.var()))


def _covariance(name: str, given: ArrayLike | None, default: Floats, partial: int = 0) -> Floats:
    """A matrix from a number, a diagonal or a matrix. `partial` rows may stand for the whole."""
    if given is None:
        return default
    size = len(default)
    try:
        matrix = np.array(given, dtype=np.float64)
    except TypeError, ValueError:
        matrix = np.array(np.nan)
    if matrix.ndim < 2:
        matrix = np.diag(np.full(partial or size, matrix) if matrix.ndim == 0 else matrix)
    if partial and matrix.shape == (partial, partial):
        matrix = np.pad(matrix, (0, size - partial))
    if (
        matrix.shape != default.shape
        or not np.isfinite(matrix).all()
        or not np.allclose(matrix, matrix.T)
        or np.linalg.eigvalsh(matrix)[0] < -1e-12 * np.abs(matrix).max()
    ):
        raise FitError(
            f"{name} is not a covariance of size {size}. Give one variance, {size} of them, "
            "or a symmetric matrix with no negative eigenvalue."
        )
    return np.ascontiguousarray(matrix)
