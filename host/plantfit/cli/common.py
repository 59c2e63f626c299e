"""What all commands share: --json, error messages and quantities."""

import json
import math
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from functools import wraps
from typing import Any

import click

from plantfit import units
from plantfit.errors import PlantfitError


@dataclass(frozen=True)
class Outcome:
    """A command's result, for programs and for people. With `failed` the exit status is 1."""

    data: Mapping[str, Any]
    text: str
    failed: bool = False


def command(function: Callable[..., Outcome]) -> click.Command:
    """Make a command that prints its Outcome, and a user's mistake without a traceback."""

    @wraps(function)
    def run(as_json: bool, **arguments: Any) -> None:
        try:
            outcome = function(**arguments)
        except (PlantfitError, OSError) as error:
            named = isinstance(error, OSError) and error.filename
            message = f"{error.filename}: {error.strerror}." if named else str(error)  # type: ignore[union-attr]
            if as_json:
                click.echo(json.dumps({"error": message}))
            raise click.ClickException(message) from None
        click.echo(json.dumps(_plain(outcome.data)) if as_json else outcome.text)
        if outcome.failed:
            raise SystemExit(1)

    made = click.command()(run)
    made.params.append(click.Option(["--json", "as_json"], is_flag=True, help="Print one object."))
    return made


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


TIME = _Quantity("time", units.seconds)
FREQUENCY = _Quantity("frequency", units.hertz)


def _plain(value: Any) -> Any:
    """Strict JSON has no arrays of numpy's, no paths, no complex numbers and no infinity."""
    if hasattr(value, "tolist"):
        value = value.tolist()
    if isinstance(value, Mapping):
        return {str(key): _plain(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [_plain(item) for item in value]
    if isinstance(value, complex):
        return [value.real, value.imag]
    if isinstance(value, float) and not math.isfinite(value):
        return None
    return value if value is None or isinstance(value, str | int | float) else str(value)
