from pathlib import Path
from typing import Any

import click

from plantfit.cli.common import FILE, Outcome, command


@command
@click.argument("file", type=FILE)
@click.option("--to", type=click.Choice(["pid"], False), required=True, help="What to make.")
@click.option("--peak", type=float, help="pid: the largest sensitivity allowed. [default: 2]")
@click.option("--limits", type=(float, float), metavar="LOW HIGH", help="pid: the drive's bounds.")
def export(file: Path, to: str, **options: Any) -> Outcome:
    """Take the model or controller in FILE to a board or a program of your own."""
    return _pid(file, {name: value for name, value in options.items() if value is not None})


def _pid(file: Path, options: dict[str, Any]) -> Outcome:
    import plantfit
    from plantfit.control.files import load_model_or_controller

    source = load_model_or_controller(file)
    if isinstance(source, plantfit.Controller):
        source, options = source.model, {"limits": source.specification.limits, **options}
    pid = plantfit.design_pid(source, **options)
    return Outcome(pid.summary(), str(pid))
