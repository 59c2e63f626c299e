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
_SETPOINT = const(8)

# Words that turn the user's counts into signals: five for each input, then four for the drive.
_C_SETPOINT = const(0)
_C_MEASURED = const(8)
_C_DRIVE = const(16)
_C_FAULT = const(24)
_COUNT_BIAS = const(0x20000000)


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
        self._ports = description["ports"]
        if "setpoint" not in self._ports:
            raise ValueError(path + " holds a model; make a controller with `plantfit design`")
        self._body = description["body"]
        self.period: float = description["period_s"]
        self.safe = safe
        self._limits = limits or description.get("limits") or self._range("measured")
        self._table = bytearray(len(self._original))
        self._counts = bytearray(4 * (_C_FAULT + 1))
        self._safe_count = 0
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
        self._put("drive", self.safe if drive is None else drive)
        self.guard.clear()
        self.guard.arm()
        self._counts[4 * _C_FAULT] = 0

    def _halt(self) -> None:
        self._counts[4 * _C_FAULT] = 1

    def _range(self, port: str) -> "tuple[float, float]":
        _, origin, scale, span = self._ports[port]
        return origin, origin + scale * span

    def _put(self, port: str, value: float) -> None:
        index, origin, scale, span = self._ports[port]
        stored = int(max(0, min(span, (value - origin) / scale + 0.5)))
        struct.pack_into("<I", self._table, 4 * index, min(stored, span))

    def read(self, port: str) -> float:
        """The present value of "drive", "reference", "prediction" or another port."""
        index, origin, scale, _ = self._ports[port]
        return float(origin + scale * struct.unpack_from("<I", self._table, 4 * index)[0])

    def step(self, setpoint: float, measured: float) -> float:
        """The drive to apply now. All three are in the units of the data that was fitted."""
        if self.guard.armed:
            low, high = self._range("measured")
            # Written so that NaN, which fails every comparison, is a fault.
            if measured is None or not low <= measured <= high:
                self.guard.shut_down(faults.SENSOR)
            elif not self._limits[0] <= measured <= self._limits[1]:
                self.guard.shut_down(faults.LIMIT)
            elif setpoint - setpoint != 0:
                self.guard.shut_down(faults.SETPOINT)
            else:
                self._put("setpoint", setpoint)
                self._put("measured", measured)
                fault = run(self._table)
                if not fault:
                    return self.read("drive")
                self.guard.shut_down(fault)
        return self.safe

    def use_counts(self, sensor: "tuple[float, float]", actuator: "tuple[float, float]") -> None:
        """Prepare `step_counts`. Each pair is (gain, offset): value = gain * count + offset."""
        gain, offset = sensor
        if gain <= 0 or actuator[0] <= 0:
            raise ValueError("gains must be positive; negate the counts instead")
        for at, port in ((_C_SETPOINT, "setpoint"), (_C_MEASURED, "measured")):
            _, origin, scale, span = self._ports[port]
            low, high = self._range(port)
            if port == "measured":
                low, high = max(low, self._limits[0]), min(high, self._limits[1])
            first = -int((offset - low) // gain)
            count = max(0, int((high - offset) // gain) - first)
            if max(abs(first), count) >= _COUNT_BIAS // 2:
                raise ValueError("the sensor's counts are too fine; shift them right")
            shift = 0
            while count >> (29 - shift) == 0 and shift < 29:
                shift += 1
            whole, part = divmod(gain / scale, 1)
            start = max(0, int((gain * first + offset - origin) / scale))
            words = first + _COUNT_BIAS, count, int(whole), int(part * (1 << shift)), shift, start
            struct.pack_into("<7I", self._counts, 4 * at, *words, span)
        gain, offset = actuator
        _, origin, scale, span = self._ports["drive"]
        shift, factor = 0, scale * 32768 / gain
        while factor * (2 << shift) < 32768 and shift < 28:
            shift += 1
        first, part = divmod((origin - offset) / gain + 0.5, 1)
        words = int(first) + _COUNT_BIAS, round(factor * (1 << shift)), int(part * (1 << shift))
        struct.pack_into("<4I", self._counts, 4 * _C_DRIVE, *words, shift)
        self._safe_count = round((self.safe - offset) / gain)

    @micropython.viper
    def step_counts(self, setpoint: int, measured: int) -> int:
        """`step` in the integers of `use_counts`. Allocates nothing, so an interrupt may call it."""
        c = ptr32(self._counts)
        if c[_C_FAULT]:
            return int(self._safe_count)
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
        if int(fault):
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
