"""The guards' filters and thresholds, from the model. docs/safety.md explains each.

Times are in rounds of the guards, of `stride` ticks each. Drives are effective ones: what is left
after a dead zone or other curve.
"""

import math
from dataclasses import dataclass

import numpy as np
from numpy.polynomial import polynomial

from plantfit.arrays import Complexes, Floats
from plantfit.blocks.curves import Curve
from plantfit.control.designed import Design
from plantfit.control.specification import Range, span, widened
from plantfit.control.transfer import (
    Transfer,
    coefficients,
    continuous,
    damped,
    sampled,
    time_to_move,
    unit_gain,
)
from plantfit.models.transfer import monic
from plantfit.units import is_temperature

# A move that no working sensor can miss, as a share of the outputs and in deviations of noise
_CLEAR_SHARE = 0.02
_CLEAR_SIGMAS = 16.0
_CLEAR_DEGREES = 1.5  # No thermometer misses more, however wide its range.
_DEGREE_RIPPLE = 0.52  # More than a thermometer of whole degrees toggles by
_HEATER_SECONDS = 12.0  # An answer time that is quick enough for any heater
_DOUBTED = 0.3, 0.12  # Loads that are tested: on a plant that settles, and on one that does not
_STICTION = 0.1  # Of the full drive
_JUMP_SHARE = 0.04  # Of the outputs in the data
_UNKNOWN_NOISE = 1e-3  # Of the outputs
DRIFT = 0.02  # Of the full drive
_KNOCK_SECONDS = 0.2  # An impact or a jolt is over by then.
_KNOCK_TICKS = 200  # A plant that is sampled quicker is no machine, and gets less.
SHORTEST = 6.0  # Of an answer time
_LONGEST = 1e6
_FREQUENCIES = np.geomspace(1e-8, math.pi, 700)


@dataclass(frozen=True)
class LoadObserver:
    """The load is the drive that the plant does not answer: Q (N/N(0) u - A/N(0) y).

    `plant` is N/A without its quick lags, which count as delay; that alone is in ticks.
    `load_filter` is the monic denominator of Q, and `hold` stands in for A(0)/N(0) y.
    """

    plant: Transfer
    load_filter: tuple[float, ...]
    hold: Curve


@dataclass(frozen=True)
class GuardSettings:
    stride: int
    limits: Range  # Of the drive itself
    data: Range  # The outputs that the model has seen
    bandwidth: float  # The feedback's, in radians a tick
    largest_step: float
    rest: float  # The drive nearest to off
    full: float  # The most that the drive can leave that by
    drives: Range
    answer_time: float  # How long half of the full drive takes to make a clear move
    answer_area: float  # The load, summed over rounds, that a frozen sensor shows for such a move
    knock_time: float
    proof: float  # The travel that proves the sensor alive
    full_speed: float  # The reading's change in a round under full drive, signed
    smoothing: float  # The rate of the reading's filter
    noise_peak: float
    noise_band: float  # How far the filtered reading strays when nothing moves
    averaging: float  # The rate of the load's mean
    drift: float  # How far that mean may move while the reading does not
    jump: float | None  # A change in one tick that no drive could make
    eases: bool = False  # Whether the probe can take a saturated drive off its limit
    thermal: bool = False  # A heater: it only loses what it has been given.
    lag: float = 0.0  # The dead time
    doubted_load: float | None = None  # From this share on, a load is tested even off the limit.
    ripple: float = 0.0  # The least amplitude of the reading in a loop that rings
    observer: LoadObserver | None = None  # None where the law has its own
    curve: Curve | None = None  # From the drive to the effective one


def stride_for(period: float, stages: int) -> int:
    """A quick loop takes one of the `stages` a tick, since no guard acts within a knock anyway."""
    return stages if SHORTEST * stages * period <= _KNOCK_SECONDS else 1


def knock_ticks(period: float) -> float:
    return min(_KNOCK_SECONDS / period, _KNOCK_TICKS)


def clear_move(outputs: float, noise: float, label: str = "") -> float:
    most = _CLEAR_DEGREES if is_temperature(label) else math.inf
    return max(min(_CLEAR_SHARE * outputs, most), _CLEAR_SIGMAS * noise)


def largest_jump(outputs: float, noise: float, quickest_change: float) -> float:
    """From one reading to the next. `quickest_change` is what the drive can do in a tick."""
    return _JUMP_SHARE * outputs + 12 * noise + 3 * quickest_change


def least_ripple(label: str) -> float:
    return _DEGREE_RIPPLE * is_temperature(label)


def reading_filter(time: float, noise: float, resolution: float) -> tuple[float, float]:
    """Its rate for this answer time, and how far it strays when nothing moves."""
    smoothing = min(0.5, 4 / time)
    return smoothing, max(4.5 * noise * _deviation(_lag(smoothing)), 0.6 * resolution)


def guard_settings(controller: Design, stages: int) -> GuardSettings:
    stride = stride_for(controller.period, stages)
    inverse, extent, limits = controller.inverse, controller.extent, controller.specification.limits
    plant, drives = inverse.plant, inverse.effective(limits)
    rest = float(np.clip(0.0, *limits))
    rest = rest if inverse.curve is None else float(inverse.curve(np.array(rest)))
    full = max(drives[1] - rest, rest - drives[0])
    outputs = span(extent.data)
    if extent.reach:
        outputs = max(outputs, min(span(extent.reach), 3 * outputs))
    resolution = float(controller.model.resolution)
    noise = max(controller.model.evidence.noise or _UNKNOWN_NOISE * outputs, resolution / 12**0.5)
    label = controller.model.output.label
    clear = clear_move(outputs, noise, label)

    weakest = max(abs(inverse.at_rest(y)[1]) for y in np.linspace(*extent.data, 9).tolist())
    ticks, generous = (time_to_move(plant, k * clear * weakest / (full / 2)) for k in (1, 2.5))
    if is_temperature(label):  # A quick heater can spare a coarse sensor more room.
        ticks = max(ticks, min(generous, _HEATER_SECONDS / controller.period))
    time = max(SHORTEST, ticks / stride)
    while True:
        slow, poles, mean_lag = _load_filter(plant, time, stride)
        area = full / 2 * max(time - mean_lag, time / 3)
        noisy = noise * _from_reading(slow, poles)
        summed = _deviation(noisy / (np.expm1(1j * _FREQUENCIES) + 1 / time))
        if (summed <= area / 16 and _deviation(noisy) <= full / 4) or time > _LONGEST:
            break
        time *= 1.15

    static = abs(plant.denominator[0] / plant.numerator[0])
    drift = min(DRIFT * full, 1.5 * clear * static) if extent.reach else DRIFT * full
    drift = max(drift, DRIFT * full / 4, 4 * noise * static)
    averaging = min(0.5, 2 / time)
    while _deviation(noisy * _lag(averaging)) > drift / 3 and averaging > 0.01 / time:
        averaging /= 1.2
    if controller.feedback.dead_band:  # The shaft sticks, and a probe would only knock it loose.
        drift += _STICTION * full
    smoothing, band = reading_filter(time, noise, resolution)
    rounds = math.ceil(2 * time)
    apart = max(1, rounds // 200)
    moved = plant.step((rounds + 1) * stride, apart * stride)
    speeds = abs(np.diff(moved)) / apart
    speed = float(speeds.max())
    quickest = np.array([min(math.pi, 2 * controller.feedback.bandwidth)])
    ripple = 0.35 * span(drives) * float(abs(plant.response(quickest))[0])
    if not extent.reach:  # Its data may have wandered so far that a clear move says little.
        ripple = min(ripple, 70 * noise)
    jump = None
    if extent.reach:
        # An unstable plant gains speed for ever, but only until it has crossed its range.
        inside = np.maximum.accumulate(abs(moved[:-1])) * span(drives) <= span(extent.data)
        quickest_change = float(speeds[inside].max(initial=speeds[0])) / stride * span(drives)
        jump = largest_jump(span(extent.data), noise, quickest_change)
    return GuardSettings(
        stride=stride,
        limits=limits,
        data=extent.data,
        bandwidth=controller.feedback.bandwidth,
        largest_step=controller.largest_step,
        observer=LoadObserver(
            slow, coefficients(monic(poles)), _hold_curve(controller, full / 100)
        ),
        curve=inverse.curve,
        rest=rest,
        full=full,
        drives=drives,
        answer_time=time,
        answer_area=area,
        knock_time=knock_ticks(controller.period) / stride,
        proof=min(clear / 10, 2 * band),
        full_speed=math.copysign(speed * full / weakest, plant.numerator[0]),
        smoothing=smoothing,
        noise_peak=3.5 * noise,
        noise_band=band,
        averaging=averaging,
        drift=drift,
        jump=jump,
        eases=True,
        lag=plant.lag / stride,
        # An encoder only stops, and cannot drift. A plant with no reach runs away on any error.
        doubted_load=_DOUBTED[extent.reach is None] if noise > resolution / 2 else None,
        thermal=is_temperature(label) and limits[0] >= 0,
        ripple=max(min(clear, ripple), least_ripple(label)),
    )


def _load_filter(plant: Transfer, time: float, stride: int) -> tuple[Transfer, Complexes, float]:
    """The slow part of the plant, sampled once a round; the poles of Q; and their mean delay.

    Q has the slow zeros among its poles, so that they do not amplify a load.
    """
    rates, zero_rates = continuous(plant.poles) * stride, continuous(plant.zeros) * stride
    slow = abs(rates) <= min(1.0, max(6 / time, 1.001 * float(abs(rates).min())))
    poles = sampled(rates[slow] if slow.any() else [-1.0])
    by_speed = np.sort(np.append(abs(zero_rates), np.full(len(poles), np.inf)))
    kept = abs(zero_rates) < min(3 / time, by_speed[len(poles) - 1])
    zeros = sampled(zero_rates[kept])
    gain = plant.numerator[0] / monic(plant.poles[~slow])[0]
    gain *= stride ** slow.sum() if slow.any() else monic(poles)[0]
    gain *= np.prod(_per_sample(rates[slow]) / _per_sample(rates[slow] / stride)).real
    # What was left out becomes delay, and a lead where the longer sampling adds more than that.
    late = plant.lag + np.sum(1 / plant.zeros[~kept]).real - np.sum(1 / plant.poles[~slow]).real
    late -= (stride - 1) * (len(poles) - len(zeros) - 1) / 2
    lag = max(0, math.ceil(late))
    lead = [1.0, min(1.0, (lag - late) / stride)]
    numerator = polynomial.polymul(gain * unit_gain(zeros), lead)
    reduced = Transfer(coefficients(numerator), coefficients(monic(poles)), lag)
    lags = sampled(np.full(len(poles) - len(zeros), -min(1.0, 2.5 * len(poles) / time)))
    return reduced, np.append(damped(zeros, 0.7), lags), float(-np.sum(1 / lags).real)


def _per_sample(rates: Complexes) -> Complexes:
    """A sampled root over its rate: one for an integrator."""
    safe = np.where(abs(rates) < 1e-12, 1e-12, rates)
    return np.asarray(np.expm1(safe) / safe, dtype=complex)


def _from_reading(plant: Transfer, poles: Complexes) -> Complexes:
    delta = np.expm1(1j * _FREQUENCIES)
    above = polynomial.polyval(delta, plant.denominator) / plant.numerator[0]
    return np.asarray(above / polynomial.polyval(delta, unit_gain(poles)), dtype=complex)


def _lag(rate: float) -> Complexes:
    return Transfer((rate,), (rate, 1.0)).response(_FREQUENCIES)


def _deviation(response: Complexes) -> float:
    """Of white noise of unit deviation, through this frequency response."""
    return math.sqrt(np.trapezoid(abs(response) ** 2, _FREQUENCIES) / math.pi)


def _hold_curve(controller: Design, tolerance: float) -> Curve:
    outputs: Floats = np.linspace(*widened(controller.extent.working, 0.1), 100)
    holds = np.array([controller.inverse.at_rest(output)[0] for output in outputs.tolist()])
    return Curve.through(outputs, holds, tolerance, most=4)
