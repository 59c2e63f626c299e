"""Feedback with integral action: poles placed at a bandwidth, and then shaped."""

import math
from collections.abc import Iterator
from dataclasses import dataclass, replace

import numpy as np
from numpy.polynomial import polynomial

from plantfit.arrays import Complexes, Floats
from plantfit.control.plant_set import PlantSet
from plantfit.control.shaping import Bounds, Shaper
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

_FASTEST = 0.6
_MOST_ORDER = 5
_OBSERVER_SPEEDS = (30.0, 10.0, 4.0, 2.0, 1.0)
_NEGLECTED_BEYOND = (3.0, 12.0, math.inf)
_LEAST_DAMPING = (0.6, 0.15, 0.0)
_PRICE_OF_A_STATE = 0.07  # In the logarithm of the error


@dataclass(frozen=True)
class Feedback:
    """`law` takes the error to the drive. Its denominator has the integrator's root at zero.

    Up to `bandwidth`, in radians a tick, it takes away most of a disturbance. The integrator
    rests until the error leaves `dead_band`, so that stiction cannot make it hunt.
    """

    law: Transfer
    bandwidth: float
    dead_band: float = 0.0


def best_feedback(
    plants: PlantSet, bounds: Bounds, most_order: int = _MOST_ORDER
) -> Feedback | None:
    """The law that rejects a load best within the bounds or, as on an unstable plant, nearest them.

    Pole placement gives the starts, one for each order, and loop shaping refines them.
    """
    shaper, plant = Shaper(plants, bounds), plants.typical
    starts: dict[int, tuple[float, Transfer, float]] = {}
    worse = 0
    for bandwidth in (_FASTEST / 1.35 ** np.arange(40)).tolist():
        worse += bool(starts)
        for law in _candidates(plant, bandwidth, most_order):
            cost = shaper.cost(law)
            if cost < starts.get(law.order, (math.inf,))[0] and shaper.is_stable(law):
                starts[law.order], worse = (cost, law, bandwidth), 0
        if worse > 4:
            break

    def priced(law: Transfer) -> float:
        return shaper.cost(law) + _PRICE_OF_A_STATE * law.order

    ranked = sorted(starts.values(), key=lambda start: priced(start[1]))[:2]
    laws = [(shaper.refined(law, bandwidth), bandwidth) for _, law, bandwidth in ranked]
    if not laws:
        return None
    law, bandwidth = min(laws, key=lambda each: priced(each[0]))
    while law.order < most_order:
        longer = shaper.refined(_with_a_state(law, min(1.0, 3 * bandwidth)), bandwidth)
        if priced(longer) >= priced(law):
            break
        law = longer
    sensitivity = abs(plants.trusted[0].loop(law, plants.frequencies).sensitivity)
    return Feedback(law, float(plants.frequencies[np.argmax(sensitivity > 0.7)]))


def placed_feedback(plants: PlantSet, bounds: Bounds, bandwidth: float) -> Feedback | None:
    """The best law with its slow poles at this bandwidth, in radians a tick."""
    certain = [replace(member, error=0 * member.error) for member in plants.trusted]
    shaper = Shaper(replace(plants, trusted=certain), bounds)
    laws = filter(shaper.is_stable, _candidates(plants.typical, bandwidth, math.inf))
    costs = {law: shaper.cost(law) + _PRICE_OF_A_STATE * law.order for law in laws}
    law = min(costs, key=costs.__getitem__, default=None)
    return Feedback(law, bandwidth) if law and costs[law] < math.inf else None


def _with_a_state(law: Transfer, rate: float) -> Transfer:
    """The same law, with a pole and a zero that cancel."""
    factor = monic(sampled([-rate]))
    above, below = (polynomial.polymul(each, factor) for each in (law.numerator, law.denominator))
    return Transfer(coefficients(above), coefficients(below))


def _candidates(plant: Transfer, bandwidth: float, most_order: float) -> Iterator[Transfer]:
    seen: set[tuple[int, int]] = set()
    for beyond in _NEGLECTED_BEYOND:
        poles, zeros, gain = _simplified(plant, beyond * bandwidth)
        ringing = damping(poles)[abs(continuous(poles)) > bandwidth].min(initial=1.0)
        if (len(poles), len(zeros)) in seen or (seen and len(poles) > most_order):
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
    quick = (speeds > max(beyond, float(speeds.min()))) & (damping(plant.poles) > 0)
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
