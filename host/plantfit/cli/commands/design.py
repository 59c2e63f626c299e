from pathlib import Path
from typing import Any

import click

from plantfit.cli.boards import Listed
from plantfit.cli.common import FILE, TIME, Outcome, command
from plantfit.errors import PlantfitError
from plantfit.storage import require_writable, unused, unused_together

_CHIPS = ["rp2040", "rp2350", "cortex-m4", "cortex-m7", "rv32", "none"]


def _coefficients(_: click.Context, __: click.Parameter, text: str | None) -> Any:
    if text is None:
        return None
    try:
        above, below = ([float(c) for c in p.replace(",", " ").split()] for p in text.split("/"))
    except ValueError:
        raise click.BadParameter('give coefficients in s, such as "324 / 1 36 324".') from None
    return above, below


@command
@click.argument("model", type=FILE)
@click.option("--settling", type=TIME, help="Time to come within 2% of a step, such as 500ms.")
@click.option("--overshoot", type=float, metavar="PERCENT", help="Allowed overshoot. [default: 0]")
@click.option(
    "--reference",
    callback=_coefficients,
    metavar='"NUM / DEN"',
    help='A reference model in s, in place of those two: "324 / 1 36 324".',
)
@click.option("--step", type=float, help="The size of step for which the response must hold.")
@click.option("--limits", type=(float, float), metavar="LOW HIGH", help="Bounds on the drive.")
@click.option("--rate-limit", type=float, help="The most that the drive may change in a second.")
@click.option("--setpoints", type=(float, float), metavar="LOW HIGH", help="Setpoints to accept.")
@click.option(
    "--keep",
    type=(str, float, float),
    multiple=True,
    metavar="NAME LOW HIGH",
    callback=lambda _, __, given: {name: (low, high) for name, low, high in given},
    help="Hold this sensor within bounds. Default: the rig's `keep`.",
)
@click.option("--states", type=Listed(click.STRING), help="Outputs that take no setpoint.")
@click.option("--feedback", type=float, metavar="RAD/S", help="Fix the feedback's bandwidth.")
@click.option("--adapt", is_flag=True, help="Learn a changed load or supply while running.")
@click.option("--trip", type=float, help="Stop when the output is this far from the model's.")
@click.option(
    "--chip",
    type=click.Choice(_CHIPS, case_sensitive=False),
    default="rp2040",
    show_default=True,
    help="The table gets machine code for `Controller` on this chip. It runs on any other too.",
)
@click.option(
    "-o",
    "--out",
    type=FILE,
    help="The controller file; the table goes beside it. [default: MODEL-controller.json]",
)
def design(model: Path, out: Path | None, chip: str, **options: Any) -> Outcome:
    """Make a controller from a model, and check it in the board's arithmetic."""
    import plantfit

    controller = plantfit.design(plantfit.load(model), **options)
    table = plantfit.compile_table(controller, None if chip == "none" else chip)
    out, table_file = _names(model, out)
    require_writable(table_file)
    controller.save(out)
    table.save(table_file)
    step = table.machine_seconds
    cost = f"{table.size:,} bytes, about {step * 1e6:.0f} us a step on a Pico"
    return Outcome(
        {**controller.summary(), "step_s": step, "file": out, "table": table_file},
        f"{controller}\n\nWrote {out} and {table_file} ({cost}).",
    )


def _names(model: Path, out: Path | None) -> list[Path]:
    """Of the controller and its table. The user names one of them at most."""
    if out is None:
        stem = f"{model.stem}-controller"
        return unused_together(model.with_name(stem + ending) for ending in (".json", ".table"))
    if out.suffix.lower() == ".table":
        return [unused(out.with_suffix(".json")), out]
    if out.exists() and not out.is_file():  # Nothing belongs beside a pipe or a device.
        return [out, unused(f"{model.stem}-controller.table")]
    table = out.with_suffix(".table")
    return [out, table if _is_compiled_from(table, out) else unused(table)]


def _is_compiled_from(table_file: Path, controller_file: Path) -> bool:
    """Such a table goes with its controller: left behind, it would run the old design."""
    import plantfit

    try:
        table, old = plantfit.load_table(table_file), plantfit.load_controller(controller_file)
    except PlantfitError, OSError:
        return False
    settling = table.description.get("design", {}).get("settling")
    if "drives" in table.description:
        own = plantfit.compile_table(old).description.get("design")
        return "plan" not in table.description and table.description.get("design") == own
    is_linked = "plan" in table.description
    return not is_linked and (table.period, settling) == (old.period, old.specification.settling)
