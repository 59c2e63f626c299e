"""Learning what the feedforward lacks, from what the feedback adds and what it leaves undone.

Two bounded gains scale the feedforward's part for inertia and its part for losses. A heavier load
moves the first, and a weaker supply both. The feedback loop is never touched, so its margins hold.
"""

from collections.abc import Sequence

import numpy as np

from plantfit.blocks.affine import Affine, Expression, Signal, dot
from plantfit.blocks.program import Program
from plantfit.control.chains import Filter
from plantfit.control.feedback_rows import FeedbackRows
from plantfit.control.transfer import Transfer, coefficients
from plantfit.models.transfer import monic
from plantfit.models.tree import Split

_BOUNDS = (-0.6, 2.0)
_RATE = 4.0
_HOLD_RATE = 1.0
_FILTER_SPEED = 4.0
_FORGETTING = 0.25
# Shares of the drive's span
_FULL_SPEED_FROM = 0.02
_SATURATED_BY = 0.005


class Adaptation:
    """`drives` is the drive's span, and `rate` the response's speed in radians a tick.

    A plant that `holds` needs a drive that depends on where it stands; the others integrate.
    """

    def __init__(
        self, program: Program, plant: Transfer, drives: float, rate: float, holds: bool
    ) -> None:
        self._program, self._plant, self._drives, self._holds = program, plant, drives, holds
        self._rate = min(rate, 1 / (plant.lag + _FILTER_SPEED))
        self._inertia = program.port("inertia gain", *_BOUNDS)
        self._losses = program.port("losses gain", *_BOUNDS)
        self._parts: list[tuple[Signal, Signal, float]] = []

    def scaled_cut(self, cut: Expression) -> Signal:
        """The drive lost to saturation, as a virtual input: divided by the learnt inertia."""
        program = self._program
        # An iteration tracks 1 / (1 + gain), since the kernel has no division.
        reciprocal = program.signal("reciprocal", 0.0, 3.0, initial=1.0)
        surplus = program.product("surplus", reciprocal, self._inertia)
        program.set({reciprocal: reciprocal + (1 - reciprocal - surplus) * 0.3})
        self._cut = program.let("whole cut", cut)
        return program.product("scaled cut", reciprocal, self._cut)

    def extra(self, states: Sequence[Signal], virtual_input: Signal) -> Affine:
        """What to add to the feedforward."""
        program, gain, most = self._program, self._plant.numerator[0], 2 * self._drives
        terms, first = np.divide(self._plant.denominator, gain), 1 if self._holds else 2
        inertial = program.let("inertial", virtual_input + dot(terms[first:-1], states[first:]))
        added = program.product("more inertial", self._inertia, inertial).as_affine()
        self._parts.append((self._inertia, inertial, _RATE))
        if len(states) < first:
            return added
        speed = states[1].as_affine() if len(states) > 1 else virtual_input * gain
        losses = program.let("losses", speed * terms[first - 1], (-most, most))
        more = program.product("more losses", self._losses, losses)
        if not self._holds:
            self._parts.append((self._losses, losses, _RATE))
            return added + more
        # Here `losses` is the hold's change. Summing it keeps a new gain from moving a held drive.
        total, recent = (program.signal(name, -most, most) for name in ("more hold", "recent hold"))
        fading = recent * (_FORGETTING * self._rate)
        program.set({total: total + more, recent: recent + losses - fading})
        self._parts.append((self._losses, recent, _HOLD_RATE))
        return added + total

    def learn(self, feedback: FeedbackRows) -> None:
        """Move each gain with the recent change in the missing drive, signed by that gain's part.

        The missing drive is the feedback's effort plus the drive that would undo the error.
        """
        program, plant, drives, rate = self._program, self._plant, self._drives, self._rate
        poles = coefficients(monic([np.expm1(-_FILTER_SPEED * rate)] * plant.order))
        smoothed = Filter(program, "smoothed error", poles, feedback.error)
        undoing = np.multiply(plant.denominator, poles[0] / plant.numerator[0])
        within = (-4 * drives, 4 * drives)

        def late(name: str, value: Expression) -> Signal:
            """As late as the error shows it, through the plant's delay and that filter."""
            lagging = program.signal(f"lagging {name}", *within)
            program.set({lagging: lagging + (value - lagging) * (poles[0] / poles[1])})
            return program.delay(f"late {name}", lagging, plant.lag)

        effort = late("effort", feedback.effort)
        missing = program.let("missing", effort + smoothed.output(undoing.tolist()), within)
        program.set(smoothed.advance())
        usual = program.signal("usually missing", *within)
        surprise = program.let("surprise", missing - usual, (-drives / 2, drives / 2))
        rows = {}
        for gain, part, speed in self._parts:
            scaled = late(part.name, part) / (_FULL_SPEED_FROM * drives)
            sign = program.let("sign", scaled, (-1, 1))
            lesson = program.product("lesson", sign, surprise)
            rows[gain] = gain + lesson * (speed * rate / drives)
        # Friction holds a shaft at rest against any small drive, so a load shows only in motion.
        news = surprise if self._holds else program.product("news", sign, lesson)
        rows[usual] = usual + news * (_FORGETTING * rate)

        # Nothing is learnt in saturation, or until the filters have taken in the first tick.
        wait = plant.lag + 3 * poles[1] / poles[0]
        age = program.signal("age", 0, wait + 2)
        free = Split(age, wait, 0.0, {usual: missing, age: age + 1}, rows)
        cut, least = self._cut, _SATURATED_BY * drives
        program.set(Split(cut, -least, 0.0, {}, Split(cut, least, 0.0, free, {})))
