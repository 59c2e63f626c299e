"""The options of every command that reads logs."""

from collections.abc import Callable
from functools import wraps
from typing import TYPE_CHECKING, Any

import click

from plantfit.cli.common import TIME, Outcome

if TYPE_CHECKING:
    from plantfit.records.record import Record

Reader = Callable[..., list["Record"]]

_OPTIONS = {
    "input": click.option(
        "--input", metavar="COLUMNS", help="The input's name, or its number from 1. Several: Q1,Q2."
    ),
    "output": click.option("--output", metavar="COLUMNS", help="The same for the outputs."),
    "disturbance": click.option(
        "--disturbance", metavar="COLUMNS", help="Inputs that are measured, but cannot be driven."
    ),
    "time": click.option("--time", metavar="COLUMN", help="The time column's name or number."),
    "period": click.option("--period", type=TIME, help="The sample period, such as 10ms or 2kHz."),
    "time_unit": click.option(
        "--time-unit", metavar="UNIT", help="s, ms or us, if the heading has none."
    ),
    "sheet": click.option("--sheet", help="The sheet of a workbook."),
}


def log_options(function: Callable[..., Outcome]) -> Callable[..., Outcome]:
    """Add the options that pick a log's columns, and pass `read`, which opens paths with them."""

    @wraps(function)
    def run(**arguments: Any) -> Outcome:
        from plantfit.records.reading import read_logs

        chosen = {name: arguments.pop(name) for name in _OPTIONS}
        return function(
            read=lambda paths, **usual: read_logs(paths, **(usual | _given(chosen))), **arguments
        )

    for option in reversed(_OPTIONS.values()):
        run = option(run)
    return run


def _given(options: dict[str, Any]) -> dict[str, Any]:
    return {name: value for name, value in options.items() if value is not None}
