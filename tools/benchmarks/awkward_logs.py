"""Kinds of log on which a fit can go wrong, each with a check of the right result.

python tools/benchmarks/awkward_logs.py [--seeds 20] [KIND ...]
"""

import argparse
import math
from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.random import Generator
from scipy import signal

import plantfit
from plantfit.arrays import Floats
from plantfit.models.model import Model
from plantfit.records.record import Record

KINDS: dict[str, Callable[[Generator], bool]] = {}


def kind(check: Callable[[Generator], bool]) -> Callable[[Generator], bool]:
    KINDS[check.__name__] = check
    return check


def codes(model: Model) -> set[str]:
    return {finding.code for finding in model.evidence.findings}


def settled(model: Model, level: float) -> float:
    return float(model.simulate(np.full(20_000, level))[-1])


def lags(u: Floats, *time_constants: float) -> Floats:
    """Of unit gain, and in samples."""
    for pole in np.exp(-1 / np.array(time_constants)):
        u = signal.lfilter([1 - pole], [1, -pole], u)
    return np.append(0.0, u[:-1])


def binary(rng: Generator, samples: int, hold: int) -> Floats:
    return np.repeat(rng.choice(np.array([-1.0, 1.0]), samples), hold)[:samples]


def first_order(rng: Generator) -> tuple[Floats, Floats]:
    u = binary(rng, 2000, 20)
    return u, signal.lfilter([0, 0, 0.2], [1, -0.9], u) + rng.normal(0, 0.02, len(u))


def is_that_first_order(model: Model) -> bool:
    if not (model.linear and model.states == 1 and model.delay == 2):
        return False
    return bool(abs(model.gain() - 2) < 0.02 and abs(model.poles()[0] - 0.9) < 0.003)


@kind
def direct_term(rng: Generator) -> bool:
    """Open loop, and the output moves against the input within the sample."""
    u = np.repeat(rng.permutation([0.3, 0.4, 0.5, 0.6]), 750) + rng.uniform(-0.15, 0.15, 3000)
    y = 100 - 4 * u - 8 * lags(u - 2 * (u - 0.4) ** 2, 4.5) + rng.normal(0, 0.05, len(u))
    model = plantfit.fit(Record(u, y, 1))
    return not model.evidence.closed_loop and (model.evidence.fit_percent or 0) > 90


@kind
def one_sine(rng: Generator) -> bool:
    u = 5 * np.sin(np.arange(1500) * rng.uniform(0.02, 0.05))
    model = plantfit.fit(Record(u, 2 * lags(u, 30) + rng.normal(0, 0.02, len(u)), 0.1))
    return codes(model) == {"excitation"}


@kind
def second_heater(rng: Generator) -> bool:
    u, other = np.repeat(rng.uniform(0, 100, 150), 10), np.repeat(rng.uniform(0, 100, 10), 150)
    y = 21 + 0.45 * lags(u, 110, 10) + 0.15 * lags(other, 110, 60) + rng.normal(0, 0.5, len(u))
    found = codes(plantfit.fit(Record(u, y, 1.2)))
    return "lost-sign" not in found and bool(found & {"drift", "correlated-residuals"})


@kind
def drifting_heater(rng: Generator) -> bool:
    u = np.repeat([20.0, 70, 45, 10, 90, 0], 600)
    room = 24 + 1.5 * np.sin(np.arange(len(u)) / rng.uniform(600, 1200) + rng.uniform(0, 6.3))
    model = plantfit.fit(Record(u, room + lags(u, 140, 15) / 2 + rng.normal(0, 0.15, len(u)), 4))
    return abs(settled(model, 0) - 24) < 5 and abs(settled(model, 90) - 69) < 5


@kind
def single_step(rng: Generator) -> bool:
    """The plant is not quite at rest, and not quite linear."""
    u = np.repeat([0.0, 15.0], [40, 1410])
    fall = np.pad(lags(u, 160, rng.uniform(120, 200)), (210, 0))[: len(u)]
    y = 70.2 - 0.2 * np.exp(-np.arange(len(u)) / 20) - 3.1 * fall + 0.007 * fall**2
    model = plantfit.fit(Record(u, np.round(y + rng.normal(0, 0.005, len(u)), 2), 0.25))
    return model.linear and abs(settled(model, 0) - 70.2) < 0.3


@kind
def ramps_and_steps(rng: Generator) -> bool:
    """A slow ramp and a step each way, through a dead zone."""
    ramp, step = np.linspace(0, 4.99, 500), np.repeat([0.0, 7.0], [10, 100])
    records = [
        Record(u, lags(u - np.clip(u, -0.6, 0.6), 8.75) / 2 + rng.normal(0, 0.02, len(u)), 0.02)
        for u in (ramp, -ramp, step, -step)
    ]
    return has_that_dead_zone(plantfit.fit(records))


def has_that_dead_zone(model: Model) -> bool:
    levels = np.array([settled(model, u) for u in (-5, -1, -0.4, 0.4, 1, 5)])
    rise = model.simulate(np.full(10, 7.0))[9] / settled(model, 7)
    close = np.abs(levels - [-2.2, -0.2, 0, 0, 0.2, 2.2]).max() < 0.04
    return model.states == 1 and bool(close and abs(-9 * 0.02 / np.log(1 - rise) - 0.175) < 0.01)


@kind
def frozen_sensor(rng: Generator) -> bool:
    u, y = first_order(rng)
    y[1200:] = y[1200]
    model = plantfit.fit(Record(u, y, 0.01))
    return "frozen" in codes(model) and is_that_first_order(model)


@kind
def glitches(rng: Generator) -> bool:
    u, y = first_order(rng)
    at = 10 * rng.choice(np.arange(1, 199), 10, replace=False)
    y[at] = y[at + 1] = -127
    model = plantfit.fit(Record(u, y, 0.01))
    return "outliers" in codes(model) and is_that_first_order(model)


@kind
def no_effect(rng: Generator) -> bool:
    y = 25 - 5 * np.exp(-np.arange(2000) / 500) + rng.normal(0, 0.02, 2000)
    return bool(plantfit.fit(Record(binary(rng, 2000, 20), y, 0.01)).evidence.poor)


@kind
def three_levels(rng: Generator) -> bool:
    u, y = first_order(rng)
    return (plantfit.fit(Record(u, np.round(y / 2), 0.01)).evidence.fit_percent or 0) > 70


def belt(x: Any, u: float) -> tuple[float, ...]:
    """A load on a belt that rings at 11.6 Hz, with friction at the motor."""
    tension = 4 * (x[2] - x[0]) + 0.003 * (x[3] - x[1])
    motor = 0.05 * u - 0.004 * x[3] - 0.01 * math.tanh(x[3] / 0.2)
    return x[1], (tension - 0.002 * x[1]) / 0.003, x[3], (motor - tension) / 0.001


def rings_as_the_belt(model: Model) -> bool:
    poles = np.concatenate([1 + np.linalg.eigvals(region.A) for region in model.regions])
    return bool(np.abs(np.angle(poles) / (2 * np.pi * 0.005) - 11.6).min() < 0.5)


@kind
def chirp_through_a_resonance(rng: Generator) -> bool:
    time = np.arange(3000) * 0.005
    u = rng.uniform(3, 6) * signal.chirp(time, rng.uniform(0.3, 1), time[-1], 30, "log", phi=90)
    y = plantfit.Plant(belt, (0, 0, 0, 0), step=0.00125).respond(u, 0.005)
    record = Record(u, np.floor(y * 652) / 652, 0.005, info={"motion": "position"})
    return rings_as_the_belt(plantfit.fit(record))


@kind
def resonance_under_feedback(rng: Generator) -> bool:
    """Friction outweighs the ringing in any long run, so a rigid model is tempting."""
    setpoints, dither = lags(np.repeat(rng.uniform(-1, 2, 10), 300), 40), 2 * binary(rng, 3000, 6)
    x, y, rows = np.zeros(4), 0.0, []
    for setpoint, extra in zip(setpoints, dither, strict=True):
        before, y = y, math.floor(x[0] * 652) / 652
        rows.append((u := extra + 2 * (setpoint - y) - 10 * (y - before), y))
        for _ in range(5):
            x = x + 0.001 * np.array(belt(x + 0.0005 * np.array(belt(x, u)), u))
    table, info = np.array(rows), {"motion": "position", "closed_loop": True}
    model = plantfit.fit(Record(table[:, 0], table[:, 1], 0.005, info=info))
    return rings_as_the_belt(model) and not model.linear


@kind
def inverted_pendulum(rng: Generator) -> bool:
    """1/(s^2 - 1) under a PD controller, with dither."""
    plant, dither = plantfit.from_continuous([1], [1, 0, -1], 0.05), 0.5 * binary(rng, 2000, 8)
    u, y, true = np.zeros((3, len(dither)))
    for k in range(2, len(u)):
        true[k] = plant.b[1:] @ u[[k - 1, k - 2]] - plant.a[1:] @ true[[k - 1, k - 2]]
        y[k] = true[k] + rng.normal(0, 0.002)
        u[k] = dither[k] - 5 * y[k] - 3 * (y[k] - y[k - 1]) / 0.05
    model = plantfit.fit(Record(u, y, 0.05))
    if not model.linear or model.evidence.poor:
        return False
    plantfit.design(model, limits=(-5, 5))
    return bool(abs(np.log(model.poles()[0]) / 0.05 - 1) < 0.03 and abs(model.gain() + 1) < 0.05)


@kind
def swapped_columns(rng: Generator) -> bool:
    u, y = first_order(rng)
    return "swapped" in codes(plantfit.fit(Record(y, u, 0.01)))


@kind
def wrapping_angle(rng: Generator) -> bool:
    turn, u = rng.choice([360, 2 * np.pi, 4096]), binary(rng, 2000, 20) + 0.3
    angle = lags(u, 10).cumsum() / 50 + rng.normal(0, 1e-4, len(u))
    model = plantfit.fit(Record(u, angle % 1 * turn, 1))
    return bool(model.linear and abs(model.physical()["rate_gain"].value * 50 / turn - 1) < 0.01)


def holds(name: str, seed: int) -> bool:
    return bool(KINDS[name](np.random.default_rng([seed, *name.encode()])))


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("kinds", nargs="*", metavar="KIND", help=", ".join(KINDS))
    parser.add_argument("--seeds", type=int, default=20)
    asked, failures = parser.parse_args(), 0
    for name in asked.kinds or KINDS:
        missed = [seed for seed in range(asked.seeds) if not holds(name, seed)]
        failures += len(missed)
        print(f"{name:<28}{asked.seeds - len(missed)} of {asked.seeds}", missed or "", flush=True)
    return int(failures > 0)


if __name__ == "__main__":
    raise SystemExit(main())
