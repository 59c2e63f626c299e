from dataclasses import asdict
from pathlib import Path
from typing import Any

import click

from plantfit.cli.boards import agreed, connected, port_option, rig_option, watching
from plantfit.cli.common import FOLDER, TIME, Outcome, command, say
from plantfit.errors import PlantfitError


@command
@port_option
@rig_option
@click.option("--settling", type=TIME, help="Time to come within 2% of a step.")
@click.option("--overshoot", type=float, metavar="PERCENT", help="Allowed overshoot.")
@click.option(
    "--auto", is_flag=True, help="With no range in the rig, let a probe choose the period."
)
@click.option("--yes", "-y", is_flag=True, help="Do not ask before moving the plant.")
@click.option(
    "--out",
    "-o",
    type=FOLDER,
    help="Default: plantfit-tune, numbered if that exists.",
)
def tune(
    port: str | None, rig: Path | None, yes: bool, out: Path | None, **options: Any
) -> Outcome:
    """Explore the plant, design a controller, prove it there and store it."""
    import plantfit

    with connected(port, rig) as board:
        drives = ", and ".join(
            f"{drive.name} between {drive.limits[0]:g} and {drive.limits[1]:g} {drive.unit}"
            for drive in board.rig().drives
        )
        question = (
            f"This drives the plant on {board.link.port.name} with {drives}. Is that safe now?"
        )
        if not (yes or agreed(question)):
            raise PlantfitError("Nothing was moved. Answer y, or give --yes, to go ahead.")
        with watching() as watch:
            result = plantfit.tune(board, out, progress=say, watch=watch, **options)
    if isinstance(result.controller, plantfit.MultivariableController):
        return Outcome(result.summary(), str(result), failed=not result.verified)
    model = result.controller.model
    data = {
        "verified": result.verified,
        "fit_percent": model.evidence.fit_percent,
        "range": result.outputs,
        "margins": [asdict(each) for each in result.margins],
        "problem": result.problem,
        "files": result.files,
        **asdict(result.verdict),
    }
    ending = "The controller is on the board: `plantfit run --setpoint VALUE` starts it."
    if not result.verified:
        ending = f"{result.problem} The board keeps what it had."
    ending += f" See {result.files['report']}."
    text = f"{result}\n\n{ending}"
    return Outcome(data, text, failed=not result.verified)
