"""A control program in closed loop with a model."""

from collections import deque
from typing import Protocol

import numpy as np
from numpy.typing import ArrayLike

from plantfit.control.survey import strictly_proper
from plantfit.errors import DesignError
from plantfit.models.equilibria import equilibrium, linearise
from plantfit.models.model import Model
from plantfit.records.record import Record
from plantfit_wire import faults

_RUN_AWAY = 1e100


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
    """
    model = strictly_proper(model)
    wanted = np.asarray(setpoints, dtype=float)
    rest = equilibrium(model, output=float(wanted[0]) if start is None else start)
    x, on_the_way = rest.state, deque([rest.input] * model.input_lag)
    runner["drive"] = rest.input
    rows: list[tuple[float, ...]] = []
    low, high = (-_RUN_AWAY, _RUN_AWAY) if model.state_limits is None else model.state_limits.T
    columns = np.column_stack(np.broadcast_arrays(wanted, load, dither, noise))
    for setpoint, extra, nudge, misread in columns.tolist():
        y = float(model.C @ x + model.d)
        runner["setpoint"], runner["measured"], runner["dither"] = setpoint, y + misread, nudge
        if fault := runner.step():
            raise DesignError(
                f"In simulation the controller stopped with the fault {faults.NAMES[fault]!r} "
                f"after {len(rows) * model.period:.3g} s. Give a larger trip threshold."
            )
        rows.append((runner["drive"], y, runner["reference"], runner["prediction"]))
        on_the_way.append(rows[-1][0] + extra)
        x = np.minimum(np.maximum(x + linearise(model, x, on_the_way.popleft())[0], low), high)
    u, outputs, reference, prediction = np.array(rows).T
    extras = {"setpoint": wanted, "reference": reference, "prediction": prediction}
    return Record(u, outputs, model.period, model.input, model.output, extras)
