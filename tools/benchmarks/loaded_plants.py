"""Families of seeded random slides and motors under a wandering load. Time is in samples."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from nonlinear_plants import LARGER, Case, between, levels
from numba import njit
from numpy.random import Generator
from scipy import signal

from plantfit.arrays import Floats
from plantfit.records.record import Record

# From a load and the size of the excitation, the input and the position.
Experiment = Callable[[Floats, float], tuple[Floats, Floats]]


class _Axis(NamedTuple):
    """Speeds are about 1 at most, and forces are in units of the viscous friction there."""

    lag: float
    dry: float
    lopsided: float
    sticking: float
    drag: float
    offset: float
    ripple: float
    pitch: float


@njit(cache=False)
def _travel(axis: _Axis, drive: Floats, load: Floats, path: Floats, bandwidth: float) -> Floats:
    """The position. A servo of that bandwidth follows `path`, and adds its effort to `drive`."""
    y, position, v = np.empty(len(drive)), 0.0, 0.0
    for k in range(len(drive)):
        y[k] = position
        drive[k] += axis.lag * bandwidth * (bandwidth * (path[k] - position) - 1.4 * v)
        for _ in range(8):
            side = np.tanh(150 * v)
            friction = axis.dry * (1 + axis.sticking * np.exp(-abs(10 * v))) * side
            friction += v * (1 + axis.drag * abs(v) + axis.lopsided * side)
            force = drive[k] + load[k] + axis.offset + axis.ripple * np.sin(position / axis.pitch)
            v += (force - friction) / axis.lag / 8
            position += v / 8
    return y


def _slide(rng: Generator, lag: float) -> _Axis:
    dry, lopsided, sticking, drag, offset, ripple = rng.uniform(
        [0.2, -0.2, 0, -0.1, -0.2, 0], [1.2, 0.2, 0.25, 0.3, 0.2, 0.04]
    )
    return _Axis(lag, dry, lopsided, sticking, drag, offset, ripple, between(rng, 10, 300))


def _under_load(rng: Generator, samples: int, experiment: Experiment, centred: bool) -> Case:
    """Only the log has a wandering load, and an encoder's counts."""
    wander, memory = between(rng, 0.002, 0.03), between(rng, 100, 10_000)
    count = between(rng, 0.001, 0.1)
    load = signal.lfilter([1], [1, -np.exp(-1 / memory)], rng.standard_normal(samples))
    u, y = experiment(wander * (load - centred * load.mean()) / load.std(), 1.0)
    exact = (Record(*experiment(0 * load, size), 1.0) for size in (1, LARGER))
    return Case(Record(u, count * np.floor(y / count), 1.0), *exact)


def axis(rng: Generator) -> Case:
    """A slide with friction, cogging and a wandering load, mostly logged under its own servo."""
    lag, samples = between(rng, 60, 600), int(between(rng, 8000, 25_000))
    slide = _slide(rng, lag)
    bandwidth, move = between(rng, 0.02, 0.08) * (rng.random() < 0.7), between(rng, 200, 800)

    def experiment(load: Floats, size: float) -> tuple[Floats, Floats]:
        wanted = size * levels(rng, samples, move) / 1.7
        path = signal.lfilter(np.ones(100) / 100, 1, wanted - wanted.mean()).cumsum()
        drive = (slide.dry + 0.7) * levels(rng, samples, 150 if bandwidth else move / 2)
        drive *= size * (0.3 if bandwidth else 1)
        return drive, _travel(slide, drive, load, path, bandwidth)

    return _under_load(rng, samples, experiment, centred=False)


def cycle(rng: Generator) -> Case:
    """A slide whose servo repeats a few moves out and back. Each run has other moves."""
    slide, samples = _slide(rng, between(rng, 60, 600)), int(between(rng, 12_000, 30_000))
    bandwidth, ramp = between(rng, 0.02, 0.08), int(between(rng, 60, 250))

    def experiment(load: Floats, size: float) -> tuple[Floats, Floats]:
        speeds = size * rng.permutation([1, *rng.uniform(0.2, 0.9, rng.integers(1, 4))])
        moves = (np.full(rng.integers(300, 1000), speed) for speed in speeds)
        out = np.concatenate([np.convolve(move, np.ones(ramp) / ramp) for move in moves])
        path, drive = np.resize(np.append(out, -out), samples).cumsum(), np.zeros(samples)
        return drive, _travel(slide, drive, load, path, bandwidth)

    return _under_load(rng, samples, experiment, centred=True)


def geared(rng: Generator) -> Case:
    """A quick motor under a wandering load, behind a delay, a winding and mostly a dead zone."""
    lag, samples = between(rng, 10, 100), int(between(rng, 4000, 15_000))
    slide = _slide(rng, lag)._replace(dry=rng.uniform(0.05, 0.3), offset=0.0, ripple=0.0)
    dead, kept = rng.uniform(0.1, 0.5) * (rng.random() < 0.7), np.exp(-between(rng, 0.15, 3))
    winding, hold = np.pad([1 - kept], (int(rng.integers(6)), 0)), rng.uniform(1, 3) * lag

    def experiment(load: Floats, size: float) -> tuple[Floats, Floats]:
        u = size * levels(rng, samples, hold)
        torque = signal.lfilter(winding, [1, -kept], u - np.clip(u, -dead, dead))
        return u, _travel(slide, torque, load, np.zeros(samples), 0.0)

    return _under_load(rng, samples, experiment, centred=True)


FAMILIES = (axis, cycle, geared)
