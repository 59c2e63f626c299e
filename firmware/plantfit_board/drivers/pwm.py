"""Drives made of PWM outputs: one alone, and the H-bridge that takes two."""

import micropython
from machine import PWM, Pin
from micropython import const

from plantfit_board.drivers import RP2, Drive, pin

if False:
    from typing import Any

_FULL = const(65535)  # Viper folds only this module's constants.


class Output:
    """One pin's PWM. `write` takes the share of time for which it is active."""

    def __init__(self, name: "int | str", frequency: float, safe: int, invert: bool = False):
        self.pin = pin(name)
        self._name, self._idle = name, int(invert) ^ (safe == _FULL)
        self._steady = safe in (0, _FULL)
        # The rp2's inverter keeps a store to the register right. Not every port has one.
        flipped = invert and not RP2
        options = {"invert": invert} if RP2 else {}
        duty = _FULL - safe if flipped else safe
        self._pwm = PWM(self.pin, freq=round(frequency), duty_u16=duty, **options)
        self.write: Any = self._write_flipped if flipped else self._pwm.duty_u16

    @micropython.viper
    def _write_flipped(self, level: int):
        self._pwm.duty_u16(_FULL - level)

    def release(self) -> None:
        """A PWM that is stopped, as a soft reset does, may freeze high. A plain output cannot."""
        if self._steady:
            pin(self._name, Pin.OUT, value=self._idle)
            if not RP2:  # There it would also stop the slice's other channel.
                self._pwm.deinit()
                pin(self._name, Pin.OUT, value=self._idle)


class PwmDrive(Drive):
    outputs: "tuple[Output, ...]" = ()
    direction_pin: "Pin | None" = None

    def find_registers(self) -> None:
        if RP2:
            from plantfit_board.drivers.pwm_rp2 import use_registers

            use_registers(self, [output.pin for output in self.outputs], self.direction_pin)

    def close(self) -> None:
        self.off()
        for output in self.outputs:
            output.release()


class Single(PwmDrive):
    def __init__(self, config: "dict[str, Any]") -> None:
        self.safe = config["safe"]
        output = Output(config["pin"], config["frequency"], self.safe, bool(config.get("invert")))
        self.outputs = (output,)
        self.write = output.write  # type: ignore[method-assign]
        self.find_registers()


class Bridge(PwmDrive):
    """Two PWM inputs: A drives forward and B back, while the other stays low."""

    def __init__(self, config: "dict[str, Any]") -> None:
        self.safe = config["safe"]
        a = Output(config["pin_a"], config["frequency"], max(self.safe - _FULL, 0))
        b = Output(config["pin_b"], config["frequency"], max(_FULL - self.safe, 0))
        self.outputs = a, b
        self._forward, self._back = a.write, b.write
        self.find_registers()

    @micropython.viper
    def write(self, level: int):
        if level >= _FULL:
            self._back(0)
            self._forward(level - _FULL)
        else:
            self._forward(0)
            self._back(_FULL - level)


KINDS = {"pwm": Single, "bridge": Bridge}
