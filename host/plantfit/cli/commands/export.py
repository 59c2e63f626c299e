from pathlib import Path
from typing import Any

import click

from plantfit.cli.common import FILE, Outcome, command

_OPTIONS = {"pid": {"peak", "limits"}, "c": {"name", "out", "safe", "readings"}}


@command
@click.argument("file", type=FILE)
@click.option(
    "--to", type=click.Choice(["c", "arduino", "pid"], False), required=True, help="What to make."
)
@click.option("--name", help="c, arduino: starts the files' names, and every name in them.")
@click.option("--out", "-o", type=click.Path(path_type=Path), help="c, arduino: the folder.")
@click.option("--safe", type=float, help="c, arduino: the drive after a fault. [default: 0]")
@click.option(
    "--readings",
    type=(float, float),
    metavar="LOW HIGH",
    help="c, arduino: a reading outside these is a fault.",
)
@click.option(
    "--peak",
    type=float,
    help="pid: the largest sensitivity allowed; usually 2.",
)
@click.option("--limits", type=(float, float), metavar="LOW HIGH", help="pid: the drive's bounds.")
def export(file: Path, to: str, **options: Any) -> Outcome:
    """Take the model or controller in FILE to a board or a program of your own."""
    given = {name: value for name, value in options.items() if value is not None}
    if strays := sorted(given.keys() - _OPTIONS["pid" if to == "pid" else "c"]):
        raise click.UsageError(f"--{strays[0]} does not go with --to {to}.")
    return _pid(file, given) if to == "pid" else _c(file, to == "arduino", **given)


def _c(
    file: Path,
    arduino: bool,
    out: Path = Path(),
    readings: tuple[float, float] | None = None,
    **options: Any,
) -> Outcome:
    import plantfit

    written = plantfit.export_c(file, out, arduino=arduino, limits=readings, **options)
    header = written[0]
    advice = (
        f"Open {header.with_suffix('.ino')}, and edit its first part to suit your wiring."
        if arduino
        else f"{header.name} says how to call it."
    )
    return Outcome({"files": written}, f"Wrote {', '.join(map(str, written))}. {advice}")


def _pid(file: Path, options: dict[str, Any]) -> Outcome:
    import plantfit
    from plantfit.control.files import load_model_or_controller

    source = load_model_or_controller(file)
    if isinstance(source, plantfit.Controller):
        source, options = source.model, {"limits": source.specification.limits, **options}
    elif isinstance(source, plantfit.MultivariableController):
        source = source.model
    pid = plantfit.design_pid(source, **options)
    return Outcome(pid.summary(), str(pid))
