"""Sensors and drives, each opened from a dict of plain values. Only what a rig uses is imported.

A port without a module of its own gets the portable `machine` API.
"""

import sys

from machine import Pin

if False:
    from typing import Any

FULL = 65535  # The top of a one-sided drive's levels, and a bridge's zero
RP2 = sys.platform == "rp2"
STM32 = sys.platform == "pyboard"
ESP32 = sys.platform == "esp32"
RP2040 = RP2 and "RP2040" in sys.implementation._machine


class Sensor:
    """`read()` gives an int of at least 0, and allocates nothing.

    Where `register` is not 0, the word at that address, shifted left by `shift` and cut to 16
    bits, is the same reading. `conversions` counts those that an RP2's ADC adds up for one.
    """

    register = shift = conversions = 0

    def read(self) -> int:
        raise NotImplementedError

    def close(self) -> None:
        pass


class Drive:
    """`write(level)` and `off()` allocate nothing. Opening and closing leave the safe level.

    Where `top` is not 0, stores can do the same. `stores` then has four words for a level of at
    least zero (a bridge's is FULL), four for one below, and four for the safe level. The fourth
    goes to the address in the third, if there is one, and then `(size * top >> 16) << second` to
    the first. For the safe level, the second is stored as it is.
    """

    top = safe = 0
    stores: "tuple[int, ...]" = ()

    def write(self, level: int) -> None:
        raise NotImplementedError

    def off(self) -> None:
        self.write(self.safe)

    def service(self) -> None:
        """For the main loop to call every few milliseconds."""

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


def open_sensor(config: "dict[str, Any]") -> Sensor:
    """An "adc" reads the sum of `oversample` 16-bit values, an "encoder" its count modulo 65536."""
    kind = config["kind"]
    if kind == "adc":
        if RP2:
            from plantfit_board.drivers import adc_rp2 as adc
        else:
            from plantfit_board.drivers import adc  # type: ignore[no-redef]
        return adc.open_adc(pin(config["pin"]), config.get("oversample", 1))
    if kind != "encoder":
        raise ValueError("no such sensor: " + repr(kind))
    if RP2:
        from plantfit_board.drivers import encoder_rp2 as encoder
    elif STM32:
        from plantfit_board.drivers import encoder_stm32 as encoder  # type: ignore[no-redef]
    else:
        from plantfit_board.drivers import encoder  # type: ignore[no-redef]
    # Many encoders have open-collector outputs.
    return encoder.Encoder(*(pin(config[key], Pin.IN, Pin.PULL_UP) for key in ("pin_a", "pin_b")))


def open_drive(config: "dict[str, Any]") -> Drive:
    """Levels run from 0 to FULL, and to twice that for "bridge" and "bridge_dir"."""
    kind = config["kind"]
    if kind == "relay":
        from plantfit_board.drivers.relay import Relay

        return Relay(config)
    if kind == "dac":
        from plantfit_board.drivers.dac import Dac

        return Dac(config)
    from plantfit_board.drivers.pwm import KINDS

    if kind not in KINDS:
        raise ValueError("no such drive: " + repr(kind))
    return KINDS[kind](config)
