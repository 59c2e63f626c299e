"""The integers with which a step turns a user's counts into a table's words, and back."""

import math
import struct

BIAS = 0x20000000  # Added to whatever may be negative


class Port:
    """word = value / scale + zero. Counting from zero keeps a single-precision float's digits."""

    def __init__(self, index: int, origin: float, scale: float, span: int) -> None:
        self.index, self.scale, self.span = index, scale, span
        self.zero = -1024 * round(origin / scale / 1024)
        self.low, self.high = origin, origin + scale * span

    def word(self, value: float) -> int:
        return max(0, min(self.span, round(value / self.scale) + self.zero))


def for_words(ports: "dict[str, Port]") -> "list[int]":
    """Counts that are the words themselves. The safe drive is -1."""
    words = []
    for name in ("setpoint", "measured"):
        words += [BIAS, ports[name].span, 1, 0, 0, 0, ports[name].span]
    return words + [BIAS, 32768, 0, 0, BIAS - 1, 0]  # noqa: RUF005


def for_floats(ports: "dict[str, Port]", limits: "tuple[float, float]") -> "list[int]":
    """For machine code, which also takes floats as their bits. Empty if 32 bits will not do."""
    setpoint, measured, drive = ports["setpoint"], ports["measured"], ports["drive"]
    if max(abs(port.zero) for port in (setpoint, measured, drive)) >= 2 * BIAS:
        return []
    words = for_words(ports)[:-1] + [1, 0, 0, 0]  # noqa: RUF005
    for port, (low, high) in ((setpoint, (setpoint.low, setpoint.high)), (measured, limits)):
        # The ends themselves are left to Python, whichever way they round.
        words += [_order(low) + 1, _order(high) - 1, _exponent(port), port.zero]
    return words + [_exponent(drive), drive.zero]  # noqa: RUF005


def _exponent(port: Port) -> int:
    """Of the floats whose last digit is one word. A board may read a scale a digit too low."""
    return 149 + math.frexp(1.5 * port.scale)[1]


def _order(value: float) -> int:
    size: int = struct.unpack("<I", struct.pack("<f", abs(value)))[0]
    return -size if value < 0 else size


def for_counts(
    ports: "dict[str, Port]",
    limits: "tuple[float, float]",
    safe: float,
    sensor: "tuple[float, float]",
    actuator: "tuple[float, float]",
) -> "list[int]":
    """The last two are (gain, offset): value = gain * count + offset. `limits` bound a reading."""
    if sensor[0] <= 0 or actuator[0] <= 0:
        raise ValueError("gains must be positive; negate the counts instead")
    setpoint, drive = ports["setpoint"], ports["drive"]
    words = _input(setpoint, setpoint.low, setpoint.high, *sensor)
    words += _input(ports["measured"], limits[0], limits[1], *sensor)
    gain, offset = actuator
    shift, factor = 0, drive.scale * 32768 / gain
    if factor >= 32768:
        raise ValueError("the actuator's counts are finer than the table's")
    while factor * (2 << shift) < 32768 and shift < 28:
        shift += 1
    first, part = divmod((drive.low - offset) / gain + 0.5, 1)
    safe_count = round((safe - offset) / gain)
    if max(abs(first), abs(safe_count)) >= BIAS:
        raise ValueError("the actuator's counts are too fine; shift them right")
    words += [int(first) + BIAS, round(factor * (1 << shift)), int(part * (1 << shift))]
    return words + [shift, safe_count + BIAS, 0]  # noqa: RUF005


def _input(port: Port, low: float, high: float, gain: float, offset: float) -> "list[int]":
    first = -int((offset - low) // gain)
    count = max(0, int((high - offset) // gain) - first)
    if max(abs(first), count) >= BIAS // 2:
        raise ValueError("the sensor's counts are too fine; shift them right")
    shift = 0
    while count >> (29 - shift) == 0 and shift < 29:
        shift += 1
    whole, part = divmod(round(gain / port.scale * (1 << shift)), 1 << shift)
    start = round(offset / port.scale) + port.zero + first * whole + (first * part >> shift)
    return [first + BIAS, count, whole, part, shift, max(0, start), port.span]
