"""Experiments on the rotating arm, for the tests of the nonlinear methods."""

from functools import cache

import numpy as np

from plantfit.emulator.plants import arm
from plantfit.records.record import Record

PERIOD = 0.001
COUNT = 2 * np.pi / 8192


@cache
def exact(drag=0.5, friction=24, seed=1):
    """Ten seconds of a multisine, with the exact angle and speed."""
    phases = np.random.default_rng(seed).uniform(0, 2 * np.pi, 30)
    angles = 2 * np.pi * np.outer(np.arange(10_000) * PERIOD, np.geomspace(0.15, 15, 30))
    u = np.sin(angles + phases).sum(axis=1)
    u *= 0.5 / np.abs(u).max()
    angle, speed = arm(drag, friction).states(u, PERIOD).T
    return Record(u, angle, PERIOD, extras={"speed": speed})


def counted(record, noise=0.0):
    """The same from the encoder alone. `noise` is in counts."""
    counts = record.y / COUNT + np.random.default_rng(0).normal(0, noise, len(record))
    return Record(record.u, np.round(counts) * COUNT, PERIOD)


def free_run_error(model, record):
    return np.sqrt(np.mean((model.simulate(record.u, record.y[:50]) - record.y)[50:] ** 2))
