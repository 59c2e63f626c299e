"""The machine code that a table may carry. docs/tables.md describes it."""

import sys

from plantfit_wire import layout

if False:
    from typing import Any

_CHIPS = {2: "x64", 4: "rp2040", 6: "cortex-m4", 7: "cortex-m4", 8: "cortex-m7", 11: "rv32"}
_NAME = "plantfit_machine_code"


def chip() -> "str | None":
    """The kind of code that runs here, by the architecture that MicroPython itself takes."""
    name = _CHIPS.get(getattr(sys.implementation, "_mpy", 0) >> 10 & 15)
    return "rp2350" if name == "cortex-m4" and "RP2350" in sys.implementation._machine else name


def usable(description: "dict[str, Any]") -> "dict[str, Any]":
    """What a table says of its machine code, or nothing if that was not made for this board."""
    machine: dict[str, Any] = description.get("machine", {})
    suits = machine.get("version") == layout.MACHINE_VERSION and machine["chip"] == chip()
    return machine if suits else {}


def load(table: "bytes | bytearray", machine: "dict[str, Any]") -> "Any":
    """Import the code as a .mpy file, since only MicroPython knows which memory can execute.

    Returns a function that binds the code's first arguments.
    """
    import io

    import vfs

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
