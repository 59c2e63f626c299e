"""Lets the tick set an RP2040's or RP2350's PWM level by register."""

from machine import Pin, mem32

from plantfit_board.drivers import FULL, RP2040, Drive

_BASE = 0x40050000 if RP2040 else 0x400A8000
_SLICE_BYTES = 0x14
_DIVIDER = 0x04
_LEVELS = 0x0C
_TOP = 0x10
_CLEARING = 0x3000  # Added to an address, a store there clears the bits given.
_MOST_COUNTS = 32766  # So that the tick's product stays within 31 bits
_MOST_DIVIDER = 4095
_SET_PINS = 0xD0000014 if RP2040 else 0xD0000018
_CLEAR_PINS = 0xD0000018 if RP2040 else 0xD0000020


def _number(pin: Pin) -> int:
    """Only its printed form gives a named pin's number."""
    return int(repr(pin).split("GPIO")[1].split(",")[0])


def _channel(pin: Pin) -> "tuple[int, int]":
    """The address of the levels of the pin's slice, and the shift of its own among them."""
    number = _number(pin)
    index = number >> 1 & 7 if number < 32 else 8 + (number >> 1 & 3)
    return _BASE + index * _SLICE_BYTES + _LEVELS, 16 * (number & 1)


def use_registers(drive: Drive, pins: "list[Pin]", direction: "Pin | None") -> None:
    """Give a drive its `top` and `stores`, for PWM that is already running on these pins."""
    drive.top, drive.stores = 0, ()
    channels = [_channel(pin) for pin in pins]
    forward, back = channels[0], channels[-1]
    if len(pins) == 2 and forward == back:
        raise ValueError("the bridge's two pins share one PWM channel; use neighbouring pins")
    if direction and (not repr(direction).startswith("Pin(GPIO") or _number(direction) > 31):
        return
    tops = [_top(register - _LEVELS) for register, _ in channels]
    drive.off()
    if min(tops) != max(tops):
        return
    mine = [0xFFFF << shift for _, shift in channels]
    ahead = behind = rest = (0, 0)
    if direction:
        ahead, behind = ((each, 1 << _number(direction)) for each in (_SET_PINS, _CLEAR_PINS))
        rest = ahead if drive.safe >= FULL else behind
    elif forward[0] != back[0]:
        ahead, behind = (back[0] + _CLEARING, mine[1]), (forward[0] + _CLEARING, mine[0])
        rest = ahead if drive.safe >= FULL else behind
    else:
        mine = [mine[0] | mine[-1]]
    # A slice's two channels share a register, and the other may be another drive's.
    keep = [bits ^ 0xFFFFFFFF for bits in mine]
    side = 0 if drive.safe >= FULL else -1
    safe = channels[side][0], mem32[channels[side][0]] & mine[side], keep[side]
    drive.top = tops[0]
    drive.stores = forward + (keep[0],) + ahead + back + (keep[-1],) + behind + safe + rest


def _top(base: int) -> int:
    """Halves a slice's counts if the tick's product could not hold them. 0 if that fails."""
    counts, divider = mem32[base + _TOP] + 1, mem32[base + _DIVIDER]
    if counts > _MOST_COUNTS:
        if 2 * divider > _MOST_DIVIDER:
            return 0
        counts = min(counts // 2, _MOST_COUNTS)
        mem32[base + _TOP], mem32[base + _DIVIDER] = counts - 1, 2 * divider
    # The tick rounds down, so it takes one count more for the highest level to be fully on.
    return int(counts + 1)
