"""Opens a rig's drivers, and starts, swaps and stops what the tick runs."""

import gc
import struct
from binascii import crc32
from time import ticks_add, ticks_diff, ticks_us

from plantfit_board import drivers, native, tick
from plantfit_board.drivers import clock
from plantfit_board.guard import Guard
from plantfit_wire import faults, layout, messages

if drivers.RP2040:
    from plantfit_board.drivers.alarm_rp2 import Alarm

if False:
    from typing import Any

_SOFT_SLACK_US = 30_000  # A collection holds a soft timer up for about this long at most.
_RP2040_MICROSECONDS = 0x40054028


def _configs(rig: "dict[str, Any]", side: str) -> "list[dict[str, Any]]":
    return [part[side] for part in rig.get(side + "s", [rig])]


def _close(opened: "list[Any]") -> None:
    while opened:
        opened.pop().close()


class Loop:
    """There is one tick, so close a loop before opening another."""

    def __init__(self, rig: "dict[str, Any]") -> None:
        self.drives: list[drivers.Drive] = []
        self.sensors: list[drivers.Sensor] = []
        tick.drives, tick.sensors = self.drives, self.sensors
        self.guard = tick.guard = Guard(self._off)
        self.channels = self.slots = 0
        self.machine_code = ""  # How much of the last run was that: "tick", "kernel" or nothing
        self._timer: Any = None
        self._timer_us = 0
        self._counting = False
        self._rig = rig
        try:
            self._open(rig, rig)
        except Exception:
            self.close()
            raise
        tick.zero()

    def rewire(self, rig: "dict[str, Any]") -> None:
        """A driver whose settings stay is left alone. If the new rig fails, the old one stands."""
        old = self._rig
        self.stop()
        try:
            self._open(rig, old)
        except Exception:
            self._open(old, rig)
            raise
        self._rig = rig
        self.forget()
        if _configs(rig, "sensor") != _configs(old, "sensor"):
            tick.zero()

    def _open(self, rig: "dict[str, Any]", before: "dict[str, Any]") -> None:
        sensors, drives = _configs(rig, "sensor"), _configs(rig, "drive")
        if (
            len(sensors) > layout.LEVELS - layout.RAWS
            or len(drives) > layout.LOGGED - layout.LEVELS
        ):
            raise ValueError("the rig has too many channels")
        # Both are closed first, since a pin may pass from one to the other.
        if sensors != _configs(before, "sensor"):
            _close(self.sensors)
        if drives != _configs(before, "drive"):
            _close(self.drives)
        if not self.drives:
            drivers.open_drives(drives, self.drives)
        if not self.sensors:
            tick.count_afresh()
            drivers.open_sensors(sensors, self.sensors)
        self._counting = any(config["kind"] == "encoder" for config in sensors)
        tick.wire(rig, _RP2040_MICROSECONDS if drivers.RP2040 else 0)

    def _off(self) -> None:
        """One driver that raises must not leave the others on."""
        tick.enable(0)
        failure = None
        for drive in self.drives:
            try:
                drive.off()
            except Exception as error:
                failure = error
        if failure:
            raise failure

    def start(self, table: bytearray, description: "dict[str, Any]") -> None:
        plan = description["plan"]
        period, channels, samples = plan["period_us"], plan["channels"], plan["samples"]
        slots = plan.get("slots") or messages.usual_slots(channels)
        wraps = not 0 < samples <= slots
        if period < 5 or not 2 <= channels <= 40 or (wraps and slots & (slots - 1)):
            raise ValueError("the table's plan is malformed")
        self._require_signals(table, description)
        self.stop()
        self.guard.require_clear()
        self.forget()
        sizes = (min(slots - first, tick.PAGE) for first in range(0, slots, tick.PAGE))
        tick.ring = [bytearray(4 * channels * size) for size in sizes]
        self.channels, self.slots = channels, slots
        self._timer_us = period // messages.timer_ticks(period)
        # An alarm that is set for a time already past would never come.
        slack = self._timer_us - 1 if clock.HARD else max(self._timer_us, _SOFT_SLACK_US)
        mask = slots - 1 if wraps else messages.COUNT_MASK
        tick.prepare(plan, slack, mask)
        if self._rig["zero_at_start"]:
            self.zero()
        else:
            tick.tick(None)
        if self.guard.fault:
            raise ValueError("the sensor's driver raised an exception")
        self.machine_code, code = self._code(table, description)
        for sensor in self.sensors:
            sensor.begin(period)
        self.renew()
        self.guard.arm()
        tick.enable(1)
        if self.machine_code == "tick":
            self._timer = Alarm()  # Kept before it starts, so that any exception can still stop it.
            self._timer.start(table, code)
        else:
            tick.table, tick.incoming, tick.run = table, table, code
            self._timer = clock.start(self._timer_us, tick.tick)

    def _require_signals(self, table: bytearray, description: "dict[str, Any]") -> None:
        entry = struct.unpack_from("<I", table, 4 * layout.ENTRY)[0]
        if entry < 4 * tick.reach(description["plan"]["channels"]):
            raise ValueError("the table has too few signals for this rig")

    def set_signal(self, place: int, word: int) -> None:
        if not layout.ZERO < place < tick.reach(self.channels):
            raise ValueError("that is no place for a setpoint")
        tick.set_signal(place, min(word, layout.FULL_SCALE))

    def _code(
        self, table: bytearray, description: "dict[str, Any]", meanwhile: "Any" = None
    ) -> "tuple[str, Any]":
        """What the table says of its handler, or else a kernel for the viper tick to call."""
        machine = native.usable(description)
        if machine.get("holds") == "tick" and machine["built_in"] == crc32(tick.built_in()):
            return "tick", machine
        if machine.get("holds") == "kernel":
            return "kernel", native.load(table, machine)()
        plan = description["plan"]
        if plan["period_us"] < plan.get("least_portable_us", 20):
            raise ValueError("the table's machine code is for another board; upload it again")
        layout.describe(table, meanwhile)
        from plantfit_board.kernel import run

        return "", run

    def swap(self, table: bytearray, description: "dict[str, Any]", meanwhile: "Any") -> None:
        self._require_signals(table, description)
        kind, code = self._code(table, description, meanwhile)
        if not self.guard.armed:
            raise ValueError("the loop has stopped")
        if (kind == "tick") != (self.machine_code == "tick"):
            raise ValueError("the new table needs another timer; stop the loop and start that one")
        if kind == "tick":
            self._timer.swap(table, code)
        else:
            tick.swap(table, code)

    def zero(self) -> None:
        tick.tick(None)
        tick.zero()

    def forget(self) -> None:
        """Free the last run's table, and its log, which after a burst may be most of the RAM."""
        tick.table = tick.incoming = bytearray(4 * layout.LOGGED)
        tick.ring, self.slots, self.channels = [], 0, 0
        gc.collect()

    def renew(self) -> None:
        tick.lease(ticks_add(ticks_us(), 1000 * messages.LEASE_MS))

    def stop(self, fault: int = 0, error: "BaseException | None" = None) -> None:
        tick.enable(0)
        if self._timer:
            self._timer.deinit()
            self._timer = None
        self.guard.shut_down((self.guard.armed and tick.stopped()) or fault, error)

    def service(self) -> None:
        """The main loop's share: notice a timer that has died, and follow an encoder at rest."""
        if self.guard.armed and tick.stopped() is None:
            for drive in self.drives:
                drive.service()
            now = ticks_us()
            if ticks_diff(now, tick.due()) > 2 * self._timer_us + 2 * _SOFT_SLACK_US:
                self.stop(faults.OVERRUN)
        elif self._timer:
            self.stop()
        elif self._counting:
            tick.tick(None)
        for drive in self.drives:
            drive.poll()
        for sensor in self.sensors:
            sensor.poll()

    def close(self) -> None:
        self.stop()
        _close(self.sensors)
        _close(self.drives)
