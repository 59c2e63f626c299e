"""What sensors and drives have in common, and which port this is."""

import sys

from machine import Pin

FULL = 65535  # The top of a one-sided drive's levels, and a bridge's zero
RP2 = sys.platform == "rp2"
STM32 = sys.platform == "pyboard"
ESP32 = sys.platform == "esp32"
RP2040 = RP2 and "RP2040" in sys.implementation._machine
HARD_TIMER = not ESP32


class Sensor:
    """`read()` gives an int of at least 0, and allocates nothing.

    Where `register` is not 0, the word at that address, shifted left by `shift` and cut to 16
    bits, is the same reading. An RP2's ADC instead adds up `conversions`, and starts each with the
    word `command`.
    """

    register = shift = conversions = command = 0

    def read(self) -> int:
        raise NotImplementedError

    def begin(self, period_us: int) -> None:
        """Before a run's first tick."""

    def poll(self) -> None:
        """For the main loop to call, whether or not a loop runs."""

    def close(self) -> None:
        pass


class Drive:
    """`write(level)` and `off()` allocate nothing. Opening and closing leave the safe level.

    Where `top` is not 0, stores can do the same. `stores` then has five words for a level of at
    least zero (a bridge's is FULL), five for one below, and five for the safe level: a register, a
    shift, the register's bits to keep, and any address and word to store first. The register gets
    `(size * top >> 16) << shift`; for the safe level, it gets the second word as it is.
    """

    top = safe = 0
    stores: "tuple[int, ...]" = ()

    def write(self, level: int) -> None:
        raise NotImplementedError

    def off(self) -> None:
        self.write(self.safe)

    def find_registers(self) -> None:
        """Set `top` and `stores`, if the port can."""

    def service(self) -> None:
        """For the main loop to call every few milliseconds of a run."""

    def poll(self) -> None:
        """For the main loop to call, whether or not a loop runs."""

    def close(self) -> None:
        self.off()


def pin(name: "int | str", *mode: int, **options: int) -> Pin:
    try:
        # On an STM32 a board's labels hide the chip's names: a Nucleo's A4 is the chip's C1.
        if STM32 and isinstance(name, str) and name[:1] == "P" and hasattr(Pin.cpu, name[1:]):
            return Pin(getattr(Pin.cpu, name[1:]), *mode, **options)
        return Pin(name, *mode, **options)
    except (TypeError, ValueError):
        raise ValueError("this board has no usable pin " + repr(name)) from None
