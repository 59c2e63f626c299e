"""One step of a controller in the integers of its converters.

The host also specialises `step` to a table, as machine code for `Controller`.
"""

import micropython
from micropython import const

from plantfit_board.kernel import run
from plantfit_wire import faults

# Viper folds only constants of this module; a test holds these equal to plantfit_wire.layout's.
_MEASURED = const(5)
_DRIVE = const(6)
_SETPOINT = const(7)
_STAMP = const(11)  # A body has no use for this word, so it holds the latched fault.

# Places among the words that plantfit_wire.conversion makes. None of those is negative.
_C_SETPOINT = const(0)
_C_MEASURED = const(7)
_C_DRIVE = const(14)
_C_SAFE = const(18)
_BIAS = const(0x20000000)


@micropython.viper
def step(words, table, setpoint: int, measured: int) -> int:
    c = ptr32(words)
    signals = ptr32(table)
    if signals[_STAMP]:
        return c[_C_SAFE] - _BIAS
    v = measured - (c[_C_MEASURED] - _BIAS)
    if ((c[_C_MEASURED + 1] - v) | v) >> 31:
        signals[_STAMP] = int(faults.SENSOR)
        return c[_C_SAFE] - _BIAS
    v = v * c[_C_MEASURED + 2] + ((v * c[_C_MEASURED + 3]) >> c[_C_MEASURED + 4])
    v += c[_C_MEASURED + 5]
    signals[_MEASURED] = v if v < c[_C_MEASURED + 6] else c[_C_MEASURED + 6]
    v = setpoint - (c[_C_SETPOINT] - _BIAS)
    if ((c[_C_SETPOINT + 1] - v) | v) >> 31:
        if not setpoint + _BIAS + _BIAS:  # Machine code gets this for what is not an integer.
            signals[_STAMP] = int(faults.SETPOINT)
            return c[_C_SAFE] - _BIAS
        v = 0 if v >> 31 else c[_C_SETPOINT + 1]
    v = v * c[_C_SETPOINT + 2] + ((v * c[_C_SETPOINT + 3]) >> c[_C_SETPOINT + 4])
    v += c[_C_SETPOINT + 5]
    signals[_SETPOINT] = v if v < c[_C_SETPOINT + 6] else c[_C_SETPOINT + 6]
    v = int(run(table))
    if v:
        signals[_STAMP] = v
        return c[_C_SAFE] - _BIAS
    v = signals[_DRIVE]
    v = (v >> 15) * c[_C_DRIVE + 1] + (((v & 0x7FFF) * c[_C_DRIVE + 1]) >> 15)
    return ((v + c[_C_DRIVE + 2]) >> c[_C_DRIVE + 3]) + c[_C_DRIVE] - _BIAS
