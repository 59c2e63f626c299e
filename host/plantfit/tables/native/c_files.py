"""A table as a C99 header and source, and as an Arduino sketch round them."""

import json
import re
import struct
from collections.abc import Iterable
from importlib.resources import files
from string import Template

import numpy as np

from plantfit import __version__
from plantfit.errors import TableError
from plantfit.tables.native import c_function
from plantfit.tables.native.memories import Memory
from plantfit.tables.native.packing import Packed, packed
from plantfit.tables.native.source import kernel
from plantfit.tables.native.specialiser import Pointer, specialise
from plantfit.tables.scaling import Slot
from plantfit.tables.table import Table
from plantfit_wire import faults, layout

# For each kind of table: the ports by their names in C, and those of them that the caller sets
_PORTS = {
    "controller": (
        {name: name for name in ("setpoint", "measured", "drive", "reference", "prediction")},
        ("setpoint", "measured", "drive"),
    ),
    "model": ({"input": "measured", "output": "drive"}, ("input",)),
}
_LONGEST_SKETCH_PERIOD = 2000.0  # Half of what micros() counts before it wraps


def c_files(
    table: Table, name: str, safe: float = 0.0, limits: tuple[float, float] | None = None
) -> dict[str, str]:
    """The text of NAME.h and NAME.c. `safe` and `limits` are as for the board's `Controller`."""
    fields = _fields(table, name, safe)
    names, given = _PORTS[table.kind]
    slots = {c_name: table.ports[port] for c_name, port in names.items() if port in table.ports}
    function = _function(table, [slots[each].place for each in given], slots.values())
    sensor = table.ports["measured"]
    low, high = limits or table.description.get("limits") or (-np.inf, np.inf)
    if not max(low, sensor.origin) < min(high, sensor.high):
        raise TableError(
            f"The limits leave nothing of the readings that the table takes, {sensor.origin:.4g} "
            f"to {sensor.high:.4g}. Give the lower first, in the sensor's unit."
        )
    prefix = name.upper()
    fields |= {
        "size": str(len(function.words)),
        "body": _indented(c_function.body(function)),
        "initialisation": _indented(c_function.initialisation(function)),
        "ports": _PORTS_COMMENT
        + "".join(_macros(f"{prefix}_{n.upper()}", i, slots[n]) for i, n in enumerate(slots)),
        "to_words": "".join(_to_word(each, prefix) for each in given),
        "faults": ",\n".join(
            f"    {prefix}_FAULT_{fault.upper()} = {code}"
            for code, fault in enumerate(faults.NAMES)
        ),
        "least_word": str(sensor.word(low)),
        "most_word": str(sensor.word(high)),
    }
    return {
        f"{name}.h": _filled(f"{table.kind}.h", fields),
        f"{name}.c": _filled("common.c", fields)[:-1] + _filled(f"{table.kind}.c", fields),
    }


def sketch(table: Table, name: str, safe: float = 0.0) -> dict[str, str]:
    """The text of NAME.ino, which goes with the `c_files`."""
    if table.period > _LONGEST_SKETCH_PERIOD:
        raise TableError(f"A sketch's period is at most {_LONGEST_SKETCH_PERIOD:g} s. Use --to c.")
    fields, controls = _fields(table, name, safe), table.kind == "controller"
    drive = table.ports["drive"]
    two_way = controls and drive.origin < safe < drive.high
    ends = (drive.origin, drive.high) if controls else (0.0, 5.0)
    fields |= {
        "kind": table.kind,
        "reading": fields["output" if controls else "input"],
        "writing": fields["input" if controls else "output"],
        "setpoint": _float(table.description.get("plan", {}).get("setpoint") or 0.0),
        "resting": f"{name.upper()}_SAFE" if controls else "0.0f",
        "init_arguments": f"&state, {name.upper()}_SAFE" if controls else "&state",
        "step_arguments": "&state, setpoint, reading" if controls else "&state, reading",
        "write": _two_way(safe, *ends) if two_way else _one_way(*ends),
    }
    return {f"{name}.ino": _filled("sketch.ino", fields)}


def _one_way(low: float, high: float) -> str:
    return (
        f"  const float AT_OFF = {_float(low)}, AT_FULL = {_float(high)};\n"
        "  const float share = constrain((drive - AT_OFF) / (AT_FULL - AT_OFF), 0.0f, 1.0f);\n"
        "  analogWrite(DRIVE_PIN, (int)(255 * share + 0.5f));"
    )


def _two_way(safe: float, low: float, high: float) -> str:
    return (
        "  const int DIRECTION_PIN = 8;  // Of an H-bridge; high is forward\n"
        f"  const float AT_OFF = {_float(safe)}, FULL = {_float(max(high - safe, safe - low))};\n"
        "  const float share = constrain((drive - AT_OFF) / FULL, -1.0f, 1.0f);\n"
        "  pinMode(DIRECTION_PIN, OUTPUT);\n"
        "  digitalWrite(DIRECTION_PIN, share > 0);\n"
        "  analogWrite(DRIVE_PIN, (int)(255 * (share > 0 ? share : -share) + 0.5f));"
    )


def _fields(table: Table, name: str, safe: float) -> dict[str, str]:
    if table.kind not in _PORTS:
        raise TableError(f"Only a controller or a model can be exported, not a {table.kind} table.")
    if not re.fullmatch(r"[A-Za-z][A-Za-z0-9_]{0,39}", name):
        raise TableError(
            f"{name!r} cannot start a name in C. Give --name up to 40 letters, digits and "
            "underscores, with a letter first."
        )
    if not abs(safe) < 1e30:
        raise TableError("The safe drive must be a finite number.")
    labels = {side: table.description.get(side, [side, ""]) for side in ("input", "output")}
    return {
        "name": name,
        "NAME": name.upper(),
        "version": __version__,
        "period": _float(table.period),
        "period_us": str(round(table.period * 1e6)),
        "safe": _float(safe),
        **{side: _quoted(f"{n} ({unit})" if unit else n) for side, (n, unit) in labels.items()},
    }


def _function(table: Table, given: list[int], slots: Iterable[Slot]) -> Packed:
    content = bytearray(table.content)
    layout.isolate_body(content, table.description["body"])
    words = struct.unpack_from(f"<{len(content) // 4}i", content)
    specialised = specialise(kernel(), {"table": Memory(words, given)}, [Pointer("table")])
    return packed(specialised, words, [slot.place for slot in slots], apart=True)


_PORTS_COMMENT = """\
/* Each port is a word from 0 to its SPAN, at its index in the state. VALUE and WORD convert between
 * that and its own unit; of a constant, they cost nothing when the program runs. */
"""


def _macros(name: str, index: int, slot: Slot) -> str:
    """Conversions count from the value nearest to zero, which keeps a float's digits."""
    anchor = float(np.float32(min(slot.high, max(slot.origin, 0.0))))
    word = f"(int32_t){round((anchor - slot.origin) / slot.scale)}"
    return (
        f"#define {name} {index}\n"
        f"#define {name}_SPAN ((int32_t){slot.span})\n"
        f"#define {name}_LOW ({_float(slot.origin)})\n"
        f"#define {name}_HIGH ({_float(slot.high)})\n"
        f"#define {name}_VALUE(word) ((float)((word) - {word}) * {_float(slot.scale)}"
        f" + {_float(anchor)})\n"
        f"#define {name}_WORD(value) ((int32_t)(((value) - {_float(anchor)})"
        f" * {_float(1 / slot.scale)}) + {word})\n"
    )


def _to_word(name: str, prefix: str) -> str:
    port = f"{prefix}_{name.upper()}"
    return (
        f"static int32_t {name}_word(float value)\n{{\n"
        f"    if (!(value > {port}_LOW)) return 0;\n"
        f"    if (!(value < {port}_HIGH)) return {port}_SPAN;\n"
        f"    return clamp({port}_WORD(value), {port}_SPAN);\n}}\n\n"
    )


def _float(value: float) -> str:
    return f"{np.float32(value)!s}f"


def _quoted(text: str) -> str:
    """In ASCII on one line, with nothing that could end a comment or make a trigraph."""
    return re.sub(r"[*?]", lambda found: f"\\u{ord(found[0]):04x}", json.dumps(str(text)))


def _indented(lines: Iterable[str]) -> str:
    return "\n".join(f"    {line}" for line in lines)


def _filled(template: str, fields: dict[str, str]) -> str:
    text = files(__package__).joinpath("templates", template).read_text(encoding="ascii")
    return Template(text).substitute(fields)
