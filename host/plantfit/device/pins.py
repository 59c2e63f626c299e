"""Pins that a board's MicroPython would accept, but that must not be used."""

import re

from plantfit.errors import RigError
from plantfit.records.channels import each
from plantfit.rigs.rig import Rig

# Both I2C buses of a pyboard v1 or lite have 4.7 kOhm to 3.3 V, under any of these names.
_PULLED_UP = re.compile(r"X9|X10|Y9|Y10|P?B(6|7|10|11)")
_PULLED_UP_LITE = re.compile(r"X9|X10|Y9|Y10|P?(B[678]|A8)")
_ESP32_USB = {"S2": (19, 20), "S3": (19, 20), "C3": (18, 19), "C5": (13, 14), "C6": (12, 13)}


def require_usable_pins(machine: str, rig: Rig) -> None:
    """`machine` is `sys.implementation._machine`."""
    if machine.startswith(("PYBv1", "PYBLITE")):
        pulled_up = _PULLED_UP_LITE if "LITE" in machine else _PULLED_UP
        for drive in each(rig.drive):
            pin = getattr(drive, "pin", None)  # A bridge with both inputs high only brakes.
            if pulled_up.fullmatch(str(pin)) and not getattr(drive, "invert", False):
                raise RigError(
                    f"A pyboard pulls {pin} up, which switches the drive on whenever plantfit is "
                    'not running. Move the drive to "PB0" (Y11).'
                )
    if chip := re.search(r"with ESP32-?([SC]\d)", machine):
        for part in (*each(rig.sensor), *each(rig.drive)):
            if taken := [pin for pin in part.pins if pin in _ESP32_USB.get(chip[1], ())]:
                raise RigError(
                    f"Pin {taken[0]} is USB on an ESP32-{chip[1]}. `plantfit init --board "
                    f"esp32-{chip[1].lower()}` writes a rig file with pins that suit it."
                )
