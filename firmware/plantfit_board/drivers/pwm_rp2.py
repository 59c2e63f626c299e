"""Lets the tick set an RP2040's or RP2350's PWM level with one store."""

from machine import Pin, mem32

from plantfit_board.drivers import RP2040

_BASE = 0x40050000 if RP2040 else 0x400A8000
_SLICE_BYTES = 0x14
_DIVIDER = 0x04
_LEVELS = 0x0C
_TOP = 0x10
_MOST_COUNTS = 32766  # So that the tick's product stays within 31 bits
_MOST_DIVIDER = 4095
_NO_REGISTER = (0, 0, 0)


def _channel(pin: Pin) -> "tuple[int, int]":
    """The pin's slice, and 0 or 1 for A or B. Only its printed form gives a named pin's number."""
    number = int(repr(pin).split("GPIO")[1].split(",")[0])
    return (number >> 1 & 7 if number < 32 else 8 + (number >> 1 & 3)), number & 1


def level_register(pin: Pin, back_pin: "Pin | None" = None) -> "tuple[int, int, int]":
    """A Drive's register, top and shift, for PWM that is already running on these pins.

    The store sets both channels of a slice, so there is no register if the other is someone else's.
    """
    number, half = _channel(pin)
    base = _BASE + number * _SLICE_BYTES
    if back_pin:
        if _channel(back_pin) == (number, half):
            raise ValueError("the bridge's two pins share one PWM channel; use neighbouring pins")
        if _channel(back_pin)[0] != number:
            return _NO_REGISTER
    elif mem32[base + _LEVELS] >> 16 * (1 - half) & 0xFFFF:
        return _NO_REGISTER
    counts, divider = mem32[base + _TOP] + 1, mem32[base + _DIVIDER]
    if counts > _MOST_COUNTS:
        if 2 * divider > _MOST_DIVIDER:
            return _NO_REGISTER
        counts = min(counts // 2, _MOST_COUNTS)
        mem32[base + _TOP], mem32[base + _DIVIDER] = counts - 1, 2 * divider
    # The tick rounds down, so it takes one count more for the highest level to be fully on.
    return base + _LEVELS, counts + 1, 16 * half
