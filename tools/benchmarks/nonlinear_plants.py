"""Families of seeded random nonlinear plants, each with a noisy log and a fresh, exact run.

Time is counted in samples.
"""

import math
from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np
from numpy.random import Generator
from scipy import signal

from plantfit.arrays import Floats
from plantfit.emulator.plant import Plant
from plantfit.records.record import Record

Response = Callable[[Floats], Floats]

LARGER = 1.3
_SETTLING = 300


class Case(NamedTuple):
    """`larger` is exact as `fresh` is, and its input is larger than the log's."""

    log: Record
    fresh: Record
    larger: Record


def between(rng: Generator, low: float, high: float) -> float:
    """Evenly on a logarithmic scale."""
    return float(np.exp(rng.uniform(np.log(low), np.log(high))))


def _smooth(rng: Generator, samples: int, cutoff: float) -> Floats:
    u: Floats = signal.lfilter(*signal.butter(3, cutoff), rng.standard_normal(samples))
    return u / float(u.std())


def levels(rng: Generator, samples: int, hold: float) -> Floats:
    holds = np.ceil(hold * rng.uniform(0.3, 2, samples)).astype(int)
    count = int(np.searchsorted(holds.cumsum(), samples)) + 1
    return np.repeat(rng.uniform(-1.7, 1.7, count), holds[:count])[:samples]


def _logged(rng: Generator, respond: Response, hold: float, samples: int = 0) -> Case:
    """An input of about unit spread that changes every `hold` samples; the log starts mid-run."""
    samples = (samples or int(between(rng, 2000, 10_000))) + _SETTLING
    stepped, noise = rng.random() < 0.5, between(rng, 0.002, 0.03)
    records = []
    for share, size in ((noise, 1), (0, 1), (0, LARGER)):
        u = levels(rng, samples, hold) if stepped else _smooth(rng, samples, 1 / (1 + hold))
        u *= size
        y = respond(u)[_SETTLING:]
        records.append(Record(u[_SETTLING:], y + rng.normal(0, share * y.std(), len(y)), 1.0))
    return Case(*records)


def _filter(rng: Generator, delay: int) -> Response:
    """Of unit gain, with one to three poles."""
    rate, damping = between(rng, 0.1, 0.8), rng.uniform(0.15, 0.9)
    pair = np.exp(rate * (-damping + np.array([1j, -1j]) * np.sqrt(1 - damping**2)))
    lag = np.exp([-between(rng, 0.08, 1)])
    a = np.real(np.poly([lag, pair, np.append(pair, lag)][rng.integers(3)]))
    b = np.array([1, rng.uniform(0, 0.9) * (len(a) > 2)])
    return lambda u: np.asarray(signal.lfilter(np.pad(b * a.sum() / b.sum(), (delay, 0)), a, u))


def _curve(rng: Generator) -> Response:
    low, high = rng.uniform(0.2, 0.9, 2)
    curves: list[Response] = [
        lambda z: z - np.clip(z, -low / 2, high / 2),
        lambda z: np.clip(z, -low - 0.2, high + 0.2),
        lambda z: np.tanh((0.5 + high) * z + low - 0.5),
        lambda z: z + low / 2 * z**2 + high / 5 * z**3,
        lambda z: z - high * np.logaddexp(0, 6 * (z - low + 0.4)) / 6,
    ]
    return curves[rng.integers(len(curves))]


def hammerstein(rng: Generator) -> Case:
    """A curve, then a filter, which in one case of four answers within the same sample."""
    curve, after = _curve(rng), _filter(rng, int(rng.choice([0, 1, 1, 4])))
    return _logged(rng, lambda u: after(curve(u)), rng.uniform(3, 12))


def wiener(rng: Generator) -> Case:
    before, curve = _filter(rng, int(rng.choice([1, 1, 4]))), _curve(rng)
    return _logged(rng, lambda u: curve(before(u)), rng.uniform(3, 12))


def sandwich(rng: Generator) -> Case:
    before, curve, after = _filter(rng, 1), _curve(rng), _filter(rng, int(rng.integers(2)))
    return _logged(rng, lambda u: after(curve(before(u))), rng.uniform(2, 8))


def spring(rng: Generator) -> Case:
    """A mass on a spring that hardens or softens."""
    rate, damping = between(rng, 0.15, 0.7), rng.uniform(0.05, 0.4)
    bend, hardens = between(rng, 0.05, 0.5), rng.random() < 0.6

    def force(x: float) -> float:
        return x + bend * x**3 if hardens else (x + float(np.tanh(4 * bend * x)) / bend) / 5

    plant = Plant(
        lambda x, u: (rate * x[1], rate * (0.5 * u - 2 * damping * x[1] - force(x[0]))),
        (0.0, 0.0),
        step=0.34,
    )
    return _logged(rng, lambda u: plant.respond(u, 1.0), rng.uniform(1, 2) / rate)


def tanks(rng: Generator) -> Case:
    """One tank drains into another, and either may overflow. The log is short."""
    upper, lower = (between(rng, 0.02, 0.1) for _ in range(2))
    brims, swing = rng.uniform(1.3, 2.5, 2).tolist(), rng.uniform(0.3, 0.5)

    def derivative(x: Sequence[float], u: float) -> tuple[float, float]:
        out, through = (max(level, 0.0) ** 0.5 for level in x)
        rises = lower * (through - out), upper * (max(1 + swing * u, 0) - through)
        first, second = (min(r, 0.5 * (b - h)) for r, b, h in zip(rises, brims, x, strict=True))
        return first, second

    plant = Plant(derivative, (1.0, 1.0), step=1.0)
    return _logged(rng, lambda u: plant.respond(u, 1.0), rng.uniform(15, 40), 1500)


def heater(rng: Generator) -> Case:
    """Power goes with the square of the drive, losses rise quicker than the heat, a sensor lags."""
    cooling, sensing = between(rng, 0.01, 0.05), between(rng, 0.1, 0.5)
    power, radiation = rng.choice([1, 2]), rng.uniform(0.1, 0.6)
    plant = Plant(
        lambda x, u: (
            sensing * (x[1] - x[0]),
            cooling * (max(1 + u / 2, 0) ** power - x[1] - radiation * x[1] ** 2),
        ),
        (1.0, 1.0),
        step=1.0,
    )
    return _logged(rng, lambda u: plant.respond(u, 1.0), rng.uniform(10, 40))


def speed(rng: Generator) -> Case:
    """A motor's speed, with dry friction and drag."""
    rate, dry, drag = between(rng, 0.02, 0.2), rng.uniform(0.1, 0.5), rng.uniform(0, 0.5)
    plant = Plant(
        lambda x, u: (rate * (u - x[0] * (1 + drag * abs(x[0])) - dry * np.tanh(30 * x[0])),),
        (0.0,),
        step=0.25,
    )
    return _logged(rng, lambda u: plant.respond(u, 1.0), rng.uniform(0.5, 2) / rate)


def servo(rng: Generator) -> Case:
    """A motor's angle from an encoder, behind a dead zone, and with dry friction half the time."""
    rate, dead = between(rng, 0.02, 0.2), rng.uniform(0.1, 0.5)
    dry, winding = rng.uniform(0.05, 0.3) * rng.integers(2), between(rng, 0.3, 3)

    def derivative(x: Sequence[float], u: float) -> tuple[float, float, float]:
        drive, friction = u - min(max(u, -dead), dead), dry * math.tanh(30 * x[1])
        return rate * x[1], rate * (x[2] - x[1] - friction), winding * (drive - x[2])

    plant = Plant(derivative, (0.0, 0.0, 0.0), step=0.34)
    case = _logged(rng, lambda u: plant.respond(u, 1.0), rng.uniform(1, 3) / rate, 4000)
    count, u = between(rng, 0.001, 0.01), case.log.u
    return case._replace(log=Record(u, count * np.floor(plant.respond(u, 1.0) / count), 1.0))


FAMILIES = (hammerstein, wiener, sandwich, spring, tanks, heater, speed, servo)
