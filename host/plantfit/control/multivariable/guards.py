"""Each output gets the single loop's guards, on the load that the observer finds."""

import math
from collections.abc import Sequence

import numpy as np

from plantfit.arrays import Floats
from plantfit.blocks.affine import Affine, Signal, dot
from plantfit.control import guard_settings as usual
from plantfit.control.guards import Guards
from plantfit.control.load_estimate import STAGES, Loop
from plantfit.control.multivariable.law import Builder
from plantfit.control.multivariable.plant import Plant, step_responses
from plantfit.control.multivariable.state_guards import watch_states
from plantfit.control.specification import span
from plantfit.units import is_temperature

_LOAD_NOISE = 0.005  # Of half of a drive's span


def add_guards(built: Builder, bandwidth: float, drive_noise: Sequence[float]) -> None:
    """After the observer, and before the drives are set. `bandwidth` is in radians a tick."""
    plant = built.law.plant
    steps = step_responses(plant, math.ceil(min(8 / bandwidth, 4000)) + 6 * STAGES)
    # Any setpoint's step, or a disturbance's, may swing any drive.
    commands = built.setpoints + [built.inputs[j] for j in plant.disturbances]
    sizes = [*plant.scale[list(plant.outputs)] / 20, *plant.input_scale[plant.disturbances] / 2]
    command = dot([1.3**k / size for k, size in enumerate(sizes)], commands)
    for i, k in zip(plant.outputs, _main_drives(plant, steps, bandwidth), strict=True):
        reading, drive = built.readings[i], built.drives[k]
        loop = Loop(built.program, reading, drive, built.dithers[k], built.started, command)
        scale = plant.input_scale[plant.drives[k]]
        step = steps[:, i, k] * plant.scale[i] / scale
        # The most that the drives can move the reading in a tick, each from its middle to an end
        quickest = plant.scale[i] * abs(np.diff(steps[:, i], axis=0)).max(axis=0).sum()
        settings = _settings(built, i, drive, step, bandwidth, drive_noise[k], float(quickest))
        guards = Guards(loop, settings)
        guards.add(_load(built, k, bandwidth) * -scale)
        built.probes[k] = guards.unprobed, guards.probe
    watch_states(built)


def _load(built: Builder, drive: int, bandwidth: float) -> Affine:
    """The observer's, and what it has yet to find, as it may take its time over a load.

    Until then it corrects the state instead, which takes surprises in proportion.
    """
    plant, observer, n = built.law.plant, built.law.observer, len(built.law.plant.A)
    weights = np.pad(plant.loads[drive], (0, len(plant.C) - len(plant.outputs)))
    found = dot(np.where(abs(weights) > 1e-6, weights, 0), built.estimates[n:])
    errors = (np.eye(n) + plant.A) @ (np.eye(n) - observer[:n] @ plant.C)
    if abs(np.linalg.eigvals(errors)).max() > 1 - bandwidth / 1000:
        return found
    pushed = plant.E - (np.eye(n) + plant.A) @ observer[:n] @ plant.F
    row = weights @ np.linalg.pinv(plant.C @ np.linalg.solve(np.eye(n) - errors, pushed) + plant.F)
    rate = min(0.5, bandwidth, 2 * (_LOAD_NOISE / np.linalg.norm(row * plant.noise)) ** 2)
    more = built.program.signal("load to come", -4, 4)
    built.program.set({more: more + (dot(row, built.surprises) - more) * rate})
    return found + more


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
    label = model.outputs[sensor].label
    clear = usual.clear_move(span(data), noise, label)
    ticks = np.searchsorted(np.maximum.accumulate(abs(step)) * full / 2, clear) + max(plant.lags)
    time = max(usual.SHORTEST, max(float(ticks), 1 / bandwidth) / stride)
    smoothing, band = usual.reading_filter(time, noise, np.ravel(model.resolution)[sensor])
    changes = np.diff(step[: math.ceil(2 * time * stride) + 1]) * stride
    speed = float(changes[abs(changes).argmax()])
    settles = np.linalg.eigvals(plant.A).real.max() < -bandwidth / 1000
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
        jump=usual.largest_jump(span(data), noise, quickest) if settles else None,
        # Only a drive at its limit is eased: anywhere else the regulator would make up for that.
        eases=True,
        ripple=usual.least_ripple(label),
        thermal=is_temperature(label) and drive.low >= 0 < speed,
        lag=max(plant.lags) / stride,
    )
