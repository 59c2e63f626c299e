import json
from contextlib import suppress
from pathlib import Path

import click

from plantfit.cli.boards import rig_option
from plantfit.cli.common import Outcome, command, say


@command
@click.argument("plant")
@rig_option
@click.option(
    "--listen", type=click.IntRange(0, 65535), default=0, help="The TCP port; default: any."
)
@click.option("--fast", is_flag=True, help="Run ahead of real time while a host is listening.")
@click.option("--reveal", is_flag=True, help="Print a mystery plant's true equation, and exit.")
def emulate(plant: str, rig: Path | None, listen: int, fast: bool, reveal: bool) -> Outcome | None:
    """Serve an emulated board on this machine until Ctrl-C.

    PLANT is arm, motor, heater, rc, msd, mystery-N or FILE.py:FUNCTION, with options as in
    "heater?tau=30&seed=2".
    """
    import plantfit
    from plantfit.emulator.port import serve
    from plantfit.rigs.rig import find_rig

    if reveal:
        truth = plantfit.reveal(plant)
        lines = [
            truth.equation,
            *(f"  {name} = {value:g}" for name, value in truth.parameters.items()),
        ]
        return Outcome(
            {"equation": truth.equation, "parameters": truth.parameters}, "\n".join(lines)
        )

    def announce(url: str) -> None:
        click.echo(
            json.dumps({"port": url}) if click.get_current_context().params["as_json"] else url
        )
        say(f"Serving {plant}. In another terminal, add --port {url} to any command.")

    with plantfit.emulate(plant, find_rig(rig), keep=True) as port, suppress(KeyboardInterrupt):
        serve(port.emulator, listen, fast, announce)
    return None
