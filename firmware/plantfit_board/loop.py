"""Opens a rig's drivers, and starts, swaps and stops what the tick runs."""

from time import ticks_add, ticks_diff, ticks_us

from plantfit_board import drivers, tick
from plantfit_board.drivers import clock
from plantfit_board.guard import Guard
from plantfit_wire import faults, messages

if False:
    from typing import Any

_SOFT_SLACK_US = 30_000  # A collection holds a soft timer up for about this long at most.
_RP2040_MICROSECONDS = 0x40054028


class Loop:
    """There is one tick, so close a loop before opening another."""

    def __init__(self, rig: "dict[str, Any]") -> None:
        self.drive = drivers.open_drive(rig["drive"])
        self.guard = Guard(self._off)
        try:
            self.sensor = drivers.open_sensor(rig["sensor"])
        except Exception:
            self.drive.close()
            raise
        tick.sensor, tick.drive, tick.guard = self.sensor, self.drive, self.guard
        self.channels = self.slots = 0
        self._timer: Any = None
        self._timer_us = 0
        self._rig = rig
        tick.wire(rig, _RP2040_MICROSECONDS if drivers.RP2040 else 0)

    def _off(self) -> None:
        tick.enable(0)
        self.drive.off()

    def start(self, table: bytearray, plan: "dict[str, Any]") -> None:
        period, self.channels = plan["period_us"], plan["channels"]
        ticks = messages.timer_ticks(period)
        if not (period >= 20 and self.channels in (2, 5, 6)):
            raise ValueError("the table's plan is malformed")
        self.stop()
        self.guard.arm()
        tick.table = tick.incoming = table
        self._timer_us = period // ticks
        self.slots = 1
        while 2 * self.slots * self.channels <= tick.RING_WORDS:
            self.slots *= 2
        slack = self._timer_us if clock.HARD else max(self._timer_us, _SOFT_SLACK_US)
        tick.prepare(plan, ticks, slack, self.slots, self._rig["zero_at_start"])
        self.renew()
        if not self.guard.armed:
            raise ValueError("the sensor's driver raised an exception")
        tick.enable(1)
        self._timer = clock.start(self._timer_us, tick.tick)

    def renew(self) -> None:
        tick.lease(ticks_add(ticks_us(), 1000 * messages.LEASE_MS))

    def stop(self, fault: int = 0, error: "BaseException | None" = None) -> None:
        self.guard.shut_down(fault, error)
        if self._timer:
            self._timer.deinit()
            self._timer = None

    def service(self) -> None:
        """The main loop's share: notice a timer that has died, and follow an encoder at rest."""
        if self.guard.armed:
            self.drive.service()
            now = ticks_us()
            if ticks_diff(now, tick.due()) > 2 * self._timer_us + 2 * _SOFT_SLACK_US:
                self.stop(faults.OVERRUN)
        elif self._timer:
            self.stop()
        elif self._rig["counting"]:
            tick.tick(None)

    def close(self) -> None:
        self.stop()
        self.sensor.close()
        self.drive.close()
