"""What the three ways of installing MicroPython have in common."""

import subprocess
from pathlib import Path
from typing import Protocol

from plantfit.errors import BoardError

_TOOL_SECONDS = 600


class Chip(Protocol):
    """A kind of chip, and the images that suit it."""

    @property
    def suffix(self) -> str: ...

    @property
    def usual_board(self) -> str | None:
        """The official image for this chip when nothing more is known of the board."""

    def check(self, image: bytes) -> None:
        """Raise BoardError unless this is a whole image for the chip."""


class Bootloader(Protocol):
    """One board that is ready to take an image."""

    @property
    def chip(self) -> Chip: ...

    @property
    def place(self) -> str:
        """What names it as --port."""

    def write(self, image: Path) -> None:
        """Write the image, and start it."""


def run_tool(*command: str) -> tuple[bool, str]:
    """Whether the program succeeded, and all that it printed."""
    try:
        done = subprocess.run(
            command,
            stdin=subprocess.DEVNULL,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            timeout=_TOOL_SECONDS,
        )
    except subprocess.TimeoutExpired:
        raise BoardError("Flashing has stalled. Plug the board in afresh, and try again.") from None
    return done.returncode == 0, done.stdout.decode(errors="replace")


def last_words(output: str) -> str:
    return " ".join(" ".join(output.strip().splitlines()[-3:]).split())
