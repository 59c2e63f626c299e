"""Opens sensors and drives, each from a dict of plain values. Only what a rig uses is imported.

A port without a module of its own gets the portable `machine` API.
"""

from machine import Pin

from plantfit_board.drivers import RP2, STM32, Drive, Sensor, pin

if False:
    from typing import Any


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
        from plantfit_board.drivers import module

        return module.ModuleSensor(config)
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
        from plantfit_board.drivers import relay

        return relay.Relay(config)
    if kind == "module":
        from plantfit_board.drivers import module

        return module.ModuleDrive(config)
    if kind == "servo":
        from plantfit_board.drivers import servo

        return servo.Servo(config)
    if kind == "dac":
        from plantfit_board.drivers import dac

        return dac.Dac(config)
    if kind == "bridge_dir":
        from plantfit_board.drivers import bridge_dir

        return bridge_dir.BridgeWithDirection(config)
    from plantfit_board.drivers.pwm import KINDS

    if kind not in KINDS:
        raise ValueError("no such drive: " + repr(kind))
    return KINDS[kind](config)
