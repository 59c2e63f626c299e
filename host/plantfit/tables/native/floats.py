"""Source for the specialiser: `Controller`'s step on the bits of single-precision floats.

Scales are powers of two, so a conversion is a shift, where MicroPython would take tens of
microseconds. plantfit_wire.conversion.for_floats makes the words that this reads.
"""

from typing import Any

_IN_FLOATS = 19  # Whether to take the floats, and not the two arguments
GIVEN = 20  # The setpoint, the reading, and then the drive
_SETPOINT = 23  # For each input: the bits of its least and greatest value, its exponent, its zero
_MEASURED = 27
_DRIVE = 31  # Its exponent and its zero

in_counts: Any = None


def step(words: Any, table: Any, setpoint: int, measured: int) -> Any:
    """In floats it gives -1 after a fault, and for whatever is out of range, and takes no step."""
    if words[_IN_FLOATS]:
        setpoint = word(words, words[GIVEN], _SETPOINT)
        measured = word(words, words[GIVEN + 1], _MEASURED)
        if (setpoint | measured) >> 31:
            return 0 - 1
    drive = in_counts(words, table, setpoint, measured)
    if words[_IN_FLOATS]:
        words[GIVEN + 2] = bits(drive - words[_DRIVE + 1], words[_DRIVE])
    return drive


def word(words: Any, given: int, at: int) -> Any:
    """Compared as signed sizes, the bits of floats are in order, with NaN beyond either end."""
    size = given & 0x7FFFFFFF
    order = 0 - size if given >> 31 else size
    if (order < words[at]) | (order > words[at + 1]):
        return 0 - 1
    shift = (size >> 23) - words[at + 2]
    size = (size & 0x7FFFFF) | 0x800000
    if shift > 0:
        size <<= shift
    elif shift > 0 - 24:
        size >>= 0 - shift
    else:
        size = 0
    return words[at + 3] + (0 - size if given >> 31 else size)


def bits(steps: int, exponent: int) -> int:
    if not steps:
        return 0
    size = 0 - steps if steps >> 31 else steps
    shift = 16
    while shift:
        if not size >> (31 - shift):
            size <<= shift
            exponent -= shift
        shift >>= 1
    # The leading 1 adds one to the exponent, as does a carry from rounding.
    return (((exponent + 6) << 23) + (((size >> 6) + 1) >> 1)) | (steps & (1 << 31))
