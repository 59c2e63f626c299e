"""Feedback with integral action: poles placed at a bandwidth, judged against the whole plant."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np
from numpy.polynomial import polynomial

from plantfit.arrays import Complexes, Floats
from plantfit.control.margins import Loop, frequency_grid
from plantfit.control.transfer import (
    Transfer,
    cancellable,
    coefficients,
    continuous,
    damped,
    damping,
    roots,
    sampled,
    unit_gain,
)
from plantfit.models.transfer import monic

FASTEST = 0.2
_PEAK = 1.5
_REGION_PEAK = 2.0
_WORST_PEAK = 4.0
_WORST_NOISE = 15.0
_OBSERVER_SPEEDS = (30.0, 10.0, 4.0, 2.0, 1.0)
_NEGLECTED_BEYOND = (3.0, 12.0, math.inf)
_LEAST_DAMPING = (0.6, 0.15, 0.0)
_PRICE_OF_A_STATE = 1.08


@dataclass(frozen=True)
class Feedback:
    """`law` takes the error to the drive. Its denominator has the integrator's root at zero."""

    law: Transfer
    bandwidth: float


def design_feedback(
    plant: Transfer, regions: Sequence[Transfer], bandwidths: Floats, noise_gain: float
) -> Feedback | None:
    """The law that rejects a load best within the bounds on robustness and noise.

    Where none is within them, as on an unstable plant, it is the one that comes nearest. It is
    stable in all `regions`. Bandwidths are in radians a tick, and fall.
    """
    grid = frequency_grid(plant, bandwidths[-1])
    grids = [frequency_grid(region, bandwidths[-1]) for region in regions]
    best, least, worse = None, math.inf, 0
    for bandwidth in bandwidths.tolist():
        worse += best is not None
        for law in _candidates(plant, bandwidth):
            loop = Loop(plant, law, grid)
            peak = max(loop.peak, loop.complementary_peak)
            if not loop.stable or peak > _WORST_PEAK or loop.noise_gain > _WORST_NOISE * noise_gain:
                continue
            cost = loop.load_error * _PRICE_OF_A_STATE**law.order * _penalty(peak / _PEAK, 12)
            cost *= _penalty(loop.noise_gain / noise_gain, 4)
            if cost >= least:
                continue
            others = [Loop(r, law, g) for r, g in zip(regions, grids, strict=True)]
            cost *= _penalty(max((other.peak for other in others), default=0) / _REGION_PEAK, 4)
            if cost < least and all(other.stable for other in others):
                best, least, worse = Feedback(law, bandwidth), cost, 0
        if worse > 8:
            break
    return best


def _penalty(ratio: float, power: int) -> float:
    return max(1.0, ratio) ** power


def _candidates(plant: Transfer, bandwidth: float) -> Iterator[Transfer]:
    seen = set()
    for beyond in _NEGLECTED_BEYOND:
        poles, zeros, gain = _simplified(plant, beyond * bandwidth)
        ringing = damping(poles)[abs(continuous(poles)) > bandwidth].min(initial=1.0)
        if (len(poles), len(zeros)) in seen:
            continue
        seen.add((len(poles), len(zeros)))
        for least in _LEAST_DAMPING[: 1 if ringing > _LEAST_DAMPING[0] else None]:
            for speed in _OBSERVER_SPEEDS[: 1 if len(poles) == 1 else None]:
                wanted = _closed_poles(poles, zeros, bandwidth, speed, least)
                law = _placed(monic(poles), gain * unit_gain(zeros), wanted, bandwidth)
                if law is not None:
                    yield law


def _simplified(plant: Transfer, beyond: float) -> tuple[Complexes, Complexes, float]:
    """Poles, zeros and the numerator at rest, with no quick lags and a rational delay."""
    speeds = abs(continuous(plant.poles))
    quick = (speeds > max(beyond, speeds.min())) & (damping(plant.poles) > 0)
    poles, gain = plant.poles[~quick], plant.numerator[0] / monic(plant.poles[quick])[0]
    by_speed = np.sort(np.append(abs(continuous(plant.zeros)), np.full(len(poles), np.inf)))
    zeros = plant.zeros[abs(continuous(plant.zeros)) < min(beyond, by_speed[len(poles) - 1])]
    if plant.lag * beyond > 1.5:
        # A first-order all-pass with the same mean delay; exact for one tick.
        poles = np.append(poles, -2 / (plant.lag + 1))
        gain *= 2 / (plant.lag + 1)
        zeros = np.append(zeros, [2 / (plant.lag - 1)] if plant.lag > 1 else [])
    return poles, zeros, gain


def _closed_poles(
    poles: Complexes, zeros: Complexes, bandwidth: float, speed: float, least_damping: float
) -> Complexes:
    """Slow poles and the integrator go to the bandwidth; the observer's are `speed` times it."""
    speeds = abs(continuous(poles))
    moved = np.where(speeds > bandwidth, damped(poles, least_damping), sampled(-bandwidth))
    observer = sampled(-np.maximum(np.sort(speeds)[1:], min(speed * bandwidth, 1.5)))
    slow_zeros = zeros[cancellable(zeros) & (abs(continuous(zeros)) < bandwidth)]
    if slow_zeros.size:
        observer = np.append(slow_zeros, observer[len(slow_zeros) :])
    return np.concatenate([moved, sampled([-bandwidth]), observer])


def _placed(a: Floats, b: Floats, wanted: Complexes, rate: float) -> Transfer | None:
    """Solve a delta r + b s = the wanted polynomial. The filter r must itself be stable."""
    n = len(a) - 1
    columns = [np.pad(a, (j + 1, n - 1 - j)) for j in range(n)]
    columns += [np.pad(b, (j, 2 * n + 1 - j - len(b))) for j in range(n + 1)]
    scale = rate ** np.arange(2 * n + 1)
    system = np.column_stack(columns) * scale[:, None]
    sizes = abs(system).max(axis=0)
    try:
        solution = np.linalg.solve(system / sizes, monic(wanted) * scale) / sizes
    except np.linalg.LinAlgError:
        return None
    if not np.isfinite(solution).all() or solution[n - 1] == 0:
        return None
    r, s = np.split(solution / solution[n - 1], [n])
    if damping(roots(coefficients(r))).min(initial=1.0) < 0.05:
        return None
    return Transfer(coefficients(s), coefficients(polynomial.polymulx(r)))
