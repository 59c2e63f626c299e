"""STM32 chips, through dfu-util and the bootloader in their ROM."""

import re
import shutil
from binascii import crc32
from dataclasses import dataclass
from pathlib import Path

from plantfit.errors import BoardError
from plantfit.flashing.bootloader import last_words, run_tool

PREFIX = "dfu:"

_USB_ID = "0483:df11"


class Stm32:
    suffix = ".dfu"
    usual_board = None  # The bootloader does not say which chip it is.

    def check(self, image: bytes) -> None:
        # The file ends with the complement of its CRC, which makes that of the whole a constant.
        if not image.startswith(b"DfuSe") or crc32(image) != 0xFFFFFFFF:
            raise BoardError("The image is not a whole .dfu file, which an STM32 needs.")


STM32 = Stm32()


@dataclass(frozen=True)
class Device:
    serial: str
    chip = STM32

    @property
    def place(self) -> str:
        return PREFIX + self.serial

    def write(self, image: Path) -> None:
        which = "--device", _USB_ID, "--serial", self.serial, "--alt", "0"
        what = "--dfuse-address", ":leave", "--download", str(image.resolve())
        succeeded, output = run_tool(require_tool(), *which, *what)
        # Some chips leave the bootloader before they have answered, which counts as a failure.
        if not succeeded and "Done parsing DfuSe file" not in output:
            raise BoardError(f"dfu-util failed: {last_words(output)}")


def require_tool() -> str:
    program = shutil.which("dfu-util")
    if not program:
        raise BoardError("Installing MicroPython on an STM32 takes dfu-util. Install that first.")
    return program


def find_devices() -> list[Device]:
    program = shutil.which("dfu-util")
    listing = run_tool(program, "--list")[1] if program else ""
    pattern = rf'^Found DFU: \[{_USB_ID}\].* alt=0,.* serial="([^"]*)"'
    return [Device(serial) for serial in re.findall(pattern, listing, re.MULTILINE)]
