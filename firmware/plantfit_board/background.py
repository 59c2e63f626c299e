"""A guarded loop that runs a Controller behind your own program."""

import micropython

from plantfit_board.drivers import clock
from plantfit_board.guard import Guard
from plantfit_board.watchdog import Watchdog
from plantfit_wire import faults, messages

if False:
    from typing import Any, Callable

_PATIENCE_US = 50_000  # Longer than any collection


class Background:
    """Set `setpoint` at any time. The functions run outside interrupts, so they may use floats.

    A bad reading, an exception in either function, or falling behind sets the actuator to the
    controller's `safe` value and names the cause in `fault`. As a context manager it stops on exit.
    """

    def __init__(
        self,
        controller: "Any",
        sensor: "Callable[[], float]",
        actuator: "Callable[[float], object]",
        setpoint: float,
        watchdog: bool,
    ) -> None:
        self.setpoint = setpoint
        self._controller, self._sensor, self._actuator = controller, sensor, actuator
        self._timer: Any = None
        self._watchdog = Watchdog(marked=False)
        self._guard = Guard(self._off)
        period = round(controller.period * 1e6)
        self._ticks = messages.timer_ticks(period)
        self._most_owed = 1 + _PATIENCE_US // period
        self._wait = self._due = self._done = 0
        self._scheduled = False
        self._work = self._step  # Bound here, because binding allocates.
        controller.reset()
        if watchdog:
            self._watchdog.arm()
        self._guard.arm()
        self._timer = clock.start(period // self._ticks, self._tick)

    @property
    def fault(self) -> "str | None":
        return faults.NAMES[self._guard.fault] if self._guard.fault else None

    @property
    def error(self) -> "BaseException | None":
        """The exception behind an "exception" fault."""
        return self._guard.error

    def stop(self) -> None:
        self._guard.shut_down()

    def __enter__(self) -> "Background":
        return self

    def __exit__(self, *details: object) -> None:
        self.stop()

    def _off(self) -> None:
        # A watchdog that cannot be released keeps the timer, which then only feeds it.
        if self._timer and self._watchdog.release():
            self._timer.deinit()
        self._actuator(self._controller.safe)

    def _tick(self, timer: object) -> None:
        if not self._wait:
            self._wait = self._ticks
            self._due = (self._due + 1) & 0xFFFF
        self._wait -= 1
        if not self._scheduled:
            try:
                micropython.schedule(self._work, None)
                self._scheduled = True
            except RuntimeError:
                pass  # The queue is full; the next tick tries again, and the step stays owed.

    def _step(self, _: object) -> None:
        self._scheduled = False
        self._watchdog.feed()
        controller, guard = self._controller, self._guard
        try:
            for _ in range(self._most_owed + 1):
                if not guard.armed or self._done == self._due:
                    return
                if (self._due - self._done) & 0xFFFF > self._most_owed:
                    break
                self._done = (self._done + 1) & 0xFFFF
                drive = controller.step(self.setpoint, self._sensor())
                if controller.fault_code:
                    guard.shut_down(controller.fault_code)
                else:
                    self._actuator(drive)
            guard.shut_down(faults.OVERRUN)
        except BaseException as error:
            guard.shut_down(faults.EXCEPTION, error)
