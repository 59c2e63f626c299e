"""The files that plantfit keeps in flash. A cut at any moment leaves the old one or the new one.

An STM32's internal flash is the exception: a cut during any write can lose the whole volume. So
nothing is written needlessly, a fault waits until the supply has proved steady, and the watchdog
is fed throughout.
"""

import os
from time import sleep_ms

from plantfit_board.drivers import STM32
from plantfit_board.watchdog import feed

RIG = "plantfit.rig"
TABLE = "plantfit.table"
FAULT = "plantfit.fault"
PAUSE = "plantfit.pause"

_PIECE = 512
_STEADY_MS = 2000  # A failing supply causes faults, and has gone by then.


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


def _holds(name: str, content: "bytes | bytearray") -> bool:
    return _size(name) == len(content) and all(
        read(name, at, _PIECE) == content[at : at + _PIECE] for at in range(0, len(content), _PIECE)
    )


def _rename(old: str, new: str) -> None:
    feed()
    os.rename(old, new)


def write(name: str, content: "bytes | bytearray") -> None:
    if _holds(name, content):
        return
    if STM32 and name == FAULT:
        for _ in range(_STEADY_MS // 100):
            feed()
            sleep_ms(100)
    if _size(name) < 0 and exists(name):
        _rename(name + ".new", name)
    with open(name + ".part", "wb") as file:
        for at in range(0, len(content), _PIECE):
            feed()
            file.write(content[at : at + _PIECE])
        feed()
    _rename(name + ".part", name + ".new")
    _rename(name + ".new", name)


def remove(name: str) -> None:
    for leftover in (name + ".new", name):
        if _size(leftover) >= 0:
            feed()
            os.remove(leftover)
