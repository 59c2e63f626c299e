"""Installs MicroPython on one board, and finds that board again afterwards."""

import os
import time
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from serial.tools.list_ports import comports

from plantfit.errors import BoardError
from plantfit.flashing import dfu, esp32, images, uf2
from plantfit.flashing.bootloader import Bootloader, Chip
from plantfit.flashing.repl import Interpreter, raw_repl
from plantfit.flashing.room import require_large_build

_APPEAR_SECONDS = 30.0
_SETTLE_SECONDS = 1.0  # For the system to let go of an old port, or to hand out a new one
_ESP32_VENDORS = {0x303A, 0x10C4, 0x1A86, 0x0403}  # Espressif, and the usual serial bridges
_ESP32_OWN_USB = 0x303A, 0x4001  # MicroPython's device, which the ROM's replaces
_BY_HAND = (
    "Start its bootloader and flash again: on a Pico hold BOOTSEL while you plug it in, and open "
    "the drive that appears; on an STM32 tie BOOT0 to 3.3 V and reset it (this takes dfu-util)."
)
# For releases that do not name their own build
_BUILDS = {
    "Raspberry Pi Pico with RP2040": "RPI_PICO",
    "Raspberry Pi Pico W with RP2040": "RPI_PICO_W",
    "Raspberry Pi Pico2 with RP2350": "RPI_PICO2",
    "Raspberry Pi Pico 2 W with RP2350": "RPI_PICO2_W",
    "PYBv1.0 with STM32F405RG": "PYBV10",
    "PYBv1.1 with STM32F405RG": "PYBV11",
}


def waiting_bootloader(port: str | None) -> Bootloader | None:
    """The bootloader that `port` names or, with no port, the only one that is plugged in."""
    if port and os.path.isdir(port):
        drive = uf2.drive_at(port)
        if not drive:
            raise BoardError(f"{port} is not the drive of an RP2040 or RP2350. {_BY_HAND}")
        return drive
    if port and not port.startswith(dfu.PREFIX):
        return None
    found = [loader for loader in _bootloaders() if port in (None, loader.place)]
    if len(found) > 1:
        places = ", ".join(loader.place for loader in found)
        raise BoardError(f"Several boards are waiting: {places}. Name one with --port.")
    if port and not found:
        raise BoardError(f"dfu-util does not see {port}. {_BY_HAND}")
    return found[0] if found else None


def _bootloaders() -> list[Bootloader]:
    return [*uf2.find_drives(), *dfu.find_devices()]


def _ports() -> list[tuple[str, int | None]]:
    """With the product's number, since a board may come back as another device of the same name."""
    return [(port.device, port.pid) for port in comports()]


def _call_bootloader(port: str) -> None:
    with raw_repl(port) as repl, suppress(OSError):
        repl.exec_raw_no_follow("import machine; machine.bootloader()")


def _newcomer[Found](look: Callable[[], Sequence[Found]], before: Sequence[Found]) -> Found | None:
    """Whatever appears is the board that has just restarted. What was there before is not."""
    deadline = time.monotonic() + _APPEAR_SECONDS
    while time.monotonic() < deadline:
        new = [found for found in look() if found not in before]
        if len(new) > 1:
            raise BoardError("Several boards appeared at once. Flash again, with --port.")
        if new:
            return new[0]
        time.sleep(0.2)
    return None


@dataclass(frozen=True)
class Installer:
    """Each way in returns the board's serial port. Nothing is written before `confirm` agrees."""

    image: Path | None
    board: str | None
    confirm: Callable[[str], bool]
    progress: Callable[[str], None]

    def through(self, loader: Bootloader) -> str:
        return self._write(loader, self._agreed_image(loader))

    def _agreed_image(self, loader: Bootloader) -> Path:
        image = self._image_for(loader.chip, loader.chip.usual_board)
        self._ask(f"Install {image.name} on {loader.place}? This can erase all that is on it.")
        return image

    def on_silent_port(self, port: str) -> str:
        """Only an ESP32 can be sent to its bootloader with no help from its firmware."""
        vendors = {found.vid for found in comports() if found.device == port}
        named = "ESP32" in (self.board or "").upper() or (
            self.image and self.image.suffix == esp32.Esp32.suffix
        )
        if not named and not vendors & _ESP32_VENDORS:
            raise BoardError(
                f"No MicroPython answers on {port}. {_BY_HAND} For an ESP32, give --board esp32."
            )
        loader = esp32.probe(port, erase=True)
        try:
            image = self._agreed_image(loader)
        except BoardError:
            with suppress(BoardError):
                loader.leave()
            raise
        return self._write(loader, image)

    def upgrade(self, port: str, old: Interpreter) -> str:
        """An image of the same build keeps the board's files, so any other must be asked for."""
        chip: Chip
        build = old.build or _BUILDS.get(old.machine)
        if old.platform == "esp32" and (named := esp32.chip_of(old.machine)):
            chip = named
            build = build or (chip.usual_board if "generic" in old.machine.lower() else None)
        elif old.platform == "rp2":
            chip = uf2.RP2350 if "RP2350" in old.machine else uf2.RP2040
        elif old.platform == "pyboard":
            chip = dfu.STM32
            dfu.require_tool()
        else:
            raise BoardError(
                f"The board has {old.name} {old.release}, which plantfit cannot use or replace. "
                f"Install MicroPython {images.RELEASE} as micropython.org/download describes."
            )
        image = self._image_for(chip, build)
        self._ask(
            f"Replace MicroPython {old.release} on {port} with {image.name}? The board's files are "
            "erased if that build keeps them elsewhere; `mpremote cp -r : backup` saves them."
        )
        if old.platform != "esp32":
            return self._write(self._restart_in_bootloader(port), image)
        loader = esp32.probe(self._esp32_rom_port(port), erase=False)
        loader.chip.check(image.read_bytes())
        return self._write(loader, image)

    def _image_for(self, chip: Chip, usual: str | None) -> Path:
        if self.image:
            chip.check(self.image.read_bytes())
            return self.image
        board = images.official_name(self.board) if self.board else usual
        if board == "ESP32":
            board = chip.usual_board
        if not board:
            raise BoardError(
                "The board does not say which it is. Give its name at micropython.org/download "
                "with --board, or its MicroPython with --image."
            )
        require_large_build(board)
        self.progress(f"Fetching MicroPython {images.RELEASE} for {board}")
        return images.download(board, chip.suffix, chip.check)

    def _ask(self, question: str) -> None:
        if not self.confirm(question):
            raise BoardError(f"{question} Nothing has been changed; --yes agrees.")

    def _restart_in_bootloader(self, port: str) -> Bootloader:
        before = _bootloaders()
        _call_bootloader(port)
        loader = _newcomer(_bootloaders, before)
        if not loader:
            raise BoardError(f"The board's bootloader has not appeared. {_BY_HAND}")
        return loader

    def _esp32_rom_port(self, port: str) -> str:
        """Behind a serial bridge the port stays, and esptool starts the bootloader itself."""
        if not any(p.device == port and (p.vid, p.pid) == _ESP32_OWN_USB for p in comports()):
            return port
        before = _ports()
        _call_bootloader(port)
        if not (found := _newcomer(_ports, before)):
            raise BoardError(
                "The board's bootloader has not appeared. Hold BOOT while you plug it in, and "
                "flash again."
            )
        time.sleep(_SETTLE_SECONDS)
        return found[0]

    def _write(self, loader: Bootloader, image: Path) -> str:
        before = _ports()
        self.progress(f"Writing {image.name} to {loader.place}")
        loader.write(image)
        time.sleep(_SETTLE_SECONDS)
        if isinstance(loader, esp32.SerialLoader) and not loader.changes_port:
            return loader.place
        # An S3's old port lingers until MicroPython has started, and stays in some builds.
        found = _newcomer(_ports, before)
        port = found[0] if found else loader.place
        if port not in dict(_ports()):
            raise BoardError(
                "MicroPython is written, but the board has not come back as a serial port. Plug it "
                "in afresh, with no button held and no jumper on BOOT0, and flash again."
            )
        time.sleep(_SETTLE_SECONDS)
        return port
