"""A table and a model in closed loop, with no Python between one tick and the next."""

from collections.abc import Sequence
from typing import Any, Protocol

import numpy as np
from llvmlite import ir
from numba import njit, types
from numba.extending import intrinsic

from plantfit.arrays import Floats
from plantfit.models import stepping
from plantfit.models.model import Model

_RUN_AWAY = 1e100  # No state grows past this.


class Kernel(Protocol):
    """A table's `start()`."""

    def __setitem__(self, port: str, value: float) -> None: ...

    def machine(self, ports: Sequence[str]) -> tuple[int, Any, Floats]: ...


class ClosedLoop:
    """From the model's `state`, with `inputs` acting until now. `fault` is the code that ended it.

    `ports` names one for each of the model's inputs, then one for each output, then those that
    a run is given, and last any that it only shows.
    """

    def __init__(
        self, kernel: Kernel, model: Model, state: Floats, inputs: Floats, ports: Sequence[str]
    ) -> None:
        self.fault, self._state = 0, state.astype(float)
        self._past = np.tile(inputs, (max(model.lags) + 1, 1)).astype(float)
        driven = np.array([not channel.disturbance for channel in model.inputs])
        self._resting = np.where(driven, 0.0, inputs)
        for name, value in zip(ports, self._past[0], strict=False):
            kernel[name] = value
        self._kernel, self._machine = kernel, kernel.machine(ports)  # The former owns the memory.
        *plant, limits = stepping.flattened(model)
        self._plant = (*plant, np.clip(limits, -_RUN_AWAY, _RUN_AWAY), np.array(model.lags), driven)

    def advance(self, given: Floats, loads: Floats, noise: Floats) -> Floats:
        """Each has a row for each tick. Returns one of every port for each tick completed.

        `loads` are added to the plant's inputs; the table is told only of those on a disturbance.
        `noise` is added to its readings, but not to those returned.
        """
        acting = np.vstack([self._past, loads + self._resting])
        rows = np.empty((len(given), len(self._machine[2])))
        given, noise = (np.array(each, dtype=float, order="C") for each in (given, noise))
        done, self.fault = _loop(
            *self._machine, self._plant, self._state, acting, given, noise, rows
        )
        self._past = acting[done : done + len(self._past)]
        return rows[:done]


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


@njit(cache=True, error_model="numpy")
def _loop(
    kernel: int,
    words: Any,
    slots: Floats,
    plant: Any,
    state: Floats,
    acting: Floats,
    given: Floats,
    noise: Floats,
    rows: Floats,
) -> tuple[int, int]:
    nodes, regions, reading, limits, lags, driven = plant
    before, n, m, p = len(acting) - len(rows), len(state), len(lags), len(reading)
    # A free run of two samples shows the state after one.
    v, outputs, states = np.zeros((2, m)), np.empty((2, p)), np.empty((2, n))
    none = np.empty((0, 1))
    for k in range(len(rows)):
        now = before + k
        for i in range(p):
            total = reading[i, n + m]
            for j in range(n):
                total += reading[i, j] * state[j]
            for j in range(m):  # A sensor is read before the drives are set.
                total += reading[i, n + j] * acting[now - max(lags[j], int(driven[j])), j]
            rows[k, m + i] = total
            _write(words, slots, m + i, total + noise[k, i])
        for j in range(m):
            if not driven[j]:
                _write(words, slots, j, acting[now, j])
        for i in range(given.shape[1]):
            _write(words, slots, m + p + i, given[k, i])
        fault: int = _call(kernel, words.ctypes.data)  # type: ignore[call-arg]
        if fault:
            return k, fault
        for port in range(len(slots)):
            if not m <= port < m + p:
                rows[k, port] = slots[port, 1] + slots[port, 2] * words[int(slots[port, 0])]
        for j in range(m):
            if driven[j]:
                acting[now, j] += rows[k, j]
            v[0, j] = acting[now - lags[j], j]
        stepping.step(nodes, regions, reading, limits, v, state, none, none, 1, outputs, states)
        for j in range(n):
            state[j] = states[1, j]
    return len(rows), 0
