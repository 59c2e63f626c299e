"""What the main loop shares with the tick, be that viper or machine code: state, table and log."""

from time import ticks_us

import micropython
from micropython import const

from plantfit_wire import layout, messages

if False:
    from typing import Any

# The tick explains these words. Viper folds only its own module's constants, so a test holds the
# two sets equal.
_S_RUNNING = const(0)
_S_FIRST = const(1)
_S_DUE = const(2)
_S_EARLIEST = const(3)
_S_LATEST = const(4)
_S_LEASE_END = const(6)
_S_WAIT = const(7)
_S_SWAP = const(9)
_S_COUNT = const(10)
_S_COST = const(13)
_S_FAULT = const(14)
_S_INCOMING = const(15)
_S_TRACKS = const(17)
_S_T_REGISTER = const(0)
_S_T_COUNT = const(1)
_S_T_POSITION = const(2)
_S_T_WORDS = const(3)
_S_TIMER_US = const(41)
_S_CLOCK = const(47)
_S_LOGGED = const(52)
_S_CARRIED = const(53)
_S_PARTS = const(54)
_MARGIN = const(65536)
_WRAP = const(0x3FFFFFFF)
_POSITION_ZERO = const(0x800000)
PAGE = const(256)

state = bytearray(4 * _S_PARTS)
ring: "list[bytearray]" = []  # In pages, since a burst is more than the heap has in one piece
table = bytearray(4 * layout.LOGGED)  # The newest, which takes the setpoints


@micropython.viper
def _put(words, index: int, value: int):
    ptr32(words)[index] = value  # One store, so the tick never sees half a word.


@micropython.viper
def _load(index: int) -> int:
    return ptr32(state)[index]


def _store(first: int, *values: int) -> None:
    for index, value in enumerate(values):
        _put(state, first + index, value)


def wire(registers: "list[int]", words: "list[int]") -> None:
    """Take up each sensor's register, and the words that describe the rig."""
    global state
    for index, register in enumerate(registers):
        _store(_S_TRACKS + _S_T_WORDS * index + _S_T_REGISTER, register)
    state = bytearray(state[: 4 * _S_CLOCK] + bytes(4 * len(words)))
    _store(_S_CLOCK, *words)


def count_afresh() -> None:
    """For encoders that have just been opened, and so count from 0."""
    for at in range(_S_TRACKS + _S_T_COUNT, _S_TIMER_US, _S_T_WORDS):
        _store(at, 0)


def follow(index: int, count: int) -> None:
    """Add up an encoder's steps while no tick does."""
    at = _S_TRACKS + _S_T_WORDS * index
    step = ((count + 0x8000 - _load(at + _S_T_COUNT)) & 0xFFFF) - 0x8000
    _store(at + _S_T_COUNT, count, (_load(at + _S_T_POSITION) + step) & 0xFFFFFF)


def zero() -> None:
    for at in range(_S_TRACKS + _S_T_POSITION, _S_TIMER_US, _S_T_WORDS):
        _store(at, _POSITION_ZERO)


def wiring() -> "list[int]":
    return [_load(index) for index in range(_S_CLOCK, len(state) // 4)]


def built_in() -> bytes:
    return bytes(state[4 * _S_TIMER_US :])


def reach(channels: int) -> int:
    """How many of a table's words the tick touches."""
    return max(_load(_S_CARRIED), _load(_S_LOGGED) + channels)


def prepare(plan: "dict[str, Any]", slack_us: int, slot_mask: int) -> None:
    _store(_S_TIMER_US, *messages.run_words(plan))
    _store(_S_FIRST, 1, 0, _MARGIN, _MARGIN, _MARGIN + slack_us)
    last = plan["samples"] or _WRAP + 1  # A count that is never reached
    _store(_S_WAIT, 0, 0, 0, 0, slot_mask, last, 0, 0)


def expect(first_us: int) -> None:
    """For a timer whose times are known. Otherwise lateness counts from the first tick."""
    _put(state, _S_FIRST, 0)
    _put(state, _S_DUE, first_us & _WRAP)


def enable() -> None:
    _put(state, _S_DUE, ticks_us())  # However long the set-up took, the first tick is not yet late.
    _put(state, _S_RUNNING, 1)


def disable() -> None:
    _put(state, _S_RUNNING, 0)


def stopped() -> "int | None":
    """None while the tick runs. After that, the fault that machine code has left, or 0."""
    return None if _load(_S_RUNNING) else _load(_S_FAULT)


def hold_swap() -> None:
    _put(state, _S_SWAP, 0)


def swap(new: bytearray, address: int = 0, handler: int = 0) -> None:
    """After the next sample, `new` takes over the rig's signals and runs."""
    global table
    table = new
    _store(_S_INCOMING, address, handler)
    _put(state, _S_SWAP, 1)


def set_signal(index: int, value: int) -> None:
    _put(table, index, value)


def lease(until_us: int) -> None:
    _put(state, _S_LEASE_END, until_us)


def due() -> int:
    return _load(_S_DUE)


def count() -> int:
    return _load(_S_COUNT)


def timing() -> "dict[str, int]":
    return {"jitter_us": _load(_S_LATEST) - _load(_S_EARLIEST), "cost_us": _load(_S_COST)}
