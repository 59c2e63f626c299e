"""The periodic timer: a hard interrupt wherever the port has one."""

import machine
from machine import Timer

from plantfit_board.drivers import HARD_TIMER, RP2040, STM32

if False:
    from typing import Any, Callable

_RP2040_PRIORITIES = 0xE000E400  # A byte for each of the four alarms; timers use the last.


def start(period_us: int, callback: "Callable[[Any], object]") -> "Any":
    """Call `callback(timer)` until the timer's `deinit()`. The period is at most 50,000 us."""
    if STM32:
        from plantfit_board.drivers.timers_stm32 import periodic

        return periodic(period_us, callback)
    timing: dict[str, Any] = {"period": period_us, "tick_hz": 1_000_000, "callback": callback}
    if RP2040:
        # Above USB, whose interrupt would otherwise hold a tick up by several microseconds
        machine.mem32[_RP2040_PRIORITIES] = (
            machine.mem32[_RP2040_PRIORITIES] & 0xFFFFFF | 0x40000000
        )
    if HARD_TIMER:
        return Timer(-1, mode=Timer.PERIODIC, hard=True, **timing)
    return Timer(0, mode=Timer.PERIODIC, **timing)
