"""A designed controller inside your own MicroPython program."""

import struct

import micropython
from micropython import const

from plantfit_board.guard import Guard
from plantfit_board.kernel import run
from plantfit_wire import faults, layout

if False:
    from typing import Any, Callable

# Viper folds only constants of this module; a test holds these equal to plantfit_wire.layout's.
_MEASURED = const(5)
_DRIVE = const(6)
_SETPOINT = const(7)

# Words that turn the user's counts into signals, and the drive's signal into counts
_C_SETPOINT = const(0)
_C_MEASURED = const(8)
_C_DRIVE = const(16)
_C_HALTED = const(20)
_COUNT_BIAS = const(0x20000000)


class _Port:
    """word = value / scale + zero. Counting from zero keeps a single-precision float's digits."""

    def __init__(self, index: int, origin: float, scale: float, span: int) -> None:
        self.index, self.scale, self.span = index, scale, span
        self.zero = -1024 * round(origin / scale / 1024)
        self.low, self.high = origin, origin + scale * span

    def word(self, value: float) -> int:
        return max(0, min(self.span, round(value / self.scale) + self.zero))


class Controller:
    """Runs a table from `plantfit design`. It touches no pin, timer or port.

    Call `step` once every `period` seconds. A reading that is NaN, or outside the table's range or
    `limits` (low, high), latches `fault`; the output is then `safe` until `reset()`.
    """

    def __init__(
        self, path: str, safe: float = 0.0, limits: "tuple[float, float] | None" = None
    ) -> None:
        with open(path, "rb") as file:
            self._original = file.read()
        description = layout.describe(self._original)
        self._ports = {name: _Port(*slot) for name, slot in description["ports"].items()}
        if "setpoint" not in self._ports:
            raise ValueError(path + " holds a model; make a controller with `plantfit design`")
        self._body = description["body"]
        self.period: float = description["period_s"]
        self.safe = safe
        self._measured, self._drive = self._ports["measured"], self._ports["drive"]
        low, high = limits or description.get("limits") or (-1e30, 1e30)
        self._low, self._high = max(low, self._measured.low), min(high, self._measured.high)
        self._table = bytearray(len(self._original))
        self._counts = bytearray(4 * (_C_HALTED + 1))
        self._safe_count: "Any" = None
        self.guard = Guard(self._halt)
        self.reset()

    @property
    def fault(self) -> "str | None":
        """The name of the latched fault."""
        return faults.NAMES[self.guard.fault] if self.guard.fault else None

    def reset(self, drive: "float | None" = None) -> None:
        """Clear the fault and start afresh, without a bump from `drive` (by default, `safe`)."""
        self._halt()
        self._table[:] = self._original
        layout.isolate_body(self._table, self._body)
        self._put(self._drive, self.safe if drive is None else drive)
        self._setpoint: "float | None" = None
        self.guard.clear()
        self.guard.arm()
        self._counts[4 * _C_HALTED] = self._safe_count is None

    def _halt(self) -> None:
        self._counts[4 * _C_HALTED] = 1

    def _put(self, port: _Port, value: float) -> None:
        struct.pack_into("<I", self._table, 4 * port.index, port.word(value))

    def read(self, name: str) -> float:
        """The present value of "drive", "reference", "prediction" or another port."""
        port = self._ports[name]
        word: int = struct.unpack_from("<I", self._table, 4 * port.index)[0]
        return (word - port.zero) * port.scale

    def step(self, setpoint: float, measured: float) -> float:
        """The drive to apply now. All three are in the units of the data that was fitted."""
        guard, sensor = self.guard, self._measured
        if not guard.armed:
            return self.safe
        # Written so that NaN, which fails every comparison, is a fault.
        if measured is None or not self._low <= measured <= self._high:
            plausible = measured is not None and sensor.low <= measured <= sensor.high
            guard.shut_down(faults.LIMIT if plausible else faults.SENSOR)
            return self.safe
        if setpoint != self._setpoint:
            if not -1e30 < setpoint < 1e30:
                guard.shut_down(faults.SETPOINT)
                return self.safe
            self._setpoint = setpoint
            port = self._ports["setpoint"]
            self._put(port, max(port.low, min(port.high, setpoint)))
        word = self._run(int(measured / sensor.scale) + sensor.zero, sensor.span)
        drive = self._drive
        return self.safe if word < 0 else (word - drive.zero) * drive.scale

    @micropython.viper
    def _run(self, measured: int, span: int) -> int:
        """The drive's word, or -1 after a fault."""
        table = self._table
        signals = ptr32(table)
        signals[_MEASURED] = 0 if measured < 0 else span if measured > span else measured
        fault = run(table)
        if fault:
            self.guard.shut_down(fault)
            return -1
        return signals[_DRIVE]

    def use_counts(self, sensor: "tuple[float, float]", actuator: "tuple[float, float]") -> None:
        """Prepare `step_counts`. Each pair is (gain, offset): value = gain * count + offset."""
        if sensor[0] <= 0 or actuator[0] <= 0:
            raise ValueError("gains must be positive; negate the counts instead")
        port = self._ports["setpoint"]
        self._count_input(_C_SETPOINT, port, port.low, port.high, *sensor)
        self._count_input(_C_MEASURED, self._measured, self._low, self._high, *sensor)
        gain, offset = actuator
        shift, factor = 0, self._drive.scale * 32768 / gain
        if factor >= 32768:
            raise ValueError("the actuator's counts are finer than the table's")
        while factor * (2 << shift) < 32768 and shift < 28:
            shift += 1
        first, part = divmod((self._drive.low - offset) / gain + 0.5, 1)
        words = int(first) + _COUNT_BIAS, round(factor * (1 << shift)), int(part * (1 << shift))
        struct.pack_into("<4I", self._counts, 4 * _C_DRIVE, *words, shift)
        self._safe_count = round((self.safe - offset) / gain)
        self._counts[4 * _C_HALTED] = not self.guard.armed

    def _count_input(
        self, at: int, port: _Port, low: float, high: float, gain: float, offset: float
    ) -> None:
        first = -int((offset - low) // gain)
        count = max(0, int((high - offset) // gain) - first)
        if max(abs(first), count) >= _COUNT_BIAS // 2:
            raise ValueError("the sensor's counts are too fine; shift them right")
        shift = 0
        while count >> (29 - shift) == 0 and shift < 29:
            shift += 1
        whole, part = divmod(round(gain / port.scale * (1 << shift)), 1 << shift)
        start = round(offset / port.scale) + port.zero + first * whole + (first * part >> shift)
        words = first + _COUNT_BIAS, count, whole, part, shift, max(0, start), port.span
        struct.pack_into("<7I", self._counts, 4 * at, *words)

    @micropython.viper
    def step_counts(self, setpoint: int, measured: int) -> int:
        """`step` in the integers of `use_counts`. It allocates nothing, so suits an interrupt."""
        c = ptr32(self._counts)
        if c[_C_HALTED]:
            return int(self._safe_count)  # A TypeError here: call use_counts first.
        table = self._table
        signals = ptr32(table)
        for at in range(_C_SETPOINT, _C_DRIVE, _C_MEASURED):
            count = (measured if at else setpoint) - (c[at] - _COUNT_BIAS)
            if count < 0 or count > c[at + 1]:
                if at:
                    self.guard.shut_down(faults.SENSOR)
                    return int(self._safe_count)
                count = 0 if count < 0 else c[at + 1]
            value = count * c[at + 2] + ((count * c[at + 3]) >> c[at + 4]) + c[at + 5]
            signals[_MEASURED if at else _SETPOINT] = value if value < c[at + 6] else c[at + 6]
        fault = run(table)
        if fault:
            self.guard.shut_down(fault)
            return int(self._safe_count)
        value = signals[_DRIVE]
        value = (value >> 15) * c[_C_DRIVE + 1] + (((value & 0x7FFF) * c[_C_DRIVE + 1]) >> 15)
        return ((value + c[_C_DRIVE + 2]) >> c[_C_DRIVE + 3]) + c[_C_DRIVE] - _COUNT_BIAS

    def start(
        self,
        sensor: "Callable[[], float]",
        actuator: "Callable[[float], object]",
        setpoint: float,
        watchdog: bool = False,
    ) -> "Any":
        """Run in the background with your own functions. Returns a `Background`."""
        from plantfit_board.background import Background

        return Background(self, sensor, actuator, setpoint, watchdog)
