"""RP2040 and RP2350, whose bootloader is a drive that takes a UF2 file."""

import os
import re
import string
import struct
import time
from collections import Counter
from dataclasses import dataclass
from glob import glob
from pathlib import Path

from plantfit.errors import BoardError

_INFO = "INFO_UF2.TXT"
_MOUNTS = ("/media/*", "/media/*/*", "/run/media/*/*", "/mnt/*", "/Volumes/*")
_BLOCK = struct.Struct("<8sI12xII476xI")  # Magic, flags, count of blocks, family, magic
_MAGIC = (b"UF2\n\x57\x51\x5d\x9e", 0x0AB16F30)
_HAS_FAMILY = 0x2000


@dataclass(frozen=True)
class Rp2:
    name: str
    families: frozenset[int]
    usual_board: str
    suffix = ".uf2"

    def check(self, image: bytes) -> None:
        """The bootloader itself ignores a wrong or incomplete image without a word."""
        blocks = [] if len(image) % _BLOCK.size else list(_BLOCK.iter_unpack(image))
        if not blocks or any((block[0], block[-1]) != _MAGIC for block in blocks):
            raise BoardError(f"The image is not a whole UF2 file, which an {self.name} needs.")
        counts = Counter(
            total
            for _, flags, total, family, _ in blocks
            if flags & _HAS_FAMILY and family in self.families
        )
        if not counts:
            raise BoardError(
                f"The image is for another chip than this board's {self.name}. "
                f"Use one such as {self.usual_board}, or leave out --image."
            )
        if any(found < total for total, found in counts.items()):
            raise BoardError("The image is cut short. Download it again.")


RP2040 = Rp2("RP2040", frozenset({0xE48BFF56}), "RPI_PICO")
RP2350 = Rp2("RP2350", frozenset({0xE48BFF59, 0xE48BFF5A}), "RPI_PICO2")  # Arm and RISC-V
_BY_BOARD_ID = {"RPI-RP2": RP2040, "RP2350": RP2350}


@dataclass(frozen=True)
class Drive:
    place: str
    chip: Rp2

    def write(self, image: Path) -> None:
        content = image.read_bytes()
        try:
            with open(Path(self.place, "micropython.uf2"), "wb") as file:
                file.write(content)
                file.flush()
                os.fsync(file.fileno())
        except OSError as error:
            # The board restarts at the last block, often before the system has closed the file.
            time.sleep(1)
            if drive_at(self.place):
                raise BoardError(f"Cannot write to {self.place}: {error.strerror}.") from None


def drive_at(folder: str) -> Drive | None:
    try:
        info = Path(folder, _INFO).read_text(errors="replace")
    except OSError:
        return None
    named = re.search(r"^Board-ID: *(\S+)", info, re.MULTILINE)
    chip = named and _BY_BOARD_ID.get(named[1])
    return Drive(folder, chip) if chip else None


def find_drives() -> list[Drive]:
    if os.name == "nt":
        folders = [f"{letter}:\\" for letter in string.ascii_uppercase[2:]]
    else:
        folders = sorted(folder for pattern in _MOUNTS for folder in glob(pattern))
    return [drive for folder in folders if (drive := drive_at(folder))]
