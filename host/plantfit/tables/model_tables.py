"""Tables that simulate a model, checked against it."""

from dataclasses import replace

import numpy as np
from numpy.typing import ArrayLike

from plantfit.arrays import Floats
from plantfit.blocks.floating import FloatRun
from plantfit.blocks.model_program import model_program
from plantfit.blocks.program import Program
from plantfit.errors import TableError
from plantfit.models.model import Model
from plantfit.tables.compiler import compile_program
from plantfit.tables.scaling import rounded
from plantfit.tables.table import Table

TOLERANCE = 1e-3  # Of the output's range
_WINDOWS = 12
_WINDOW = 150


def labels(model: Model) -> dict[str, list[str]]:
    return {
        "input": [model.input.name, model.input.unit],
        "output": [model.output.name, model.output.unit],
    }


def compile_model(model: Model) -> Table:
    program = model_program(model)
    for precise in (False, True):
        table = compile_program(program, "model", precise, **labels(model))
        error = max(_run_error(model, program, table), _response_error(model, precise))
        # Second terms cost time, so they are spent only where the first come near the limit.
        if error <= (TOLERANCE if precise else TOLERANCE / 4):
            return replace(table, model=model)
    raise TableError(
        f"In fixed point the model is off by {error:.2%} of its output's range, and "
        f"{TOLERANCE:.1%} is allowed. Fit a lower order, or sample less often."
    )


def simulate(table: Table, u: ArrayLike, y0: ArrayLike | None) -> Floats:
    if table.kind != "model":
        raise TableError(f"Only a model's table can be simulated; this is a {table.kind}'s.")
    inputs = np.asarray(u, dtype=float)
    source = table.ports["measured"]
    if inputs.ndim != 1 or not ((inputs >= source.origin) & (inputs <= source.high)).all():
        raise TableError(
            f"The table takes one column of inputs from {source.origin:.4g} to {source.high:.4g}. "
            "Fit the model on data that covers yours."
        )
    run = table.start()
    if y0 is not None:
        if table.model is None:
            raise TableError("A table from a file starts from rest. To use y0, compile its model.")
        from plantfit.models.simulation import initial_state

        run["measured"] = inputs[0]
        for _ in range(table.model.input_lag):
            run.step()
        for index, value in enumerate(initial_state(table.model, inputs, y0)):
            run[f"x{index + 1}"] = value
    return run.play({"measured": inputs}, ["drive"])[0][:, 0]


def _run_error(model: Model, program: Program, table: Table) -> float:
    """The kernel against floats under random steps, as a share of the output's range.

    Both start each window from one state, and the median window counts: at a hard boundary the
    least rounding may send two correct runs different ways.
    """
    random = np.random.default_rng(0)
    exact, fixed = FloatRun(program), table.start()
    errors, outputs = [], list(model.output_range or ())
    length = _WINDOW + min(model.input_lag, 1000) // _WINDOWS
    for window in range(_WINDOWS):
        for index in range(model.states):
            exact[f"x{index + 1}"] = fixed[f"x{index + 1}"]
        worst = 0.0
        for tick in range(length):
            if tick % (1 + window**2) == 0:
                exact["measured"] = fixed["measured"] = random.uniform(*model.input_range)
            exact.step()
            fixed.step()
            worst = max(worst, abs(exact["drive"] - fixed["drive"]))
            outputs.append(exact["drive"])
        errors.append(worst)
    spread = max(np.ptp(outputs), 1e-4 * (table.ports["drive"].high - table.ports["drive"].origin))
    return float((max(errors) if len(model.regions) == 1 else np.median(errors)) / spread)


def _response_error(model: Model, precise: bool) -> float:
    """Rounded coefficients against exact ones, down to frequencies that no short run shows."""
    if len(model.regions) > 1 or precise or not model.states:
        return 0.0
    region, round_all = model.regions[0], np.vectorize(rounded)
    exact = region.A, region.B, model.C
    modes = np.linalg.eigvals(region.A)
    slowest = np.abs(modes[np.abs(modes) > 1e-9]).min(initial=1.0)
    angles = np.append(
        np.geomspace(slowest / 100, np.pi, 200), np.abs(np.angle(1 + modes)) + slowest / 100
    )
    shifts = np.expm1(1j * angles)[:, None, None] * np.eye(model.states)
    ideal, real = (
        np.linalg.solve(shifts - A, B[:, None])[..., 0] @ C
        for A, B, C in (exact, tuple(map(round_all, exact)))
    )
    return float(np.abs(real - ideal).max() / max(np.abs(ideal + model.D).max(), 1e-300))
