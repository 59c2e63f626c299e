"""A control program in closed loop with a model."""

import sys
from collections import deque
from typing import Any, Protocol

import numpy as np
from numpy.typing import ArrayLike

from plantfit.arrays import Floats
from plantfit.control.survey import strictly_proper
from plantfit.errors import DesignError
from plantfit.models.equilibria import equilibrium, linearise
from plantfit.models.model import Model
from plantfit.records.record import Record
from plantfit_wire import faults

_RUN_AWAY = 1e100
_WORTH_NUMBA = 20_000  # Fewer ticks than this are over before numba would have loaded.


class Runner(Protocol):
    """A program in floats, or a table on the kernel."""

    def __getitem__(self, port: str) -> float: ...

    def __setitem__(self, port: str, value: float) -> None: ...

    def step(self) -> int: ...


def simulate_loop(
    runner: Runner,
    model: Model,
    setpoints: ArrayLike,
    *,
    start: float | None = None,
    load: ArrayLike = 0.0,
    dither: ArrayLike = 0.0,
    noise: ArrayLike = 0.0,
) -> Record:
    """One tick for each setpoint, from rest at the output `start` (the first setpoint by default).

    `load` is added to the plant's input and `noise` to the readings. The record's y has no noise.
    On a table's `start()` the whole loop runs as machine code.
    """
    model = strictly_proper(model)
    wanted = np.asarray(setpoints, dtype=float)
    rest = equilibrium(model, output=float(wanted[0]) if start is None else start)
    runner["drive"] = rest.input
    columns = np.column_stack(np.broadcast_arrays(wanted, load, dither, noise))
    if hasattr(runner, "machine") and ("numba" in sys.modules or len(columns) > _WORTH_NUMBA):
        rows, fault = _run_compiled(runner, model, rest.state, rest.input, columns)
    else:
        rows, fault = _run(runner, model, rest.state, rest.input, columns)
    if fault:
        raise DesignError(
            f"In simulation the controller stopped with the fault {faults.NAMES[fault]!r} "
            f"after {len(rows) * model.period:.3g} s. Give a larger trip threshold, or a longer "
            "settling time."
        )
    u, outputs, reference, prediction = rows.T
    extras = {"setpoint": wanted, "reference": reference, "prediction": prediction}
    return Record(u, outputs, model.period, model.input, model.output, extras)


def _run_compiled(
    kernel: Any, model: Model, x: Floats, drive: float, columns: Floats
) -> tuple[Floats, int]:
    from plantfit.control.compiled_loop import ClosedLoop

    ports = "drive", "measured", "setpoint", "dither", "reference", "prediction"
    loop = ClosedLoop(kernel, model, x, np.array([drive]), ports)
    rows = loop.advance(columns[:, [0, 2]], columns[:, [1]], columns[:, [3]])
    return rows[:, [0, 1, 4, 5]], loop.fault


def _run(
    runner: Runner, model: Model, x: Floats, drive: float, columns: Floats
) -> tuple[Floats, int]:
    on_the_way = deque([drive] * model.input_lag)
    rows: list[tuple[float, ...]] = []
    low, high = (-_RUN_AWAY, _RUN_AWAY) if model.state_limits is None else model.state_limits.T
    for setpoint, extra, nudge, misread in columns.tolist():
        y = float(model.C @ x + model.d)
        runner["setpoint"], runner["measured"], runner["dither"] = setpoint, y + misread, nudge
        if fault := runner.step():
            return np.array(rows), fault
        rows.append((runner["drive"], y, runner["reference"], runner["prediction"]))
        on_the_way.append(rows[-1][0] + extra)
        x = np.minimum(np.maximum(x + linearise(model, x, on_the_way.popleft())[0], low), high)
    return np.array(rows), 0
