"""Feedback-error learning: whatever the feedback has to add in a move, the feedforward lacked.

Two bounded gains scale the feedforward's part for inertia and its part for losses. A heavier load
moves the first, and a weaker supply both. The feedback loop is never touched, so its margins hold.
"""

from dataclasses import dataclass

from plantfit.blocks.affine import Affine, Expression, Signal, affine
from plantfit.control.ports import Ports
from plantfit.models.tree import Split

_BOUNDS = (-0.6, 2.0)
_FULL_SPEED_FROM = 0.02
_SATURATED_BY = 0.005
_RATE = 2.0


@dataclass(frozen=True)
class Pace:
    """The drive's span, the slower of the response and the feedback (a tick), and the lag."""

    drive: float
    rate: float
    lag: int


class Adaptation:
    def __init__(self, ports: Ports, pace: Pace) -> None:
        self._ports, self._program, self._pace = ports, ports.program, pace
        self._inertia = self._program.port("inertia gain", *_BOUNDS)
        self._losses = self._program.port("losses gain", *_BOUNDS)
        self._lightness = self._program.signal("lightness", 0.25, 3.0, initial=1.0)

    def felt(self, cut: Expression) -> Signal:
        """The push that the model loses with this much of the drive: less, if it is heavier."""
        program, lightness = self._program, self._lightness
        # Newton's iteration keeps lightness at 1 / (1 + gain) without a division.
        surplus = program.product("surplus", lightness, self._inertia)
        program.set({lightness: lightness + (1 - lightness - surplus) * 0.3})
        return program.product("felt cut", lightness, program.let("whole cut", cut))

    def extra(self, inertial: Affine, losses: Affine, steady: bool) -> Affine:
        """What to add to the feedforward. With `steady`, `losses` is the change of a hold."""
        program, most = self._program, 2 * self._pace.drive
        self._parts = [
            program.let("inertial", inertial),
            program.let("losses", losses, (-most, most)),
        ]
        added: Expression = program.product("more losses", self._losses, self._parts[1])
        if steady:
            # Summing the changes keeps a new gain from moving the drive at rest.
            total = program.signal("more hold", -most, most)
            recent = program.signal("recent hold", -most, most)
            program.set({total: total + added, recent: self._faded(recent) + self._parts[1]})
            added, self._parts[1] = total, recent
        return program.product("more inertial", self._inertia, self._parts[0]) + added

    def learn(self, effort: Affine, integral: Signal, cut: Affine) -> None:
        """Move each gain with the feedback's recent change, signed by that gain's part."""
        program, pace = self._program, self._pace
        usual = program.signal("usual effort", integral.low, integral.high)
        surprise = program.let("surprise", effort - usual, (-pace.drive / 4, pace.drive / 4))
        calm = program.signal("ticks since saturation", 0, 2 * (pace.lag + 1 / pace.rate))
        edge = _FULL_SPEED_FROM * pace.drive
        rows = {usual: usual + surprise * (pace.rate / 4)}
        for gain, part in zip((self._inertia, self._losses), self._parts, strict=True):
            sign = program.let(f"{part.name} sign", part / edge, (-1.0, 1.0))
            lesson = program.product("lesson", program.delay("late sign", sign, pace.lag), surprise)
            rows[gain] = gain + lesson * (_RATE * pace.rate / pace.drive)
        waiting = {usual: affine(effort), calm: calm + 1}
        free = Split(calm, pace.lag + 1.5, 0.0, waiting, rows)
        least, stuck = _SATURATED_BY * pace.drive, {calm: 0.0}
        program.set(Split(cut, -least, 0.0, stuck, Split(cut, least, 0.0, free, stuck)))

    def _faded(self, signal: Signal) -> Affine:
        return signal * (1 - self._pace.rate / 4)
