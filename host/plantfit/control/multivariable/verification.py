"""Trying a law on the model, in the board's arithmetic: steps, full moves, loads and noise."""

import math
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field, replace
from itertools import product

import numpy as np

from plantfit.arrays import Floats
from plantfit.control.compiled_loop import Kernel
from plantfit.control.metrics import BAND, settling_ticks
from plantfit.control.multivariable.plant import held, middle
from plantfit.control.multivariable.ranges import accepted, room
from plantfit.control.multivariable.simulation import Simulation
from plantfit.control.multivariable.specification import Specification, Step
from plantfit.control.multivariable.starting import STARTING
from plantfit.models.model import Model
from plantfit_wire import faults

_MOST_STRETCHES = 40
_SPARE = 0.03  # Of a drive's span, left over at the end of a full move
_BEYOND = 0.004  # Of a kept sensor's span
_COUPLING = 5.0  # The cost of another output's moving by a whole step, as a share
_OVERSHOOT = 6.0  # Likewise for a whole step of overshoot
_EFFORT = 0.05  # The cost of a drive's travel over its span, as a share
_UNSEEN = 5e-4  # Coupling; above it, each halving is worth 2% of the cost.
_HEAVIER = 2.0  # How much longer than its model a plant may take to wind down
_LOAD, _KNOCK = 0.02, 0.15  # Of a drive's span


@dataclass
class Outcome:
    """`costs` has each output's for moves down and up, as logarithms.

    `beyond` is how far a kept sensor passed its bounds, as a share of their span.
    """

    steps: dict[str, Step] = field(default_factory=dict)
    full_moves: dict[str, Step] = field(default_factory=dict)
    costs: dict[str, Floats] = field(default_factory=dict)
    beyond: float = 0.0
    failure: str = ""

    @property
    def cost(self) -> float:
        return math.inf if self.failure else float(np.mean([*self.costs.values()])) + self.penalty

    @property
    def penalty(self) -> float:
        return 10 * max(0.0, self.beyond - _BEYOND)


class Verifier:
    """`stretch` is about the ticks in which a small step settles."""

    def __init__(self, model: Model, asked: Specification, stretch: int) -> None:
        self._model, self._asked, self.stretch = model, asked, stretch
        names = [channel.name for channel in model.outputs]
        self._outputs = [names.index(name) for name in asked.setpoints]
        self._kept = {names.index(name): ends for name, ends in asked.keep.items()}
        self._spans = np.ptp(list(asked.setpoints.values()), axis=1)
        self._rooms = np.array([room(model, asked, index) for index in range(len(names))])
        self._drive_spans = [np.ptp(asked.limits.get(c.name, (0, 1))) for c in model.inputs]
        self.centre = self._centre()
        self.reach = [
            [self._furthest(index, end) for end in ends]
            for index, ends in enumerate(asked.setpoints.values())
        ]

    def _spare(self, setpoints: Floats) -> float:
        """The least share of a drive's span, or of a kept sensor's, that holding these leaves."""
        model, asked = self._model, self._asked
        steady = held(model, asked, setpoints)
        values = np.append(steady.input, steady.output)
        ends = asked.limits | {
            n: pair for n, pair in asked.keep.items() if n not in asked.setpoints
        }
        shares = [
            (value - ends[c.name][0]) / np.ptp(ends[c.name])
            for c, value in zip(model.inputs + model.outputs, values, strict=True)
            if c.name in ends
        ]
        return float(min(*shares, 1 - max(shares))) if steady.exact else -np.inf

    def _centre(self) -> Floats:
        """The middle of the setpoints or, if that is out of reach, the best of a sample."""
        centre = middle(self._asked)
        if self._spare(centre) > 2 * _SPARE:
            return centre
        offsets = np.random.default_rng(0).uniform(-0.45, 0.45, (60, len(centre)))
        return max(centre + offsets * self._spans, key=self._spare)  # type: ignore[no-any-return]

    def _furthest(self, index: int, end: float) -> float:
        """Towards `end`, as far as the drives can hold this output with the others held."""
        near, far, value = float(self.centre[index]), end, end
        for _ in range(8):
            if self._spare(self._with(index, value)) >= _SPARE:
                near = value
            else:
                far = value
            if near == end:
                break
            value = (near + far) / 2
        return near

    def _with(self, index: int, value: float) -> Floats:
        return np.where(np.arange(len(self.centre)) == index, value, self.centre)

    def _moves(self, index: int, name: str, at_ends: bool) -> Iterator[tuple[float, float]]:
        """The checked step, the full move, and perhaps steps at the ends; there and back."""
        (low, high), half = self.reach[index], self._asked.step[name] / 2
        small = max(low, self.centre[index] - half), min(high, self.centre[index] + half)
        near = min(half, (high - low) / 2)
        ends = [(low, low + near), (high - near, high)] * at_ends
        for start, target in (small, (low, high), *ends):
            yield from ((start, target), (target, start))

    def outcome(self, start: Callable[[], Kernel], at_ends: bool = False) -> Outcome:
        found = Outcome()
        for index, name in enumerate(self._asked.setpoints):
            moves = self._moves(index, name, at_ends)
            steps = [self._step(start(), found, index, *ends) for ends in moves]
            if found.failure:
                break
            found.steps[name] = replace(steps[0], back=steps[1].settling)
            found.full_moves[name] = replace(steps[2], back=steps[3].settling)
            for end in accepted(self._model, self._asked, name) * bool(self._kept):
                loop = Simulation(start(), self._model, self._asked, self.centre)
                ticks = 2 * self.stretch + round(2 * (steps[2].settling or 0) / self._model.period)
                y = loop.run(ticks, self._with(index, end))[1]
                found.beyond = max(found.beyond, self._beyond(y))
        return found

    def _step(self, kernel: Kernel, found: Outcome, index: int, start: float, end: float) -> Step:
        model, name = self._model, list(self._asked.setpoints)[index]
        loop = Simulation(kernel, model, self._asked, self._with(index, start))
        loop.run(STARTING, self._with(index, start))
        wanted, runs, size = self._with(index, end), [], abs(end - start) / self._spans[index]
        for _ in range(_MOST_STRETCHES * (not found.failure)):
            runs.append(loop.run(self.stretch, wanted))
            errors = (runs[-1][1][:, self._outputs] - wanted) / self._spans / size
            if loop.fault or abs(errors).max() < BAND / 4:
                break
        else:
            found.failure = found.failure or f"{name} does not settle from {start:.4g} to {end:.4g}"
        if loop.fault:
            found.failure = f"a step of {name} ends in the fault {faults.NAMES[loop.fault]!r}"
        if found.failure:
            return Step(start, end, None, 0.0, 0.0)
        u, y = map(np.vstack, zip(*runs, strict=True))
        if ((y < self._rooms[:, 0]) | (y > self._rooms[:, 1])).any():
            found.failure = f"a step of {name} takes a sensor past its limits"
        errors = (y[:, self._outputs] - wanted) / self._spans / size
        own, others = errors[:, index] * np.sign(end - start), abs(np.delete(errors, index, axis=1))
        ticks = settling_ticks(own + 1) or 1.0
        area = abs(own).sum() + others.sum()
        # A narrower band than the promised one, so that a slightly different plant keeps to that.
        area += (settling_ticks(own + 1, BAND / 2) or 1.0) / 2
        area *= 1 + _OVERSHOOT * max(0.0, own.max() - self._asked.overshoot / 100)
        coupling = others.max(initial=0)
        area *= (1 + _COUPLING * coupling) * (1 + coupling / _UNSEEN) ** 0.03
        area *= 1 + _EFFORT * (abs(np.diff(u, axis=0)) / self._drive_spans).sum()
        found.costs.setdefault(name, np.zeros(2))[int(end > start)] += np.log(area) / 2
        found.beyond = max(found.beyond, self._beyond(y))
        percents = 100 * max(0.0, float(own.max())), 100 * float(others.max(initial=0))
        return Step(float(start), float(end), float(ticks * model.period), *percents)

    def _beyond(self, y: Floats) -> float:
        past = [
            max(y[:, i].max() - high, low - y[:, i].min()) / (high - low)
            for i, (low, high) in self._kept.items()
        ]
        return float(max([0.0, *past]))

    def winding_down(self, start: Callable[[], Kernel], found: Outcome) -> int:
        """Ticks enough for the drives to go off, at any moment of a full move; 0 if they cannot."""
        model, asked, longest = self._model, self._asked, 0
        driven = [not channel.disturbance for channel in model.inputs]
        off = np.clip(0, *np.transpose(list(asked.limits.values())))
        near = 1e-3 * np.ptp(list(asked.limits.values()), axis=1)
        for index, move in enumerate(found.full_moves.values()):
            ticks = round((move.settling or 0) / model.period) + self.stretch
            for way, share in product((1, -1), np.linspace(0.1, 1, 10)):
                first, last = (self._with(index, end) for end in (move.start, move.target)[::way])
                loop = Simulation(kernel := start(), model, asked, first)
                loop.run(round(share * ticks), last)
                kernel["ending"] = 1
                on = (abs(loop.run(4 * ticks, last)[0][:, driven] - off) > near).any(axis=1)
                if on[-1:].all():
                    return 0
                longest = max(longest, int(np.flatnonzero(on).max(initial=0)))
        return round(_HEAVIER * longest)

    def after_knock(self, kernel: Kernel) -> str:
        """Why the law fails to recover from a pulse at the drives, if it does."""
        model = self._model
        loop = Simulation(kernel, model, self._asked, self.centre)
        pulse = [_KNOCK * np.ptp(self._asked.limits.get(c.name, 0)) for c in model.inputs]
        loop.run(3, self.centre, pulse)
        for _ in range(_MOST_STRETCHES):
            y = loop.run(self.stretch, self.centre)[1][:, self._outputs]
            if not loop.fault and (abs(y - self.centre) < 1e-3 * self._spans).all():
                return ""
        return "the loop does not recover from a knock"

    def under_load(self, kernel: Kernel, noise: Floats) -> str:
        """Why the law fails against a load, the disturbances and noise, if it does."""
        model, asked = self._model, self._asked
        loop = Simulation(kernel, model, asked, self.centre)
        loads = [
            _LOAD * np.ptp(asked.limits[c.name]) if c.name in asked.limits else np.ptp(ends) / 20
            for c, ends in zip(model.inputs, model.input_ranges, strict=True)
        ]
        random, ticks = np.random.default_rng(0), 4 * self.stretch
        for share in np.minimum(np.arange(1, _MOST_STRETCHES + 1) / 3, 1):
            shaking = random.normal(size=(ticks, len(noise))) * noise
            y = loop.run(ticks, self.centre, share * np.array(loads), shaking)[1][:, self._outputs]
            if loop.fault:
                return f"a small load ends in the fault {faults.NAMES[loop.fault]!r}"
            allowed = 1e-3 * self._spans + noise[self._outputs]
            if share == 1 and (abs(y.mean(axis=0) - self.centre) < allowed).all():
                return ""
        return "a small load leaves an offset"
