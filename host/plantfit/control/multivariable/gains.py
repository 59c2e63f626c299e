"""The regulator and the observer: an LQ gain on all that the law knows, and a Kalman filter."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from plantfit.arrays import Floats
from plantfit.control.multivariable.plant import Plant
from plantfit.models.transfer import zero_order_hold

_SMOOTHING = 2.0  # The cost of a drive's change in a tick, beside that of its size
_DOUBLINGS = 28


class Known:
    """Where each thing lies in z, the vector of all that the law knows.

    `past[j]` holds input j as it was 1, 2, ... ticks ago. Each output's reference model has a
    value and a slope. `shifts` move work to spare drives. `residuals` are what
    the observer leaves of each reading. The future takes the bends w to stay as they are.
    """

    def __init__(self, plant: Plant) -> None:
        self.size = 0
        self.x, self.d = self._take(len(plant.A)), self._take(len(plant.C))
        self.w = self._take(plant.G.shape[1])
        self.past = [self._take(max(lag, j in plant.drives)) for j, lag in enumerate(plant.lags)]
        self.disturbances = self._take(len(plant.disturbances))
        self.setpoints, self.references, self.slopes = (
            self._take(len(plant.outputs)) for _ in range(3)
        )
        self.shifts = self._take(len(plant.drives) - len(plant.outputs))
        self.dithers, self.residuals = self._take(len(plant.drives)), self._take(len(plant.C))
        self.last_drives = [self.past[j][0] for j in plant.drives]
        self.constant = self.d + self.w + self.disturbances + self.setpoints + self.shifts

    def _take(self, count: int) -> list[int]:
        self.size += count
        return list(range(self.size - count, self.size))


class Motion:
    """z becomes `transition` z + `input_matrix` u in a tick, and the sensors read `reading` z.

    `references` holds each reference model's (rate in radians a tick, damping).
    """

    def __init__(self, plant: Plant, references: Sequence[Sequence[float]]) -> None:
        self.at = at = Known(plant)
        every = np.eye(at.size + len(plant.drives))
        now = np.zeros((len(plant.lags), len(every)))
        now[list(plant.drives)], now[plant.disturbances] = every[at.size :], every[at.disturbances]
        acting = np.array(
            [every[at.past[j][lag - 1]] if lag else now[j] for j, lag in enumerate(plant.lags)]
        )
        self.acting: Floats = acting  # Over (z, drives)
        x, d, after = every[at.x], every[at.d], every[: at.size].copy()
        after[at.x] += plant.A @ x + plant.B @ acting + plant.E @ d + plant.G @ every[at.w]
        for line, newest in zip(at.past, now, strict=True):
            after[line] = np.vstack([newest, every[line]])[:-1]
        after[at.dithers] = 0
        places = zip(at.setpoints, at.references, at.slopes, references, strict=True)
        for setpoint, value, slope, (rate, damping) in places:
            A, B = zero_order_hold(
                rate * np.array([[0, 1], [-1, -2 * damping]]), np.array([0, rate])
            )
            after[[value, slope]] += A @ every[[value, slope]] + np.outer(B, every[setpoint])
        self.transition, self.input_matrix = after[:, : at.size], after[:, at.size :]
        # A sensor is read before the drives are set, so it can only show their last values.
        reading = plant.C @ x + plant.D @ acting + plant.F @ d
        reading[:, at.last_drives] += reading[:, at.size :]
        self.reading: Floats = reading[:, : at.size]


@dataclass(frozen=True, eq=False)
class Regulator:
    """u = `gain` z is best. A correction c to that costs c' `curvature` c more."""

    gain: Floats
    curvature: Floats


def regulator(plant: Plant, motion: Motion, weights: Floats, kept: Sequence[int]) -> Regulator:
    """Least sum of squares of each output's weighted distance from its reference, and of effort.

    Effort is the drives' change, and the distance of the drives and of the `kept` sensors from
    their steady state. References count from when the drives can first have acted.
    """
    from scipy.linalg import solve_discrete_are

    at, step, driven = motion.at, motion.transition, motion.input_matrix
    every, m = np.eye(at.size), len(plant.drives)
    steady = plant.steady @ every[at.constant]
    at_rest = every.copy()
    at_rest[at.x] = steady[: len(at.x)]
    sources = dict(zip(plant.drives, steady[len(at.x) :], strict=True))
    sources |= dict(zip(plant.disturbances, every[at.disturbances], strict=True))
    for j, line in enumerate(at.past):
        at_rest[line] = sources[j]
    ahead = np.linalg.matrix_power(step, min(plant.lags[j] for j in plant.drives))
    errors = weights[:, None] * (motion.reading[list(plant.outputs)] @ ahead - every[at.references])
    strain = motion.reading[list(kept)] @ (every - at_rest)
    of_z = np.vstack([errors, strain, -steady[len(at.x) :], -_SMOOTHING * every[at.last_drives]])
    of_u = np.vstack([np.zeros((len(errors) + len(strain), m)), np.eye(m), _SMOOTHING * np.eye(m)])

    moved = at.x + [place for j in plant.drives for place in at.past[j]]
    rest = [place for place in range(at.size) if place not in moved]
    A, B, own = step[np.ix_(moved, moved)], driven[moved], of_z[:, moved]
    P = solve_discrete_are(A, B, own.T @ own, of_u.T @ of_u, s=own.T @ of_u)
    curvature = of_u.T @ of_u + B.T @ P @ B
    gain = np.zeros((m, at.size))
    gain[:, moved] = -np.linalg.solve(curvature, B.T @ P @ A + of_u.T @ own)
    # What the drives cannot move has no Riccati equation; its part of the cost is a Stein sum.
    into, among = step[np.ix_(moved, rest)], step[np.ix_(rest, rest)]
    closed, power = (A + B @ gain[:, moved]).T, among
    across = (own + of_u @ gain[:, moved]).T @ of_z[:, rest] + closed @ P @ into
    for _ in range(_DOUBLINGS):
        across, closed, power = across + closed @ across @ power, closed @ closed, power @ power
    forward = of_u.T @ of_z[:, rest] + B.T @ (P @ into + across @ among)
    gain[:, rest] = -np.linalg.solve(curvature, forward)
    gain[:, at.dithers] = np.eye(m)
    return Regulator(gain, curvature)


def rescalings(plant: Plant, at: Known, gain: Floats) -> list[Floats | None]:
    """For each bend and each of its leaves, what the drives' change is to be multiplied by.

    The regulator takes w as given, so it cannot know that its own change will move w too.
    """
    lines = [at.past[j] for j in plant.drives]
    held = np.column_stack([gain[:, line].sum(axis=1) for line in lines]) - np.eye(len(gain))
    as_drives, columns = np.linalg.pinv(held) @ gain[:, at.w], [len(at.x) + j for j in plant.drives]
    shares = np.split(as_drives, np.cumsum([b.entry.shape[1] for b in plant.bends]), axis=1)
    return [b.rescalings(own, columns) for b, own in zip(plant.bends, shares, strict=False)]


def observed(plant: Plant) -> tuple[Floats, Floats]:
    """The step and the reading of (x, d)."""
    n, p = plant.E.shape
    change = np.block([[plant.A, plant.E], [np.zeros((p, n + p))]])
    return np.eye(n + p) + change, np.hstack([plant.C, plant.F])


def observer(plant: Plant, drifts: Floats, shaking: float) -> Floats:
    """The gain from the readings' surprise to (x, d) now.

    Each of d is a random walk with steps of `drifts`, and each drive has white noise of `shaking`.
    """
    from scipy.linalg import block_diag, solve_discrete_are

    step, reading = observed(plant)
    inputs = shaking * plant.B[:, list(plant.drives)]
    moves, seen = block_diag(inputs @ inputs.T, np.diag(drifts**2)), reading / plant.noise[:, None]
    P = solve_discrete_are(step.T, seen.T, moves, np.eye(len(seen)))
    gain: Floats = np.linalg.solve(seen @ P @ seen.T + np.eye(len(seen)), seen @ P).T / plant.noise
    return gain
