"""A table as a C99 header and source, and as an Arduino sketch round them."""

import re
import struct
from collections.abc import Iterable
from importlib.resources import files
from itertools import groupby
from string import Template
from typing import Any

from plantfit import __version__
from plantfit.errors import TableError
from plantfit.tables.native import c_function
from plantfit.tables.native.c_ports import float_text, grouped, has_several, label, port_fields
from plantfit.tables.native.memories import Memory
from plantfit.tables.native.packing import Packed, packed
from plantfit.tables.native.source import kernel
from plantfit.tables.native.specialiser import Pointer, specialise
from plantfit.tables.table import Table
from plantfit_wire import faults, layout

_Ports = dict[str, list[dict[str, Any]]]
_LONGEST_SKETCH_PERIOD = 2000.0  # Half of what micros() counts before it wraps


def c_files(
    table: Table, name: str, safe: float = 0.0, limits: tuple[float, float] | None = None
) -> dict[str, str]:
    """The text of NAME.h and NAME.c. `safe` and `limits` are as for the board's `Controller`."""
    fields, ports = _fields(table, name, safe), port_fields(table, name.upper(), limits)
    function = _kernel(table, ports)
    several, kind = has_several(table), table.kind
    codes = (f"{name.upper()}_FAULT_{f.upper()} = {code}," for code, f in enumerate(faults.NAMES))
    fields |= {f"{group}s": len(each) for group, each in ports.items()}
    fields |= {
        "size": len(function.words),
        "times": c_function.TIMES,
        "body": _indented(c_function.body(function)),
        "initialisation": _indented(c_function.initialisation(function)),
        "faults": _indented(codes),
        "functions": _filled(kind + "s" * several + ".h", fields),
        # One loop's functions are thin ones round those for any number.
        "linkage": "" if several else "static ",
        "core": f"{name}_" if several else f"{name}_each_",
    }
    sources = ["common.c", f"{kind}s.c", *[f"{kind}.c"] * (not several)]
    return {
        f"{name}.h": _filled("common.h", fields, ports),
        f"{name}.c": "".join(_filled(source, fields, ports) for source in sources),
    }


def sketch(table: Table, name: str, safe: float = 0.0) -> dict[str, str]:
    """The text of NAME.ino, which goes with the `c_files`."""
    if has_several(table):
        raise TableError("A sketch is written for one sensor and one drive. Use --to c.")
    if table.period > _LONGEST_SKETCH_PERIOD:
        raise TableError(f"A sketch's period is at most {_LONGEST_SKETCH_PERIOD:g} s. Use --to c.")
    fields, controls = _fields(table, name, safe), table.kind == "controller"
    drive, ports = table.ports["drive"], grouped(table)
    two_way = controls and drive.origin < safe < drive.high
    ends = (drive.origin, drive.high) if controls else (0.0, 5.0)
    fields |= {
        "reading": label(*ports["measured" if controls else "input"][0][1]),
        "writing": label(*ports["drive" if controls else "output"][0][1]),
        "setpoint": float_text(table.description.get("plan", {}).get("setpoint") or 0.0),
        "resting": f"{name.upper()}_SAFE" if controls else "0.0f",
        "init_arguments": f"&state, {name.upper()}_SAFE" if controls else "&state",
        "step_arguments": "&state, setpoint, reading" if controls else "&state, reading",
        "write": _two_way(safe, *ends) if two_way else _one_way(*ends),
    }
    return {f"{name}.ino": _filled("sketch.ino", fields)}


def _one_way(low: float, high: float) -> str:
    return (
        f"  const float AT_OFF = {float_text(low)}, AT_FULL = {float_text(high)};\n"
        "  const float share = constrain((drive - AT_OFF) / (AT_FULL - AT_OFF), 0.0f, 1.0f);\n"
        "  analogWrite(DRIVE_PIN, (int)(255 * share + 0.5f));"
    )


def _two_way(safe: float, low: float, high: float) -> str:
    full = max(high - safe, safe - low)
    return (
        "  const int DIRECTION_PIN = 8;  // Of an H-bridge; high is forward\n"
        f"  const float AT_OFF = {float_text(safe)}, FULL = {float_text(full)};\n"
        "  const float share = constrain((drive - AT_OFF) / FULL, -1.0f, 1.0f);\n"
        "  pinMode(DIRECTION_PIN, OUTPUT);\n"
        "  digitalWrite(DIRECTION_PIN, share > 0);\n"
        "  analogWrite(DRIVE_PIN, (int)(255 * (share > 0 ? share : -share) + 0.5f));"
    )


def _fields(table: Table, name: str, safe: float) -> dict[str, Any]:
    if table.kind not in ("controller", "model"):
        raise TableError(f"Only a controller or a model can be exported, not a {table.kind} table.")
    if not re.fullmatch(r"[A-Za-z][A-Za-z0-9_]{0,39}", name):
        raise TableError(
            f"{name!r} cannot start a name in C. Give --name up to 40 letters, digits and "
            "underscores, with a letter first."
        )
    if not abs(safe) < 1e30:
        raise TableError("The safe drive must be a finite number.")
    return {
        "kind": table.kind,
        "name": name,
        "NAME": name.upper(),
        "version": __version__,
        "period": float_text(table.period),
        "period_us": str(round(table.period * 1e6)),
        "safe": float_text(safe),
    }


def _kernel(table: Table, ports: _Ports) -> Packed:
    content = bytearray(table.content)
    layout.isolate_body(content, table.description["body"])
    words = struct.unpack_from(f"<{len(content) // 4}i", content)
    given, shown = ([port["slot"].place for port in ports[group]] for group in ("given", "all"))
    specialised = specialise(kernel(), {"table": Memory(words, given)}, [Pointer("table")])
    return packed(specialised, words, shown, apart=True)


def _indented(lines: Iterable[str]) -> str:
    return "\n".join(f"    {line}" for line in lines)


def _filled(template: str, fields: dict[str, Any], ports: _Ports | None = None) -> str:
    """A run of lines that start with @GROUP is written once for each port of that group."""
    text = files(__package__).joinpath("templates", template).read_text(encoding="ascii")
    filled = []
    for mark, lines in groupby(text.splitlines(True), lambda line: re.findall(r"^@(\w+)", line)):
        piece = Template("".join(re.sub(r"^@\w+ ?", "", line) for line in lines))
        filled += [
            piece.substitute(fields | port) for port in (ports[mark[0]] if ports and mark else [{}])
        ]
    return "".join(filled)
