"""Loads the machine code of a kernel or a step."""

import io
import sys

import vfs

if False:
    from typing import Any

_NAME = "plantfit_machine_code"


def load(table: "bytes | bytearray", machine: "dict[str, Any]") -> "Any":
    """Import the code as a .mpy file, since only MicroPython knows which memory can execute.

    Returns a function that binds the code's first arguments.
    """
    start, end = machine["at"]

    class Folder:
        def mount(self, *_: object) -> None:
            pass

        umount = mount

        def stat(self, path: str) -> "tuple[int, ...]":
            if not path.endswith(".mpy"):
                raise OSError(2)
            return (0x8000,) + (0,) * 9

        def open(self, *_: object) -> "Any":
            return io.BytesIO(bytes(memoryview(table)[start:end]))

    vfs.mount(Folder(), "/" + _NAME)
    sys.path.insert(0, "/" + _NAME)
    try:
        return __import__(_NAME).bind
    finally:
        sys.modules.pop(_NAME, None)
        sys.path.pop(0)
        vfs.umount("/" + _NAME)
