"""From a model of several channels to a checked controller: simulation chooses among the laws."""

import math
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from typing import Any, Protocol

import numpy as np

from plantfit.arrays import Floats
from plantfit.blocks.program import Program
from plantfit.control.compiled_loop import Kernel
from plantfit.control.metrics import settling_ticks
from plantfit.control.multivariable.controller import MultivariableController
from plantfit.control.multivariable.feedback import Feedback, Search, kept_states
from plantfit.control.multivariable.gains import Motion, Regulator, regulator
from plantfit.control.multivariable.law import Builder, Law
from plantfit.control.multivariable.lookahead import Lookahead, bounds
from plantfit.control.multivariable.plant import averaged, linearised
from plantfit.control.multivariable.specification import Specification, specified
from plantfit.control.multivariable.verification import Outcome, Verifier
from plantfit.errors import DesignError, TableError
from plantfit.models.model import Model
from plantfit.units import time_text

_LONGEST_RESPONSE = 20_000  # Ticks
_PACES = 1.0, 2.5, 6.0, 0.4, 0.15  # Of the reference models, beside their loops' own
# The gains in cost for which a dearer law is taken, and a gentler one
_WORTHWHILE, _MUCH = 0.03, 0.1
_GENTLER, _FIRMER = 5.0, 20.0
_UNEVEN = 100.0  # A ratio of weights
_LEAD = 5.0  # The most that a reference model's rate may be of the feedback's bandwidth
_LATE_BY = 1.1
# Whether on the mean slopes, and whether with bends; the second group only if the first fails
_POLYTOPIC = [[(True, False), (False, False), (True, True)], [(False, True)]]
_TICK_SHARE = 0.4  # Of the period, for the law in machine code


class Compiled(Protocol):
    def start(self) -> Kernel: ...


Compile = Callable[[Program, bool], tuple[Compiled, float]]
"""From a program and whether to be precise, to its table and that's seconds a tick."""


@dataclass(frozen=True)
class _Choice:
    feedback: Feedback
    references: Floats
    knees: Floats
    lookahead: Lookahead
    verifier: Verifier


@dataclass(frozen=True)
class _Candidate:
    choice: _Choice
    law: Law
    outcome: Outcome

    @property
    def cost(self) -> float:
        return self.outcome.cost


def design_multivariable(
    model: Model, compile: Compile, caution: float = 1.0, **options: Any
) -> MultivariableController:
    """The options are those of `specified`. A `caution` above one asks for wider margins."""
    asked, found, refusals = specified(model, **options), [], []
    # The law carries on past the data, so the model must as well.
    model = replace(model, state_limits=None)
    for kinds in [[(False, False)]] if model.linear else _POLYTOPIC:
        for mean, follows in kinds:
            try:
                found.append(Designer(model, asked, compile, mean, follows).best(caution))
            except DesignError as refusal:
                refusals.append(refusal)
        if found:
            return min(found, key=lambda each: each[0])[1]
    raise refusals[-1]


class Designer:
    """The gains are made for the model's `mean` slopes, or for those in the middle.

    If the law `follows` the operating point, it makes up for the rest of the model at each tick.
    """

    def __init__(
        self, model: Model, asked: Specification, compile: Compile, mean: bool, follows: bool
    ) -> None:
        self._model, self._asked, self._compile = model, asked, compile
        self._basis = averaged(model, asked) if mean and not follows else model
        plant = linearised(model, asked, mean)
        self._plant = plant = plant if follows else replace(plant, bends=())
        self._kept = kept_states(model, asked)
        drives, names = list(plant.drives), [channel.name for channel in model.outputs]
        origins, scales = plant.input_origin[drives, None], plant.input_scale[drives, None]
        self._limits = (np.array(list(asked.limits.values())) - origins) / scales
        self._rates = {
            j: asked.rate_limit[name] * model.period / float(scales[j, 0])
            for j, name in enumerate(asked.limits)
            if name in asked.rate_limit
        }
        self._keep = {
            i: (np.array(asked.keep[name]) - plant.origin[i]) / plant.scale[i]
            for i, name in enumerate(names)
            if name in asked.keep
        }

    def best(self, caution: float) -> tuple[float, MultivariableController]:
        """Its cost, and the controller."""
        search = Search(self._basis, self._asked, self._plant, caution)
        feedback = search.best()
        best = self._shaped(feedback)
        # The search sees only loads. A firmer regulator may meet them as well and step sooner, and
        # an even one does not give one output up for another.
        weights = feedback.weights
        others = [weights * _FIRMER] * (not self._is_held_back(best))
        if weights.max() > _UNEVEN * weights.min():
            others.append(np.full_like(weights, np.exp(np.log(weights).mean())))
        for other in others:
            with suppress(DesignError):
                found = search.best(other)
                lost = max(0.0, found.cost - feedback.cost)
                if lost < 3 * _MUCH or best.outcome.failure:
                    tried = self._shaped(found)
                    best = tried if tried.cost + lost < best.cost - _WORTHWHILE else best
        # A gentler regulator rejects loads less well, but asks less of the bounds.
        for step in range(1, 5):
            sound = not (best.outcome.failure or best.outcome.penalty)
            tried = self._shaped(search.best(feedback.weights / _GENTLER**step))
            if tried.cost < best.cost - _MUCH:
                best = tried
            elif sound:
                break
        return self._finished(self._inside_bounds(self._looking_ahead(self._polished(best))))

    def _is_held_back(self, best: _Candidate) -> bool:
        """Whether the bounds, more than the regulator, set how soon each output's step settles."""
        ticks = best.choice.verifier.stretch * self._model.period
        steps = best.outcome.steps.values()
        return all((step.settling or 0) > _LATE_BY * ticks for step in steps)

    def _references(self, weights: Floats, quickest: float) -> tuple[Floats, int]:
        """Each reference model, and the ticks in which the slowest loop settles.

        By default a reference model is about as quick as its loop without one.
        """
        asked, count = self._asked, len(weights)
        decay = math.log(max(asked.overshoot, 1e-30) / 100)
        damping = 1.0 if not asked.overshoot else -decay / math.hypot(math.pi, decay)
        references = np.tile([1.0, damping], (count, 1))
        for index, name in enumerate(asked.setpoints):
            rising = self._response(weights, references, index) > 0.9
            references[index, 0] = min(1.0, quickest, 3 / (1 + rising.argmax()))
            if name in asked.settling:
                wanted = asked.settling[name] / self._model.period
                references[index, 0] = min(1.0, 6 / wanted)
                for _ in range(5):
                    ratio = self._settling(weights, references, index) / wanted
                    references[index, 0] = min(1.0, references[index, 0] * ratio * 1.005)
        slowest = max(self._settling(weights, references, index) for index in range(count))
        return references, max(20, round(slowest))

    def _regulator(self, weights: Floats, references: Floats) -> tuple[Motion, Regulator]:
        motion = Motion(self._plant, references.tolist())
        return motion, regulator(self._plant, motion, weights, self._kept)

    def _response(self, weights: Floats, references: Floats, index: int) -> Floats:
        """An output's answer to a small step of its setpoint, until it has settled."""
        motion, regulated = self._regulator(weights, references)
        step = motion.transition + motion.input_matrix @ regulated.gain
        states = np.eye(len(step))[:, [motion.at.setpoints[index]]]
        while True:
            states, step = np.hstack([states, step @ states]), step @ step
            y: Floats = motion.reading[self._plant.outputs[index]] @ states
            if abs(y[len(y) // 2 :] - 1).max() < 0.01 or len(y) > _LONGEST_RESPONSE:
                return y

    def _settling(self, weights: Floats, references: Floats, index: int) -> float:
        return settling_ticks(self._response(weights, references, index)) or _LONGEST_RESPONSE

    def _lookaheads(self, stretch: int, unhelped: tuple[int, ...]) -> Iterator[list[Lookahead]]:
        """Groups of about equal cost, the cheapest first."""
        horizons = stretch // 4, stretch // 2, 3 * stretch // 2
        for windows, sweeps in ((1, 1), (4, 4)):
            for drives in (0, windows)[not self._keep :]:
                yield [
                    Lookahead(horizon, drives, windows, sweeps, 0.0, unhelped)
                    for horizon in horizons
                ]

    def _shaped(self, feedback: Feedback) -> _Candidate:
        """The knees and the reference models that do best with this feedback."""
        references, stretch = self._references(feedback.weights, self._quickest(feedback))
        spans = np.outer(self._plant.scale[list(self._plant.outputs)], [2, 2])
        verifier = Verifier(self._model, self._asked, stretch)
        first = Lookahead(stretch // 2, 0, 1)
        choice = _Choice(feedback, references, spans, first, verifier)
        choice = self._scanned(choice, "knees", [2 * spans / 3.0**k for k in range(9)], 0.005)
        choice = self._paced(choice, _PACES, _WORTHWHILE)
        if len(spans) == len(self._limits) > 1:
            choice = self._least_coupled(self._tried(choice)).choice
        best = self._tried(choice)
        return self._looking_ahead(best) if best.outcome.penalty else best

    def _polished(self, best: _Candidate) -> _Candidate:
        """The same scans, in finer steps."""
        choice = self._paced(best.choice, (1.0, 1.25, 1.6), _WORTHWHILE / 3)
        if (choice.knees < 2 * self._plant.scale[list(self._plant.outputs), None]).any():
            for ratio in 1.44, 1.13, 1.04:
                finer = [choice.knees * ratio**k for k in (1, 0, -1)]
                choice = self._scanned(choice, "knees", finer, 0.001)
        return min(best, self._tried(choice), key=lambda candidate: candidate.cost)

    def _quickest(self, feedback: Feedback) -> float:
        """Where the model is wrong, a response far quicker than the feedback would leave a tail."""
        return min(3.0, _LEAD * feedback.margins.bandwidth * self._model.period)

    def _paced(self, choice: _Choice, paces: Sequence[float], bonus: float) -> _Choice:
        free = [name not in self._asked.settling for name in self._asked.setpoints]
        rates = np.outer(paces, choice.references[free, 0]).clip(
            max=self._quickest(choice.feedback)
        )
        values = [choice.references.copy() for _ in paces]
        for each, rate in zip(values, rates, strict=True):
            each[free, 0] = rate
        return self._scanned(choice, "references", values, bonus)

    def _least_coupled(self, best: _Candidate) -> _Candidate:
        """With no drive to spare, making up for one may only disturb the other outputs."""
        for drive in range(len(self._limits)):
            ahead = best.choice.lookahead
            ahead = replace(ahead, unhelped=(*ahead.unhelped, drive))
            tried = self._tried(replace(best.choice, lookahead=ahead))
            best = tried if tried.cost < best.cost - _WORTHWHILE / 10 else best
        return best

    def _looking_ahead(self, best: _Candidate) -> _Candidate:
        for group in self._lookaheads(best.choice.verifier.stretch, best.choice.lookahead.unhelped):
            tried = [self._tried(replace(best.choice, lookahead=ahead)) for ahead in group]
            cheapest = min(tried, key=lambda candidate: candidate.cost)
            best = cheapest if cheapest.cost < best.cost - _WORTHWHILE else best
        return best

    def _scanned(self, choice: _Choice, key: str, values: list[Any], bonus: float) -> _Choice:
        """Each output takes its row from the value that suits its own moves best; a knee, each way.

        The values grow ever calmer, and each must gain `bonus` on the one before it.
        """
        costs, tried = [], {}
        for value in values:
            if (same := value.tobytes()) not in tried:
                tried[same] = self._tried(replace(choice, **{key: value})).outcome
            one = tried[same]
            own = np.full(value.shape, math.inf) if one.failure else np.array([*one.costs.values()])
            costs.append((own if key == "knees" else own.mean(axis=1, keepdims=True)) + one.penalty)
            calm = all(step.overshoot < 1 for step in one.full_moves.values())
            if calm and not one.failure and (costs[-1] > np.min(costs, axis=0) + _MUCH / 2).all():
                break
        chosen = np.argmin([cost + bonus * k for k, cost in enumerate(costs)], axis=0)
        rows: Any = np.take_along_axis(np.array(values), chosen[None], axis=0)[0]
        return replace(choice, **{key: rows})

    def _tried(self, choice: _Choice) -> _Candidate:
        plant, feedback, ahead = self._plant, choice.feedback, choice.lookahead
        motion, regulated = self._regulator(feedback.weights, choice.references)
        held = bounds(plant, motion, regulated, self._limits, self._rates, self._keep, ahead)
        law = Law(plant, choice.references, choice.knees, regulated.gain, feedback.observer, held)
        try:
            table, seconds = self._compile(Builder(self._model, self._asked, law).build(), False)
        except TableError as error:
            return _Candidate(choice, law, Outcome(failure=str(error)))
        outcome = choice.verifier.outcome(table.start)
        outcome.failure = outcome.failure or choice.verifier.after_knock(table.start())
        if (ahead.sensor_windows > 1 or plant.bends) and seconds > _TICK_SHARE * self._model.period:
            outcome.failure = "the law takes too long for this period"
        return _Candidate(choice, law, outcome)

    def _inside_bounds(self, best: _Candidate) -> _Candidate:
        """Draw the bounds in by as much as the look-ahead lets a sensor pass them."""
        for _ in range(4):
            if best.outcome.failure or not best.outcome.penalty:
                break
            ahead = best.choice.lookahead
            ahead = replace(ahead, margin=ahead.margin + best.outcome.beyond)
            best = self._tried(replace(best.choice, lookahead=ahead))
        return best

    def _with_ending(self, best: _Candidate) -> Law:
        """A motor that is let go at speed brakes with far more current than it ran on."""
        if not (self._kept and len(best.law.bounds.prompt)):
            return best.law
        program = Builder(self._model, self._asked, replace(best.law, winding_down=1)).build()
        table = self._compile(program, False)[0]
        ticks = best.choice.verifier.winding_down(table.start, best.outcome)
        return replace(best.law, winding_down=ticks)

    def _finished(self, best: _Candidate) -> tuple[float, MultivariableController]:
        asked, plant, feedback = self._asked, self._plant, best.choice.feedback
        outcome, verifier = best.outcome, best.choice.verifier
        if not outcome.failure and outcome.penalty:
            outcome.failure = "a full move passes a `keep` bound"
        for name, step in outcome.steps.items():
            if (step.settling or 0) > _LATE_BY * asked.settling.get(name, math.inf):
                raise DesignError(
                    f"The specification is out of reach: on a step from {step.start:.4g} to "
                    f"{step.target:.4g}, {name} settles in {time_text(step.settling or 0)}. Ask "
                    "for that, or for a smaller step."
                )
        settling = {name: step.settling or 0.0 for name, step in outcome.steps.items()}
        controller = MultivariableController(
            self._model,
            replace(asked, settling=settling | asked.settling),
            best.law if outcome.failure else self._with_ending(best),
            tuple(feedback.weights.tolist()),
            best.choice.lookahead,
            feedback.margins,
            dict(zip(asked.limits, feedback.drive_noise.tolist(), strict=True)),
            outcome.steps,
            outcome.full_moves,
            dict(zip(asked.setpoints, verifier.centre.tolist(), strict=True)),
        )
        failure = outcome.failure
        for precise in (False, True) * (not failure):
            table, _ = self._compile(controller.program(guarded=True), precise)
            outcome = verifier.outcome(table.start, at_ends=not self._model.linear)
            noise = plant.noise * plant.scale
            if not (failure := outcome.failure or verifier.under_load(table.start(), noise)):
                cost = outcome.cost + _WORTHWHILE * bool(plant.bends)
                return cost, replace(controller, precise=precise)
        raise DesignError(
            f"No design suits this model: {failure}. Try narrower setpoints or wider limits, or "
            "record more round the outputs at which the plant is to work."
        )
