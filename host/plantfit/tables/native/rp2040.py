"""Source for the specialiser: what stands in for MicroPython round the tick on an RP2040.

`S` names the words of the tick's state.
"""

from typing import Any

_TIMER = 0x40054000
_ALARM = 4  # Words from there
_ARMED = 8
_RAISED = 13
_VECTOR_TABLE = 0xE000ED08
_NMI_VECTOR = 2

S: Any = None
state: Any = None
ptr32: Any = None
tick: Any = None
convert: Any = None


def handler() -> None:
    timer = ptr32(_TIMER)
    timer[_RAISED] = 1
    timer[_ALARM] = timer[_ALARM] + state[S.TIMER_US]
    tick(1)


def shut_down(fault: int) -> None:
    """Every output goes safe here and now. The main loop then finds the fault, and latches it."""
    at = S.PARTS + S.R_WORDS * state[S.SENSORS] + S.D_SAFE
    end = at + S.D_WORDS * state[S.DRIVES]
    while at < end:
        if state[at + 3]:
            ptr32(state[at + 3])[0] = state[at + 4]
        register = ptr32(state[at])
        register[0] = (register[0] & state[at + 2]) | state[at + 1]
        at += S.D_WORDS
    ptr32(_TIMER)[_ARMED] = 1
    state[S.FAULT] = fault
    state[S.RUNNING] = 0


def read(index: int) -> Any:
    at = S.PARTS + S.R_WORDS * index
    return convert(state[at + S.R_CONVERSIONS], state[at + S.R_COMMAND])


def give_way() -> None:
    ptr32(ptr32(_VECTOR_TABLE)[0])[_NMI_VECTOR] = state[S.HANDLER]
