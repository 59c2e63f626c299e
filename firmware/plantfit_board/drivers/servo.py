"""The pulses of a hobby servo or an ESC, whose width carries the level."""

import micropython
from machine import PWM

from plantfit_board.drivers import FULL, Drive, pin

if False:
    from typing import Any


class Servo(Drive):
    """The safe level is a pulse like any other, so the pulses go on after it is closed."""

    def __init__(self, config: "dict[str, Any]") -> None:
        frequency = config["frequency"]
        first, last = (round(width * frequency * FULL / 1e6) for width in config["pulse_us"])
        self._first, self._span, self.safe = first, last - first, config["safe"]
        duty = first + ((self.safe >> 1) * self._span >> 15)
        self._duty = PWM(pin(config["pin"]), freq=frequency, duty_u16=duty).duty_u16

    @micropython.viper
    def write(self, level: int):
        self._duty(int(self._first) + (((level >> 1) * int(self._span)) >> 15))
