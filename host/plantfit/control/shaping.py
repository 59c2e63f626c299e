"""Loop shaping: the feedback that rejects a load best within bounds on robustness and noise.

A law is a numerator over an integrator and a stable filter. Sequential quadratic programming moves
all of their coefficients at once, on the frequency responses of a whole set of plants.
"""

import math
import warnings
from dataclasses import dataclass

import numpy as np
from numpy.polynomial import polynomial

from plantfit.arrays import Complexes, Floats
from plantfit.control.plant_set import PlantSet
from plantfit.control.transfer import Transfer, coefficients, continuous, roots, sampled
from plantfit.models.transfer import monic

_BANDS = 30
_FASTEST_POLE = 3.0
_LEAST_DAMPING = 0.3
_STEP = 1e-5
# What it costs to pass each bound: on the trusted plants, on the others, and on noise
_PRICES = np.array([12.0, 6.0, 4.0])
_MOST_EXCESS = np.log([2.0, 20.0, 15.0])


@dataclass(frozen=True)
class Bounds:
    """`peak` bounds both sensitivities, and may double within the uncertainty.

    `noise_gain` bounds the drive's deviation for white sensor noise of unit deviation.
    """

    peak: float
    noise_gain: float


class Shaper:
    def __init__(self, plants: PlantSet, bounds: Bounds) -> None:
        self._plants, self._bounds, self._grid = plants, bounds, plants.frequencies
        self._delta = np.expm1(1j * self._grid)
        self._trusted, self._others = map(plants.responses, (plants.trusted, plants.others))
        self._errors = np.array([member.error for member in plants.trusted])
        self._powers = np.array([member.amplification**2 for member in plants.trusted])
        self._typical = plants.typical.response(self._grid)
        self._widths = np.gradient(self._grid) / math.pi

    def cost(self, law: Transfer) -> float:
        """The logarithm of the error after a load, plus the price of each bound that is passed."""
        error, *excesses = self._judged(law.response(self._grid)[None])
        excess = np.maximum([each.max() for each in excesses], 0)
        if (excess > _MOST_EXCESS).any() or not np.isfinite(error):
            return math.inf
        return float(error[0] + _PRICES @ excess)

    def is_stable(self, law: Transfer) -> bool:
        members = [*self._plants.trusted, *self._plants.others]
        return all(member.loop(law, self._grid).stable for member in members)

    def _judged(self, laws: Complexes) -> tuple[Floats, Floats, Floats, Floats]:
        """For each row: the load's error, and how far each bound is passed. In logs."""
        peak, loops = self._bounds.peak, laws[:, None] * self._trusted
        distance = abs(1 + loops)
        needed = np.maximum(
            np.maximum(1, abs(loops)) / peak, 0.5 / peak + abs(laws[:, None]) * self._errors
        )
        trusted = np.log((needed / distance).max(axis=1))
        others = -np.log(abs(1 + laws[:, None] * self._others).min(axis=1, initial=1e9) * peak)
        effort = (abs(laws[:, None]) / distance) ** 2 @ self._widths * self._powers
        noise = np.log(effort.max(axis=1, keepdims=True)) / 2 - math.log(self._bounds.noise_gain)
        # Carlson's inequality bounds the summed absolute error by two sums of squares.
        spectrum = self._typical / (1 + laws * self._typical) / self._delta
        slope = np.diff(spectrum) / np.diff(self._grid)
        timed = abs(slope) ** 2 @ np.diff(self._grid)
        return np.log(abs(spectrum) ** 2 @ self._widths * timed) / 4, trusted, others, noise

    def refined(self, law: Transfer, bandwidth: float) -> Transfer:
        """A better law of the same order, if the search finds one."""
        from scipy.optimize import minimize  # Slow to load, and running a table needs none of it

        form = _Form(law, bandwidth, self._delta)
        edges = np.geomspace(bandwidth / 8, math.pi, _BANDS)[:-1]
        bands = np.unique(np.append(0, np.searchsorted(self._grid, edges)))
        sizes, free = [len(bands), len(bands), 1], len(form.start)
        slacks = np.repeat(np.eye(3), sizes, axis=0)
        cache: dict[bytes, tuple[Floats, Floats]] = {}

        def values(x: Floats) -> tuple[Floats, Floats]:
            """The error and then each excess; and their slopes."""
            if (key := x[:free].tobytes()) not in cache:
                points = x[:free] + _STEP * np.eye(free + 1, free, -1)
                error, *bounded, noise = self._judged(form.responses(points))
                worst = [np.maximum.reduceat(each, bands, axis=1) for each in bounded]
                rows = np.nan_to_num(np.column_stack([error, *worst, noise]), nan=50, posinf=50)
                cache[key] = rows[0], (rows[1:] - rows[0]).T / _STEP
            return cache[key]

        best, least = law, self.cost(law)
        x = np.append(form.start, np.zeros(3))
        x[free:] = np.maximum((slacks * values(x)[0][1:, None]).max(axis=0), 0)
        for reach in (0.4, 0.4, 0.6, 0.6, 0.6, 0.6, 0.6):
            # Short strides keep the search among the laws that are stable.
            room = reach * np.maximum(np.where(form.linear, abs(x[:free]), 1), form.least_stride)
            ends = np.clip([x[:free] - room, x[:free] + room], form.low, form.high).T
            with warnings.catch_warnings(), np.errstate(all="ignore"):
                warnings.simplefilter("ignore", RuntimeWarning)
                x = minimize(
                    lambda x: values(x)[0][0] + _PRICES @ x[free:],
                    x,
                    jac=lambda x: np.append(values(x)[1][0], _PRICES),
                    bounds=[*map(tuple, ends), *[(0, None)] * 3],
                    constraints={
                        "type": "ineq",
                        "fun": lambda x: slacks @ x[free:] - values(x)[0][1:],
                        "jac": lambda x: np.hstack([-values(x)[1][1:], slacks]),
                    },
                    method="SLSQP",
                    options={"maxiter": 14, "ftol": 1e-3},
                ).x
            found = form.law(x[:free])
            cost = self.cost(found)
            if cost >= least or not self.is_stable(found):
                break
            best, least, gained = found, cost, least - cost
            if gained < 0.02:
                break
        return best


class _Form:
    """A law's free numbers: its numerator, scaled, and the logs of its poles' rates and damping."""

    def __init__(self, law: Transfer, bandwidth: float, delta: Complexes) -> None:
        below = law.denominator[1:]
        rates = continuous(roots(below))
        rates = rates[np.lexsort((abs(rates), rates.imag == 0))]
        numbers = []
        for pair in (rates[at : at + 2] for at in range(0, len(rates), 2)):
            rate = float(np.prod(abs(pair)) ** (1 / len(pair)))
            numbers += [rate, max(1e-3, -pair.real.sum() / (2 * rate))][: len(pair)]
        self._count = count = len(below) + 1
        above = np.pad(law.numerator, (0, count - len(law.numerator))) / below[0]
        self._scales = abs(above * bandwidth ** np.arange(count)).max() / bandwidth ** np.arange(
            count
        )
        self._powers = delta ** np.arange(count)[:, None]
        is_rate = np.arange(len(numbers)) % 2 == 0
        self.low = np.append(
            [-np.inf] * count, np.log(np.where(is_rate, bandwidth / 30, _LEAST_DAMPING))
        )
        self.high = np.append([np.inf] * count, np.log(np.where(is_rate, _FASTEST_POLE, 20)))
        self.start = np.clip(np.append(above / self._scales, np.log(numbers)), self.low, self.high)
        self.linear = np.arange(len(self.start)) < count
        self.least_stride = np.where(self.linear, abs(self.start) / 2 + 1e-4, 1)

    def _poles(self, points: Floats) -> Complexes:
        numbers, rates = np.exp(points[:, self._count :]), []
        for at in range(0, numbers.shape[1], 2):
            rate, ratio = numbers[:, at], numbers[:, at + 1 : at + 2].T
            spread = np.sqrt(ratio**2 - 1 + 0j)
            rates += [*(-rate * (ratio + spread)), *(-rate * (ratio - spread))] or [-rate]
        return sampled(np.reshape(rates, (-1, len(points))).T)

    def responses(self, points: Floats) -> Complexes:
        delta = self._powers[1]
        below = np.prod(1 - delta / self._poles(points)[:, :, None], axis=1) * delta
        return np.asarray(points[:, : self._count] * self._scales @ self._powers / below)

    def law(self, point: Floats) -> Transfer:
        below = monic(self._poles(point[None])[0])
        above = point[: self._count] * self._scales * below[0]
        return Transfer(coefficients(above), coefficients(polynomial.polymulx(below)))
