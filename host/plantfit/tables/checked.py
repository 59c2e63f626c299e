"""Whatever can run on a board, as a table that has been checked against its floats."""

from collections.abc import Callable
from pathlib import Path

from plantfit.blocks.program import Program
from plantfit.control.controller import Controller
from plantfit.control.files import load_model_or_controller
from plantfit.control.multivariable.controller import MultivariableController
from plantfit.errors import TableError
from plantfit.models.model import Model
from plantfit.storage import PathLike
from plantfit.tables.compiler import compile_program
from plantfit.tables.fixed_point import LoopCheck, PortCheck
from plantfit.tables.model_tables import compile_model, labels
from plantfit.tables.table import Table, load_table
from plantfit_wire import layout

type Compilable = Table | Controller | MultivariableController | Model | Program | PathLike


def compile_table(source: Compilable, chip: str | None = None) -> Table:
    """Compile a controller or a model to the fixed-point form that a board runs.

    Args:
        source: A controller, a model, a table, or a file that holds one.
        chip: "rp2040", "rp2350", "cortex-m4", "cortex-m7" or "rv32". A controller's table then
            carries machine code, which the board's `Controller` runs on that chip and no other.

    Returns:
        A `Table`. One that was given is returned as it is.

    >>> model = plantfit.from_continuous([1], [0.1, 1], "10ms", input_range=(0, 3.3))
    >>> plantfit.compile_table(model).period
    0.01
    """
    if chip is not None:
        from plantfit.tables.native.carrying import with_step

        return with_step(compile_table(source), chip)
    source = loaded(source)
    if isinstance(source, Table):
        return source
    if isinstance(source, Model):
        return compile_model(source)
    if isinstance(source, Program):
        return _compile_program(source)
    if isinstance(source, MultivariableController):  # Its design has tried this very table.
        return compile_program(source.program(guarded=True), "controller", source.precise)
    return _compile_controller(source)


def loaded(source: Compilable) -> Table | Controller | MultivariableController | Model | Program:
    """The value that a file holds, whatever its name."""
    if isinstance(source, Table | Controller | MultivariableController | Model | Program):
        return source
    with Path(source).open("rb") as file:
        is_table = file.read(len(layout.MAGIC)) == layout.MAGIC
    return load_table(source) if is_table else load_model_or_controller(source)


def _compile_controller(controller: Controller) -> Table:
    asked, law = controller.specification, controller.program()
    design = {
        "settling": asked.settling,
        "overshoot": asked.overshoot,
        "reach": controller.extent.reach,
        "limits": asked.limits,
        "whole_drive": controller.approach is not None,
        "measured": controller.extent.data,
    }
    check = LoopCheck(controller)
    precise = _needs_precision(lambda precise: check.error(compile_program(law, precise=precise)))
    table = compile_program(
        law.with_guards(), "controller", precise, design=design, **labels(controller.model)
    )
    check.run(table.start())  # Its guards must not trip on a healthy plant.
    return table


def _compile_program(program: Program) -> Table:
    kind = "controller" if "setpoint" in program.ports else "tracking"
    check = PortCheck(program)
    precise = _needs_precision(lambda precise: check.error(compile_program(program, kind, precise)))
    return compile_program(program.with_guards(), kind, precise)


def _needs_precision(error_with: Callable[[bool], float]) -> bool:
    """Two-term coefficients cost time, so they are used only near the error limit."""
    if error_with(False) <= 0.5:
        return False
    if (error := error_with(True)) <= 1:
        return True
    raise TableError(
        f"In fixed point the table errs by {error:.2g} times what is allowed. Narrow --setpoints, "
        "fit a lower order, or sample less often."
    )
