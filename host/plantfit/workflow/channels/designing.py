"""Designs a controller of several channels, trying each candidate in the board's arithmetic."""

from inspect import signature
from typing import Any

from plantfit.blocks.program import Program
from plantfit.control.multivariable.controller import MultivariableController
from plantfit.control.multivariable.specification import specified
from plantfit.errors import DesignError
from plantfit.models.model import Model
from plantfit.tables.compiler import compile_program
from plantfit.tables.table import Table


def design_channels(model: Model, caution: float = 1.0, **options: Any) -> MultivariableController:
    from plantfit.control.multivariable.design import design_multivariable  # It loads numba.

    given = {name: value for name, value in options.items() if value is not None}
    given = {name: value for name, value in given.items() if value is not False}
    known = list(signature(specified).parameters)[1:]
    if unknown := [name for name in given if name not in known]:
        raise DesignError(
            f"`{unknown[0]}` is for one plain loop. With several channels or a bound to keep, "
            f"`design` takes {', '.join(known)}."
        )
    if model.evidence.poor:
        said = " ".join(f"{f.message} {f.advice}".strip() for f in model.evidence.findings)
        raise DesignError(f"The model is too poor to design a controller on. {said}".strip())
    return design_multivariable(model, compiled, caution, **given)


def compiled(program: Program, precise: bool) -> tuple[Table, float]:
    table = compile_program(program, "controller", precise)
    return table, table.machine_seconds
