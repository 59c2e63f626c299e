"""The fixed-period tick: sample, run the table, drive, log. It never allocates or waits.

It works on this module's globals, which are quicker to reach than attributes while they are few.
"""

from time import ticks_us

import micropython
from micropython import const

from plantfit_board.kernel import run
from plantfit_wire import faults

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
RING_WORDS = const(3072)

state = bytearray(4 * (RING + RING_WORDS))
table = incoming = bytearray(4 * _FIRST_FREE)
sensor: "Any" = None
drive: "Any" = None
guard: "Any" = None


@micropython.viper
def _store(index: int, value: int):
    ptr32(state)[index] = value  # One store, so the tick never sees half a word.


@micropython.viper
def _load(index: int) -> int:
    return ptr32(state)[index]


def _set(first: int, *values: int) -> None:
    for index, value in enumerate(values):
        _store(first + index, value)


def wire(rig: "dict[str, Any]", clock_register: int) -> None:
    """Take up the present `sensor` and `drive`."""
    _set(0, *[0] * RING)
    _set(_S_CLOCK, clock_register)
    _set(_S_SENSOR, sensor.register, sensor.shift, rig["counting"], 0, _POSITION_ZERO)
    _set(_S_RAW_SHIFT, rig["raw_shift"], drive.register, drive.top, drive.shift, rig["zero_level"])


def prepare(plan: "dict[str, Any]", ticks: int, slack_us: int, slots: int, rezero: bool) -> None:
    """For a run with `ticks` timer ticks to a sample, and a ring of `slots` samples."""
    _set(_S_FIRST, 1, ticks_us(), plan["period_us"] // ticks, _MARGIN, _MARGIN, _MARGIN + slack_us)
    _set(_S_LEASED, 0 if plan["standalone"] else (_WRAP + 1) // 2, 0, ticks - 1, 0)
    last = plan["samples"] or _WRAP + 1  # A count that is never reached
    _set(_S_CHANNELS, plan["channels"], 0, slots - 1, last, plan["timed"], 0)
    tick(None)
    if rezero:
        _store(_S_POSITION, _POSITION_ZERO)


def enable(running: int) -> None:
    _store(_S_RUNNING, running)


def swap(new: bytearray) -> None:
    """The next sample runs `new`, which takes over the rig's signals."""
    global incoming
    incoming = new
    _store(_S_SWAP, 1)


def lease(until_us: int) -> None:
    _store(_S_LEASE_END, until_us)


def due() -> int:
    return _load(_S_DUE)


def count() -> int:
    return _load(_S_COUNT)


def timing() -> "dict[str, int]":
    return {"jitter_us": _load(_S_LATEST) - _load(_S_EARLIEST), "cost_us": _load(_S_COST)}


@micropython.viper
def set_signal(index: int, value: int):
    ptr32(incoming)[index] = value


# Only drivers can raise. A try in the tick itself would slow every line of it.


@micropython.viper
def _read() -> int:
    try:
        return int(sensor.read())
    except BaseException:
        guard.shut_down(faults.EXCEPTION)
    return 0


@micropython.viper
def _write(level: int):
    try:
        drive.write(level)
    except BaseException:
        guard.shut_down(faults.EXCEPTION)


@micropython.viper
def tick(timer):
    """With None for `timer`, only keeps count of the encoder. The kernel explains the style."""
    global table
    s = ptr32(state)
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
                guard.shut_down(faults.OVERRUN)
                return
            s[_S_EARLIEST if v < s[_S_EARLIEST] else _S_LATEST] = v
        if (s[_S_LEASE_END] - now) & s[_S_LEASED]:
            guard.shut_down(faults.HOST_SILENT)
            return
        if s[_S_WAITS]:
            v = s[_S_WAIT]
            s[_S_WAIT] = v - 1 if v else s[_S_WAITS]
            if v:
                return
    elif timer:
        return
    v = s[_S_SENSOR]
    raw = (ptr32(v)[0] << s[_S_SENSOR_SHIFT]) & 0xFFFF if v else int(_read())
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
        old = ptr32(table)
        table = incoming
        signals = ptr32(table)
        for v in range(_LEVEL, _FIRST_FREE):
            signals[v] = old[v]
    current = table
    signals = ptr32(current)
    signals[_RAW] = raw << s[_S_RAW_SHIFT]
    fault = run(current)
    if fault:
        guard.shut_down(fault)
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
        _write(v)
    taken = s[_S_COUNT]
    v = s[_S_CHANNELS]
    row = ptr32(uint(s) + (((taken & s[_S_SLOT_MASK]) * v + RING) << 2))
    row[0] = signals[_MEASURED]
    row[1] = ((signals[_MEASURED + 1] | _STAMP_MASK) ^ _STAMP_MASK) | signals[_STAMP]
    if v >> 2:
        row[2] = signals[_MEASURED + 2]
        row[3] = signals[_MEASURED + 3]
        row[4] = signals[_MEASURED + 4]
        if v & 2:
            row[5] = signals[_MEASURED + 5]
    taken = (taken + 1) & _WRAP
    s[_S_COUNT] = taken
    if s[_S_TIMED]:
        v = (int(ticks_us()) - now) & _WRAP
        if v > s[_S_COST]:
            s[_S_COST] = v
    if not taken - s[_S_LAST]:
        guard.shut_down()
