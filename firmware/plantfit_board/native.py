"""The machine code that a table may carry. docs/tables.md describes it."""

import sys

from plantfit_wire import layout

if False:
    from typing import Any

_CHIPS = {2: "x64", 4: "rp2040", 6: "cortex-m4", 7: "cortex-m4", 8: "cortex-m7", 11: "rv32"}


def chip() -> "str | None":
    """The kind of code that runs here, by the architecture that MicroPython itself takes."""
    name = _CHIPS.get(getattr(sys.implementation, "_mpy", 0) >> 10 & 15)
    return "rp2350" if name == "cortex-m4" and "RP2350" in sys.implementation._machine else name


def usable(description: "dict[str, Any]") -> "dict[str, Any]":
    """What a table says of its machine code, or nothing if that was not made for this board."""
    machine: dict[str, Any] = description.get("machine", {})
    suits = machine.get("version") == layout.MACHINE_VERSION and machine["chip"] == chip()
    return machine if suits else {}
