"""Whether a board can hold a table's period, and how many of its samples the link can carry."""

import math
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, Literal

from plantfit.blocks import cost
from plantfit.errors import RigError
from plantfit.rigs import parts
from plantfit.rigs.rig import Rig
from plantfit.tables.table import Table
from plantfit.units import time_text
from plantfit_wire import messages

MachineCode = Literal["tick", "kernel", ""]  # How much of the tick is that

# Seconds on an RP2040 at 125 MHz, cache misses included. Others may need as many cycles.
_REFERENCE_HZ = 125e6
_HANDLER = 0.9e-6
_HANDLED = 0.2e-6  # Each sensor, each drive, and each four words logged
_CONVERSION = 2.1e-6
_VIPER_TICK = 13e-6
_VIPER_HANDLED = 2e-6
_CACHE_MISSES = 35e-6  # Of an RP2, whose MicroPython calls the viper tick from serial flash
_COLD_CACHE = 240e-6  # What one such tick can add, once the main loop has had the cache
_DRIVER_CALL = 6e-6
_STREAMED_WORD = 7.4e-6  # With MicroPython 1.28; 1.30 takes about 6
_TICK_SHARE = 0.9  # The rest keeps the main loop alive.
_USABLE = 0.95
SOFT_TIMER_PERIOD = 0.01

_USB_BYTES = 500_000  # A second; well under full speed's 1.2 million, since hubs are shared
_UART_USABLE = 0.9  # Frames have heads, and the board reads requests between them.
_LOG_SECONDS = 0.1  # Outlasts a hiccup of the host
_QUICK = 0.001  # From this period down, the log starts at half its size, to spare RAM.
_PAUSE = 0.04  # The main loop's longest: a garbage collection, and a frame
_SPARE_BYTES = 24_000


@dataclass(frozen=True)
class Logging:
    """The board logs one sample in `every`, and has `slots` for them. In a `burst`, all fit."""

    every: int
    slots: int
    burst: bool = False


@dataclass(frozen=True)
class Capacity:
    """For a linked table on one board. `whole_tick` says that its rig needs no Python driver."""

    identity: Mapping[str, Any]
    rig: Rig
    linked: Table
    whole_tick: bool

    @property
    def machine_code(self) -> MachineCode:
        """A chip on which plantfit's machine code has never run gets it only where it is needed."""
        if self.whole_tick:
            return "tick"
        pressed = self.tick_seconds("") > self.linked.period / 2 and self.identity["hard_timer"]
        return (
            "kernel"
            if self.identity["chip"] == "rp2040" or (self.identity["chip"] and pressed)
            else ""
        )

    def tick_seconds(self, machine_code: MachineCode | None = None) -> float:
        """The predicted worst-case cost of the whole tick."""
        machine_code = self.machine_code if machine_code is None else machine_code
        table: float = self.linked.description["linked_machine_s" if machine_code else "linked_s"]
        sensors, drives = self.rig.sensors, self.rig.drives
        conversions = sum(getattr(sensor, "oversample", 0) for sensor in sensors)
        waited_for = conversions * (conversions > 1)  # One alone runs freely.
        words: float = len(sensors) + len(drives) + self.linked.description["plan"]["channels"] / 4
        if machine_code == "tick":
            return (_HANDLER + _HANDLED * words + table) * self._slowness + _CONVERSION * waited_for
        table += _VIPER_TICK + _VIPER_HANDLED * words + cost.CALL * bool(machine_code)
        if self.identity["platform"] in ("rp2", "emulator"):
            calls = len(sensors) * bool(waited_for)
            calls += sum(isinstance(drive, parts.THROUGH_PYTHON) for drive in drives)
            table += _CACHE_MISSES + _CONVERSION * waited_for
        else:
            calls = max(conversions, len(sensors)) + sum(len(drive.pins) for drive in drives)
        return (table + _DRIVER_CALL * calls) * self._slowness

    def least_period(self, machine_code: MachineCode | None = None) -> float:
        """With nothing streamed."""
        machine_code = self.machine_code if machine_code is None else machine_code
        least = self.tick_seconds(machine_code) / _TICK_SHARE
        if machine_code != "tick" and self.identity["platform"] == "rp2":
            least += _COLD_CACHE / 2 * self._slowness  # The next tick may be up to a period late.
        if self.rig.has((parts.ModuleSensor, parts.ModuleDrive)):
            least = max(least, parts.LEAST_MODULE_PERIOD)
        return least if self.identity["hard_timer"] else max(least, SOFT_TIMER_PERIOD)

    def least_streamed_period(self) -> float:
        """With every sample streamed."""
        computing = (self.tick_seconds() + self._streaming) / _USABLE
        return max(self.least_period(), computing, self._sending)

    def least_every(self) -> int:
        """One sample in so many can be streamed."""
        spare = _USABLE * self.linked.period - self.tick_seconds()
        return math.ceil(max(self._sending / self.linked.period, self._streaming / spare))

    def require_time(self) -> None:
        least = self.least_period()
        if self.linked.period < least:
            raise RigError(
                f"This board needs a period of at least {time_text(least)} for this table, not "
                f"{time_text(self.linked.period)}. Use a longer period, or a model with fewer "
                "regions."
            )

    def logging(self, free_bytes: int) -> Logging:
        """Every sample if the link or else the RAM allows. Only a control run may skip any."""
        plan, period = self.linked.description["plan"], self.linked.period
        most = max(0, free_bytes - _SPARE_BYTES) // (4 * plan["channels"])
        slots, every = messages.usual_slots(plan["channels"]) >> (period <= _QUICK), 1
        if plan["standalone"]:
            return Logging(every, slots)
        if self.least_every() > 1:
            if 0 < plan["samples"] <= most:
                return Logging(every, plan["samples"], burst=True)
            if plan["excited"]:  # A test signal is playing, and a fit needs all of it.
                raise RigError(self._too_long(most))
            every = self.least_every()
        wanted = max(_LOG_SECONDS, _PAUSE / (1 - self.tick_seconds() / period))
        while slots * every * period < wanted and 2 * slots <= most:
            slots *= 2
        return Logging(every, slots)

    def _too_long(self, most: int) -> str:
        baud, period = self.identity["baud"], self.linked.period
        link = f"serial link, at {baud:,} baud," if baud else "USB link"
        return (
            f"This board's {link} carries a sample of this run every "
            f"{time_text(self.least_streamed_period())} at best, not every {time_text(period)}, "
            f"and its RAM holds a burst of {most:,} samples ({time_text(most * period)}). Use a "
            "longer period, or a shorter recording."
        )

    @property
    def _slowness(self) -> float:
        return float(_REFERENCE_HZ / (self.identity["clock_hz"] or _REFERENCE_HZ))

    @property
    def _streaming(self) -> float:
        """The processor's time for one sample."""
        return float(_STREAMED_WORD * self.linked.description["plan"]["channels"] * self._slowness)

    @property
    def _sending(self) -> float:
        """The link's time for one sample. A UART adds two bits to each byte."""
        rate = self.identity["baud"] / 10 * _UART_USABLE or _USB_BYTES
        return float(4 * self.linked.description["plan"]["channels"] / rate)
