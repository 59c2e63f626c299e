"""A true analogue output."""

import machine
import micropython

from plantfit_board.drivers import STM32, Drive, pin

_opened: "dict[int | str, Any]" = {}  # An ESP32 refuses to open a DAC for a second time.


class Dac(Drive):
    def __init__(self, config: "dict[str, Any]") -> None:
        name = config["pin"]
        if STM32:
            import pyb

            dac = pyb.DAC(pin(name), bits=12, buffering=True)
        elif hasattr(machine, "DAC"):
            dac = _opened[name] = _opened.get(name) or machine.DAC(pin(name))
        else:
            raise ValueError("this chip has no DAC; use PWM and a low-pass filter")
        if hasattr(dac, "write_u16"):
            self._write, self._spare_bits = dac.write_u16, 0
        else:
            self._write, self._spare_bits = dac.write, 4 if STM32 else 8
        self.safe = config["safe"]
        self.off()

    @micropython.viper
    def write(self, level: int):
        self._write(level >> int(self._spare_bits))
