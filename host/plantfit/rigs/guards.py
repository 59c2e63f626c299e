"""A rig's limits, as steps of a program. Each ends the run by taking a signal out of its range."""

from typing import Any

from plantfit.blocks.affine import Expression, Signal
from plantfit.blocks.program import Program
from plantfit.models.tree import Split
from plantfit.rigs.rig import Rig
from plantfit.units import seconds
from plantfit_wire import faults

_FULL = 0.9  # Share of the drive at which a level must rise
_MOVING = 0.5  # Share of the drive at which a shaft must turn
_RESPONSE_SECONDS = {"heater": 60.0, "motor": 1.0}


class Guards:
    """The signals in `kept` carry over to the next table in a swap."""

    def __init__(self, program: Program, rig: Rig, reading: Signal) -> None:
        self._program, self._rig, self._reading = program, rig, reading
        self.kept: list[Signal] = []
        self._first: dict[Signal, Expression] = {}

    def _state(self, name: str, low: float, high: float, fault: int = 0) -> Signal:
        self.kept.append(self._program.signal(name, low, high, fault=fault))
        return self.kept[-1]

    def _memory(self, name: str) -> Signal:
        """A signal that starts at the first reading."""
        signal = self._state(name, self._reading.low, self._reading.high)
        self._first[signal] = self._reading
        return signal

    def add(self, drive: Signal, open_loop: bool) -> None:
        """`drive` must still hold the last tick's value."""
        program, limits = self._program, self._rig.limits
        if (limits.min, limits.max) != (None, None):
            program.let("allowed", self._reading, self._rig.allowed(program.period), faults.LIMIT)
        start = len(program.steps)
        self._add_speed_limit()
        self._add_response(drive, open_loop)
        if self._first:
            started = self._state("started", 0, 1)
            program.set(Split(started, 0.5, 0.0, {**self._first, started: 1.0}, {}))
            program.steps.insert(start, program.steps.pop())

    def _add_speed_limit(self) -> None:
        program, reading, most = self._program, self._reading, self._rig.limits.max_speed
        if most is None:
            return
        if self._rig.motion == "speed":
            program.let("speed", reading, (-most, most), faults.SPEED)
            return
        # Filtered no more than it takes to keep the sensor's steps under a tenth of the limit.
        grain = self._rig.resolution(program.period) * (8 if self._rig.motion == "level" else 1)
        share = min(1.0, 0.1 * most * program.period / grain)
        lag = self._memory("lagging reading")
        program.let(
            "speed", (reading - lag) * (share / program.period), (-most, most), faults.SPEED
        )
        program.set({lag: lag + share * (reading - lag)})

    def _add_response(self, drive: Signal, open_loop: bool) -> None:
        rig, program, reading = self._rig, self._program, self._reading
        kind = "heater" if rig.is_heater else "other" if rig.motion == "level" else "motor"
        allowed = rig.limits.response_time or _RESPONSE_SECONDS.get(kind)
        if allowed is None:
            return
        grains = {"speed": 0.5, "position": 2.5, "level": 20}[rig.motion]
        usual = 1.0 if rig.is_heater else grains * rig.resolution(program.period)
        change = rig.limits.response_change or usual
        limit = max(seconds(allowed), 3 * program.period)
        waited = self._state("time without response", 0, limit, faults.NO_RESPONSE)
        waiting = {waited: waited + program.period}
        anchor = 0.0 if rig.motion == "speed" else self._memory("anchor")
        afresh = {waited: 0.0} | ({anchor: reading} if isinstance(anchor, Signal) else {})
        moved, rest = reading - anchor, rig.drive.safe_value
        low, high = rig.drive.limits
        up: Any
        down: Any
        if rig.motion == "level":
            # The anchor stays while the drive is full, so a sensor that falls off is caught too.
            up = Split(moved, change, 0.0, waiting, {waited: 0.0})
            down = Split(moved, -change, 0.0, {waited: 0.0}, waiting)
        else:
            up = down = Split(
                moved, change, 0.0, Split(moved, -change, 0.0, afresh, waiting), afresh
            )
        share, idle = (_FULL, afresh) if rig.motion == "level" else (_MOVING, {waited: 0.0})
        tree: Any = idle
        if low < rest:
            tree = Split(drive, rest + share * (low - rest), 0.0, down, tree)
        if high > rest:
            tree = Split(drive, rest + share * (high - rest), 0.0, tree, up)
        program.set(tree)
        if open_loop and rig.is_heater:
            self._add_first_response(drive, change, limit)

    def _add_first_response(self, drive: Signal, change: float, limit: float) -> None:
        """An experiment may never reach full drive, so count the energy put in until a response."""
        program, drives = self._program, self._rig.drive
        spent = self._state("energy without response", -limit, limit, faults.NO_RESPONSE)
        first, seen = self._memory("first reading"), self._state("response seen", 0, 1)
        share = (drive - drives.safe_value) / max(
            abs(end - drives.safe_value) for end in drives.limits
        )
        moved, done = self._reading - first, {seen: 1.0}
        below = Split(moved, -change, 0.0, done, {spent: spent + share * program.period})
        program.set(Split(seen, 0.5, 0.0, Split(moved, change, 0.0, below, done), {}))
