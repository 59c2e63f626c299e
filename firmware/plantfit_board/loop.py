"""A rig's open drivers and the timer of its tick. `wiring` and `starting` set them up."""

import gc
import struct
from binascii import crc32
from time import ticks_add, ticks_diff, ticks_us

from plantfit_board import drivers, native, shared
from plantfit_board.guard import Guard
from plantfit_wire import faults, layout, messages

if False:
    from typing import Any

SOFT_SLACK_US = 30_000  # A collection holds a soft timer up for about this long at most.


class Loop:
    """There is one tick, so close a loop before opening another."""

    def __init__(self) -> None:
        self.drives: list[drivers.Drive] = []
        self.sensors: list[drivers.Sensor] = []
        self.encoders: list[int] = []  # Their places among the sensors
        self.guard = Guard(self._off)
        self.channels = self.slots = self.timer_us = 0
        self.machine_code = ""  # How much of the last run was that: "tick", "kernel" or nothing
        self.timer: Any = None
        self.rig: Any = None

    def _off(self) -> None:
        """One driver that raises must not leave the others on."""
        shared.disable()
        failure = None
        for drive in self.drives:
            try:
                drive.off()
            except Exception as error:
                failure = error
        if failure:
            raise failure

    def require_signals(self, table: bytearray, description: "dict[str, Any]") -> None:
        entry = struct.unpack_from("<I", table, 4 * layout.ENTRY)[0]
        if entry < 4 * shared.reach(description["plan"]["channels"]):
            raise ValueError("the table has too few signals for this rig")

    def set_signal(self, place: int, word: int) -> None:
        if not layout.ZERO < place < shared.reach(self.channels):
            raise ValueError("that is no place for a setpoint")
        shared.set_signal(place, min(word, layout.FULL_SCALE))

    def code_for(
        self, table: bytearray, description: "dict[str, Any]", meanwhile: "Any" = None
    ) -> "tuple[str, Any]":
        """What the table says of its handler, or else a kernel for the viper tick to call."""
        machine = native.usable(description)
        if machine.get("holds") == "tick" and machine["built_in"] == crc32(shared.built_in()):
            return "tick", machine
        if machine.get("holds") == "kernel":
            from plantfit_board.loader import load

            return "kernel", load(table, machine)()
        plan = description["plan"]
        if plan["period_us"] < plan.get("least_portable_us", 20):
            raise ValueError("the table's machine code is for another board; upload it again")
        layout.describe(table, meanwhile)
        from plantfit_board import kernel

        return "", kernel.run

    def swap(self, table: bytearray, description: "dict[str, Any]", meanwhile: "Any") -> None:
        self.require_signals(table, description)
        kind, code = self.code_for(table, description, meanwhile)
        if not self.guard.armed:
            raise ValueError("the loop has stopped")
        if (kind == "tick") != (self.machine_code == "tick"):
            raise ValueError("the new table needs another timer; stop the loop and start that one")
        self.timer.swap(table, code)

    def read_at_rest(self) -> None:
        try:
            for index, sensor in enumerate(self.sensors):
                reading = sensor.read()
                if index in self.encoders:
                    shared.follow(index, reading)
        except Exception as error:
            self.guard.shut_down(faults.EXCEPTION, error)

    def forget(self) -> None:
        """Free the last run's table, and its log, which after a burst may be most of the RAM."""
        shared.table = bytearray(4 * layout.LOGGED)
        shared.ring, self.slots, self.channels = [], 0, 0
        gc.collect()

    def renew(self) -> None:
        shared.lease(ticks_add(ticks_us(), 1000 * messages.LEASE_MS))

    def stop(self, fault: int = 0, error: "BaseException | None" = None) -> None:
        shared.disable()
        if self.timer:
            self.timer.deinit()
            self.timer = None
        self.guard.shut_down((self.guard.armed and shared.stopped()) or fault, error)

    def service(self) -> None:
        """The main loop's share: notice a timer that has died, and follow an encoder at rest."""
        if self.guard.armed and shared.stopped() is None:
            for drive in self.drives:
                drive.service()
            now = ticks_us()
            if ticks_diff(now, shared.due()) > 2 * self.timer_us + 2 * SOFT_SLACK_US:
                self.stop(faults.OVERRUN)
        elif self.timer:
            self.stop()
        elif self.encoders:
            self.read_at_rest()
        for drive in self.drives:
            drive.poll()
        for sensor in self.sensors:
            sensor.poll()

    def close(self) -> None:
        self.stop()
        self.release(self.sensors)
        self.release(self.drives)

    def release(self, opened: "list[Any]") -> None:
        while opened:
            opened.pop().close()
