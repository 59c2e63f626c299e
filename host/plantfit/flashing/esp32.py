"""ESP32 chips, through esptool. It is run as a program, since its licence is the GPL."""

import re
import sys
from dataclasses import dataclass
from importlib.util import find_spec
from pathlib import Path

from plantfit.errors import BoardError
from plantfit.flashing.bootloader import last_words, run_tool

_PARTITION_TABLE = 0x8000


@dataclass(frozen=True)
class Esp32:
    name: str
    image_id: int
    offset: int  # esptool also "succeeds" at a wrong one.
    suffix = ".bin"

    @property
    def usual_board(self) -> str:
        return self.name.replace("ESP32", "ESP32_GENERIC").replace("-", "_")

    def check(self, image: bytes) -> None:
        if image[:1] != b"\xe9" or not image[_PARTITION_TABLE - self.offset :].startswith(b"\xaaP"):
            raise BoardError(
                f"The image is not a whole firmware for an {self.name}. Use a .bin file such as "
                f"{self.usual_board}'s (not .app-bin), or leave out --image."
            )
        if int.from_bytes(image[12:14], "little") != self.image_id:
            raise BoardError(
                f"The image is for another chip than this board's {self.name}. "
                f"Use one such as {self.usual_board}, or leave out --image."
            )


_CHIPS = {
    chip.name: chip
    for chip in (
        Esp32("ESP32", 0, 0x1000),
        Esp32("ESP32-S2", 2, 0x1000),
        Esp32("ESP32-S3", 9, 0),
        Esp32("ESP32-C2", 12, 0),
        Esp32("ESP32-C3", 5, 0),
        Esp32("ESP32-C5", 23, 0x2000),
        Esp32("ESP32-C6", 13, 0),
        Esp32("ESP32-P4", 18, 0x2000),
    )
}


@dataclass(frozen=True)
class SerialLoader:
    """`erase` clears the whole flash first, as it must be after any other firmware.

    `changes_port` says that MicroPython will bring its own USB device in place of the ROM's.
    """

    place: str
    chip: Esp32
    erase: bool
    changes_port: bool = False

    def write(self, image: Path) -> None:
        options = ["--erase-all"] if self.erase else []
        where = hex(self.chip.offset), str(image.resolve())
        _esptool(self.place, *self._reset, "--baud", "460800", "write-flash", *options, *where)

    def leave(self) -> None:
        """Start what the board ran before."""
        _esptool(self.place, *self._reset, "read-mac")

    @property
    def _reset(self) -> tuple[str, ...]:
        # A reset through the chip's own USB does not read the BOOT button afresh.
        return "--after", "watchdog-reset" if self.changes_port else "hard-reset"


def chip_of(machine: str) -> Esp32 | None:
    """The chip that a running MicroPython names, as in "Generic module with ESP32S3"."""
    found = re.search(r"with ESP32-?([SCP]\d)?", machine)
    return _CHIPS.get("-".join(filter(None, ["ESP32", found[1]]))) if found else None


def probe(port: str, erase: bool) -> SerialLoader:
    """It stays in its bootloader, which an S2 on its own USB could not be sent back to."""
    said = _esptool(port, "--after", "no-reset", "read-mac")
    found = re.search(r"Connected to (\S+) on ", said)
    if not found or found[1] not in _CHIPS:
        name = found[1] if found else "chip"
        raise BoardError(f"plantfit does not know the {name} on {port}. Install MicroPython first.")
    changes_port = found[1] in ("ESP32-S2", "ESP32-S3") and "USB mode:" in said
    return SerialLoader(port, _CHIPS[found[1]], erase, changes_port)


def _esptool(port: str, *arguments: str) -> str:
    if not find_spec("esptool"):
        raise BoardError(
            f"Installing MicroPython on an ESP32 ({port}) takes esptool: pip install esptool"
        )
    succeeded, output = run_tool(sys.executable, "-m", "esptool", f"--port={port}", *arguments)
    if not succeeded:
        raise BoardError(
            f"esptool failed on {port}: {last_words(output)} "
            "Hold the BOOT button while you plug the board in, and try again."
        )
    return output
