"""What all commands share: --json, error messages and quantities."""

import json
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from functools import wraps
from pathlib import Path
from typing import Any

import click

from plantfit import units
from plantfit.errors import PlantfitError
from plantfit.json_values import to_json_values
from plantfit.storage import is_same_file, require_writable


@dataclass(frozen=True)
class Outcome:
    """A command's result, for programs and for people. With `failed` the exit status is 1."""

    data: Mapping[str, Any]
    text: str
    failed: bool = False


def command(function: Callable[..., Outcome | None]) -> click.Command:
    """Make a command that prints its Outcome, and a user's mistake without a traceback."""

    @wraps(function)
    def run(as_json: bool, **arguments: Any) -> None:
        try:
            _require_outputs(arguments)
            outcome = function(**arguments)
        except (PlantfitError, OSError) as error:
            named = isinstance(error, OSError) and error.filename
            message = f"{error.filename}: {error.strerror}." if named else str(error)  # type: ignore[union-attr]
            if as_json:
                click.echo(json.dumps({"error": message}))
            raise click.ClickException(message) from None
        if outcome is None:
            return
        click.echo(json.dumps(to_json_values(outcome.data)) if as_json else outcome.text)
        if outcome.failed:
            raise SystemExit(1)

    made = click.command()(run)
    made.params.append(click.Option(["--json", "as_json"], is_flag=True, help="Print one object."))
    return made


def _require_outputs(arguments: Mapping[str, Any]) -> None:
    """A command writes the files `out` and `plot`, and reads every other one that it is given."""
    kinds = {each.name: each.type for each in click.get_current_context().command.params}
    files = {name: value for name, value in arguments.items() if value and kinds[name] is FILE}
    outputs = [files.pop(name) for name in ("out", "plot") if name in files]
    if len(outputs) == 2 and is_same_file(*outputs):
        raise PlantfitError(f"-o and --plot both name {outputs[0]}. Give each its own file.")
    inputs = list(files.values())
    if "port" in arguments and "rig" not in files and Path("rig.toml").exists():
        inputs.append("rig.toml")
    for output in outputs:
        require_writable(output, inputs)


def say(message: str) -> None:
    """Progress goes to standard error, which leaves standard output to the result."""
    click.echo(message, err=True)


class _Quantity(click.ParamType):  # type: ignore[type-arg]
    def __init__(self, name: str, parse: Callable[[str | float], float]) -> None:
        self.name, self._parse = name, parse

    def convert(
        self, value: Any, param: click.Parameter | None, ctx: click.Context | None
    ) -> float:
        try:
            return self._parse(value)
        except PlantfitError as error:
            self.fail(str(error), param, ctx)


FILE = click.Path(dir_okay=False, path_type=Path)
FOLDER = click.Path(file_okay=False, path_type=Path)
TIME = _Quantity("time", units.seconds)
FREQUENCY = _Quantity("frequency", units.hertz)
