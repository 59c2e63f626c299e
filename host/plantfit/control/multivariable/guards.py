"""Each sensor's guards. An output gets the single loop's, on the load that the observer finds."""

import math
from collections.abc import Sequence

import numpy as np

from plantfit.arrays import Floats
from plantfit.blocks.affine import Signal, dot
from plantfit.blocks.program import switch
from plantfit.control import guard_settings as usual
from plantfit.control.guards import Guards
from plantfit.control.load_estimate import STAGES, Loop
from plantfit.control.multivariable.law import Builder
from plantfit.control.multivariable.plant import Plant
from plantfit.control.specification import span
from plantfit_wire import faults

_MEMORY = 8  # Ticks over which a still sensor's surprises add up
_UNANSWERED = 0.5  # Of that sensor's scale


def add_guards(built: Builder, bandwidth: float, drive_noise: Sequence[float]) -> None:
    """After the observer, and before the drives are set. `bandwidth` is in radians a tick."""
    plant = built.law.plant
    steps = _step_responses(plant, math.ceil(min(8 / bandwidth, 4000)) + 6 * STAGES)
    # Any setpoint's step, or a disturbance's, may swing any drive.
    commands = built.setpoints + [built.inputs[j] for j in plant.disturbances]
    sizes = [*plant.scale[list(plant.outputs)] / 20, *plant.input_scale[plant.disturbances] / 2]
    command = dot([1.3**k / size for k, size in enumerate(sizes)], commands)
    directions = np.linalg.pinv(plant.B[:, list(plant.drives)]) @ plant.E
    for i, k in zip(plant.outputs, _main_drives(plant, steps, bandwidth), strict=True):
        reading, drive = built.readings[i], built.drives[k]
        loop = Loop(built.program, reading, drive, built.dithers[k], built.started, command)
        scale = plant.input_scale[plant.drives[k]]
        step = steps[:, i, k] * plant.scale[i] / scale
        # The most that the drives can move the reading in a tick, each over its whole span
        quickest = 2 * plant.scale[i] * abs(np.diff(steps[:, i], axis=0)).max(axis=0).sum()
        settings = _settings(built, i, drive, step, bandwidth, drive_noise[k], float(quickest))
        guards = Guards(loop, settings)
        weights = np.where(abs(directions[k]) > 1e-6, -scale * directions[k], 0)
        guards.add(dot(weights, built.estimates[len(plant.A) :]))
        built.probes[k] = guards.probe
    for i in set(range(len(plant.C))) - set(plant.outputs):
        _require_answer(built, i)


def _step_responses(plant: Plant, ticks: int) -> Floats:
    """Ticks by sensors by drives, without the delays. Growth that would never end is taken out."""
    step = np.eye(len(plant.A)) + plant.A
    step /= abs(np.linalg.eigvals(step)).max(initial=1)
    states = np.zeros((ticks, len(step), len(plant.drives)))
    for tick in range(1, ticks):
        states[tick] = step @ states[tick - 1] + plant.B[:, list(plant.drives)]
    return np.asarray(plant.C @ states)


def _main_drives(plant: Plant, steps: Floats, bandwidth: float) -> list[int]:
    """A drive for each output: those that do most in the time that the feedback takes."""
    from scipy.optimize import linear_sum_assignment

    effects = abs(steps[: 2 + round(1 / bandwidth), list(plant.outputs)]).max(axis=0)
    return [int(k) for k in linear_sum_assignment(-np.log(effects + 1e-12))[1]]


def _settings(
    built: Builder,
    sensor: int,
    drive: Signal,
    step: Floats,
    bandwidth: float,
    drive_noise: float,
    quickest: float,
) -> usual.GuardSettings:
    """`step` is the sensor's answer to a unit step of its drive."""
    plant, model, limits = built.law.plant, built.model, (drive.low, drive.high)
    stride, rest = usual.stride_for(model.period, STAGES), drive.clamp(0.0)
    full = max(drive.high - rest, rest - drive.low)
    data = built.asked.setpoints[model.outputs[sensor].name]
    if model.output_ranges is not None:
        seen = model.output_ranges[sensor]
        data = min(data[0], seen[0]), max(data[1], seen[1])
    noise = float(plant.noise[sensor] * plant.scale[sensor])
    clear = usual.clear_move(span(data), noise)
    ticks = np.searchsorted(np.maximum.accumulate(abs(step)) * full / 2, clear) + max(plant.lags)
    time = max(usual.SHORTEST, max(float(ticks), 1 / bandwidth) / stride)
    smoothing, band = usual.reading_filter(time, noise, np.ravel(model.resolution)[sensor])
    changes = np.diff(step[: math.ceil(2 * time * stride) + 1]) * stride
    speed = float(changes[abs(changes).argmax()])
    settles = np.linalg.eigvals(plant.A).real.max() < -bandwidth / 1000
    jump = 0.15 * span(data) + 12 * noise + 1.5 * quickest
    return usual.GuardSettings(
        stride=stride,
        limits=limits,
        data=data,
        bandwidth=bandwidth,
        largest_step=2.0,
        rest=rest,
        full=full,
        drives=limits,
        answer_time=time,
        answer_area=full / 2 * time,
        knock_time=usual.knock_ticks(model.period) / stride,
        proof=min(clear / 10, 2 * band),
        full_speed=speed * full,
        smoothing=smoothing,
        noise_peak=3.5 * noise,
        noise_band=band,
        averaging=min(0.5, 2 / time),
        drift=max(usual.DRIFT * full, 2 * drive_noise),
        jump=jump if settles else None,
    )


def _require_answer(built: Builder, sensor: int) -> None:
    """A sensor with no setpoint may not stand still while the model keeps saying that it moved."""
    program, plant, reading = built.program, built.law.plant, built.readings[sensor]
    resolution = np.ravel(built.model.resolution)[sensor]
    band = max(5 * plant.noise[sensor] * plant.scale[sensor], 1.5 * resolution)
    most = _UNANSWERED + 20 * plant.noise[sensor]
    missed = program.signal("unanswered", -most, most, fault=faults.NO_RESPONSE)
    anchor = program.signal("last moved", reading.low, reading.high)
    still = {missed: missed * (1 - 1 / _MEMORY) + built.surprises[sensor]}
    moved = {missed: 0.0, anchor: reading}
    program.set(
        switch(reading - anchor, band, switch(reading - anchor, -band, moved, still), moved)
    )
