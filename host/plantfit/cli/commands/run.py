from dataclasses import asdict
from pathlib import Path
from typing import Any

import click

from plantfit.cli.boards import Setpoints, connected, port_option, rig_option, to_the_end
from plantfit.cli.common import FILE, TIME, Outcome, command
from plantfit.errors import PlantfitError
from plantfit.storage import unused


@command
@click.argument("file", type=FILE, required=False)
@port_option
@rig_option
@click.option(
    "--setpoint", type=Setpoints(), help="Where the plant should go: 2.5, or T1=40,T2=45."
)
@click.option(
    "--steps", type=Setpoints(several=True), help="Setpoints in turn: 1,2 or T1=40,60,T2=45."
)
@click.option("--profile", type=FILE, help="Play the setpoints in this file, one a row.")
@click.option("--every", type=TIME, help="How long each step or row lasts.")
@click.option("--duration", type=TIME, help="How long to run. Default: until Ctrl-C.")
@click.option("--detach", is_flag=True, help="Leave the board running alone, under its watchdog.")
@click.option("--track", is_flag=True, help="Run a model beside the plant, under the test signal.")
@click.option("--trip", type=float, help="With --track, the residual that is a fault.")
@click.option("--as-plant", is_flag=True, help="Run a model as the plant: sensor in, drive out.")
@click.option("--out", "-o", type=FILE, help="Default: run.csv, numbered if that exists.")
@click.option("--plot", type=FILE, help="Also draw the run, as HTML, PNG, SVG or PDF.")
def run(file: Path | None, port: str | None, rig: Path | None, **given: Any) -> Outcome:
    """Run the controller in FILE, or the one stored on the board, and watch it.

    While it runs, type a new setpoint, or the name of another controller's file, and Enter.
    """
    import plantfit
    from plantfit.cli.typed import with_typing
    from plantfit.records.reading import read_values

    _check(file, given)
    if given["plot"]:
        from plantfit.report.page import report_format, write_report

        report_format(given["plot"])
    path = given["out"] or unused("run.csv")
    setpoint = (
        read_values(given["profile"]) if given["profile"] else given["steps"] or given["setpoint"]
    )
    course = {"duration": given["duration"], "setpoint": setpoint, "every": given["every"]}
    if given["detach"]:
        with connected(port, rig) as board:
            plantfit.launch(board, file, as_plant=given["as_plant"], **course)
        return Outcome({"running": True}, "The board runs alone now. `plantfit stop` ends that.")
    job = plantfit.run
    if given["track"]:
        job, course = plantfit.track, {"duration": given["duration"], "trip": given["trip"]}
    elif given["as_plant"]:
        job, course = plantfit.run_model, {"duration": given["duration"]}
    open_ended = not any(given[key] for key in ("duration", "steps", "profile", "track"))
    with connected(port, rig, speed=open_ended) as board:
        ending = to_the_end(
            lambda watch: job(board, file, out=path, watch=with_typing(watch), **course)
        )
    result = plantfit.judge(ending.record)
    if given["plot"] and len(ending.record):
        write_report([ending.record], given["plot"])
    text = ending.text(path) if given["as_plant"] else f"{result}\n{ending.text(path)}"
    return Outcome(ending.data(path) | asdict(result), text, failed=bool(ending.error))


def _check(file: Path | None, given: dict[str, Any]) -> None:
    modes = [given[key] is not None for key in ("setpoint", "steps", "profile")]
    if sum(modes) + given["track"] + given["as_plant"] > 1:
        raise PlantfitError(
            "Give just one of --setpoint, --steps, --profile, --track and --as-plant."
        )
    if (given["track"] or given["as_plant"]) and file is None:
        raise PlantfitError("Name the model's file.")
    if given["track"] and given["detach"]:
        raise PlantfitError("Tracking is an experiment, so it cannot run without the host.")
    if given["trip"] is not None and not given["track"]:
        raise PlantfitError("For a controller, give --trip to `plantfit design`.")
