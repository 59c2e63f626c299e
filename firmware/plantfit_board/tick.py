"""The fixed-period tick: sample, run the table, drive, log. It never allocates or waits.

It works on this module's globals, which are quicker to reach than attributes. `Loop` sets them.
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
S_RUNNING = const(0)
S_CLOCK = const(1)  # Address of a microsecond counter, or 0
S_FIRST = const(2)
S_DUE = const(3)
S_TIMER_US = const(4)
S_EARLIEST = const(5)  # Least and greatest lateness so far, each plus MARGIN
S_LATEST = const(6)
S_SLACK = const(7)
S_LEASE_END = const(8)
S_LEASED = const(9)  # The sign bit of a difference of times, or 0 with no lease
S_WAIT = const(10)  # Timer ticks to pass before the next sample
S_WAITS = const(11)
S_SWAP = const(12)
S_CHANNELS = const(13)
S_COUNT = const(14)
S_SLOT_MASK = const(15)
S_LAST = const(16)  # The count at which to stop
S_TIMED = const(17)
S_COST = const(18)
S_SENSOR = const(19)  # The drivers say what these registers and shifts mean.
S_SENSOR_SHIFT = const(20)
S_COUNTING = const(21)  # For an encoder: 2 to add up its steps, 1 to give each alone
S_LAST_COUNT = const(22)
S_POSITION = const(23)
S_RAW_SHIFT = const(24)
S_DRIVE = const(25)
S_DRIVE_TOP = const(26)
S_DRIVE_SHIFT = const(27)
S_DRIVE_ZERO = const(28)
RING = const(29)

MARGIN = const(65536)  # Lets a tick be earlier than the first one was, without a sign.
WRAP = const(0x3FFFFFFF)
RING_WORDS = const(3072)

state = bytearray(4 * (RING + RING_WORDS))
table = incoming = bytearray(4 * _FIRST_FREE)
sensor: "Any" = None
drive: "Any" = None
guard: "Any" = None


@micropython.viper
def store(index: int, value: int):
    ptr32(state)[index] = value  # One store, so the tick never sees half a word.


@micropython.viper
def load(index: int) -> int:
    return ptr32(state)[index]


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
    if s[S_RUNNING]:
        v = s[S_CLOCK]
        now = (ptr32(v)[0] if v else int(ticks_us())) & WRAP
        if s[S_FIRST]:
            s[S_FIRST] = 0
            s[S_DUE] = now
        v = s[S_DUE]
        s[S_DUE] = (s[S_TIMER_US] + v) & WRAP
        v = (now + MARGIN - v) & WRAP
        if ((v - s[S_EARLIEST]) | (s[S_LATEST] - v)) >> 31:
            if v > s[S_SLACK]:
                guard.shut_down(faults.OVERRUN)
                return
            s[S_EARLIEST if v < s[S_EARLIEST] else S_LATEST] = v
        if (s[S_LEASE_END] - now) & s[S_LEASED]:
            guard.shut_down(faults.HOST_SILENT)
            return
        if s[S_WAITS]:
            v = s[S_WAIT]
            s[S_WAIT] = v - 1 if v else s[S_WAITS]
            if v:
                return
    elif timer:
        return
    v = s[S_SENSOR]
    raw = (ptr32(v)[0] << s[S_SENSOR_SHIFT]) & 0xFFFF if v else int(_read())
    if s[S_COUNTING]:
        v = (raw + 0x8000 - s[S_LAST_COUNT]) & 0xFFFF
        s[S_LAST_COUNT] = raw
        raw = (v - 0x8000 + s[S_POSITION]) & 0xFFFFFF
        s[S_POSITION] = raw
        if s[S_COUNTING] & 1:
            raw = v
    if not s[S_RUNNING]:
        return
    if s[S_SWAP]:
        s[S_SWAP] = 0
        old = ptr32(table)
        table = incoming
        signals = ptr32(table)
        for v in range(_LEVEL, _FIRST_FREE):
            signals[v] = old[v]
    current = table
    signals = ptr32(current)
    signals[_RAW] = raw << s[S_RAW_SHIFT]
    fault = run(current)
    if fault:
        guard.shut_down(fault)
        return
    v = signals[_LEVEL] >> _LEVEL_SHIFT
    if s[S_DRIVE]:
        v -= s[S_DRIVE_ZERO]
        if v >> 31:
            v = (((0 - v) * s[S_DRIVE_TOP]) >> 16) << (16 - s[S_DRIVE_SHIFT])
        else:
            v = ((v * s[S_DRIVE_TOP]) >> 16) << s[S_DRIVE_SHIFT]
        ptr32(s[S_DRIVE])[0] = v
    else:
        _write(v)
    count = s[S_COUNT]
    v = s[S_CHANNELS]
    row = ptr32(uint(s) + (((count & s[S_SLOT_MASK]) * v + RING) << 2))
    row[0] = signals[_MEASURED]
    row[1] = ((signals[_MEASURED + 1] | _STAMP_MASK) ^ _STAMP_MASK) | signals[_STAMP]
    if v >> 2:
        row[2] = signals[_MEASURED + 2]
        row[3] = signals[_MEASURED + 3]
        row[4] = signals[_MEASURED + 4]
        if v & 2:
            row[5] = signals[_MEASURED + 5]
    count = (count + 1) & WRAP
    s[S_COUNT] = count
    if s[S_TIMED]:
        v = (int(ticks_us()) - now) & WRAP
        if v > s[S_COST]:
            s[S_COST] = v
    if not count - s[S_LAST]:
        guard.shut_down()
