"""A true analogue output, of 8 bits on an ESP32 and 12 elsewhere."""

import machine
import micropython

from plantfit_board.drivers import ESP32, STM32, Drive, pin

if False:
    from typing import Any

_opened: "dict[int | str, Any]" = {}  # An ESP32 refuses to open a DAC for a second time.


class Dac(Drive):
    def __init__(self, config: "dict[str, Any]") -> None:
        name = config["pin"]
        if STM32:
            import pyb

            output: Any = pin(name)
            if not hasattr(pyb, "DAC") or output.name() not in ("A4", "A5"):
                raise ValueError('a DAC, where the chip has one, is on the pins "PA4" and "PA5"')
            dac = pyb.DAC(output, bits=12, buffering=True)
        elif hasattr(machine, "DAC"):
            dac = _opened[name] = _opened.get(name) or machine.DAC(pin(name))
        else:
            raise ValueError("this chip has no DAC; use PWM and a low-pass filter")
        self._write, self._spare_bits = dac.write, 8 if ESP32 else 4
        self.safe = config["safe"]
        self.off()

    @micropython.viper
    def write(self, level: int):
        self._write(level >> int(self._spare_bits))
