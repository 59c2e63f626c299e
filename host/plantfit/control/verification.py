"""One trial of a design on its model: steps of all sizes, both ways, over the whole range.

It runs on the board's kernel, at rest and under loads, on the model and on quicker and slower ones.
"""

import math
from dataclasses import dataclass, replace
from importlib import import_module
from typing import Protocol

import numpy as np

from plantfit.arrays import Floats
from plantfit.blocks.curves import Curve
from plantfit.control.controller import Controller
from plantfit.control.designed import Verification
from plantfit.control.metrics import settling_ticks
from plantfit.control.simulation import Runner, simulate_loop
from plantfit.control.specification import Range, span
from plantfit.control.transfer import continuous, time_to_move
from plantfit.models.model import Model, Region
from plantfit.models.tree import mapped
from plantfit.tables.compiler import compile_program

_VISITS = (0.25, 1.0, 0.94, 0.0, 0.06, 1.0, 0.7, 0.0, 0.3)  # Shares of the range
_SMALL = 0.15  # A step's error counts as if it were at least this share of the range.
_LOAD = 0.2  # Of the drive to spare
_SMALL_LOAD = 0.03  # Of the drive's span
_FREE_OVERSHOOT = 0.01, 0.04  # Shares of a step: on the model, and on the uncertain ones
_CHATTER = 0.03
_LONGEST_HOLD = 30_000
_BRAKED = 0.004  # Overshoot of the on-board model, as a share of the step
_KNEE_STEP = 2.5


class Startable(Protocol):
    """A table."""

    def start(self) -> Runner: ...


@dataclass(frozen=True)
class Moves:
    """`error` is in ticks: the mean over the steps of their summed error over their size.

    `overshoot` is the plant's worst share of a step, and `unbraked` the on-board model's, on the
    way down and on the way up. `longest` is the most ticks that a step took to settle, and
    `chatter` the drive's worst deviation at rest, as a share of its span.
    """

    error: float
    overshoot: float
    unbraked: tuple[float, float]
    longest: float
    chatter: float


class Verifier:
    """`spread` is the share by which the plant may be quicker or slower than its model.

    The first step is from `start`, where the plant is when it is switched on.
    """

    def __init__(self, model: Model, outputs: Range, start: float, spread: float) -> None:
        import_module("numba")  # Once it is loaded, short loops use it too.
        self._model, self._outputs, self._start = model, outputs, start
        self._others = [_retimed(model, 1 + sign * spread) for sign in (1, -1)]
        self._hold = 0

    def braked(
        self, controller: Controller, knees: list[float]
    ) -> tuple[Controller, Startable, Moves]:
        """With the boldest approach that lets large moves stop in time.

        `knees`, for the way down and the way up, are where to start, and are left as found.
        """
        allowed = controller.specification.overshoot / 100 + _BRAKED
        least = controller.largest_step / 8
        while True:
            controller = replace(controller, approach=_approach(knees, controller))
            table = compile_program(controller.program())
            moves = self.moves(controller, table, self._model)
            late = [way for way in (0, 1) if moves.unbraked[way] > allowed and knees[way] > least]
            if not late:
                return controller, table, moves
            for way in late:
                knees[way] = min(knees[way], span(self._outputs) / 2) / _KNEE_STEP

    def _uncertain(self, controller: Controller, table: Startable) -> list[Moves]:
        """On the other models, each with a load and noise."""
        low, high = controller.inverse.effective(controller.specification.limits)
        holds = [controller.inverse.at_rest(end)[0] for end in self._outputs]
        spare = max(0.01 * (high - low), min(high - max(holds), min(holds) - low))
        cases = zip(self._others, (-_LOAD * spare, _LOAD * spare), strict=True)
        return [self.moves(controller, table, *case) for case in cases]

    def summary(self, controller: Controller, table: Startable, moves: Moves) -> Verification:
        longest = moves.longest * self._model.period if math.isfinite(moves.longest) else None
        others = self._uncertain(controller, table)
        # Some of the noise passes to the output, and is no overshoot.
        unseen = 1.5 * (self._model.evidence.noise or 0.0) / (_SMALL * span(self._outputs))
        uncertain = max(0.0, max(each.overshoot for each in others) - unseen)
        excess = np.array([moves.overshoot, uncertain]) - _FREE_OVERSHOOT
        price = 1 + 15 * np.maximum(excess - controller.specification.overshoot / 100, 0).sum()
        price *= max(1.0, min(each.chatter for each in others) / _CHATTER)
        error = price * math.sqrt(moves.error * self._load_error(controller, table))
        worst = 100 * min(1e6, max(moves.overshoot, uncertain))
        return Verification(self._outputs, worst, longest, float(error))

    def _load_error(self, controller: Controller, table: Startable) -> float:
        """At the middle of the range, for a unit of load."""
        load, middle = _SMALL_LOAD * span(controller.specification.limits), sum(self._outputs) / 2
        ticks = min(_LONGEST_HOLD, math.ceil(40 / controller.feedback.bandwidth))
        run = simulate_loop(table.start(), self._model, np.full(ticks, middle), load=-load)
        return float(np.nan_to_num(abs(run.y - middle).sum() / load, nan=1e30))

    def moves(
        self, controller: Controller, table: Startable, model: Model, load: float = 0
    ) -> Moves:
        targets = np.append(self._start, self._outputs[0] + np.array(_VISITS) * span(self._outputs))
        hold = self._hold_for(controller)
        noise = np.zeros(1)
        if load:
            deviation = model.evidence.noise or 0.0
            noise = np.random.default_rng(0).normal(0, deviation, hold * len(targets))
        run = simulate_loop(table.start(), model, np.repeat(targets, hold), load=load, noise=noise)
        resting = np.nan_to_num(run.u.reshape(-1, hold)[1:, -hold // 4 :], nan=1e6)
        sizes = np.diff(targets)

        def beyond(values: Floats) -> Floats:
            """How far past its target each step is at each tick, as a share of the step."""
            shares = (values.reshape(-1, hold)[1:] - targets[1:, None]) / sizes[:, None]
            return np.asarray(np.nan_to_num(np.clip(shares, -1e6, 1e6), nan=1e6))

        plant, own = beyond(run.y), beyond(run.extras["prediction"]).max(axis=1)
        weights = np.minimum(1, abs(sizes) / (_SMALL * span(self._outputs)))
        settling = [settling_ticks(1 + each) for each in plant[weights == 1]]
        return Moves(
            float(np.mean(abs(plant).sum(axis=1) * weights)),
            max(0.0, float((plant.max(axis=1) * weights).max())),
            (float(own[sizes < 0].max()), float(own[sizes > 0].max())),
            max(math.inf if ticks is None else ticks for ticks in settling),
            float(resting.std(axis=1).max()) / span(controller.specification.limits),
        )

    def _hold_for(self, controller: Controller) -> int:
        """Ticks for the drive to cross the range, and then for the response and the feedback."""
        inverse, asked = controller.inverse, controller.specification
        if not self._hold:
            low, high = inverse.effective(asked.limits)
            holds = sorted(inverse.at_rest(end)[0] for end in self._outputs)
            weakest = max(min(high - holds[0], holds[1] - low), 0.01 * (high - low))
            crossing = time_to_move(inverse.plant, np.ptp([self._start, *self._outputs]) / weakest)
            self._hold = math.ceil(3 * crossing + 8 / controller.feedback.bandwidth)
        slowest = -continuous(controller.response.reference.poles).real.max()
        slewing = span(asked.limits) / (asked.rate_limit or math.inf) / controller.period
        ticks = self._hold + inverse.plant.lag + 10 / slowest + 4 * slewing
        return min(_LONGEST_HOLD, math.ceil(ticks))


def _approach(knees: list[float], controller: Controller) -> Curve:
    """Straight up to each knee, and then like the root that a steady braking needs."""
    longest, sides = controller.longest_lead, []
    for knee in (knee if knee < 0.9 * longest else longest for knee in knees):
        leads = knee * (2.0 ** np.arange(1, 5) - 1)
        leads = np.append(leads[leads < 0.9 * longest], min(longest, 31 * knee))
        sides.append((np.where(leads > knee, knee * ((leads / knee + 1) / 2) ** 2, leads), leads))
    x, y = (np.append(-down[::-1], up) for down, up in zip(*sides, strict=True))
    return Curve(tuple(x.tolist()), tuple(y.tolist()))


def _retimed(model: Model, pace: float) -> Model:
    """The same steady states, reached `pace` times as quickly: (I + A)^pace, to second order."""

    def retimed(region: Region) -> Region:
        factor = pace * (np.eye(model.states) + (pace - 1) / 2 * region.A)
        return Region.from_rows(factor @ region.rows)

    return replace(model, tree=mapped(model.tree, retimed))
