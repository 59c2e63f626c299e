"""Shares out an STM32's timers, which PWM, the encoder and the tick cannot have in common."""

from time import sleep_us

import pyb

if False:
    from typing import Any, Callable, Iterable

# machine.Timer has steps of 1 ms here. None of these can count an encoder; 7 and 6 have no pins.
_FOR_TICKS = (7, 6, 14, 13, 17, 16, 11, 10, 9, 15, 12)


def idle_timer(numbers: "Iterable[int]") -> "tuple[int, Any]":
    """The first of these timers that exists, is not reserved, and is not running."""
    for number in numbers:
        try:
            timer = pyb.Timer(number)
        except ValueError:
            continue
        counts = {timer.counter()}
        for wait in (7, 23, 101):  # Uneven, so that no period brings one count back each time
            sleep_us(wait)
            counts.add(timer.counter())
        if len(counts) == 1:
            return number, timer
    return 0, None


def periodic(period_us: int, callback: "Callable[[Any], object]") -> "Any":
    _, timer = idle_timer(_FOR_TICKS)
    if not timer:
        raise ValueError("no timer is free for the tick; move the drive to another pin")
    # Counting whole microseconds is exact. The port's own choice of prescaler can drift.
    prescaler, rest = divmod(timer.source_freq(), 1_000_000)
    if rest:
        timer.init(period=period_us, tick_hz=1_000_000, callback=callback)
    else:
        timer.init(prescaler=prescaler - 1, period=period_us - 1, callback=callback)
    return timer
