"""An analogue input through `machine.ADC`."""

import micropython
from machine import ADC, Pin

from plantfit_board.drivers import ESP32, FULL, Sensor

if False:
    from typing import Any, Callable


class Adc(Sensor):
    def __init__(self, convert: "Callable[[], int]", oversample: int) -> None:
        self._convert, self._oversample = convert, oversample
        self.read = convert if oversample == 1 else self._sum  # type: ignore[method-assign]

    @micropython.viper
    def _sum(self) -> int:
        convert = self._convert
        total = 0
        for _ in range(int(self._oversample)):
            total += int(convert())
        return total


def _calibrated(adc: "Any") -> "Callable[[], int]":
    """The ESP32's factory calibration, with FULL for 3.3 V."""

    def convert() -> int:
        millivolts: int = adc.read_uv() // 1000
        if not 200 < millivolts < 2400:
            # Calibration maps the rails to plausible voltages, which would hide a broken sensor.
            raw: int = adc.read_u16()
            if raw == 0 or raw == FULL:
                return raw
        return min(millivolts * FULL // 3300, FULL)

    return convert


def open_adc(pin: Pin, oversample: int, alone: bool) -> Sensor:
    if ESP32:
        return Adc(_calibrated(ADC(pin, atten=ADC.ATTN_11DB)), oversample)
    return Adc(ADC(pin).read_u16, oversample)
