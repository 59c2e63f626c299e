from pathlib import Path
from typing import Any

import click

from plantfit.cli.boards import Setpoints, connected, port_option, rig_option
from plantfit.cli.common import FILE, Outcome, command


@command
@click.argument("file", type=FILE)
@port_option
@rig_option
@click.option("--standalone", is_flag=True, help="Start it at every power-up, with no host.")
@click.option("--setpoint", type=Setpoints(), help="What it holds, unless `run` is given another.")
def upload(
    file: Path, port: str | None, rig: Path | None, standalone: bool, setpoint: Any
) -> Outcome:
    """Store a table, a controller or a model in the board's flash. Nothing moves yet."""
    import plantfit

    with connected(port, rig) as board:
        table = plantfit.upload(board, file, standalone=standalone, setpoint=setpoint)
    then = "It starts at the next power-up." if standalone else "`plantfit run` starts it."
    data = {
        "kind": table.kind,
        "bytes": table.size,
        "period_s": table.period,
        "standalone": standalone,
    }
    return Outcome(data, f"Stored a {table.kind} table of {table.size:,} bytes. {then}")
