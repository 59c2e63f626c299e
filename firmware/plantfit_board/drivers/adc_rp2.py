"""The ADC of the RP2040 and RP2350, by register. The two differ only in its address."""

import micropython
from machine import ADC, Pin, mem32
from micropython import const

from plantfit_board.drivers import RP2040, Sensor

_BASE = 0x4004C000 if RP2040 else 0x400A0000
_CONTROL = const(0)  # Words from the base
_RESULT = const(1)
_DIVIDER = const(4)
_START_ONE = const(4)
_START_MANY = const(8)
_SETTINGS = const(0xF003)
_READY = const(256)
_CLOCKS_A_SAMPLE = const(240)  # 5 us. At full speed it loads the source, and is never READY.


def _stop_running() -> None:
    mem32[_BASE] &= ~_START_MANY
    while not mem32[_BASE] & _READY:
        pass


class FreeRunning(Sensor):
    """Converts all the time, so that the tick need not wait for a result."""

    register = _BASE + 4 * _RESULT
    shift = 4

    def __init__(self) -> None:
        mem32[_BASE + 4 * _DIVIDER] = (_CLOCKS_A_SAMPLE - 1) << 8
        mem32[_BASE] |= _START_MANY

    @micropython.viper
    def read(self) -> int:
        return ptr32(_BASE)[_RESULT] << 4

    def close(self) -> None:
        _stop_running()


class Oversampled(Sensor):
    """Converts when asked, as it also must where several sensors share the ADC."""

    def __init__(self, oversample: int) -> None:
        self.conversions = oversample
        self.command = mem32[_BASE] & _SETTINGS | _START_ONE  # It also selects the channel.

    def read(self) -> int:
        return _convert(self.conversions, self.command)


@micropython.viper
def _convert(left: int, command: int) -> int:
    adc = ptr32(_BASE)
    total = 0
    while left:
        left -= 1
        adc[_CONTROL] = command
        while not adc[_CONTROL] & _READY:
            pass
        total += adc[_RESULT]
    return total << 4


def open_adc(pin: Pin, oversample: int, alone: bool) -> Sensor:
    adc = ADC(pin)
    _stop_running()  # A soft reset leaves it running.
    adc.read_u16()  # Selects the pin's channel.
    return FreeRunning() if oversample == 1 and alone else Oversampled(oversample)
