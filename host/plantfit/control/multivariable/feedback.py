"""Choosing the weights: the least error under loads, within margins for all loops at once."""

import math
from dataclasses import dataclass
from itertools import product
from typing import Any

import numpy as np

from plantfit.arrays import Complexes, Floats
from plantfit.control.multivariable import gains
from plantfit.control.multivariable.plant import Plant, operating_points
from plantfit.control.multivariable.specification import Specification
from plantfit.errors import DesignError
from plantfit.models.linear import response_at
from plantfit.models.model import Model

PEAK = 1.6  # Of the sensitivity
WORST_PEAK = 4.0
DRIVE_NOISE = 0.02  # Of half of a drive's span, or of a kept sensor's
_LOAD, _BIAS = 0.1, 0.3  # The steps that the error is taken for, in each one's scale
_SIGMAS = 2.0
_PENALTY = 12.0
_FREQUENCIES = np.geomspace(1e-5, math.pi, 110)
_MOST_TRIALS = 240


@dataclass(frozen=True)
class Margins:
    """For all loops at once, at the drives and (if there are as many sensors) at the sensors.

    Every loop's gain may rise or fall by the factor `gain`, or its phase shift by `phase` degrees,
    together and independently: a disk margin. `bandwidth` is in rad/s.
    """

    sensitivity_peak: float
    gain: float
    phase: float
    bandwidth: float


@dataclass(frozen=True, eq=False)
class Feedback:
    """`weights` are the regulator's. `drive_noise` is each drive's standard deviation.

    `cost` is the logarithm of the error under loads.
    """

    weights: Floats
    observer: Floats
    margins: Margins
    drive_noise: Floats
    cost: float


class Search:
    """Over the logarithms of the outputs' weights, the disturbances' drifts and the shaking."""

    def __init__(self, model: Model, asked: Specification, plant: Plant, caution: float) -> None:
        self._plant, self._period, self._caution = plant, model.period, caution
        self._motion = gains.Motion(plant, [(0.1, 1.0)] * len(plant.outputs))
        self._kept = kept_states(model, asked)
        poles = np.log(np.linalg.eigvals(plant.A) + 1 + 1e-300j)
        self._angles = np.union1d(_FREQUENCIES, np.clip(abs(poles.imag), 1e-5, math.pi))
        self._turns = np.exp(1j * self._angles)[:, None, None]
        self._widths = np.gradient(self._angles) / math.pi
        hertz, scales = (
            self._angles / math.tau / model.period,
            plant.input_scale / plant.scale[:, None],
        )
        points = operating_points(model, asked)
        responses = [response_at(model, hertz, at) * scales for at in points]
        slopes = [np.zeros((plant.G.shape[1], points.shape[1]))]
        if plant.bends:
            # Errors are taken on the linear part, which comes first: at rest a plant may stick.
            slopes += [np.vstack([bend.slopes(at) for bend in plant.bends]) for at in plant.points]
            states = np.linalg.solve((self._turns - 1) * np.eye(len(plant.A)) - plant.A, plant.B)
            responses.insert(0, (plant.C @ states + plant.D) * self._turns ** -np.array(plant.lags))
        # The bends' at each point, by the states and by the inputs
        self._slopes = np.split(np.array(slopes)[:, None], [len(plant.A)], axis=-1)
        self._responses = np.array(responses)
        self._driven = self._responses[..., list(plant.drives)]
        self._uncertainty = np.zeros(self._driven.shape[1:])
        if model.uncertainty:
            # Where the data say nothing, the plant is still taken to be no larger than this.
            error = (_SIGMAS * model.uncertainty.at(hertz) * scales)[..., list(plant.drives)]
            self._uncertainty = np.minimum(error, 2 * abs(self._driven[0]))
        self._regulators: dict[bytes, gains.Regulator] = {}

    def best(self, weights: Floats | None = None) -> Feedback:
        """By a pattern search. With `weights`, only the observer is free."""
        starts = np.array([self._start(angle) for angle in np.geomspace(3e-4, 1, 9)])
        q, count = len(self._plant.outputs), starts.shape[1]
        regulating = 1.0 * (np.arange(count) < q)
        moves = [*np.eye(count), 1 - regulating, regulating, 2 * regulating - 1]
        if weights is not None:
            starts[:, :q], moves = np.log(weights), moves[q:-2]
        cost, point = min(((self._cost(start), start) for start in starts), key=lambda it: it[0])
        size, trials = 1.5, 0
        while size > 0.15 and trials < _MOST_TRIALS:
            before = cost
            for move, sign in product(moves, (size, -size)):
                trials += 1
                while (tried := self._cost(point + sign * move)) < cost - 0.003:
                    cost, point = tried, point + sign * move
            size /= 1 if cost < before - 0.1 else 2
        found = self._feedback(point, cost) if math.isfinite(cost) else None
        if found is None or found.margins.sensitivity_peak > WORST_PEAK:
            raise DesignError(
                "No feedback is safely stable on this model. A mode that does not decay may be "
                "hidden from the sensors or the drives. Record more, or fit a lower order."
            )
        return found

    def _start(self, angle: float) -> Floats:
        """Weights that put the regulator and the observer near this frequency."""
        plant = self._plant
        sizes = np.linalg.norm(self._driven[0, abs(self._angles - angle).argmin()], axis=1) + 1e-12
        y = list(plant.outputs)
        load = angle * np.exp(np.log(plant.noise[y] / sizes[y]).mean())
        biases = np.delete(np.maximum(load * sizes, angle * plant.noise) / 10, y)
        return np.log([*(1 / sizes[y]), *[load] * len(y), *biases, load / angle])

    def _gains(self, point: Floats) -> tuple[gains.Regulator, Floats]:
        q, values = len(self._plant.outputs), np.exp(point)
        if (key := values[:q].tobytes()) not in self._regulators:
            self._regulators[key] = gains.regulator(
                self._plant, self._motion, values[:q], self._kept
            )
        return self._regulators[key], gains.observer(self._plant, values[q:-1], values[-1])

    def _law(self, gain: Floats, observer: Floats) -> tuple[Complexes, Complexes]:
        """The drives' response to the readings, and to the measured disturbances, at each point."""
        plant, at, turns = self._plant, self._motion.at, self._turns
        step, reading = gains.observed(plant)
        late, same = turns ** -np.array(plant.lags), np.eye(len(step))
        of_x = same[at.x]
        by_states, by_inputs = self._slopes[0] @ of_x, self._slopes[1]
        inputs = of_x.T @ (plant.B + plant.G @ by_inputs) * late
        unseen = same - observer @ reading
        inputs = unseen @ inputs - turns * observer @ (plant.D * late)
        readings = np.broadcast_to(turns * observer, (*inputs.shape[:-1], len(reading)))
        moving = turns * same - unseen @ (step + of_x.T @ plant.G @ by_states)
        states = np.linalg.solve(moving, np.concatenate([readings, inputs], axis=-1))
        wanted = (gain[:, at.x + at.d] + gain[:, at.w] @ by_states / turns) @ states
        from_readings, from_inputs = np.split(wanted, [len(reading)], axis=-1)
        from_inputs += gain[:, at.w] @ by_inputs / turns
        for j, line in enumerate(at.past):
            from_inputs[..., j] += turns[:, 0] ** -np.arange(1.0, len(line) + 1) @ gain[:, line].T
        each, scaling = np.eye(len(gain)), self._rescaling(gain)
        kept = scaling @ from_inputs[..., list(plant.drives)] + (each - scaling) / turns
        own = np.linalg.solve(each - kept, scaling + 0j)
        forward = from_inputs[..., plant.disturbances] + gain[:, at.disturbances]
        return own @ from_readings, own @ forward

    def _rescaling(self, gain: Floats) -> Floats:
        """Of the drives' change, at each point."""
        plant, whole = self._plant, np.eye(len(gain))[None, None]
        scalings = gains.rescalings(plant, self._motion.at, gain) if plant.bends else []
        for bend, each in zip(plant.bends, scalings, strict=True):
            if each is not None:
                local = [bend.blended(each, at, ramps=False) for at in plant.points]
                whole = np.array([np.eye(len(gain)), *local])[:, None] @ whole
        return whole

    def _loops(self, point: Floats) -> tuple[list[Any], Complexes, Complexes]:
        """The sensitivities, and the closed loop's drives by readings and by disturbances."""
        regulator, observer = self._gains(point)
        back, forward = self._law(regulator.gain, observer)
        m, p = back.shape[2:]
        sensitivities = [np.linalg.inv(np.eye(m) - back @ self._driven)]
        if m == p > 1:
            sensitivities.append(np.linalg.inv(np.eye(p) - self._driven @ back))
        inner, felt = sensitivities[0][0], self._responses[0][..., self._plant.disturbances]
        return sensitivities, inner @ back[0], inner @ (forward[0] + back[0] @ felt)

    def _cost(self, point: Floats) -> float:
        try:
            sensitivities, effort, fed = self._loops(point)
        except np.linalg.LinAlgError, ValueError:
            return math.inf
        plant, driven, y = self._plant, self._driven[0], list(self._plant.outputs)
        loaded = _LOAD * (driven @ sensitivities[0][0])[:, y]
        biased = _BIAS * np.delete(driven @ effort, y, axis=2)[:, y]
        felt = (self._responses[0][..., plant.disturbances] + driven @ fed)[:, y]
        errors = self._deviations(np.dstack([loaded, biased, felt]) / (self._turns - 1))
        noisy = np.hstack([effort, (driven @ effort)[:, self._kept]]) * plant.noise
        uncertain = np.linalg.eigvals(abs(effort) @ self._uncertainty)
        shares = (
            (max(map(_peak, sensitivities)) - 1) / (PEAK - 1) * self._caution,
            (max(_peak(np.eye(s.shape[-1]) - s) for s in sensitivities) - 1) * self._caution,
            self._deviations(noisy).max() / DRIVE_NOISE * self._caution,
            abs(uncertain).max() ** 0.5,
        )
        # Between the mean of the logarithms, which would give an output up, and that of the sum
        error = (np.log(errors).mean() + np.log(np.linalg.norm(errors))) / 2
        cost = error + _PENALTY * np.log(np.maximum(np.array(shares), 1)).sum()
        return float(cost) if np.isfinite(cost) else math.inf

    def _deviations(self, response: Complexes | Floats) -> Floats:
        """Of each row, for white noise of unit deviation in every column."""
        return np.asarray(np.sqrt(self._widths @ (abs(response) ** 2).sum(axis=2)))

    def _feedback(self, point: Floats, cost: float) -> Feedback:
        plant = self._plant
        sensitivities, effort, _ = self._loops(point)
        disk = min(1.99, 1 / max(_peak(s - np.eye(s.shape[-1]) / 2) for s in sensitivities))
        weakest = abs(np.linalg.eigvals(sensitivities[0][0])).min(axis=1)
        margins = Margins(
            max(map(_peak, sensitivities)),
            (2 + disk) / (2 - disk),
            math.degrees(2 * math.atan(disk / 2)),
            float(self._angles[weakest < 0.5**0.5].max(initial=1e-5) / self._period),
        )
        noise = self._deviations(effort * plant.noise) * plant.input_scale[list(plant.drives)]
        weights = np.exp(point[: len(plant.outputs)])
        return Feedback(weights, self._gains(point)[1], margins, noise, cost)


def kept_states(model: Model, asked: Specification) -> list[int]:
    """The sensors with bounds but no setpoint, which count as effort."""
    names = [channel.name for channel in model.outputs]
    return [i for i, name in enumerate(names) if name in asked.keep and name not in asked.setpoints]


def _peak(response: Complexes) -> float:
    """The largest gain, once each pair of loops is scaled to its best, as a lone gain error is."""
    if response.shape[-1] == 1:
        return float(abs(response).max())
    sizes, scales = abs(response) ** 2 + 1e-12, np.ones(response.shape[:-1])
    for i in list(range(response.shape[-1])) * 2:
        across = np.delete(sizes[..., i, :] / scales**2, i, axis=-1).sum(axis=-1)
        down = np.delete(sizes[..., i] * scales**2, i, axis=-1).sum(axis=-1)
        scales[..., i] = (down / across) ** 0.25
    balanced = response * scales[..., None] / scales[..., None, :]
    return float(np.linalg.norm(balanced, 2, axis=(-2, -1)).max())
