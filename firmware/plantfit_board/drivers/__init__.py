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


def open_sensors(configs: "list[dict[str, Any]]", opened: "list[Sensor]") -> None:
    """Adds each to `opened` at once, so that the caller can close those before one that fails."""
    kinds = [config["kind"] for config in configs]
    for index, config in enumerate(configs):
        kind = config["kind"]
        opened.append(open_sensor(config, kinds[:index].count(kind), kinds.count(kind) == 1))


def open_drives(configs: "list[dict[str, Any]]", opened: "list[Drive]") -> None:
    for config in configs:
        opened.append(open_drive(config))
    channels: list[tuple[int, ...]] = []
    for drive in opened if len(opened) > 1 else ():
        drive.find_registers()  # A later drive may have changed the frequency of its slice.
        channels += {drive.stores[:2], drive.stores[5:7]} if drive.top else ()
    if len(set(channels)) < len(channels):
        raise ValueError("two drives share one PWM channel; use other pins")


def open_sensor(config: "dict[str, Any]", unit: int = 0, alone: bool = True) -> Sensor:
    """An "adc" reads the sum of `oversample` 16-bit values, an "encoder" its count modulo 65536.

    `unit` counts the sensors of its kind before it, and `alone` says that there is no other.
    """
    kind = config["kind"]
    if kind == "adc":
        if RP2:
            from plantfit_board.drivers import adc_rp2 as adc
        else:
            from plantfit_board.drivers import adc  # type: ignore[no-redef]
        return adc.open_adc(pin(config["pin"]), config.get("oversample", 1), alone)
    if kind == "module":
        from plantfit_board.drivers.module import ModuleSensor

        return ModuleSensor(config)
    if kind != "encoder":
        raise ValueError("no such sensor: " + repr(kind))
    if RP2:
        from plantfit_board.drivers import encoder_rp2 as encoder
    elif STM32:
        from plantfit_board.drivers import encoder_stm32 as encoder  # type: ignore[no-redef]
    else:
        from plantfit_board.drivers import encoder  # type: ignore[no-redef]
    # Many encoders have open-collector outputs.
    a, b = (pin(config[key], Pin.IN, Pin.PULL_UP) for key in ("pin_a", "pin_b"))
    return encoder.Encoder(a, b, unit)


def open_drive(config: "dict[str, Any]") -> Drive:
    """Levels run from 0 to FULL, and to twice that for "bridge" and "bridge_dir"."""
    kind = config["kind"]
    if kind == "relay":
        from plantfit_board.drivers.relay import Relay

        return Relay(config)
    if kind == "module":
        from plantfit_board.drivers.module import ModuleDrive

        return ModuleDrive(config)
    if kind == "servo":
        from plantfit_board.drivers.servo import Servo

        return Servo(config)
    if kind == "dac":
        from plantfit_board.drivers.dac import Dac

        return Dac(config)
    from plantfit_board.drivers.pwm import KINDS

    if kind not in KINDS:
        raise ValueError("no such drive: " + repr(kind))
    return KINDS[kind](config)
