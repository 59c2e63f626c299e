"""An H-bridge that takes one PWM output and a direction."""

import micropython
from machine import Pin
from micropython import const

from plantfit_board.drivers import pin
from plantfit_board.drivers.pwm import Output, PwmDrive

if False:
    from typing import Any

_FULL = const(65535)  # Viper folds only this module's constants.


class BridgeWithDirection(PwmDrive):
    """One PWM input, and a pin that is high for forward."""

    def __init__(self, config: "dict[str, Any]") -> None:
        self.safe = config["safe"]
        direction = pin(config["direction_pin"], Pin.OUT, value=int(self.safe >= _FULL))
        self.direction_pin, self._direction = direction, direction.value
        output = Output(config["pin"], config["frequency"], abs(self.safe - _FULL))
        self.outputs = (output,)
        self._effort = output.write
        self.find_registers()

    @micropython.viper
    def write(self, level: int):
        if level > _FULL:
            self._direction(1)
            self._effort(level - _FULL)
        else:
            if level < _FULL:
                self._direction(0)
            self._effort(_FULL - level)
