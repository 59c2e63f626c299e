"""The linear start of a mechanical structure, and the timing of its input."""

import math
from dataclasses import replace

import numpy as np

from plantfit.identify.coordinates import with_pair
from plantfit.identify.criterion import Fit
from plantfit.identify.optimiser import refined, started
from plantfit.identify.segments import Segments
from plantfit.identify.structure import Structure

_MOST_LEAD = 30


def rigid_body(data: Segments) -> Fit:
    """Position and velocity. Only the velocity's row is free."""
    outputs = [y[:, 0] for y in data.outputs]
    known = [np.flatnonzero(np.isfinite(y))[::4] for y in outputs]
    strides = [np.diff(y[at]) / np.diff(at) for y, at in zip(outputs, known, strict=True)]
    speed = np.sqrt(np.mean(np.concatenate(strides) ** 2))
    free = np.zeros((3, 4), bool)
    free[1, 1:] = True
    fits = []
    for decay in (0.2, 0.01):
        linear = np.zeros((3, 4))
        linear[0, 1], linear[1, 1], linear[2, 0] = speed, -decay, 1.0
        linear[2, 1] = linear[0, 1] / 2
        held = free.copy()
        held[:, 1] = False
        fit = refined(started(Structure(linear, held, (0,), mechanical=True), data), 1)
        fits.append(refined(fit.with_structure(replace(fit.structure, free=free)), 12))
    return min(fits, key=lambda fit: fit.loss)


def with_resonance(fit: Fit, pole: complex) -> Fit:
    """Two more states, which the input rings at `pole`, and which do not push the mass yet."""
    structure = with_pair(fit.structure, np.eye(4)[2], pole)
    held = structure.free.copy()
    held[2:4] = False
    coupled = refined(fit.with_structure(replace(structure, free=held)), 4)
    return refined(coupled.with_structure(replace(coupled.structure, free=structure.free)), 15)


def aligned(fit: Fit) -> Fit:
    """The sensor's lead may stand in for delay: trade whole samples of it back."""
    if not fit.structure.mechanical:
        return fit
    if not fit.structure.free[-1, 1]:
        fit = refined(with_free_lead(fit), 15)
    structure = fit.structure
    lead = (
        structure.linear[-1, 1] / structure.linear[0, 1]
    )  # Half a sample, with no fraction of delay.
    shift = max(math.floor(0.9 - lead), -structure.lags[0]) if abs(lead) < _MOST_LEAD else 0
    traded = refined(with_lag(fit, structure.lags[0] + shift, lead + shift), 10) if shift else fit
    fit = traded if traded.loss < 1.2 * fit.loss else fit
    while (
        fit.structure.states > 2 and fit.structure.lags[0]
    ):  # Delay may have stood in for an actuator.
        sooner = refined(with_lag(fit, fit.structure.lags[0] - 1), 10)
        if not sooner.loss < fit.loss:
            break
        fit = sooner
    return fit


def with_free_lead(fit: Fit) -> Fit:
    """The output may be position plus some velocity. At first it may not: that mimics friction."""
    free = fit.structure.free.copy()
    free[-1, 1] = True
    return fit.with_structure(replace(fit.structure, free=free))


def with_lag(fit: Fit, lag: int, lead: float = 0.5) -> Fit:
    linear = fit.structure.linear.copy()
    linear[-1, 1] = lead * linear[0, 1]
    return started(replace(fit.structure, linear=linear, lags=(lag,)), fit.data, fit.starts)
