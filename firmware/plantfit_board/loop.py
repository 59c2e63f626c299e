"""The fixed-period tick: sample, run the table, drive, log. It allocates nothing and never waits."""

from time import ticks_diff, ticks_us

import micropython
from micropython import const

from plantfit_board import drivers
from plantfit_board.drivers import clock
from plantfit_board.guard import Guard
from plantfit_board.kernel import run
from plantfit_wire import faults, messages

if False:
    from typing import Any

# Viper folds only constants of this module; a test holds these equal to plantfit_wire.layout's.
_MEASURED = const(5)
_RAW = const(12)
_LEVEL = const(13)
_FIRST_FREE = const(24)
_LEVEL_SHIFT = const(13)

# Words of the state that the tick shares with the main loop. The ring buffer follows them.
_S_RUNNING = const(0)
_S_CLOCK = const(1)  # Address of a microsecond counter, or 0
_S_DUE = const(2)
_S_TIMER_US = const(3)
_S_EARLIEST = const(4)  # Least and greatest lateness so far, each plus _MARGIN
_S_LATEST = const(5)
_S_SLACK = const(6)
_S_LEASE = const(7)  # Timer ticks until the host counts as gone; 0 for no limit
_S_WAIT = const(8)  # Timer ticks to pass before the next sample
_S_WAITS = const(9)
_S_EVENT = const(10)  # Something rare is waiting: the first tick, or a swap
_S_SENSOR = const(11)
_S_SENSOR_SHIFT = const(12)
_S_COUNTING = const(13)  # For an encoder, 2 to add up its steps, 1 to give each alone
_S_LAST_COUNT = const(14)
_S_POSITION = const(15)
_S_RAW_SHIFT = const(16)
_S_DRIVE = const(17)
_S_DRIVE_TOP = const(18)
_S_DRIVE_SHIFT = const(19)
_S_DRIVE_ZERO = const(20)
_S_CHANNELS = const(21)
_S_COUNT = const(22)
_S_SLOT_MASK = const(23)
_S_LEFT = const(24)  # Samples until the end; 0 for no limit
_S_TIMED = const(25)
_S_COST = const(26)
RING = const(28)

_FIRST_TICK = const(1)
_SWAP = const(2)
_MARGIN = const(65536)  # Lets a tick be earlier than the first one was, without a sign.
_WRAP = const(0x3FFFFFFF)
_POSITION_ZERO = const(0x800000)
_RING_WORDS = const(3072)
_SOFT_SLACK_US = const(30000)  # A collection holds a soft timer up for about this long at most.


class Loop:
    def __init__(self, rig: "dict[str, Any]") -> None:
        self.state = bytearray(4 * (RING + _RING_WORDS))
        self.drive = drivers.open_drive(rig["drive"])
        self.guard = Guard(self._off)
        try:
            self.sensor = drivers.open_sensor(rig["sensor"])
        except Exception:
            self.drive.close()
            raise
        self.read = self.sensor.read
        self.write = self.drive.write
        self.table = self.incoming = bytearray(4 * _FIRST_FREE)
        self.channels = self.slots = 0
        self._timer: Any = None
        self._timer_us = self._lease = 0
        self._rig = rig
        self._set(_S_SENSOR, self.sensor.register, self.sensor.shift, rig["counting"])
        self._set(_S_POSITION, _POSITION_ZERO, rig["raw_shift"])
        if self.drive.register:
            self._set(_S_DRIVE, self.drive.register, self.drive.top, self.drive.shift)
            self._set(_S_DRIVE_ZERO, rig["zero_level"])
        if drivers.RP2040:
            self._set(_S_CLOCK, 0x40054028)

    def _set(self, first: int, *values: int) -> None:
        for index, value in enumerate(values):
            self._store(first + index, value)

    @micropython.viper
    def _store(self, index: int, value: int):
        ptr32(self.state)[index] = value  # One store, so the tick never sees half a word.

    @micropython.viper
    def _load(self, index: int) -> int:
        return ptr32(self.state)[index]

    def _off(self) -> None:
        self._store(_S_RUNNING, 0)
        self.drive.off()

    def start(self, table: bytearray, plan: "dict[str, Any]") -> None:
        period, self.channels = plan["period_us"], plan["channels"]
        ticks = messages.timer_ticks(period)
        if not (period >= 20 and 2 <= self.channels <= _RAW - _MEASURED):
            raise ValueError("the table's plan is malformed")
        self.stop()
        self.guard.arm()
        self.table = self.incoming = table
        self._timer_us = period // ticks
        self._lease = 0 if plan["standalone"] else messages.LEASE_MS * 1000 // self._timer_us
        self.slots = 1
        while 2 * self.slots * self.channels <= _RING_WORDS:
            self.slots *= 2
        slack = self._timer_us if clock.HARD else max(self._timer_us, _SOFT_SLACK_US)
        self._set(_S_DUE, ticks_us(), self._timer_us, _MARGIN, _MARGIN, _MARGIN + slack)
        self._set(_S_LEASE, self._lease, 0, ticks - 1, _FIRST_TICK)
        self._set(_S_CHANNELS, self.channels, 0, self.slots - 1, plan["samples"], plan["timed"], 0)
        self.tick(None)
        if self._rig["zero_at_start"]:
            self._set(_S_POSITION, _POSITION_ZERO)
        self._set(_S_RUNNING, 1)
        self._timer = clock.start(self._timer_us, self.tick)

    def swap(self, table: bytearray) -> None:
        """The next sample runs `table`, which takes over the rig's signals."""
        self.incoming = table
        self._set(_S_EVENT, self._load(_S_EVENT) or _SWAP)

    @micropython.viper
    def set_signal(self, index: int, value: int):
        ptr32(self.incoming)[index] = value

    def renew(self) -> None:
        self._store(_S_LEASE, self._lease)

    def stop(self, fault: int = 0, error: "BaseException | None" = None) -> None:
        self.guard.shut_down(fault, error)
        if self._timer:
            self._timer.deinit()
            self._timer = None

    def service(self) -> None:
        """The main loop's share: notice a timer that has died, and follow an encoder at rest."""
        if self.guard.armed:
            self.drive.service()
            now = ticks_us()
            if ticks_diff(now, self._load(_S_DUE)) > 2 * self._timer_us + 2 * _SOFT_SLACK_US:
                self.stop(faults.OVERRUN)
        elif self._timer:
            self.stop()
        elif self._rig["counting"]:
            self.tick(None)

    def close(self) -> None:
        self.stop()
        self.sensor.close()
        self.drive.close()

    def count(self) -> int:
        return self._load(_S_COUNT)

    def timing(self) -> "dict[str, int]":
        jitter = self._load(_S_LATEST) - self._load(_S_EARLIEST)
        return {"jitter_us": jitter, "cost_us": self._load(_S_COST)}

    @micropython.viper
    def tick(self, timer):
        """With None for `timer`, only keeps count of the encoder."""
        s = ptr32(self.state)
        if s[_S_RUNNING]:
            now = ptr32(s[_S_CLOCK])[0] if s[_S_CLOCK] else int(ticks_us())
            if s[_S_EVENT] & _FIRST_TICK:
                s[_S_DUE] = now & _WRAP
            late = ((now & _WRAP) - s[_S_DUE] + _MARGIN) & _WRAP
            s[_S_DUE] = (s[_S_DUE] + s[_S_TIMER_US]) & _WRAP
            if ((late - s[_S_EARLIEST]) | (s[_S_LATEST] - late)) >> 31:
                if late > s[_S_SLACK]:
                    self.guard.shut_down(faults.OVERRUN)
                    return
                s[_S_EARLIEST if late < s[_S_EARLIEST] else _S_LATEST] = late
            if s[_S_LEASE]:
                s[_S_LEASE] -= 1
                if not s[_S_LEASE]:
                    self.guard.shut_down(faults.HOST_SILENT)
                    return
            if s[_S_WAIT]:
                s[_S_WAIT] -= 1
                return
            s[_S_WAIT] = s[_S_WAITS]
        elif timer:
            return
        try:
            if s[_S_SENSOR]:
                raw = (ptr32(s[_S_SENSOR])[0] << s[_S_SENSOR_SHIFT]) & 0xFFFF
            else:
                raw = int(self.read())
            if s[_S_COUNTING]:
                step = ((raw - s[_S_LAST_COUNT] + 0x8000) & 0xFFFF) - 0x8000
                s[_S_LAST_COUNT] = raw
                raw = s[_S_POSITION] if s[_S_COUNTING] & 2 else 0x8000
                raw = (raw + step) & 0xFFFFFF
                s[_S_POSITION] = raw
            if not s[_S_RUNNING]:
                return
            if s[_S_EVENT]:
                s[_S_EVENT] = 0
                old = ptr32(self.table)
                self.table = self.incoming
                signals = ptr32(self.table)
                for index in range(_LEVEL, _FIRST_FREE):
                    signals[index] = old[index]
            table = self.table
            signals = ptr32(table)
            signals[_RAW] = raw << s[_S_RAW_SHIFT]
            fault = run(table)
            if int(fault):
                self.guard.shut_down(fault)
                return
            level = signals[_LEVEL] >> _LEVEL_SHIFT
            if s[_S_DRIVE]:
                level -= s[_S_DRIVE_ZERO]
                shift = s[_S_DRIVE_SHIFT]
                if level >> 31:
                    level = 0 - level
                    shift = 16 - shift
                ptr32(s[_S_DRIVE])[0] = ((level * s[_S_DRIVE_TOP]) >> 16) << shift
            else:
                self.write(level)
        except BaseException:
            self.guard.shut_down(faults.EXCEPTION)
            return
        index = s[_S_CHANNELS]
        slot = (s[_S_COUNT] & s[_S_SLOT_MASK]) * index + RING
        while index:
            index -= 1
            s[slot + index] = signals[index + _MEASURED]
        s[_S_COUNT] = (s[_S_COUNT] + 1) & _WRAP
        if s[_S_TIMED]:
            late = (int(ticks_us()) - (now & _WRAP)) & _WRAP
            if late > s[_S_COST]:
                s[_S_COST] = late
        if s[_S_LEFT]:
            s[_S_LEFT] -= 1
            if not s[_S_LEFT]:
                self.guard.shut_down()
