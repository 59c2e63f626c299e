"""A kept state sensor, checked against what the drives and the outputs say that it should read.

The law holds a `keep` by its sensor, so one that reads low would have it push ever harder. A second
observer, which sees only the outputs, gives two other values: one if the load that it finds acts at
the drive, as a sagging supply does, and one if it acts beyond the sensor, as a heavier shaft does.
A sound sensor reads between them.
"""

from dataclasses import replace
from typing import Any

import numpy as np

from plantfit.arrays import Floats
from plantfit.blocks.affine import Affine, Signal, dot
from plantfit.blocks.program import switch
from plantfit.control.multivariable import gains
from plantfit.control.multivariable.feedback import kept_states
from plantfit.control.multivariable.law import Builder
from plantfit.control.multivariable.plant import Plant, step_responses
from plantfit_wire import faults

# In halves of the span of the sensor's `keep`
_TOLERANCE = 0.15
_NOISE = 0.04  # Of the two values
_DOUBT = 0.2  # What the law adds to a reading, at the least, for it to trip
_NEAR = 0.75  # From the middle: a sensor that is wrong further in does no harm.
_PATIENCE = 4.0  # Times the ticks that the observer takes to find a load
_LONGEST = 4000  # Ticks
_DOUBLINGS = 16


def cross_check(built: Builder, bandwidth: float) -> None:
    """Before the law, which then takes the worse of a reading and what the others allow."""
    plant, program = built.law.plant, built.program
    kept = kept_states(built.model, built.asked)
    # An unstable plant leaves the observer no time, and soon trips without its sensor anyway.
    if not kept or np.linalg.eigvals(plant.A).real.max() > bandwidth / 10:
        return
    n, y = len(plant.A), list(plant.outputs)
    steps = step_responses(plant, round(min(8 / bandwidth, _LONGEST))) @ plant.loads
    peaks = np.take_along_axis(steps, abs(steps).argmax(axis=0)[None], axis=0)[0]
    at_drive = gains.observed(plant)[1][:, : n + len(y)]
    beyond = at_drive - np.hstack([0 * plant.C, peaks])
    gain, ticks = _observer(plant, np.vstack([at_drive[kept], beyond[kept]]))

    # It is kept as its difference from the law's observer, so it needs no inputs of its own.
    own = built.estimates[: n + len(y)]
    apart = [program.signal("other estimate", each.low, each.high) for each in own]
    step = gains.observed(plant)[0][: len(own), : len(own)]
    surprised = gain @ np.eye(len(plant.C))[y] - built.law.observer[: len(own)]
    rows = step @ np.hstack([np.eye(len(own)) - gain @ at_drive[y], surprised])
    program.set({s: dot(row, apart + built.surprises) for s, row in zip(apart, rows, strict=True)})
    for i in kept:
        others = built.foreseen[i] - built.estimates[_bias(plant, i)] + dot(at_drive[i], apart)
        loads = [one + other for one, other in zip(own[n:], apart[n:], strict=True)]
        _believe(built, i, (others, others - dot(peaks[i], loads)), ticks)


def _bias(plant: Plant, sensor: int) -> int:
    return len(plant.A) + len(plant.outputs) + int(plant.F[sensor, len(plant.outputs) :].argmax())


def _observer(plant: Plant, shown: Floats) -> tuple[Floats, int]:
    """The quickest from the outputs alone that keeps these rows quiet, and its ticks to a load."""
    y, q = list(plant.outputs), len(plant.outputs)
    alone = replace(plant, C=plant.C[y], E=plant.E[:, :q], F=plant.F[y, :q], noise=plant.noise[y])
    step, reading = gains.observed(alone)
    for drift in np.geomspace(1, 1e-7, 29):
        gain = gains.observer(alone, np.full(q, drift), 0.0)
        closed, noise = step - step @ gain @ reading, step @ gain * alone.noise
        spread, power = noise @ noise.T, closed
        for _ in range(_DOUBLINGS):
            spread, power = spread + power @ spread @ power.T, power @ power
        if np.diag(shown @ spread @ shown.T).max() < _NOISE**2:
            break
    ticks, error = 1, closed[:, -q:]
    while abs(error[-q:]).max() > 0.3 and ticks < _LONGEST:
        ticks, error = ticks + 1, closed @ error
    return gain, ticks


def _believe(built: Builder, sensor: int, values: tuple[Affine, Affine], ticks: int) -> None:
    """Where both `values` lie further out than the reading, the law takes the nearer of them."""
    program, plant = built.program, built.law.plant
    ends = built.asked.keep[built.model.outputs[sensor].name]
    middle = (sum(ends) / 2 - plant.origin[sensor]) / plant.scale[sensor]
    half = np.ptp(ends) / 2 / plant.scale[sensor]
    reading = (built.sensed[sensor] - middle) / half
    first, second = (program.let("other value", (v - middle) / half, (-8, 8)) for v in values)
    nearer = program.signal("nearer value", -8, 8)
    one, other, neither = {nearer: first}, {nearer: second}, {nearer: 0.0}
    below = switch(second, 0.0, switch(first - second, 0.0, other, one), neither)
    above = switch(second, 0.0, neither, switch(first - second, 0.0, one, other))
    program.set(switch(built.started, 0.5, neither, switch(first, 0.0, below, above)))

    under, over = (program.signal(name, 0, 8) for name in ("reads under", "reads over"))
    low = {under: 0.0, over: reading - nearer - _TOLERANCE}
    high = {under: nearer - _TOLERANCE - reading, over: 0.0}
    trusted = {under: 0.0, over: 0.0}
    program.set(switch(nearer, -_TOLERANCE, low, switch(nearer, _TOLERANCE, trusted, high)))
    built.sensed[sensor] += (under - over) * half

    doubted = program.signal("ticks in doubt", 0, _PATIENCE * ticks, fault=faults.MODEL_MISMATCH)
    rows: dict[bool, dict[Signal, Affine]] = {
        True: {doubted: doubted + 1},
        False: {doubted: doubted * (1 - 0.5 / ticks)},
    }
    inner: Any = switch(nearer, _NEAR + _TOLERANCE, rows[False], rows[True])
    far = switch(nearer, -_NEAR - _TOLERANCE, rows[True], inner)
    program.set(switch(under + over, _DOUBT, rows[False], far))
