"""From a program to a table."""

from collections.abc import Iterable
from typing import Any

from plantfit.blocks import cost
from plantfit.blocks.affine import Signal
from plantfit.blocks.lowering import Operation, Row, lowered
from plantfit.blocks.program import Program
from plantfit.tables.assembler import Assembler
from plantfit.tables.scaling import Slot
from plantfit.tables.table import Table
from plantfit_wire import layout

PORT_PLACES = {
    "measured": layout.MEASURED,
    "drive": layout.DRIVE,
    "setpoint": layout.SETPOINT,
    "reference": layout.REFERENCE,
    "prediction": layout.PREDICTION,
    "dither": layout.DITHER,
}


def compile_program(
    program: Program, kind: str = "controller", precise: bool = False, **description: Any
) -> Table:
    """`precise` doubles the terms, to give coefficients 32 bits in place of 16."""
    ports, places, reserved = dict(program.ports), PORT_PLACES, layout.FIRST_FREE
    if "drives" in program.notes:
        places = {name: layout.LOGGED + at for at, name in enumerate(_in_logged_order(ports))}
        reserved = layout.LOGGED + len(places)
        places["ending"] = layout.SETPOINT  # Unlogged, but the host can set it.
    assembler = Assembler([0] * reserved, lambda _: precise)
    operations: list[Operation] = lowered(program.steps)
    for name, place in places.items():
        signal = ports.get(name)
        if signal is None:
            continue
        if signal in assembler.slots:  # Two ports share it, and each needs its own place.
            ports[name] = Signal(name, signal.low, signal.high, signal.initial)
            operations.append(Row(ports[name], signal.as_affine()))
        assembler.slots.pin(ports[name], Slot.of(ports[name], place))
    body = assembler.code(operations)
    slots = {name: assembler.slots[signal] for name, signal in ports.items()}
    described = {
        "kind": kind,
        "period_s": program.period,
        "step_s": round(cost.CALL + cost.seconds(operations, cost.VIPER, precise), 8),
        "machine_s": round(cost.seconds(operations, cost.MACHINE, precise), 9),
        "ports": slots,
        "signals": len(assembler.words),
        **program.notes,
        **description,
    }
    return Table.assemble(assembler.words, ((), body, ()), described)


def _in_logged_order(ports: Iterable[str]) -> list[str]:
    """Of several channels. The stamp goes into the second word, so that must be a drive."""
    names = [name for kind in PORT_PLACES for name in ports if name.startswith(f"{kind} ")]
    first_drive = next(name for name in names if name.startswith("drive "))
    return list(dict.fromkeys([names[0], first_drive, *names]))
