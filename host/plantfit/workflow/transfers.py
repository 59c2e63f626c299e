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
    """Store a controller or a model in the board's flash.

    Args:
        board: An open board, or anything that `connect` takes.
        source: A controller, a model, a table, or a file that holds one.
        standalone: Start it at every power-up, with no host.
        setpoint: What it then holds, in the sensor's unit; for several outputs, a mapping by name.
        rig: The rig or its file; by default as for `connect`.

    Returns:
        The `Table` as stored.

    >>> model = plantfit.from_continuous([1], [0.1, 1], "10ms", input_range=(0, 3.3))
    >>> controller = plantfit.design(model, settling="300ms")
    >>> plantfit.upload("emulator:rc", controller, standalone=True, setpoint=1.5).kind
    'controller'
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
    """The `Table` in the flash of `board`: an open board, or anything that `connect` takes.

    >>> model = plantfit.from_continuous([1], [0.1, 1], "10ms", input_range=(0, 3.3))
    >>> stored = plantfit.upload("emulator:rc", model)
    >>> plantfit.download("emulator:rc") == stored
    True
    """
    with opened(board) as reached:
        content = reached.read(messages.TABLE)
    if not content:
        raise BoardError("The board has no table stored. Send one with `plantfit upload`.")
    return Table(content)


def download_log(board: Where = None) -> Record:
    """The last few hundred samples of the present or latest run, such as those before a fault.

    Args:
        board: An open board, or anything that `connect` takes.

    Returns:
        A `Record` in the rig's units, whose `info["fault"]` names any latched fault.

    >>> with plantfit.connect("emulator:rc") as board:
    ...     record = plantfit.record(board, samples=50)
    ...     len(plantfit.download_log(board))
    50
    """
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
