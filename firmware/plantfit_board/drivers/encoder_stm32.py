"""A quadrature encoder on channels 1 and 2 of an STM32 timer."""

from machine import Pin

from plantfit_board.drivers import Sensor
from plantfit_board.drivers.timers_stm32 import idle_timer

if False:
    from typing import Any

_CAN_COUNT = (2, 3, 4, 5, 1, 8)


def _timer_functions(pin: "Any") -> "dict[int, int]":
    """The pin's alternate function for each timer, from names such as AF2_TIM4."""
    names = ((function.name().split("_TIM"), function.index()) for function in pin.af_list())
    return {int(name[1]): index for name, index in names if len(name) == 2}


class Encoder(Sensor):
    def __init__(self, a: Pin, b: Pin, unit: int) -> None:
        of_a, of_b = _timer_functions(a), _timer_functions(b)
        number, timer = idle_timer(n for n in _CAN_COUNT if n in of_a and n in of_b)
        if not timer:
            raise ValueError("the encoder needs channels 1 and 2 of a timer that no PWM uses")
        a.init(Pin.ALT, Pin.PULL_UP, alt=of_a[number])
        b.init(Pin.ALT, Pin.PULL_UP, alt=of_b[number])
        timer.init(prescaler=0, period=0xFFFF)
        timer.channel(1, timer.ENC_AB)
        self.read = timer.counter  # type: ignore[method-assign]
        self.close = timer.deinit  # type: ignore[method-assign]
