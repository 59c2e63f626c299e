"""MicroPython images: the user's own file, or the official download."""

import http.client
import re
import urllib.error
import urllib.request
from collections.abc import Callable
from pathlib import Path

import platformdirs

from plantfit.errors import BoardError
from plantfit.storage import write_whole

RELEASE = "1.28.0"

_DOWNLOADS = "https://micropython.org/resources/firmware"
_RELEASE_DATE = "20260406"
_SHORT_NAMES = {
    "PICO": "RPI_PICO",
    "PICO-W": "RPI_PICO_W",
    "PICO2": "RPI_PICO2",
    "PICO2-W": "RPI_PICO2_W",
    "PYBOARD": "PYBV11",
}


def official_name(board: str) -> str:
    name = _SHORT_NAMES.get(board.upper(), board.upper())
    if not re.fullmatch(r"\w[\w-]*", name, re.ASCII):
        raise BoardError(f"{board!r} is no board's name. Give one such as RPI_PICO_W.")
    return name


def download(board: str, suffix: str, check: Callable[[bytes], None]) -> Path:
    """The board's official image, which is kept once `check` has accepted it."""
    name = f"{board}-{_RELEASE_DATE}-v{RELEASE}{suffix}"
    kept = platformdirs.user_cache_path("plantfit", ensure_exists=True) / name
    if kept.exists():
        check(kept.read_bytes())
        return kept
    try:
        with urllib.request.urlopen(f"{_DOWNLOADS}/{name}", timeout=30) as response:
            content = response.read()
    except (OSError, http.client.HTTPException) as error:
        if isinstance(error, urllib.error.HTTPError) and error.code == 404:
            remedy = "Check the board's name at micropython.org/download"
        else:
            remedy = "Check the network"
        raise BoardError(
            f"Cannot download {name} ({error}). {remedy}, or give a file with --image."
        ) from None
    check(content)
    write_whole(kept, content)
    return kept
