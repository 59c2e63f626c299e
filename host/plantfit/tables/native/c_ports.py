"""A table's ports as the exported C names them. Users' names appear only inside comments."""

import json
import re
from collections.abc import Mapping
from typing import Any

import numpy as np

from plantfit.blocks.model_program import port_names
from plantfit.errors import TableError
from plantfit.tables.scaling import Slot
from plantfit.tables.table import Table

Limits = tuple[float, float]
GIVEN = ("setpoint", "measured", "drive", "input")  # The groups of ports that the caller sets


def has_several(table: Table) -> bool:
    return "drives" in table.description or "inputs" in table.description


def grouped(table: Table) -> dict[str, list[tuple[str, Any]]]:
    """For each group, its ports' names in the table, and their channels' [name, unit]."""
    about = table.description
    one = {side: [about.get(side, [side, ""])] for side in ("input", "output")}
    if table.kind == "model":
        channels = [about.get(f"{side}s", one[side]) for side in one]
        names = port_names(*map(len, channels))
        return {
            side: list(zip(n, c, strict=True))
            for side, n, c in zip(one, names, channels, strict=True)
        }
    sides = {"setpoint": "outputs", "measured": "sensors", "drive": "drives"}
    sides |= {"reference": "outputs", "prediction": "outputs"}
    groups = {
        group: [(f"{group} {name}", [name, ""]) for name in about[side]]
        if has_several(table)
        else [(group, one["input" if group == "drive" else "output"][0])]
        for group, side in sides.items()
    }
    return {g: [port for port in ports if port[0] in table.ports] for g, ports in groups.items()}


def port_fields(
    table: Table, prefix: str, limits: Limits | None
) -> dict[str, list[dict[str, Any]]]:
    """What the templates say of each port, by group. `limits` bound a lone sensor's readings."""
    if limits and has_several(table):
        raise TableError(
            "With several channels, limits come from the rig. Check them in your code."
        )
    fields: dict[str, list[dict[str, Any]]] = {"all": [], "given": []}
    for group, ports in grouped(table).items():
        fields[group] = []
        for index, (port, channel) in enumerate(ports):
            slot, name = table.ports[port], group + f"_{index}" * has_several(table)
            allowed = limits or table.description.get("limits")
            allowed = allowed.get(channel[0]) if isinstance(allowed, Mapping) else allowed
            each = {"port": name, "PORT": f"{prefix}_{name.upper()}", "index": index}
            each |= {"place": len(fields["all"]), "label": label(*channel), "slot": slot}
            each |= _scales(slot, allowed if group in ("measured", "input") else None)
            for listed in (group, "all", *["given"] * (group in GIVEN)):
                fields[listed].append(each)
    return fields


def _scales(slot: Slot, allowed: Limits | None) -> dict[str, Any]:
    """Conversions count from the value nearest to zero, which keeps a float's digits."""
    low, high = allowed or (slot.origin, slot.high)
    if allowed and not max(low, slot.origin) < min(high, slot.high):
        raise TableError(
            f"The limits leave nothing of the readings that the table takes, {slot.origin:.4g} "
            f"to {slot.high:.4g}. Give the lower first, in the sensor's unit."
        )
    anchor = float(np.float32(min(slot.high, max(slot.origin, 0.0))))
    floats = {"low": slot.origin, "high": slot.high, "anchor": anchor}
    floats |= {"scale": slot.scale, "per_unit": 1 / slot.scale}
    words = {"span": slot.span, "least": slot.word(low), "most": slot.word(high)}
    words["anchor_word"] = round((anchor - slot.origin) / slot.scale)
    return words | {name: float_text(value) for name, value in floats.items()}


def float_text(value: float) -> str:
    return f"{np.float32(value)!s}f"


def label(name: str, unit: str) -> str:
    """In ASCII on one line, with nothing that could end a comment or make a trigraph."""
    quoted = json.dumps(f"{name} ({unit})" if unit else str(name))
    return re.sub(r"[*?]", lambda found: f"\\u{ord(found[0]):04x}", quoted)
