"""The linear plants that a PID meets at a model's operating points, and a motor's constants."""

import math
import re
from dataclasses import dataclass

import numpy as np

from plantfit.arrays import Complexes, Floats
from plantfit.control import survey
from plantfit.models.equilibria import equilibrium, linearise
from plantfit.models.model import Model

_POINTS = 9
_DEAD = 0.2  # Of the usual response: a dead zone, sticking or a stop
_STANDS_STILL = 1e-5  # A pole's distance from one
_UNSETTLED = 0.1  # The share of a speed that may be yet to come
_SPEED = re.compile(r"rpm|speed|veloc|/s\b", re.IGNORECASE)


@dataclass(frozen=True, eq=False)
class LocalPlant:
    """x(k+1) = x + A x + B u(k - lag) and y = C x, about `point`: the model's states and input."""

    A: Floats
    B: Floats
    C: Floats
    lag: int
    point: Floats

    @property
    def poles(self) -> Complexes:
        """As z - 1."""
        return np.linalg.eigvals(self.A).astype(complex)

    def response(self, frequencies: Floats) -> Complexes:
        """At frequencies in radians a sample."""
        shifted = np.expm1(1j * frequencies)[:, None, None] * np.eye(len(self.A)) - self.A
        states = np.linalg.solve(shifted, self.B[:, None])[..., 0]
        return np.asarray(states @ self.C * np.exp(-1j * self.lag * frequencies))


@dataclass(frozen=True)
class Motor:
    """drive = ks sign(v) + kv v + ka dv/dt + kg, with v in the output's unit, or that a second."""

    ks: float
    kv: float
    ka: float
    kg: float


def local_plants(model: Model) -> list[LocalPlant]:
    """At steady outputs, or steady speeds, across the data. The most typical comes first."""
    proper = survey.strictly_proper(model)
    plants = [_at(proper, point) for point in _operating_points(proper)]
    rate = np.median([abs(plant.poles).max() for plant in plants])
    sizes = np.array([abs(plant.response(np.clip([rate / 3], 1e-4, 0.3)))[0] for plant in plants])
    live = np.flatnonzero(sizes >= _DEAD * np.quantile(sizes, 0.75))
    typical = abs(np.log(sizes[live] + 1e-300) - np.log(np.median(sizes[live]) + 1e-300))
    return [plants[index] for index in live[np.argsort(typical, kind="stable")]]


def _at(model: Model, point: Floats) -> LocalPlant:
    slopes = linearise(model, point[:-1], point[-1])[1]
    return LocalPlant(slopes[:, :-1], slopes[:, -1], model.C, model.input_lag, point)


def _operating_points(model: Model) -> Floats:
    if model.linear:
        return np.append(np.zeros(model.states), np.mean(model.input_range))[None]
    shares = (np.arange(_POINTS) + 0.5) / _POINTS
    low, high = model.output_range or (model.d - 1, model.d + 1)
    rests = [equilibrium(model, output=low + share * (high - low)) for share in shares]
    points = np.array([np.append(rest.state, rest.input) for rest in rests if rest.exact])
    if len(points) and not all(integrates(_at(model, point)) for point in points):
        return points
    # At rest it may only show its friction.
    low, high = model.input_range
    return survey.settled(model, low + shares * (high - low))


def integrates(plant: LocalPlant) -> bool:
    return bool(abs(plant.poles).min() < _STANDS_STILL)


def motor_constants(model: Model, typical: LocalPlant) -> Motor | None:
    """For a speed, or a position whose speed settles, by a line through the steady speeds."""
    integrating = integrates(typical)
    poles = sorted(typical.poles, key=abs)[integrating:]
    if not (integrating or _SPEED.search(model.output.label)):
        return None
    if not poles or abs(poles[0]) < _STANDS_STILL or any(abs(1 + pole) >= 1 for pole in poles):
        return None
    proper, u = (
        survey.strictly_proper(model),
        np.linspace(model.input_range[0], model.input_range[1], 41),
    )
    points = survey.settled(proper, u)
    lag = model.period / abs(np.log(1 + poles[0]))
    speeds, accelerations = np.transpose([_motion(proper, at, integrating) for at in points])
    # Far past the data the model's states are held at bounds, and its speed is not yet steady.
    steady = abs(accelerations) * lag < _UNSETTLED * abs(speeds)
    moving = steady & (abs(speeds) > 0.05 * abs(speeds).max())
    if moving.sum() < 4:
        return None
    both_ways = np.ptp(np.sign(speeds[moving])) > 0
    terms = np.column_stack([np.sign(speeds), speeds, np.full(len(u), float(both_ways))])
    ks, kv, kg = np.linalg.lstsq(terms[moving], u[moving])[0].tolist()
    ks, kg = (0.0 if abs(term) < 1e-4 * np.ptp(u) else term for term in (ks, kg))
    return Motor(ks, kv, float(kv * lag), kg) if kv and math.isfinite(kv * lag) else None


def _motion(model: Model, point: Floats, of_position: bool) -> tuple[float, float]:
    """The speed at a point, and its rate of change."""
    change, slopes = linearise(model, point[:-1], point[-1])
    rate = float(model.C @ change) / model.period
    if of_position:
        return rate, float(model.C @ slopes[:, :-1] @ change) / model.period**2
    return float(model.C @ point[:-1] + model.d), rate
