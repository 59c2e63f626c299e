"""The fixed-period tick: sample, run the table, drive, log. It never allocates or waits.

It works on this module's globals, which are quicker to reach than attributes while they are few.
The host also specialises `tick` to a table and a rig, as an interrupt handler for the RP2040, and
the board then never loads this module.
"""

from time import ticks_us

import micropython
from micropython import const

from plantfit_board import shared
from plantfit_board.drivers import clock
from plantfit_wire import faults

if False:
    from typing import Any

# Viper folds only constants of this module; a test holds these equal to plantfit_wire.layout's.
_STAMP = const(11)
_STAMP_MASK = const(15)
_LEVEL_SHIFT = const(13)

# Words of the state that the tick shares with the main loop. Stored machine code knows their
# places, so a change here needs a new layout.MACHINE_VERSION.
_S_RUNNING = const(0)
_S_FIRST = const(1)
_S_DUE = const(2)
_S_EARLIEST = const(3)  # Least and greatest lateness so far, each plus _MARGIN
_S_LATEST = const(4)
_S_SLACK = const(5)
_S_LEASE_END = const(6)
_S_WAIT = const(7)  # Timer ticks to pass before the next sample
_S_SKIP = const(8)  # Samples to pass before the next is logged
_S_SWAP = const(9)
_S_COUNT = const(10)
_S_SLOT_MASK = const(11)
_S_LAST = const(12)  # The count at which to stop
_S_COST = const(13)
_S_FAULT = const(14)  # Why a handler in machine code has stopped
_S_INCOMING = const(15)  # The table that such a handler gives way to, and that table's handler
_S_HANDLER = const(16)
_S_TRACKS = const(17)  # For each of up to eight sensors:
_S_T_REGISTER = const(0)
_S_T_COUNT = const(1)  # An encoder's last count, and the sum of its steps
_S_T_POSITION = const(2)
_S_T_WORDS = const(3)

# Machine code has the values of the rest built in. First come those of the run, then of the rig.
_S_TIMER_US = const(41)
_S_WAITS = const(42)
_S_LEASED = const(43)  # The sign bit of a difference of times, or 0 with no lease
_S_CHANNELS = const(44)
_S_SKIPS = const(45)
_S_TIMED = const(46)
_S_CLOCK = const(47)  # Address of a microsecond counter, or 0
_S_SENSORS = const(48)
_S_DRIVES = const(49)
_S_RAWS = const(50)  # Places in the table: of the first reading, level and word to log
_S_LEVELS = const(51)
_S_LOGGED = const(52)
_S_CARRIED = const(53)  # A swap carries over the words from the first level to here.
_S_PARTS = const(54)  # For each sensor, what the drivers say these mean:
_S_R_BY_REGISTER = const(0)
_S_R_SHIFT = const(1)
_S_R_CONVERSIONS = const(2)
_S_R_COMMAND = const(3)
_S_R_COUNTING = const(4)  # For an encoder: 2 to add up its steps, 1 to give each alone
_S_R_RAW_SHIFT = const(5)
_S_R_WORDS = const(6)
_S_D_TOP = const(0)  # Then for each drive:
_S_D_ZERO = const(1)
_S_D_FORWARD = const(2)
_S_D_BACK = const(7)
_S_D_SAFE = const(12)
_S_D_WORDS = const(17)

_MARGIN = const(65536)  # Lets a tick be earlier than the first one was, without a sign.
_PAGE_BITS = const(8)
_PAGE = const(256)  # Samples
_WRAP = const(0x3FFFFFFF)

state = shared.state
ring: "Any" = None
table: "Any" = None
incoming: "Any" = None
run: "Any" = None  # The kernel, in viper or as machine code
incoming_run: "Any" = None
sensors: "Any" = None
drives: "Any" = None
guard: "Any" = None


class Ticker:
    """Runs `tick` from a timer. `Alarm` does the same for a table's own handler."""

    def __init__(self, loop: "Any") -> None:
        global state, ring, sensors, drives, guard
        state, ring = shared.state, shared.ring
        sensors, drives, guard = loop.sensors, loop.drives, loop.guard
        self._period_us = loop.timer_us
        self._timer: Any = None

    def start(self, first: bytearray, its_run: "Any") -> None:
        global table, run
        table, run = first, its_run
        shared.table = first
        self._timer = clock.start(self._period_us, tick)

    def swap(self, new: bytearray, its_run: "Any") -> None:
        global incoming, incoming_run
        shared.hold_swap()
        incoming, incoming_run = new, its_run
        shared.swap(new)

    def deinit(self) -> None:
        global ring, table, incoming
        if self._timer:
            self._timer.deinit()
        ring = table = incoming = None


# Only drivers can raise. A try in the tick itself would slow every line of it.


@micropython.viper
def _read(index: int) -> int:
    try:
        return int(sensors[index].read())
    except BaseException:
        guard.shut_down(faults.EXCEPTION)
    return 0


@micropython.viper
def _write(index: int, level: int):
    try:
        drives[index].write(level)
    except BaseException:
        guard.shut_down(faults.EXCEPTION)


def _give_way() -> None:
    global table, run
    table, run = incoming, incoming_run


@micropython.viper
def tick(timer):
    """The kernel explains the style."""
    s = ptr32(state)
    if not s[_S_RUNNING]:
        return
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
            guard.shut_down(faults.OVERRUN)
            return
        if v < s[_S_EARLIEST]:
            s[_S_EARLIEST] = v
        else:
            s[_S_LATEST] = v
    if (s[_S_LEASE_END] - now) & s[_S_LEASED]:
        guard.shut_down(faults.HOST_SILENT)
        return
    if s[_S_WAITS]:
        v = s[_S_WAIT]
        s[_S_WAIT] = v - 1 if v else s[_S_WAITS]
        if v:
            return
    current = table
    signals = ptr32(current)
    part = ptr32(uint(s) + 4 * _S_PARTS)
    track = ptr32(uint(s) + 4 * _S_TRACKS)
    index = 0
    while index < s[_S_SENSORS]:
        if part[_S_R_BY_REGISTER]:
            raw = (ptr32(track[_S_T_REGISTER])[0] << part[_S_R_SHIFT]) & 0xFFFF
        else:
            raw = int(_read(index))
        if part[_S_R_COUNTING]:
            v = (raw + 0x8000 - track[_S_T_COUNT]) & 0xFFFF
            track[_S_T_COUNT] = raw
            raw = (v - 0x8000 + track[_S_T_POSITION]) & 0xFFFFFF
            track[_S_T_POSITION] = raw
            if part[_S_R_COUNTING] & 1:
                raw = v
        signals[s[_S_RAWS] + index] = raw << part[_S_R_RAW_SHIFT]
        part = ptr32(uint(part) + 4 * _S_R_WORDS)
        track = ptr32(uint(track) + 4 * _S_T_WORDS)
        index += 1
    if not s[_S_RUNNING]:
        return
    fault = run(current)
    if fault:
        guard.shut_down(fault)
        return
    index = 0
    while index < s[_S_DRIVES]:
        v = signals[s[_S_LEVELS] + index] >> _LEVEL_SHIFT
        if part[_S_D_TOP]:
            v -= part[_S_D_ZERO]
            if v >> 31:
                if part[_S_D_BACK + 3]:
                    ptr32(part[_S_D_BACK + 3])[0] = part[_S_D_BACK + 4]
                v = (((0 - v) * part[_S_D_TOP]) >> 16) << part[_S_D_BACK + 1]
                register = ptr32(part[_S_D_BACK])
                register[0] = (register[0] & part[_S_D_BACK + 2]) | v
            else:
                if part[_S_D_FORWARD + 3]:
                    ptr32(part[_S_D_FORWARD + 3])[0] = part[_S_D_FORWARD + 4]
                v = ((v * part[_S_D_TOP]) >> 16) << part[_S_D_FORWARD + 1]
                register = ptr32(part[_S_D_FORWARD])
                register[0] = (register[0] & part[_S_D_FORWARD + 2]) | v
        else:
            _write(index, v)
            if not s[_S_RUNNING]:
                return
        part = ptr32(uint(part) + 4 * _S_D_WORDS)
        index += 1
    if s[_S_SWAP]:
        s[_S_SWAP] = 0
        new = ptr32(incoming)
        v = s[_S_LEVELS]
        while v < s[_S_CARRIED]:
            new[v] = signals[v]
            v += 1
        _give_way()
    if s[_S_SKIPS]:
        v = s[_S_SKIP]
        s[_S_SKIP] = v - 1 if v else s[_S_SKIPS]
        if v:
            return
    taken = s[_S_COUNT]
    index = taken & s[_S_SLOT_MASK]
    row = ptr32(ring[index >> _PAGE_BITS])
    v = s[_S_CHANNELS]
    row = ptr32(uint(row) + (((index & (_PAGE - 1)) * v) << 2))
    logged = ptr32(uint(signals) + (s[_S_LOGGED] << 2))
    while v > 2:
        v -= 1
        row[v] = logged[v]
    row[0] = logged[0]
    row[1] = ((logged[1] | _STAMP_MASK) ^ _STAMP_MASK) | signals[_STAMP]
    taken = (taken + 1) & _WRAP
    s[_S_COUNT] = taken
    if s[_S_TIMED]:
        v = s[_S_CLOCK]
        v = ((ptr32(v)[0] if v else int(ticks_us())) - now) & _WRAP
        if v > s[_S_COST]:
            s[_S_COST] = v
    if not taken - s[_S_LAST]:
        guard.shut_down(0)
