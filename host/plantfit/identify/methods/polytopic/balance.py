"""Inertia, friction and a dead zone, by least squares on the balance of forces.

A linear model takes dry friction for heavy damping or for a spring, and a search from there finds a
dead zone in the input instead. This estimate has no false minima. A wandering load, which position
remembers for good, averages out of it.
"""

import math
from collections.abc import Iterator, Sequence
from functools import cache
from typing import NamedTuple

import numpy as np

from plantfit.arrays import Floats
from plantfit.identify.methods.polytopic.motion import WINDOWS, Motion, motions
from plantfit.identify.problem import Problem
from plantfit.identify.segments import Segments
from plantfit.identify.statistics import solved

SLIDING_DELAY = WINDOWS[-1]  # With more delay than this, the forces would not have balanced.

_SEGMENT = 2_000
_ENOUGH = 16_000
_DELAY_ROUNDS = 3
_WIDEST_DEAD_ZONE = 0.7  # As a share of the input's reach.
_WORTH_A_DEAD_ZONE = 0.7  # The share of the error that may be left with one.
# Shares of the forces' variance that are left.
_SURE = 0.02
_TELLING = 0.1
_HOPELESS = 0.5


class Forces(NamedTuple):
    """With e the input `delay` samples ago, past a `dead` zone, a sample changes the speed s by

    gain e + offset + drag s + dry sign(s) + lopsided |s| + bend s |s|
    """

    delay: float
    dead: float
    top_speed: float
    gain: float
    offset: float
    drag: float
    dry: float = 0.0
    lopsided: float = 0.0
    bend: float = 0.0

    @property
    def lag(self) -> int:
        """The delay's whole samples."""
        return max(math.floor(self.delay + 0.4), 0)

    @property
    def damped(self) -> bool:
        """Whether friction still rises with speed at the top speed, both ways."""
        return self.drag + abs(self.lopsided) + 2 * self.bend * self.top_speed < 0


class Balance(NamedTuple):
    """`left` is the share of the forces' variance that does not balance.

    `springless` says that it is small, and that a spring would not halve it. `nonlinear` says that
    a linear model, even with a spring, leaves three times as much. `certain` is a stricter
    `springless`, which a short log of a slow heater hardly ever meets.
    """

    forces: Forces
    left: float
    springless: bool
    nonlinear: bool
    certain: bool


class Mass(NamedTuple):
    """Whether an output is plainly the position of a mass: a nonlinear one, or a linear one."""

    slides: bool = False
    coasts: bool = False


NO_MASS = Mass()


def balances(data: Segments, lag: int) -> Iterator[Balance]:
    """One for each window in which the plant moves both ways. The delay is sought near `lag`."""
    return map(_balance, motions(data, lag))


def plain_forces(data: Segments, lag: int) -> Forces | None:
    """The best balance of a mass with friction or a dead zone, if there is one."""
    return _sliding(_toward_the_delay(data, lag))


def mass_in(problem: Problem) -> Mass:
    found = _toward_the_delay(problem.cut(_SEGMENT).thinned(_ENOUGH), 0)
    slides = _sliding(found) is not None
    return Mass(slides, not slides and any(each.certain for each in found))


def _sliding(found: Sequence[Balance]) -> Forces | None:
    return next((each.forces for each in found if each.springless and each.nonlinear), None)


def _toward_the_delay(data: Segments, lag: int) -> list[Balance]:
    """Those on the way from `lag` to where the balances put the delay, with the closest first."""
    found: list[Balance] = []
    tried: list[int] = []
    while lag not in tried and lag <= SLIDING_DELAY and len(tried) < _DELAY_ROUNDS:
        tried.append(lag)
        found = sorted([*found, *balances(data, lag)], key=lambda each: each.left)
        if found and found[0].left < _TELLING:
            lag = found[0].forces.lag
    return found


def _balance(motion: Motion) -> Balance:
    top = float(np.abs(motion.speed).max())
    s = motion.speed / top
    shapes = np.column_stack([np.ones(len(s)), s, np.sign(s), abs(s), s * abs(s)])
    scales = top ** np.array([0, 1, 0, 1, 2])
    dead = _dead_zone(motion, shapes)
    drive = motion.drive(dead)
    # The last shapes are dropped until what remains is friction that opposes the motion.
    for count in (5, 4, 3, 2):
        found = _regressed(motion, drive, shapes[:, :count])
        gain, later = found.weights[:2].tolist()
        terms = (found.weights[2:] / scales[:count]).tolist()
        forces = Forces(motion.lag + later / (gain or 1.0), dead, top, gain, *terms)
        if forces.dry < 0 and (forces.damped or count == 3):
            break
    linear = _regressed(motion, motion.drive(0.0), shapes[:, :2], motion.position)
    sprung = _regressed(motion, drive, shapes[:, :count], motion.position)
    holds = found.left < _TELLING and abs(forces.delay - motion.lag) < motion.window
    return Balance(
        forces,
        found.left,
        springless=holds and found.error < 2 * sprung.error,
        nonlinear=found.error < linear.error / 3,
        certain=holds and found.left < _SURE and found.error < 1.2 * sprung.error,
    )


class _Regression(NamedTuple):
    weights: Floats
    error: float
    left: float


def _regressed(motion: Motion, *columns: Floats) -> _Regression:
    """The acceleration on the columns, of which the first is the input."""
    matrix, acceleration = np.column_stack(columns), motion.acceleration
    weights = solved(matrix.T @ matrix, (matrix.T @ acceleration)[:, None])[:, 0]
    error = float(np.var(acceleration - matrix @ weights))
    # At a steady speed the forces are large, though they cancel.
    largest = max(acceleration.var(), (weights[0] * matrix[:, 0]).var())
    return _Regression(weights, error, float(error / (largest or 1.0)))


def _dead_zone(motion: Motion, shapes: Floats) -> float:
    """How far to each side of zero the input does nothing."""

    @cache
    def error(dead: float) -> float:
        return _regressed(motion, motion.drive(dead), shapes).error

    without = _regressed(motion, motion.drive(0.0), shapes)
    widest = _WIDEST_DEAD_ZONE * min(motion.u.max(), -motion.u.min())
    if widest <= 0 or without.left > _HOPELESS:
        return 0.0
    dead = step = widest / 2
    for _ in range(3):
        step /= 4
        dead = min(dead + step * np.arange(-3, 4), key=error)
    return float(dead) if dead > 0 and error(dead) < _WORTH_A_DEAD_ZONE * without.error else 0.0
