from dataclasses import asdict
from pathlib import Path
from typing import Any

import click

from plantfit.cli.common import FILE, TIME, Outcome, command, say
from plantfit.cli.logs import Reader, log_options
from plantfit.storage import unused

_METHODS = click.Choice(["auto", "linear", "arx", "segregate-ls", "segregate-ekf"])


@command
@click.argument("logs", nargs=-1, required=True, type=FILE, metavar="LOG...")
@log_options
@click.option(
    "-o", "--out", type=FILE, help="The model file. [default: LOG's name with .model.json, here]"
)
@click.option("--method", type=_METHODS, default="auto", show_default=True)
@click.option("--order", type=int, help="Fix the number of poles.")
@click.option("--delay", type=int, help="Fix the delay, in samples.")
@click.option("--integrator/--no-integrator", default=None, help="Say whether there is one.")
@click.option("--closed-loop/--open-loop", default=None, help="Say whether a controller ran.")
@click.option("--rest-input", type=float, help="The input before the log began.")
@click.option("--max-regions", type=click.IntRange(1), help="At most so many regions.")
@click.option("--tick-budget", type=TIME, help="A Pico's time for one step, such as 3us.")
@click.option("--na", type=int, help="arx: how many past outputs. [default: 2]")
@click.option("--nb", type=int, help="arx: how many inputs. [default: 2]")
@click.option("--offset/--no-offset", default=None, help="arx: fit a constant term. [default: yes]")
@click.option("--accuracy", type=float, help="segregate: the largest error allowed in a region.")
def fit(
    logs: tuple[Path, ...], read: Reader, out: Path | None, method: str, **options: Any
) -> Outcome:
    """Identify a model from recordings or logs."""
    from plantfit.identify.fitting import fit

    model = fit(read(logs), method, progress=say, **options)
    target = out or unused(f"{logs[0].stem}.model.json")
    model.save(target)
    evidence, text = model.evidence, str(model)
    data = {
        "file": target,
        "method": evidence.method,
        "period_s": model.period,
        "inputs": [channel.name for channel in model.inputs],
        "outputs": [channel.name for channel in model.outputs],
        "states": model.states,
        "regions": len(model.regions),
        "delay": model.delay,
        "fit_percent": evidence.fit_percent,
        "output_fits": evidence.output_fits or [evidence.fit_percent],
        "horizon": evidence.horizon,
        "rmse": evidence.rmse,
        "noise": evidence.noise,
        "poor": evidence.poor,
        "findings": [asdict(finding) for finding in evidence.findings],
    }
    if model.linear:
        data |= {"gain": model.gain(), "poles": model.poles(), "zeros": model.zeros()}
    if model.linear and model.siso:
        data |= {"a": model.a, "b": model.b, "offset": model.offset}
        data["physical"] = {name: asdict(value) for name, value in model.physical().items()}
    if method == "arx":
        data |= {name: evidence.details[name] for name in ("a_errors", "b_errors", "offset_error")}
    if method.startswith("segregate"):
        from plantfit.models.boxes import format_boxes

        text += f"\n\n{format_boxes(model)}"
    return Outcome(data, f"{text}\n\nSaved {target}")
