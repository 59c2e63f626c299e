from pathlib import Path

import click

from plantfit.cli.common import FILE, TIME, Outcome, command
from plantfit.cli.logs import Reader, log_options
from plantfit.storage import unused


@command
@click.argument("model_file", type=FILE, metavar="MODEL")
@click.argument("log", required=False, type=FILE)
@log_options
@click.option(
    "-o",
    "--out",
    type=FILE,
    help="The record to write. [default: MODEL's name with .simulation.csv, here]",
)
@click.option(
    "--step",
    metavar="LEVELS",
    help="With no LOG: the input steps from 0 to this; several inputs together to levels such as "
    "50,0. [default: each in turn to its fitted top]",
)
@click.option("--duration", type=TIME, help="With no LOG: how long. [default: until it settles]")
def simulate(
    model_file: Path,
    log: Path | None,
    read: Reader,
    out: Path | None,
    step: str | None,
    duration: float | None,
) -> Outcome:
    """Run a model on a log's input, or on a step."""
    from plantfit.identify.responses import replayed, step_response
    from plantfit.models.files import load
    from plantfit.units import time_text

    if log and (step is not None or duration):
        raise click.UsageError("Give a LOG, or --step and --duration, but not both.")
    try:
        levels = None if step is None else [float(level) for level in step.split(",")]
    except ValueError:
        raise click.BadParameter("give numbers, joined by commas.", param_hint="--step") from None
    target = out or unused(f"{model_file.stem.removesuffix('.model')}.simulation.csv")
    model = load(model_file)
    run = (
        replayed(model, read([log], like=model, needs_output=False)[0])
        if log
        else step_response(model, levels, duration)
    )
    run.save(target)
    data = {
        "file": target,
        "samples": len(run),
        "period_s": run.period,
        "final": run.y[-1],
        **run.info,
    }
    ends = (f"{y.label} ends at {end:.6g}" for y, end in zip(run.outputs, run.Y[-1], strict=True))
    text = f"Simulated {time_text(len(run) * run.period)}; {', '.join(ends)}."
    if "horizon" in run.info:
        text += f" The model is unstable, so it predicts {run.info['horizon']} samples ahead."
    if "fit_percent" in run.info:
        text += f" The run fits the log's output to {run.info['fit_percent']:.1f}%."
    return Outcome(data, f"{text}\nSaved {target}")
