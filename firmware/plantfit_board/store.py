"""The files that plantfit keeps in flash. A cut at any moment leaves the old one or the new one."""

import os

RIG = "plantfit.rig"
TABLE = "plantfit.table"
FAULT = "plantfit.fault"
PAUSE = "plantfit.pause"


def _size(name: str) -> int:
    try:
        return os.stat(name)[6]
    except OSError:
        return -1


def _find(name: str) -> str:
    # FAT cannot rename over a file: for a moment only the complete new one exists.
    return name if _size(name) >= 0 else name + ".new"


def exists(name: str) -> bool:
    return _size(_find(name)) >= 0


def read(name: str, offset: int = 0, most: int = 1 << 24) -> bytearray:
    """Empty if there is no such file."""
    name = _find(name)
    content = bytearray(max(0, min(most, _size(name) - offset)))
    if content:
        with open(name, "rb") as file:
            file.seek(offset)
            file.readinto(content)
    return content


def write(name: str, content: "bytes | bytearray") -> None:
    if _size(name) < 0 and exists(name):
        os.rename(name + ".new", name)
    with open(name + ".part", "wb") as file:
        file.write(content)
    os.rename(name + ".part", name + ".new")
    os.rename(name + ".new", name)


def remove(name: str) -> None:
    for leftover in (name + ".new", name):
        if _size(leftover) >= 0:
            os.remove(leftover)
