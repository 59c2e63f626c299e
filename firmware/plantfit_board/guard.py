"""The one way that a loop ends: the output goes safe, and a fault stays latched until cleared.

Limits on the plant (sensor range, travel, speed, temperature, drive without response) are rows of
the table, and come here as the kernel's result. Lateness and host silence come from the tick.
"""

from plantfit_wire import faults

if False:
    from typing import Callable


class Guard:
    def __init__(self, off: "Callable[[], object]") -> None:
        self._off = off
        self.armed = False
        self.fault = 0
        self.error: BaseException | None = None
        off()

    def require_clear(self) -> None:
        if self.fault:
            name = faults.NAMES[self.fault]
            raise ValueError("the fault '" + name + "' is latched; `plantfit stop` clears it")

    def arm(self) -> None:
        self.require_clear()
        self.armed = True

    def shut_down(self, fault: int = 0, error: "BaseException | None" = None) -> None:
        """Allocates nothing, so a hard interrupt may call it. The first fault is the one kept."""
        self.armed = False
        if not self.fault:
            self.fault = fault if fault < len(faults.NAMES) else faults.EXCEPTION
            self.error = error
        self._off()

    def clear(self) -> None:
        self.fault = 0
        self.error = None
