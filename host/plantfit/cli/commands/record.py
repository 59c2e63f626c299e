from pathlib import Path
from typing import Any

import click

from plantfit.cli.boards import Listed, Setpoints, connected, port_option, rig_option, to_the_end
from plantfit.cli.common import FILE, FREQUENCY, TIME, Outcome, command, say
from plantfit.storage import unused

_SHAPES = ["prbs", "multilevel", "step", "staircase", "chirp", "multisine", "sine"]


@command
@port_option
@rig_option
@click.option("--signal", type=click.Choice(_SHAPES, case_sensitive=False), help="The test signal.")
@click.option("--sequence", type=FILE, help="Play the values in this file, one a row.")
@click.option("--period", type=TIME, help="Time between samples, such as 10ms or 2kHz.")
@click.option("--duration", type=TIME, help="How long to record.")
@click.option("--samples", type=int, help="How many samples, in place of --duration.")
@click.option("--centre", "--center", type=float, help="The signal's middle, in the drive's unit.")
@click.option("--amplitude", type=float, help="How far it goes either side of that.")
@click.option("--hold", type=TIME, help="How long each random level or sequence value lasts.")
@click.option("--band", type=Listed(FREQUENCY), help="A sine's frequency, or LOW,HIGH of a sweep.")
@click.option("--seed", type=int, default=1, help="Gives another random signal.")
@click.option("--auto", is_flag=True, help="Probe the plant, and choose period, hold and length.")
@click.option("--under", type=FILE, help="Record under this controller; the signal is its dither.")
@click.option("--setpoint", type=Setpoints(), help="What that controller holds.")
@click.option(
    "--range", type=Listed(click.FLOAT, 2), help="Walk the output from LOW,HIGH under feedback."
)
@click.option("--pid", type=Listed(click.FLOAT, 3), help="KP,KI,KD that hold the plant meanwhile.")
@click.option("--out", "-o", type=FILE, help="Default: record.csv, numbered if that exists.")
def record(
    port: str | None,
    rig: Path | None,
    sequence: Path | None,
    auto: bool,
    out: Path | None,
    **signal: Any,
) -> Outcome:
    """Excite the plant and log it.

    What is not given comes from the rig file's [experiment].
    """
    import plantfit
    from plantfit.records.reading import read_values

    path = out or unused("record.csv")
    values = read_values(sequence) if sequence else None
    with connected(port, rig) as board:
        if auto:
            say("Probing the plant ...")
            plan = plantfit.plan_recording(board, **signal)
            say(str(plan))
            signal = plan.settings
        ending = to_the_end(
            lambda watch: plantfit.record(board, values=values, out=path, watch=watch, **signal)
        )
    return Outcome(ending.data(path), ending.text(path), failed=bool(ending.error))
