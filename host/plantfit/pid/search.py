"""The search for the gains with the least error, within bounds on sensitivity and noise.

Frequencies are in radians a sample. A candidate is its crossover frequency, then its integral,
derivative and filter times in units of the inverse of that, all as logarithms, then its weight.
"""

import math
from dataclasses import dataclass
from functools import cache

import numpy as np
from scipy.optimize import differential_evolution

from plantfit.arrays import Floats
from plantfit.errors import DesignError
from plantfit.models.equilibria import equilibrium
from plantfit.models.model import Model
from plantfit.pid.law import Form, Gains
from plantfit.pid.plants import LocalPlant, integrates
from plantfit.pid.responses import respond

DRIVE_NOISE = 0.02  # Of the drive's range, as a standard deviation
LOAD = 0.1  # Of the drive's range
MOST_PEAK = 4.0
_USUAL_PEAK = 2.0
_PEAK_ROOM = 1.5  # Times the least peak that any PID has
_OVERSHOOT = 0.03
_DERIVATIVE_GAINS = 20, 1  # The N of the ISA form, as far as controllers usually let it go
_DEVIATIONS = 2  # Of the model's uncertainty, over which the loop must stay stable
_MOST_UNKNOWN = 1.0  # Of the model's own gain
_POINTS_A_DECADE = 40
_SLOWEST_SIMULATED = 0.005  # A slower loop is simulated at a longer period.
_INFEASIBLE = 1000.0


@dataclass(frozen=True)
class Found:
    """`sensitivity_peak` is the worst over the plants, and `drive_noise` in the drive's unit.

    `known_to_hertz` is where the data's knowledge ends, if that is what holds the gains down.
    """

    gains: Gains
    sensitivity_peak: float
    drive_noise: float
    known_to_hertz: float | None


class Search:
    def __init__(self, model: Model, plants: list[LocalPlant], limits: tuple[float, float]) -> None:
        self._model, self._plants, self._span = model, plants, limits[1] - limits[0]
        typical = plants[0]
        rates = abs(typical.poles)
        self._slowest = min([0.01, 0.1 / (typical.lag + 1), *rates[rates > 1e-7] / 10])
        self._grid = grid = _grid(plants, self._slowest)
        self._responses = np.array([plant.response(grid) for plant in plants])
        self._errors = np.zeros(self._responses.shape)
        if model.uncertainty:
            hertz, n = grid / (math.tau * model.period), model.states
            at = (np.append(plant.point[:n], plant.point[-1]) for plant in plants)
            self._errors = np.array([model.uncertainty.at(hertz, point)[:, 0, 0] for point in at])
            # Where the input had no power the data allow anything, but a real plant rolls off.
            self._errors = np.minimum(self._errors, _MOST_UNKNOWN * abs(self._responses))
        # The phase that the open loop's poles turn through, the integrator's included
        factors = [np.expm1(1j * grid)[:, None] - np.append(plant.poles, 0) for plant in plants]
        turned = [np.unwrap(np.angle(each), axis=0) for each in factors]
        self._to_turn = np.array([(math.pi - (each[-1] - each[0])).sum() for each in turned])
        self._sign = np.sign((self._responses[0, 0] * factors[0][0, :-1].prod()).real)
        if not self._sign:
            raise DesignError("In this model the input has no effect. Check the columns.")
        outputs = model.output_range
        travel = np.ptp(outputs) if outputs else self._travel(typical)
        middle = equilibrium(model, output=np.mean(outputs)).input if outputs else np.mean(limits)
        rest = np.clip(middle, limits[0] + 2 * LOAD * self._span, limits[1] - 2 * LOAD * self._span)
        self._room = limits[0] - rest, limits[1] - rest
        self._step = self._largest_step(float(travel))
        noise = max(model.evidence.noise or 0.0, model.resolution / math.sqrt(12))
        self._noise = noise or 1e-3 * float(travel)
        self._stepped = cache(self._stepping)

    def _travel(self, plant: LocalPlant) -> float:
        """With no data to go by: what the drive's range moves the output in about 100 samples."""
        return float(abs(plant.response(np.array([0.01]))[0]) * self._span)

    def _largest_step(self, travel: float) -> float:
        """Half the output's range, in the direction with more drive, if that can hold it."""
        most = max(self._room, key=abs)
        gain = self._responses[0, 0].real
        if integrates(self._plants[0]):
            return float(travel / 2 * self._sign * np.sign(most))
        unstable = (abs(1 + self._plants[0].poles) > 1).any()
        return float(np.clip(gain * most * (0.2 if unstable else 0.6), -travel / 2, travel / 2))

    def usual_peak(self) -> float:
        """An unstable pole puts a floor under the peak, near which little integral is left."""
        least = self.best(Form(), 1.0).sensitivity_peak
        return min(max(_USUAL_PEAK, _PEAK_ROOM * least), MOST_PEAK)

    def best(self, form: Form, peak: float) -> Found:
        """Where no gains keep within `peak`, as on an unstable plant, those that come nearest."""
        bounds = np.log([[self._slowest, 1.5], [0.02, 100], [0.003, 10], [0.003, 10], [1, math.e]])
        result = differential_evolution(
            lambda candidates: self._costs(candidates, form, peak),
            bounds,
            popsize=10,
            maxiter=80,
            tol=0,
            atol=0.003,
            recombination=0.9,
            polish=False,
            seed=0,
            vectorized=True,
            updating="deferred",
        )
        laws = self._laws(result.x[:, None], form)
        peaks, noises, risks, stable = self._margins(laws, form)
        if not stable[0] or risks[0] > 1.05:
            raise DesignError(
                "No PID is sure to keep this plant stable. Use `plantfit design`, or record more."
            )
        (kp, ki, kd, pole, weight), period = laws[:, 0].tolist(), self._model.period
        if kd / kp < max(0.05, 0.01 / math.exp(result.x[0])):  # Too little to matter
            kd = 0.0
        times = ki / period, kd * period, period * pole / (1 - pole) * bool(kd)
        known = self._grid[_DEVIATIONS * self._errors[0] < abs(self._responses[0])]
        highest = float(known.max(initial=self._grid[0]))
        edge = highest / (math.tau * period) if risks[0] > 0.95 and highest < math.pi / 2 else None
        return Found(Gains(kp, *times, weight, period), float(peaks[0]), float(noises[0]), edge)

    def _laws(self, candidates: Floats, form: Form) -> Floats:
        """Rows of kp, ki, kd, the filter's pole and the weight, per sample."""
        crossover = np.exp(candidates[0])
        integral, derivative, smoothing = np.exp(candidates[1:4]) / crossover
        integral = np.maximum(integral, 0.5)
        smoothing = np.clip(smoothing, *(derivative / gain for gain in _DERIVATIVE_GAINS))
        if form.filter is not None:
            smoothing = np.full_like(crossover, form.filter / self._model.period)
        weight = candidates[4]
        if form.weights:
            weight = np.array(form.weights)[(weight * (len(form.weights) - 1)).round().astype(int)]
        gains = np.array([np.ones_like(crossover), 1 / integral, derivative])
        pole = smoothing / (1 + smoothing)
        size = np.interp(
            candidates[0], np.log(self._grid), np.log(abs(self._responses[0]) + 1e-300)
        )
        loop = abs(_feedback(np.vstack([gains, pole]), crossover)) * np.exp(size)
        return np.vstack([gains * self._sign / loop, pole, weight])

    def _margins(self, laws: Floats, form: Form) -> tuple[Floats, Floats, Floats, Floats]:
        """Each law's sensitivity peak, drive noise, risk from the uncertainty, and stability."""
        late = np.exp(-1j * self._grid * form.delay / self._model.period)
        feedback = (_feedback(laws[:4, :, None], self._grid) * late)[:, None]
        distance = 1 + feedback * self._responses
        turned = np.angle(distance[..., 1:] * distance[..., :-1].conj()).sum(axis=2)
        # The argument principle: each closed-loop pole inside the circle turns the phase by pi.
        stable = (abs(turned - self._to_turn) < math.pi / 4).all(axis=1)
        sensitivity = 1 / abs(distance)
        peaks = np.maximum(sensitivity, sensitivity * abs(distance - 1)).max(axis=(1, 2))
        effort = abs(feedback) * sensitivity
        noises = self._noise * np.sqrt(np.trapezoid(effort[:, 0] ** 2, self._grid) / math.pi)
        return peaks, noises, _DEVIATIONS * (effort * self._errors).max(axis=(1, 2)), stable

    def _costs(self, candidates: Floats, form: Form, peak: float) -> Floats:
        laws = self._laws(candidates, form)
        peaks, noises, risks, stable = self._margins(laws, form)
        ratios = [peaks / peak, noises / (DRIVE_NOISE * self._span), risks]
        excess = np.log(np.maximum(ratios, 1)).sum(axis=0)
        costs = np.where(stable, _INFEASIBLE + excess, 2 * _INFEASIBLE + 1 / peaks)
        for index in np.flatnonzero(stable & (excess == 0)):
            costs[index] = self._error(laws[:, index], math.exp(candidates[0, index]), form)
        return np.asarray(costs)

    def _error(self, law: Floats, crossover: float, form: Form) -> float:
        """The logarithm of the steps' error times the load's, and a price on overshoot."""
        stride = 2 ** max(0, math.ceil(math.log2(_SLOWEST_SIMULATED / crossover)))
        kp, ki, kd, pole, weight = law
        slower = np.array([kp, ki * stride, kd / stride, pole**stride, weight])
        plant = self._plants[0]
        lag = round((plant.lag + form.delay / self._model.period) / stride)
        calm = round(10 / (crossover * stride)) + lag

        def tried(setpoint: float, load: float) -> tuple[float, float]:
            task = np.array([setpoint, load, *self._room])
            rows, reading = self._stepped(stride), np.array(plant.C)
            total, past = respond(rows, reading, lag, slower, form.clamps, task, calm)
            return total * stride / abs(setpoint or 1), past / abs(setpoint or 1)

        errors, overshoots = zip(tried(self._step, 0), tried(self._step / 10, 0), strict=True)
        load = tried(0, LOAD * self._span)[0]
        price = 3 * max(0.0, max(overshoots) - _OVERSHOOT)
        return min(math.log(sum(errors) * load) / 2 + price, _INFEASIBLE / 2)

    def _stepping(self, stride: int) -> Floats:
        plant = self._plants[0]
        move = np.eye(len(plant.A) + 1)
        move[:-1] += np.column_stack([plant.A, plant.B])
        return np.ascontiguousarray(np.linalg.matrix_power(move, stride)[:-1])


def _feedback(laws: Floats, frequencies: Floats) -> Floats:
    kp, ki, kd, pole = laws
    change = -np.expm1(-1j * frequencies)
    return np.asarray(kp + ki / change + kd * (1 - pole) * change / (1 - pole * (1 - change)))


def _grid(plants: list[LocalPlant], slowest: float) -> Floats:
    """From far below the slowest loop to the Nyquist frequency, closer round each resonance."""
    low = slowest / 3000
    points = [np.geomspace(low, math.pi, round(_POINTS_A_DECADE * math.log10(math.pi / low)))]
    for plant in plants:
        for root in np.log(1 + plant.poles[plant.poles.imag > 0]):
            if root.imag > 4 * abs(root.real):
                half_width = max(abs(root.real), 1e-6 * root.imag)
                points.append(root.imag + half_width * np.tan(np.linspace(-1.5, 1.5, 12)))
    return np.unique(np.clip(np.concatenate(points), low, math.pi))
