"""Whatever can run on a board, as a table that has been checked against its floats."""

from pathlib import Path
from typing import TypeAlias

import numpy as np

from plantfit.blocks.program import Program
from plantfit.control.controller import Controller
from plantfit.control.files import load_model_or_controller
from plantfit.errors import TableError
from plantfit.models.model import Model
from plantfit.storage import PathLike
from plantfit.tables.compiler import compile_program
from plantfit.tables.model_tables import compile_model, labels
from plantfit.tables.table import Table, load_table
from plantfit_wire import layout

Compilable: TypeAlias = Table | Controller | Model | Program | PathLike
_STEP_TOLERANCE = 0.005  # Of the checked step


def compile_table(source: Compilable) -> Table:
    """Compile a controller or a model, or a file that holds one; a table is returned as it is."""
    source = loaded(source)
    if isinstance(source, Table):
        return source
    if isinstance(source, Model):
        return compile_model(source)
    if isinstance(source, Program):
        return compile_program(source, "controller" if "setpoint" in source.ports else "tracking")
    return _compile_controller(source)


def loaded(source: Compilable) -> Table | Controller | Model | Program:
    """The value that a file holds, whatever its name."""
    if isinstance(source, Table | Controller | Model | Program):
        return source
    with Path(source).open("rb") as file:
        is_table = file.read(len(layout.MAGIC)) == layout.MAGIC
    return load_table(source) if is_table else load_model_or_controller(source)


def _compile_controller(controller: Controller) -> Table:
    exact, step = controller.simulate_step(), controller.predicted
    asked, program = controller.specification, controller.program()
    design = {
        "settling": asked.settling,
        "overshoot": asked.overshoot,
        "reach": controller.extent.reach,
    }
    for precise in (False, True):
        table = compile_program(
            program, "controller", precise, design=design, **labels(controller.model)
        )
        fixed = controller.simulate_step(table.start())
        error = np.abs(fixed.y - exact.y).max() / abs(step.target - step.start)
        if error <= (_STEP_TOLERANCE if precise else _STEP_TOLERANCE / 2):
            return table
    raise TableError(
        f"In fixed point the controller's step is off by {error:.2%}, and {_STEP_TOLERANCE:.1%} is "
        "allowed. Narrow --setpoints, fit a lower order, or sample less often."
    )
