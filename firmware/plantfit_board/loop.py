"""The fixed-period tick: sample, run the table, drive, log. It never allocates or waits."""

from time import ticks_add, ticks_diff, ticks_us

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
_STAMP = const(11)
_STAMP_MASK = const(15)
_RAW = const(12)
_LEVEL = const(13)
_FIRST_FREE = const(24)
_LEVEL_SHIFT = const(13)

# Words of the state that the tick shares with the main loop. The ring buffer follows them.
_S_RUNNING = const(0)
_S_CLOCK = const(1)  # Address of a microsecond counter, or 0
_S_FIRST = const(2)
_S_DUE = const(3)
_S_TIMER_US = const(4)
_S_EARLIEST = const(5)  # Least and greatest lateness so far, each plus _MARGIN
_S_LATEST = const(6)
_S_SLACK = const(7)
_S_LEASE_END = const(8)
_S_LEASED = const(9)  # The sign bit of a difference of times, or 0 with no lease
_S_WAIT = const(10)  # Timer ticks to pass before the next sample
_S_WAITS = const(11)
_S_SWAP = const(12)
_S_CHANNELS = const(13)
_S_COUNT = const(14)
_S_SLOT_MASK = const(15)
_S_LAST = const(16)  # The count at which to stop
_S_TIMED = const(17)
_S_COST = const(18)
_S_SENSOR = const(19)  # The drivers say what these registers and shifts mean.
_S_SENSOR_SHIFT = const(20)
_S_COUNTING = const(21)  # For an encoder: 2 to add up its steps, 1 to give each alone
_S_LAST_COUNT = const(22)
_S_POSITION = const(23)
_S_RAW_SHIFT = const(24)
_S_DRIVE = const(25)
_S_DRIVE_TOP = const(26)
_S_DRIVE_SHIFT = const(27)
_S_DRIVE_ZERO = const(28)
RING = const(29)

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
        self.table = self.incoming = bytearray(4 * _FIRST_FREE)
        self.channels = self.slots = 0
        self._timer: Any = None
        self._timer_us = 0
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
        if not (period >= 20 and self.channels in (2, 5, 6)):
            raise ValueError("the table's plan is malformed")
        self.stop()
        self.guard.arm()
        self.table = self.incoming = table
        self._timer_us = period // ticks
        self.slots = 1
        while 2 * self.slots * self.channels <= _RING_WORDS:
            self.slots *= 2
        slack = self._timer_us if clock.HARD else max(self._timer_us, _SOFT_SLACK_US)
        self._set(_S_FIRST, 1, ticks_us(), self._timer_us, _MARGIN, _MARGIN, _MARGIN + slack)
        self._set(_S_LEASED, 0 if plan["standalone"] else (_WRAP + 1) // 2, 0, ticks - 1, 0)
        last = plan["samples"] or _WRAP + 1  # A count that is never reached
        self._set(_S_CHANNELS, self.channels, 0, self.slots - 1, last, plan["timed"], 0)
        self.renew()
        self.tick(None)
        if self._rig["zero_at_start"]:
            self._set(_S_POSITION, _POSITION_ZERO)
        if not self.guard.armed:
            raise ValueError("the sensor's driver raised an exception")
        self._set(_S_RUNNING, 1)
        self._timer = clock.start(self._timer_us, self.tick)

    def swap(self, table: bytearray) -> None:
        """The next sample runs `table`, which takes over the rig's signals."""
        self.incoming = table
        self._store(_S_SWAP, 1)

    @micropython.viper
    def set_signal(self, index: int, value: int):
        ptr32(self.incoming)[index] = value

    def renew(self) -> None:
        self._store(_S_LEASE_END, ticks_add(ticks_us(), 1000 * messages.LEASE_MS))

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

    # Only drivers can raise. A try in the tick itself would slow every line of it.

    @micropython.viper
    def _read(self) -> int:
        try:
            return int(self.sensor.read())
        except BaseException:
            self.guard.shut_down(faults.EXCEPTION)
        return 0

    @micropython.viper
    def _write(self, level: int):
        try:
            self.drive.write(level)
        except BaseException:
            self.guard.shut_down(faults.EXCEPTION)

    @micropython.viper
    def tick(self, timer):
        """With None for `timer`, only keeps count of the encoder. The kernel explains the style."""
        s = ptr32(self.state)
        now = 0
        if s[_S_RUNNING]:
            v = s[_S_CLOCK]
            now = (ptr32(v)[0] if v else int(ticks_us())) & _WRAP
            if s[_S_FIRST]:
                s[_S_FIRST] = 0
                s[_S_DUE] = now
            v = s[_S_DUE]
            s[_S_DUE] = (s[_S_TIMER_US] + v) & _WRAP
            v = (now + _MARGIN - v) & _WRAP
            if ((v - s[_S_EARLIEST]) | (s[_S_LATEST] - v)) >> 31:
                if v > s[_S_SLACK]:
                    self.guard.shut_down(faults.OVERRUN)
                    return
                s[_S_EARLIEST if v < s[_S_EARLIEST] else _S_LATEST] = v
            if (s[_S_LEASE_END] - now) & s[_S_LEASED]:
                self.guard.shut_down(faults.HOST_SILENT)
                return
            if s[_S_WAITS]:
                v = s[_S_WAIT]
                s[_S_WAIT] = v - 1 if v else s[_S_WAITS]
                if v:
                    return
        elif timer:
            return
        v = s[_S_SENSOR]
        raw = (ptr32(v)[0] << s[_S_SENSOR_SHIFT]) & 0xFFFF if v else int(self._read())
        if s[_S_COUNTING]:
            v = (raw + 0x8000 - s[_S_LAST_COUNT]) & 0xFFFF
            s[_S_LAST_COUNT] = raw
            raw = (v - 0x8000 + s[_S_POSITION]) & 0xFFFFFF
            s[_S_POSITION] = raw
            if s[_S_COUNTING] & 1:
                raw = v
        if not s[_S_RUNNING]:
            return
        if s[_S_SWAP]:
            s[_S_SWAP] = 0
            old = ptr32(self.table)
            self.table = self.incoming
            signals = ptr32(self.table)
            for v in range(_LEVEL, _FIRST_FREE):
                signals[v] = old[v]
        table = self.table
        signals = ptr32(table)
        signals[_RAW] = raw << s[_S_RAW_SHIFT]
        fault = run(table)
        if fault:
            self.guard.shut_down(fault)
            return
        v = signals[_LEVEL] >> _LEVEL_SHIFT
        if s[_S_DRIVE]:
            v -= s[_S_DRIVE_ZERO]
            if v >> 31:
                v = (((0 - v) * s[_S_DRIVE_TOP]) >> 16) << (16 - s[_S_DRIVE_SHIFT])
            else:
                v = ((v * s[_S_DRIVE_TOP]) >> 16) << s[_S_DRIVE_SHIFT]
            ptr32(s[_S_DRIVE])[0] = v
        else:
            self._write(v)
        count = s[_S_COUNT]
        v = s[_S_CHANNELS]
        row = ptr32(uint(s) + (((count & s[_S_SLOT_MASK]) * v + RING) << 2))
        row[0] = signals[_MEASURED]
        row[1] = ((signals[_MEASURED + 1] | _STAMP_MASK) ^ _STAMP_MASK) | signals[_STAMP]
        if v >> 2:
            row[2] = signals[_MEASURED + 2]
            row[3] = signals[_MEASURED + 3]
            row[4] = signals[_MEASURED + 4]
            if v & 2:
                row[5] = signals[_MEASURED + 5]
        count = (count + 1) & _WRAP
        s[_S_COUNT] = count
        if s[_S_TIMED]:
            v = (int(ticks_us()) - now) & _WRAP
            if v > s[_S_COST]:
                s[_S_COST] = v
        if not count - s[_S_LAST]:
            self.guard.shut_down()
