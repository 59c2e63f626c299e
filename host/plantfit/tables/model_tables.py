"""Tables that simulate a model, checked against it."""

import math
from dataclasses import replace
from typing import Any

import numpy as np

from plantfit.blocks.floating import FloatRun
from plantfit.blocks.model_program import model_program, port_names
from plantfit.blocks.program import Program
from plantfit.errors import TableError
from plantfit.models.equilibria import resting_state
from plantfit.models.linear import response_at
from plantfit.models.model import Model, Region
from plantfit.tables.compiler import compile_program
from plantfit.tables.scaling import rounded
from plantfit.tables.table import Table
from plantfit.units import counted

TOLERANCE = 1e-3  # Of the output's range
_WINDOWS = 12
_WINDOW = 150


def labels(model: Model) -> dict[str, Any]:
    """The first input's and output's name and unit, and with several channels all of them."""
    inputs, outputs = ([[c.name, c.unit] for c in side] for side in (model.inputs, model.outputs))
    every = {} if model.siso else {"inputs": inputs, "outputs": outputs}
    return {"input": inputs[0], "output": outputs[0], **every}


def require_one_loop(table: Table) -> None:
    """A rig can put a model in its plant's place, or beside it, only for a single loop."""
    if table.kind == "model" and "inputs" in table.description:
        inputs, outputs = (len(table.description[side]) for side in ("inputs", "outputs"))
        raise TableError(
            f"This model has {counted(inputs, 'input')} and {counted(outputs, 'output')}, but a "
            "board runs a model with one of each. Use `plantfit simulate`, or fit one loop."
        )


def compile_model(model: Model) -> Table:
    program = model_program(model)
    for precise in (False, True):
        table = compile_program(program, "model", precise, **labels(model))
        error = max(_run_error(model, program, table), _response_error(model, precise))
        # Two-term coefficients cost time, so they are used only near the error limit.
        if error <= (TOLERANCE if precise else TOLERANCE / 4):
            return replace(table, model=model)
    raise TableError(
        f"In fixed point the model is off by {error:.2%} of its output's range, and "
        f"{TOLERANCE:.1%} is allowed. Fit a lower order, or sample less often."
    )


def _run_error(model: Model, program: Program, table: Table) -> float:
    """The kernel against floats under random steps, as a share of the output's range.

    Both start each window from one state, and the median window counts: at a hard boundary the
    least rounding may send two correct runs different ways.
    """
    random = np.random.default_rng(0)
    exact, fixed = FloatRun(program), table.start()
    sources, results = port_names(len(model.inputs), len(model.outputs))
    errors, outputs = [], [] if model.output_ranges is None else model.output_ranges.T.tolist()
    length = _WINDOW + min(max(model.lags), 1000) // _WINDOWS
    # An unstable model would leave its range, and magnify the least rounding: keep its runs short.
    growth = np.log(np.abs(model.poles()).max(initial=1.0)) if model.linear else 0.0
    diverges, rest = growth * length * _WINDOWS > 2, resting_state(model)
    length = min(length, math.ceil(2 / growth)) if diverges else length
    for window in range(_WINDOWS + diverges * max(model.lags) // length):
        for index in range(model.states):
            if diverges:
                fixed[f"x{index + 1}"] = rest[index]
            exact[f"x{index + 1}"] = fixed[f"x{index + 1}"]
        misses = []
        for tick in range(length):
            if tick % (1 + window**2) == 0:
                for name, ends in zip(sources, model.input_ranges, strict=True):
                    exact[name] = fixed[name] = random.uniform(*ends)
            exact.step()
            fixed.step()
            misses.append([exact[name] - fixed[name] for name in results])
            outputs.append([exact[name] for name in results])
        errors.append(np.abs(misses).max(axis=0))
    least = [1e-4 * (table.ports[name].high - table.ports[name].origin) for name in results]
    shares = np.max(errors / np.maximum(np.ptp(outputs, axis=0), least), axis=1)
    return float(shares.max() if model.linear else np.median(shares))


def _response_error(model: Model, precise: bool) -> float:
    """Rounded coefficients against exact ones, down to frequencies that no short run shows."""
    if not model.linear or precise:
        return 0.0
    region, round_all = model.regions[0], np.vectorize(rounded)
    coarse = replace(model, tree=Region.from_rows(round_all(region.rows)), C=round_all(model.C))
    modes = np.linalg.eigvals(region.A)
    slowest = np.abs(modes[np.abs(modes) > 1e-9]).min(initial=1.0)
    angles = np.append(
        np.geomspace(slowest / 100, np.pi, 200), np.abs(np.angle(1 + modes)) + slowest / 100
    )
    swings = np.ptp(model.input_ranges, axis=1) + 1e-100
    ideal, real = (
        response_at(m, angles / (2 * np.pi * model.period)) * swings for m in (model, coarse)
    )
    error, size = (np.abs(response).max(axis=(0, 2)) for response in (real - ideal, ideal))
    return float(np.max(error / np.maximum(size, 1e-300)))
