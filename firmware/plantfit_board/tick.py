"""The fixed-period tick: sample, run the table, drive, log. It never allocates or waits.

It works on this module's globals, which are quicker to reach than attributes while they are few.
The host also specialises `tick` to a table and a rig, as an interrupt handler for the RP2040.
"""

from time import ticks_us

import micropython
from micropython import const

from plantfit_board import kernel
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

# Words of the state that the tick shares with the main loop. Machine code has the first ones built
# in: those of the rig, and those of the run. A change here needs a new layout.MACHINE_VERSION.
_S_CLOCK = const(0)  # Address of a microsecond counter, or 0
_S_BY_REGISTER = const(1)  # Whether the word at _S_SENSOR is the reading
_S_CONVERSIONS = const(2)  # For an RP2040's ADC that is oversampled
_S_SENSOR_SHIFT = const(3)  # The drivers say what the registers and shifts mean.
_S_COUNTING = const(4)  # For an encoder: 2 to add up its steps, 1 to give each alone
_S_RAW_SHIFT = const(5)
_S_DRIVE_TOP = const(6)
_S_DRIVE_ZERO = const(7)
_S_FORWARD = const(8)  # A register and a shift for the level, then a register and a word to steer
_S_BACK = const(12)
_S_SAFE = const(16)  # The same, with the safe level's word in place of the shift
_S_TIMER_US = const(20)
_S_WAITS = const(21)
_S_LEASED = const(22)  # The sign bit of a difference of times, or 0 with no lease
_S_CHANNELS = const(23)
_S_SKIPS = const(24)
_S_TIMED = const(25)
_S_RUNNING = const(26)
_S_FIRST = const(27)
_S_DUE = const(28)
_S_EARLIEST = const(29)  # Least and greatest lateness so far, each plus _MARGIN
_S_LATEST = const(30)
_S_SLACK = const(31)
_S_LEASE_END = const(32)
_S_WAIT = const(33)  # Timer ticks to pass before the next sample
_S_SKIP = const(34)  # Samples to pass before the next is logged
_S_SWAP = const(35)
_S_COUNT = const(36)
_S_SLOT_MASK = const(37)
_S_LAST = const(38)  # The count at which to stop
_S_COST = const(39)
_S_FAULT = const(40)  # Why a handler in machine code has stopped
_S_INCOMING = const(41)  # The table that such a handler gives way to, and that table's handler
_S_HANDLER = const(42)
_S_SENSOR = const(43)
_S_LAST_COUNT = const(44)
_S_POSITION = const(45)
_S_WORDS = const(46)

_MARGIN = const(65536)  # Lets a tick be earlier than the first one was, without a sign.
_WRAP = const(0x3FFFFFFF)
_POSITION_ZERO = const(0x800000)

state = bytearray(4 * _S_WORDS)
ring = bytearray()
table = incoming = bytearray(4 * _FIRST_FREE)
run: "Any" = kernel.run
incoming_run: "Any" = None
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
    _set(0, *[0] * _S_TIMER_US)
    _set(_S_CLOCK, clock_register, sensor.register != 0, sensor.conversions, sensor.shift)
    _set(_S_COUNTING, rig["counting"], rig["raw_shift"], drive.top, rig["zero_level"])
    _set(_S_FORWARD, *drive.stores)
    _store(_S_SENSOR, sensor.register)


def count_afresh() -> None:
    """For an encoder that has just been opened, and so counts from 0."""
    _store(_S_LAST_COUNT, 0)


def zero() -> None:
    _store(_S_POSITION, _POSITION_ZERO)


def wiring() -> "list[int]":
    return [_load(index) for index in range(_S_TIMER_US)]


def built_in() -> bytes:
    return bytes(state[: 4 * _S_RUNNING])


def prepare(plan: "dict[str, Any]", slack_us: int, slot_mask: int) -> None:
    _set(_S_TIMER_US, *messages.run_words(plan))
    _set(_S_FIRST, 1, ticks_us(), _MARGIN, _MARGIN, _MARGIN + slack_us)
    last = plan["samples"] or _WRAP + 1  # A count that is never reached
    _set(_S_WAIT, 0, 0, 0, 0, slot_mask, last, 0, 0)


def expect(first_us: int) -> None:
    """For a timer whose times are known. Otherwise lateness counts from the first tick."""
    _store(_S_FIRST, 0)
    _store(_S_DUE, first_us & _WRAP)


def enable(running: int) -> None:
    _store(_S_RUNNING, running)


def stopped() -> "int | None":
    """None while the tick runs. After that, the fault that machine code has left, or 0."""
    return None if _load(_S_RUNNING) else _load(_S_FAULT)


def hold_swap() -> None:
    _store(_S_SWAP, 0)


def swap(new: bytearray, its_run: "Any", address: int = 0, handler: int = 0) -> None:
    """After the next sample, `new` takes over the rig's signals and runs."""
    global incoming, incoming_run
    hold_swap()
    incoming, incoming_run = new, its_run
    _store(_S_INCOMING, address)
    _store(_S_HANDLER, handler)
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


def _give_way() -> None:
    global table, run
    table, run = incoming, incoming_run


@micropython.viper
def tick(timer):
    """With None for `timer`, only keeps count of the encoder. The kernel explains the style."""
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
    elif timer:
        return
    if s[_S_BY_REGISTER]:
        raw = (ptr32(s[_S_SENSOR])[0] << s[_S_SENSOR_SHIFT]) & 0xFFFF
    else:
        raw = int(_read())
    if s[_S_COUNTING]:
        v = (raw + 0x8000 - s[_S_LAST_COUNT]) & 0xFFFF
        s[_S_LAST_COUNT] = raw
        raw = (v - 0x8000 + s[_S_POSITION]) & 0xFFFFFF
        s[_S_POSITION] = raw
        if s[_S_COUNTING] & 1:
            raw = v
    if not s[_S_RUNNING]:
        return
    current = table
    signals = ptr32(current)
    signals[_RAW] = raw << s[_S_RAW_SHIFT]
    fault = run(current)
    if fault:
        guard.shut_down(fault)
        return
    v = signals[_LEVEL] >> _LEVEL_SHIFT
    if s[_S_DRIVE_TOP]:
        v -= s[_S_DRIVE_ZERO]
        if v >> 31:
            if s[_S_BACK + 2]:
                ptr32(s[_S_BACK + 2])[0] = s[_S_BACK + 3]
            ptr32(s[_S_BACK])[0] = (((0 - v) * s[_S_DRIVE_TOP]) >> 16) << s[_S_BACK + 1]
        else:
            if s[_S_FORWARD + 2]:
                ptr32(s[_S_FORWARD + 2])[0] = s[_S_FORWARD + 3]
            ptr32(s[_S_FORWARD])[0] = ((v * s[_S_DRIVE_TOP]) >> 16) << s[_S_FORWARD + 1]
    else:
        _write(v)
    if s[_S_SWAP]:
        s[_S_SWAP] = 0
        new = ptr32(incoming)
        v = _LEVEL
        while v < _FIRST_FREE:
            new[v] = signals[v]
            v += 1
        _give_way()
    if s[_S_SKIPS]:
        v = s[_S_SKIP]
        s[_S_SKIP] = v - 1 if v else s[_S_SKIPS]
        if v:
            return
    taken = s[_S_COUNT]
    v = s[_S_CHANNELS]
    row = ptr32(uint(ptr32(ring)) + (((taken & s[_S_SLOT_MASK]) * v) << 2))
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
        v = s[_S_CLOCK]
        v = ((ptr32(v)[0] if v else int(ticks_us())) - now) & _WRAP
        if v > s[_S_COST]:
            s[_S_COST] = v
    if not taken - s[_S_LAST]:
        guard.shut_down(0)
