"""A designed controller inside your own MicroPython program."""

import struct
from array import array

from micropython import const

from plantfit_board import native
from plantfit_wire import conversion, faults, layout

if False:
    from typing import Any, Callable

_FAULT_BYTE = const(44)  # Of the STAMP word, where counts.step latches a fault
_RESETTING = const(255)


class Controller:
    """Runs a table from `plantfit design`. It touches no pin, timer or port.

    Call `step` once every `period` seconds. A reading that is NaN, or outside the table's range or
    `limits` (low, high), latches `fault`; the output is then `safe` until `reset()`.
    `machine_code` says whether the table has any for this chip.

    With several channels, `step` takes and gives lists, and `limits` is a dict by sensor.
    """

    def __init__(
        self, path: str, safe: float = 0.0, limits: "tuple[float, float] | None" = None
    ) -> None:
        with open(path, "rb") as file:
            content = file.read()
        description = layout.describe(content)
        self._ports = {n: conversion.Port(*slot) for n, slot in description["ports"].items()}
        several = "drives" in description
        if "setpoint" not in self._ports and not (several and description["kind"] == "controller"):
            raise ValueError(path + " holds a model; make a controller with `plantfit design`")
        machine = native.usable(description)
        self.machine_code = machine.get("holds") == "step"
        self._bind: Any = _bind_viper
        if self.machine_code:
            from plantfit_board.loader import load

            self._bind = load(content, machine)
        self._original = bytearray(memoryview(content)[: description["body"][1] + 4])
        layout.isolate_body(self._original, description["body"])
        self._original[_FAULT_BYTE] = _RESETTING
        self._table = bytearray(len(self._original))
        self.period: float = description["period_s"]
        self.safe: Any = safe
        if several:
            from plantfit_board.several import Several

            run = self._bind()
            self._drives = [self._ports["drive " + name] for name in description["drives"]]
            self.channels = {side: description[side] for side in ("outputs", "sensors", "drives")}
            self.safe = self._for_each_drive(safe)
            self.step = Several(self, description, limits, run).step  # type: ignore[method-assign,assignment]
        else:
            self._drives = [self._ports["drive"]]
            self._prepare_one(limits or description.get("limits") or (-1e30, 1e30))
        self.reset()

    def _prepare_one(self, limits: "tuple[float, float]") -> None:
        sensor, drive = self._ports["measured"], self._ports["drive"]
        self._limits = max(limits[0], sensor.low), min(limits[1], sensor.high)
        # In one attribute, since each lookup costs as much as several rows of machine code
        self._quick = (
            self._stepper(conversion.for_words(self._ports)),
            1 / sensor.scale,
            sensor.zero,
            sensor.word(self._limits[0]) + 1,
            sensor.word(self._limits[1]) - 1,
            drive.zero,
            drive.scale,
        )
        self._setpoint: Any = None
        self._setpoint_word = -1
        single = 1 + 2.0**-30 == 1
        words = conversion.for_floats(self._ports, self._limits)
        if self.machine_code and single and words:
            # Python's arithmetic on floats takes ten times as long as the table.
            floats = array("f", bytearray(struct.pack("<" + "i" * len(words), *words)))
            self.step = self._bind(floats, self._table, self.step)  # type: ignore[method-assign]

    def _for_each_drive(self, given: "Any") -> "list[float]":
        values = list(given) if isinstance(given, (list, tuple)) else [given] * len(self._drives)
        if len(values) != len(self._drives):
            raise ValueError("give one value for each drive")
        return values

    def _stepper(self, words: "list[int]") -> "Any":
        packed = bytearray(struct.pack("<" + "I" * len(words), *words))
        return self._bind(packed, self._table, None)

    @property
    def fault_code(self) -> int:
        code = self._table[_FAULT_BYTE]
        return code if code < len(faults.NAMES) else faults.EXCEPTION

    @property
    def fault(self) -> "str | None":
        """The name of the latched fault."""
        return faults.NAMES[self.fault_code] if self.fault_code else None

    def reset(self, drive: "float | None" = None) -> None:
        """Clear the fault and start afresh, without a bump from `drive` (by default, `safe`)."""
        self._table[_FAULT_BYTE] = _RESETTING  # A step in an interrupt gives `safe` meanwhile.
        self._table[:] = self._original
        for index, value in enumerate(self._for_each_drive(self.safe if drive is None else drive)):
            port = self._drives[index]
            struct.pack_into("<I", self._table, 4 * port.index, port.word(value))
        self._table[_FAULT_BYTE] = 0

    def read(self, name: str) -> float:
        """The present value of "drive", "reference", "prediction" or another port."""
        return self._value(self._ports[name])

    def _value(self, port: conversion.Port) -> float:
        word: int = struct.unpack_from("<I", self._table, 4 * port.index)[0]
        return (word - port.zero) * port.scale

    def step(self, setpoint: float, measured: float) -> float:
        """The drive to apply now. All three are in the units of the data that was fitted."""
        step, per_unit, zero, least, most, drive_zero, drive_scale = self._quick
        try:
            word = int(measured * per_unit) + zero
        except (TypeError, ValueError, OverflowError):  # None, NaN or infinity
            word = -1
        if not least <= word <= most:
            word = self._doubtful_reading(measured)
        if setpoint != self._setpoint:
            self._take_setpoint(setpoint)
        word = step(self._setpoint_word, word)
        if word < 0:
            return self.safe  # type: ignore[no-any-return]
        return (word - drive_zero) * drive_scale  # type: ignore[no-any-return]

    def _doubtful_reading(self, measured: "float | None") -> int:
        """Written so that NaN, which fails every comparison, is a fault."""
        sensor = self._ports["measured"]
        if measured is None or not sensor.low <= measured <= sensor.high:
            self._latch(faults.SENSOR)
        elif not self._limits[0] <= measured <= self._limits[1]:
            self._latch(faults.LIMIT)
        else:
            return sensor.word(measured)
        return 0

    def _take_setpoint(self, setpoint: float) -> None:
        if not -1e30 < setpoint < 1e30:
            self._latch(faults.SETPOINT)
            return
        port, self._setpoint = self._ports["setpoint"], setpoint
        self._setpoint_word = port.word(max(port.low, min(port.high, setpoint)))

    def _latch(self, fault: int) -> None:
        self._table[_FAULT_BYTE] = self._table[_FAULT_BYTE] or fault

    def use_counts(self, sensor: "tuple[float, float]", actuator: "tuple[float, float]") -> None:
        """Prepare `step_counts`. Each pair is (gain, offset): value = gain * count + offset."""
        if "drive" not in self._ports:
            raise ValueError("step_counts is for a single loop")
        words = conversion.for_counts(self._ports, self._limits, self.safe, sensor, actuator)
        self.step_counts = self._stepper(words)  # type: ignore[method-assign]

    def step_counts(self, setpoint: int, measured: int) -> int:
        """`step` in the integers of `use_counts`. It allocates nothing, so suits an interrupt."""
        raise TypeError("call use_counts first")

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


def _bind_viper(*bound: "Any") -> "Any":
    """As `loader.load` gives it: the kernel itself, or a step that has its words and its table."""
    from plantfit_board.counts import step
    from plantfit_board.kernel import run

    if not bound:
        return run
    words, table, _ = bound
    return lambda setpoint, measured: step(words, table, setpoint, measured)
