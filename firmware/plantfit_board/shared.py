"""What the main loop shares with the tick, be that viper or machine code: state, table and log."""

from time import ticks_us

import micropython
from micropython import const

from plantfit_wire import layout, messages

if False:
    pass

# The tick explains these words. Viper folds only its own module's constants, so a test holds the
# two sets equal.
S_RUNNING = const(0)
S_FIRST = const(1)
S_DUE = const(2)
S_EARLIEST = const(3)
S_LATEST = const(4)
S_LEASE_END = const(6)
S_WAIT = const(7)
S_SWAP = const(9)
S_COUNT = const(10)
S_COST = const(13)
S_FAULT = const(14)
S_INCOMING = const(15)
S_TRACKS = const(17)
S_T_REGISTER = const(0)
S_T_COUNT = const(1)
S_T_POSITION = const(2)
S_T_WORDS = const(3)
S_TIMER_US = const(41)
S_CLOCK = const(47)
S_LOGGED = const(52)
S_CARRIED = const(53)
S_PARTS = const(54)
MARGIN = const(65536)
PAGE = const(256)
_POSITION_ZERO = const(0x800000)

state = bytearray(4 * S_PARTS)
ring: "list[bytearray]" = []  # In pages, since a burst is more than the heap has in one piece
table = bytearray(4 * layout.LOGGED)  # The newest, which takes the setpoints


@micropython.viper
def _put(words, index: int, value: int):
    ptr32(words)[index] = value  # One store, so the tick never sees half a word.


@micropython.viper
def _load(index: int) -> int:
    return ptr32(state)[index]


def store(first: int, *values: int) -> None:
    for index, value in enumerate(values):
        _put(state, first + index, value)


def follow(index: int, count: int) -> None:
    """Add up an encoder's steps while no tick does."""
    at = S_TRACKS + S_T_WORDS * index
    step = ((count + 0x8000 - _load(at + S_T_COUNT)) & 0xFFFF) - 0x8000
    store(at + S_T_COUNT, count, (_load(at + S_T_POSITION) + step) & 0xFFFFFF)


def fill(word: int, value: int) -> None:
    """One word of every sensor's track."""
    for at in range(S_TRACKS + word, S_TIMER_US, S_T_WORDS):
        store(at, value)


def zero() -> None:
    fill(S_T_POSITION, _POSITION_ZERO)


def wiring() -> "list[int]":
    return [_load(index) for index in range(S_CLOCK, len(state) // 4)]


def built_in() -> bytes:
    return bytes(state[4 * S_TIMER_US :])


def reach(channels: int) -> int:
    """How many of a table's words the tick touches."""
    return max(_load(S_CARRIED), _load(S_LOGGED) + channels)


def expect(first_us: int) -> None:
    """For a timer whose times are known. Otherwise lateness counts from the first tick."""
    _put(state, S_FIRST, 0)
    _put(state, S_DUE, first_us & messages.COUNT_MASK)


def enable() -> None:
    _put(state, S_DUE, ticks_us())  # However long the set-up took, the first tick is not yet late.
    _put(state, S_RUNNING, 1)


def disable() -> None:
    _put(state, S_RUNNING, 0)


def stopped() -> "int | None":
    """None while the tick runs. After that, the fault that machine code has left, or 0."""
    return None if _load(S_RUNNING) else _load(S_FAULT)


def hold_swap() -> None:
    _put(state, S_SWAP, 0)


def swap(new: bytearray, address: int = 0, handler: int = 0) -> None:
    """After the next sample, `new` takes over the rig's signals and runs."""
    global table
    table = new
    store(S_INCOMING, address, handler)
    _put(state, S_SWAP, 1)


def set_signal(index: int, value: int) -> None:
    _put(table, index, value)


def lease(until_us: int) -> None:
    _put(state, S_LEASE_END, until_us)


def due() -> int:
    return _load(S_DUE)


def count() -> int:
    return _load(S_COUNT)


def timing() -> "dict[str, int]":
    return {"jitter_us": _load(S_LATEST) - _load(S_EARLIEST), "cost_us": _load(S_COST)}
