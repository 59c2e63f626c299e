"""A table and a model in closed loop, with no Python between one tick and the next."""

from typing import Any, NamedTuple

import numpy as np
from llvmlite import ir
from numba import njit, types
from numba.extending import intrinsic

from plantfit.arrays import Floats
from plantfit.models import stepping
from plantfit.models.model import Model

PORTS = ("setpoint", "measured", "dither", "drive", "reference", "prediction")


class Machine(NamedTuple):
    """The kernel's address, a table's words, and a (place, origin, scale, span) for each port."""

    kernel: int
    words: Any
    slots: Floats


def run(
    machine: Machine, model: Model, state: Floats, drive: float, columns: Floats, most: float
) -> tuple[Floats, int]:
    """`columns` has rows of (setpoint, load, dither, noise), and `drive` has acted until now.

    No state grows past `most`. Returns (drive, output, reference, prediction) for each
    tick completed, and the fault or 0.
    """
    rows = np.empty((len(columns), 4))
    acting = np.full(len(columns) + model.input_lag, drive)
    *plant, limits = stepping.flattened(model)
    limited = (*plant, np.clip(limits, -most, most))
    done, fault = _loop(*machine, limited, state.astype(float), acting, columns, rows)
    return rows[:done], fault


@intrinsic
def _call(context: Any, kernel: Any, table: Any) -> Any:
    def write(context: Any, builder: Any, signature: Any, addresses: Any) -> Any:
        kind = ir.FunctionType(ir.IntType(32), [addresses[1].type])
        return builder.call(builder.inttoptr(addresses[0], kind.as_pointer()), addresses[1:])

    return types.int32(kernel, table), write


@njit(cache=True, inline="always")
def _write(words: Any, slots: Floats, port: int, value: float) -> None:
    steps = (value - slots[port, 1]) / slots[port, 2]
    words[int(slots[port, 0])] = np.rint(min(slots[port, 3], steps) if steps > 0 else 0.0)


@njit(cache=True, inline="always")
def _read(words: Any, slots: Floats, port: int) -> Any:
    return slots[port, 1] + slots[port, 2] * words[int(slots[port, 0])]


@njit(cache=True, error_model="numpy")
def _loop(
    kernel: int,
    words: Any,
    slots: Floats,
    plant: Any,
    state: Floats,
    acting: Floats,
    columns: Floats,
    rows: Floats,
) -> tuple[int, int]:
    nodes, regions, reading, limits = plant
    lag, n = len(acting) - len(rows), len(state)
    # A free run of two samples shows the state after one.
    v, outputs, states = np.zeros((2, 1)), np.empty((2, 1)), np.empty((2, n))
    none = np.empty((0, 1))
    for k in range(len(rows)):
        y = reading[0, n + 1]
        for j in range(n):
            y += reading[0, j] * state[j]
        _write(words, slots, 0, columns[k, 0])
        _write(words, slots, 1, y + columns[k, 3])
        _write(words, slots, 2, columns[k, 2])
        fault: int = _call(kernel, words.ctypes.data)  # type: ignore[call-arg]
        if fault:
            return k, fault
        rows[k, 0], rows[k, 1] = _read(words, slots, 3), y
        rows[k, 2], rows[k, 3] = _read(words, slots, 4), _read(words, slots, 5)
        acting[k + lag] = rows[k, 0] + columns[k, 1]
        v[0, 0] = acting[k]
        stepping.step(nodes, regions, reading, limits, v, state, none, none, 1, outputs, states)
        for j in range(n):
            state[j] = states[1, j]
    return len(rows), 0
