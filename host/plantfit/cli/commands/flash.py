import sys
from dataclasses import asdict
from typing import Any

import click

from plantfit.cli.common import Outcome, command, say

_FILE = click.Path(exists=True, dir_okay=False)


def _ask(question: str) -> bool:
    return sys.stdin.isatty() and click.confirm(question, err=True)


@command
@click.option(
    "-p",
    "--port",
    envvar="PLANTFIT_PORT",
    help="A device, a pyserial URL, a UF2 drive or dfu:SERIAL. Default: the one board plugged in.",
)
@click.option("--rig", type=_FILE, help="The rig to store on the board. Default: rig.toml.")
@click.option("--rewire", is_flag=True, help="Agree to a rig with other pins or safe output.")
@click.option("--board", help="Whose official MicroPython to download: pico-w, RPI_PICO2, ...")
@click.option("--image", type=_FILE, help="MicroPython as a .uf2, .bin or .dfu file instead.")
@click.option("-y", "--yes", is_flag=True, help="Install without asking.")
def flash(port: str | None, yes: bool, **options: Any) -> Outcome:
    """Install plantfit on a board, and MicroPython if it is missing or too old.

    Your own files on the board stay as they are. It is safe to repeat.
    """
    from plantfit.flashing.install import flash as install

    confirm = (lambda question: True) if yes else _ask
    done = install(port, confirm=confirm, progress=say, **options)
    return Outcome(asdict(done), str(done))
