"""Guards that watch the plant through its model, as the first steps of a control program.

They read only the ports, so they suit any law, and saturation does not blind them. Each ends the
run by taking a signal out of its range. docs/safety.md explains what they tell apart.
"""

from typing import Any

import numpy as np

from plantfit.blocks.affine import Affine, Expression, Signal
from plantfit.blocks.program import switch
from plantfit.control.designed import Design
from plantfit.control.guard_settings import GuardSettings, guard_settings
from plantfit.control.load_estimate import LOAD_CLAMP, LOAD_LIMIT, STAGES, LoadEstimate, Loop
from plantfit.control.ports import Ports
from plantfit.control.specification import span
from plantfit.control.stillness import Stillness
from plantfit_wire import faults

_PUSHING = 0.5  # Of the full drive
_SPIKE = 3  # Rounds for which a coarse sensor's step shows as a load
_JUMP_TICKS = 2  # A spike is over sooner.
_SWING = 0.5  # Of the drive's span
_SWINGS = 7
_SLOWEST_SWING = 25  # Radians of the feedback's bandwidth


def add_guards(ports: Ports, controller: Design) -> None:
    """Call it before any other step, while `ports.drive` is still the last tick's."""
    loop = Loop(
        ports.program, ports.measured, ports.drive, ports.dither, ports.started, ports.setpoint
    )
    guards = Guards(loop, guard_settings(controller, STAGES))
    guards.add()
    ports.probing = guards.unprobed, guards.probe
    if controller.model.output_limits is not None:
        ports.program.notes["limits"] = list(controller.model.output_limits)


def _one_of(trees: list[Any], index: Signal, first: int = 0) -> Any:
    if len(trees) == 1:
        return trees[0]
    half = len(trees) // 2
    below, above = _one_of(trees[:half], index, first), _one_of(trees[half:], index, first + half)
    return switch(index, first + half - 0.5, below, above)


class Guards:
    """Each guard gives its stages: trees of rows, to run in order once a round.

    The law sets `unprobed` to the drive that it wants, and applies that plus `probe`.
    """

    def __init__(self, ports: Loop, settings: GuardSettings) -> None:
        self._ports, self._settings, self._program = ports, settings, ports.program
        self._seen = LoadEstimate(ports, settings)
        self._stillness = Stillness(self._seen)
        self.unprobed, self.probe = self._stillness.unprobed, self._stillness.probe

    def add(self, load: Expression | None = None) -> None:
        """A law that estimates the `load` itself saves the guards an observer of their own."""
        seen = self._seen
        stages = seen.observed_load() if load is None else seen.given_load(load)
        self._forbid_jumps()
        stages += [*self._stillness.stages(), self.lost_control(), *self.ringing()]
        for tree in stages if seen.stage is None else [_one_of(stages, seen.stage)]:
            self._program.set(tree)
        self._program.notes["guarded"] = True

    def _forbid_jumps(self) -> None:
        """Each tick. A reading that the plant cannot have got to may be a spike, until it stays."""
        program, ports, jump = self._program, self._ports, self._settings.jump
        if jump is None:
            return
        last = program.signal("last plausible reading", *ports.outputs)
        count = program.signal("jumped", 0, _JUMP_TICKS - 0.5, fault=faults.SENSOR)
        jumped, plausible = {count: count + 1}, {last: ports.measured, count: 0.0}
        change = ports.measured - last
        judged = switch(change, jump, switch(change, -jump, jumped, plausible), jumped)
        program.set(switch(ports.started, 0.5, plausible, judged))

    def lost_control(self) -> Any:
        """The drive pushes hard, and the plant gives way as if it did not, or worse.

        Progress the right way counts against the load, since a model may overrate the drive.
        """
        program, settings, drive = self._program, self._settings, self._ports.drive
        full, curve = settings.full, settings.curve
        # A disturbance that skips the plant's lags, as a leak does, first shows as a huge load.
        spike = settings.answer_time * (0.1 if settings.thermal else 0.7)
        area = (LOAD_CLAMP - LOAD_LIMIT) * full * max(spike, settings.knock_time, _SPIKE)
        excess = program.signal("excess load", 0, 2 * area)
        tree: Any = {excess: excess * 0.5}
        for sign in filter(self._seen.can_push, (-1, 1)):
            weight = 0 if settings.thermal else LOAD_LIMIT / 2 * full / abs(settings.full_speed)
            more = (
                self._seen.load * sign - self._seen.load_limit - self._seen.progress(sign) * weight
            )
            tripped = program.signal(
                "lost control", more.bounds()[0] - full, area, fault=faults.MODEL_MISMATCH
            )
            rows = dict.fromkeys((excess, tripped), excess + more)
            edge = settings.rest + _PUSHING * (settings.drives[sign > 0] - settings.rest)
            edge = float(curve.inverse()(np.array(edge))) if curve else edge
            tree = switch(drive * sign, edge * sign, tree, rows)
        return tree

    def ringing(self) -> list[Any]:
        """Count the drive's large swings. Time and new commands take them off the count.

        The reading must swing too: a coarse sensor's steps only kick the drive.
        """
        program, ports, settings = self._program, self._ports, self._settings
        limits = settings.limits
        swing = _SWING * span(limits)
        count = program.signal("swings", 0, 2 * _SWINGS)
        extreme = program.signal("extreme drive", *limits)
        rising = program.signal("drive rising", 0, 1)
        tripped = program.signal("ringing", 0, _SWINGS, fault=faults.RINGING)
        crossed, high = program.signal("crossed", 0, 2), program.signal("reading high", 0, 1)
        rate = min(settings.bandwidth * settings.stride, 0.5)
        fading = {count: count - rate / _SLOWEST_SWING}

        def going(sign: int) -> Any:
            onward = {extreme: ports.drive, **fading}
            turn = {
                extreme: ports.drive,
                rising: float(sign < 0),
                count: count + crossed,
                tripped: count,
                crossed: 0.0,
            }
            ahead = (ports.drive - extreme) * sign
            return switch(ahead, 0.0, switch(ahead, -swing, turn, fading), onward)

        # In these units a change of one can swing the drive by about half of what counts.
        command: Affine = ports.setpoint * (2 / settings.largest_step) + ports.dither * (8 / swing)
        last = program.signal("last command", *command.bounds())
        same = {} if self._seen.stage is None else {self._seen.started: 1.0}
        changed, moved = {last: command, count: count - 3, **same}, command - last
        # Through a backlash, since a saturated loop may ring wholly on one side of its setpoint.
        middle, ripple = program.signal("middle reading", *ports.outputs), settings.ripple
        error = self._seen.reading - middle
        down, up = ({middle: self._seen.reading + way * ripple, **same} for way in (1, -1))
        below, above = (
            {**rows, crossed: crossed + 1, high: side} for rows, side in ((down, 0.0), (up, 1.0))
        )
        steady = switch(
            high,
            0.5,
            switch(error, ripple, switch(error, -ripple, down, same), above),
            switch(error, -ripple, below, switch(error, ripple, same, up)),
        )
        return [
            switch(rising, 0.5, going(-1), going(1)),
            switch(moved, -1.0, changed, switch(moved, 1.0, steady, changed)),
        ]
