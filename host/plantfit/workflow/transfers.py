"""Moving tables and logs between the host and the board."""

import json
import struct
from typing import Any

from plantfit.device.preparing import send
from plantfit.device.stream import Stream
from plantfit.errors import BoardError, RigError
from plantfit.records.record import Record
from plantfit.tables.checked import Compilable, compile_table
from plantfit.tables.linking import Plan, link
from plantfit.tables.model_tables import require_one_loop
from plantfit.tables.table import Table
from plantfit.workflow.channels.plans import held
from plantfit.workflow.connecting import RigLike, Where, opened
from plantfit.workflow.session import gathered, logging_info, record_info
from plantfit_wire import messages


def upload(
    board: Where,
    source: Compilable,
    *,
    standalone: bool = False,
    setpoint: Any = None,
    rig: RigLike = None,
) -> Table:
    """Store a controller or a model in the board's flash, and return the table as stored.

    With `standalone` it starts at every power-up, holding `setpoint`, and needs no host. Several
    outputs take their setpoints as a mapping by name.
    """
    table = compile_table(source)
    require_one_loop(table)
    if standalone and setpoint is None and table.kind == "controller":
        raise RigError("A standalone controller needs a setpoint to hold: give --setpoint.")
    with opened(board, rig) as reached:
        plan = Plan(setpoint=setpoint, standalone=standalone)
        if "drives" in table.description and setpoint is not None:
            plan = Plan(setpoints=held(table, setpoint), standalone=standalone)
        return send(reached, messages.STORE, link(table, reached.rig(), plan))


def download(board: Where = None) -> Table:
    """The table in the board's flash."""
    with opened(board) as reached:
        content = reached.read(messages.TABLE)
    if not content:
        raise BoardError("The board has no table stored. Send one with `plantfit upload`.")
    return Table(content)


def download_log(board: Where = None) -> Record:
    """The last few hundred samples of the present or latest run, such as those before a fault."""
    with opened(board) as reached:
        rig, link = reached.stored_rig(), reached.link
        text = reached.read(messages.LOADED_DESCRIPTION)
        status = reached.status()
        first = struct.unpack(messages.WORD, link.request(messages.REPLAY))[0]
        description = json.loads(text)
        every = description["plan"].get("every", 1)
        stream, chunks = Stream(link, description, first), []
        for chunk in stream:
            if len(chunk[1]):
                chunks.append(chunk)
            if (first + stream.count) * every >= status.samples:
                break
    period = description["period_s"]
    info = record_info(rig, description["kind"], period) | {"fault": status.fault}
    info["asked"] = description.get("design")
    info |= logging_info(description)
    return gathered(chunks, stream.columns, period * every, rig, info)
