"""Guards that need no model, as steps of a program: a rig's limits, and a drive without response.

Each ends the run by taking a signal out of its range. docs/safety.md describes them.
"""

from typing import Any

from plantfit.blocks.affine import Expression, Signal
from plantfit.blocks.excitations import Excitation
from plantfit.blocks.program import Program, switch
from plantfit.rigs.rig import Rig
from plantfit.units import seconds
from plantfit_wire import faults

_FULL = 0.9  # Share of the drive at which a level must rise
_MOVING = 0.5  # Share of the drive at which a shaft must turn
_SMALL = 0.1  # Share of the drive whose effect may go unseen
_RESPONSE_SECONDS = {"heater": 60.0, "motor": 1.0}
_HOLDS = 10  # Of a test signal, at full swing, that a plant may leave unanswered
_LEAST_HOLD = 10  # Ticks
_WINDOWS = 6  # In a response time, over each of which a heater's rise is taken


class Guards:
    """`drive` must still hold the last tick's value."""

    def __init__(self, program: Program, rig: Rig, reading: Signal, drive: Signal) -> None:
        self._program, self._rig, self._reading, self._drive = program, rig, reading, drive
        self._first: dict[Signal, Expression] = {}
        kind = "heater" if rig.is_heater else "other" if rig.motion == "level" else "motor"
        time = rig.limits.response_time or _RESPONSE_SECONDS.get(kind)
        self._response_time = None if time is None else max(seconds(time), 3 * program.period)
        self._grain = rig.resolution(program.period)
        usual = 1.0 if rig.is_heater else self._grain * (20 if rig.motion == "level" else 2.5)
        self._change = rig.limits.response_change or usual
        self._full = max(abs(end - rig.drive.safe_value) for end in rig.drive.limits)

    def add(
        self,
        modelled: bool,
        signal: Excitation | None,
        driven: bool = True,
        alone: bool = True,
        fed_back: bool = False,
    ) -> None:
        """A `modelled` table brings better guards of its own. `signal` is a test signal.

        A sensor that is not `driven`, such as one on a disturbance, need not answer the drive.
        Unless the drive acts `alone`, another input may stop a heater's rise dead.
        A drive that is `fed_back` may fall in order to hold the reading still.
        """
        program, rig, limits = self._program, self._rig, self._rig.limits
        if (limits.min, limits.max) != (None, None):
            program.let("allowed", self._reading, rig.allowed(program.period), faults.LIMIT)
        start = len(program.steps)
        self._limit_speed()
        if driven and self._response_time and (limits.response_time or not modelled):
            self._require_response(self._response_time)
        if driven and alone and self._response_time and rig.is_heater and not modelled:
            self._forbid_dead_stop(self._response_time)
        if driven and signal:
            self._require_following(signal, fed_back)
        if self._first:
            program.at_start(self._first)
            program.steps.insert(start, program.steps.pop())

    def _memory(self, name: str) -> Signal:
        """A signal that starts at the first reading."""
        signal = self._program.signal(name, self._reading.low, self._reading.high)
        self._first[signal] = self._reading
        return signal

    def _beyond(self, moved: Expression, still: Any, otherwise: Any) -> Any:
        inner = switch(moved, -self._change, otherwise, still)
        return switch(moved, self._change, inner, otherwise)

    def _limit_speed(self) -> None:
        program, reading, most = self._program, self._reading, self._rig.limits.max_speed
        if most is None:
            return
        if self._rig.motion == "speed":
            program.let("speed", reading, (-most, most), faults.SPEED)
            return
        # Filtered no more than it takes to keep the sensor's steps under a tenth of the limit.
        grain = self._grain * (8 if self._rig.motion == "level" else 1)
        share = min(1.0, 0.1 * most * program.period / grain)
        lag = self._memory("lagging reading")
        program.let(
            "speed", (reading - lag) * (share / program.period), (-most, most), faults.SPEED
        )
        program.set({lag: lag + share * (reading - lag)})

    def _require_response(self, limit: float) -> None:
        """A large drive must raise a level, or turn a shaft, in time."""
        rig, program, reading, change = self._rig, self._program, self._reading, self._change
        waited = program.signal("time without response", 0, limit, fault=faults.NO_RESPONSE)
        waiting: dict[Signal, Expression] = {waited: waited + program.period}
        moved: Expression
        if rig.motion == "speed" and rig.limits.response_change:
            moved, afresh = reading, {waited: 0.0}
        elif rig.motion == "speed":
            # Counts add up, so an encoder that only toggles is seen to stand still.
            moved = program.signal("counts", -2 * change, 2 * change)
            waiting[moved], afresh = moved + reading, {waited: 0.0, moved: 0.0}
        else:
            anchor = self._memory("anchor")
            moved, afresh = reading - anchor, {waited: 0.0, anchor: reading}  # type: ignore[dict-item]
        up = down = self._beyond(moved, waiting, afresh)
        share, idle = _MOVING, {waited: 0.0}
        if rig.motion == "level":
            # The anchor stays while the drive is full, so a sensor that falls off is caught too.
            up = switch(moved, change, waiting, {waited: 0.0})
            down = switch(moved, -change, {waited: 0.0}, waiting)
            share, idle = _FULL, afresh
        (low, high), rest = rig.drive.limits, rig.drive.safe_value
        tree: Any = idle
        if low < rest:
            tree = switch(self._drive, rest + share * (low - rest), down, tree)
        if high > rest:
            tree = switch(self._drive, rest + share * (high - rest), tree, up)
        program.set(tree)

    def _forbid_dead_stop(self, limit: float) -> None:
        """A heater's rise fades while its power holds. One that stops dead is a failed sensor."""
        program, reading, drive = self._program, self._reading, self._drive
        window, outputs = max(limit / _WINDOWS, program.period), reading.high - reading.low
        clock, anchor = program.signal("clock", 0, 2 * window), self._memory("window's start")
        expected = program.signal("expected rise", 0, outputs)
        peak = program.signal("recent peak drive", drive.low, drive.high, drive.low)
        stopped = program.signal("stopped dead", 0, 1, fault=faults.NO_RESPONSE)
        rise, anew = reading - anchor, {clock: 0.0, anchor: reading}
        rows = {expected: expected / 2, **anew}, {expected: rise, **anew}
        judged: Any = switch(rise - expected / 2, 0.0, *rows)
        judged = switch(rise - expected / 6, -self._change / 4, {stopped: 2.0}, judged)
        judged = switch(expected, self._change / 2, {expected: rise, **anew}, judged)
        holding = switch(
            clock, window - program.period / 2, {clock: clock + program.period}, judged
        )
        # No steady warming is expected while the power is off, rising or recently reduced.
        slack, relaxed = self._full / 100, {expected: 0.0, **anew}
        # Behind a dead time a cut stops the rise later, when the power may be back.
        uncut = program.signal("time since a cut", 0, limit, limit)
        holding = switch(uncut, limit - program.period / 2, relaxed, holding)
        holding = switch(drive - peak, slack / 10, holding, relaxed)
        program.set(switch(drive - peak, -slack, {uncut: 0.0}, {uncut: uncut + program.period}))
        program.set(
            switch(drive, self._rig.drive.safe_value + _SMALL * self._full, relaxed, holding)
        )
        fading = {peak: peak + (drive - peak) * (program.period / limit)}
        program.set(switch(drive - peak, 0.0, fading, {peak: drive}))

    def _require_following(self, signal: Excitation, fed_back: bool) -> None:
        """Sum the drive's distance from where it was when the reading last moved.

        Only a heater must answer from the start: others may have a dead band or a stop to leave.
        """
        program, drives, period = self._program, self._rig.drive, self._program.period
        heater, hold = self._rig.is_heater, max(signal.hold, _LEAST_HOLD) * period
        limit, swing, small = self._response_time or 0.0, self._full, _SMALL / 2
        if not heater:
            # The plant's time constant is unknown, so the test signal's timing stands in for it.
            limit = max(limit, _HOLDS * hold, signal.samples * period / _HOLDS)
            swing, small = max((signal.span[1] - signal.span[0]) / 2, swing / 5), 3 * _SMALL
        spent = program.signal("drive without response", 0, 2 * limit)
        ends = min(drives.limits[0], drives.safe_value), max(drives.limits[1], drives.safe_value)
        slow, then = (program.signal(name, *ends, drives.safe_value) for name in ("slow", "then"))
        anchor, seen = self._memory("last moved"), program.signal("response seen", 0, 1)
        program.set({slow: slow + (self._drive - slow) * (period / hold)})
        apart = (slow - then) / swing
        up, down = ({spent: spent + (apart * sign - small) * period} for sign in (1, -1))
        energy = (self._drive - drives.safe_value) / self._full
        at_first = {spent: spent + energy * period} if heater else {}
        still = switch(seen, 0.5, at_first, switch(apart, 0.0, {} if fed_back else down, up))
        moved = {spent: 0.0, anchor: self._reading, then: slow, seen: 1.0}
        program.set(self._beyond(self._reading - anchor, still, moved))
        program.let("unanswered", spent, (0, limit), faults.NO_RESPONSE)
