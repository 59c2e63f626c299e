"""A table of several channels in closed loop with a model, as machine code."""

from typing import Any, Protocol

import numpy as np
from numba import njit
from numpy.typing import ArrayLike

from plantfit.arrays import Floats
from plantfit.control.compiled_loop import _call, _read, _write
from plantfit.control.multivariable.plant import held
from plantfit.control.multivariable.specification import Specification
from plantfit.models import stepping
from plantfit.models.model import Model

_RUN_AWAY = 1e100


class Kernel(Protocol):
    """A table's `start()`."""

    def __setitem__(self, port: str, value: float) -> None: ...

    def machine(self, ports: Any) -> tuple[int, Any, Floats]: ...


class Simulation:
    """From rest at the setpoints `start`. `fault` is the code of the one that ended it."""

    def __init__(self, kernel: Kernel, model: Model, asked: Specification, start: Floats) -> None:
        self._model, self.fault = model, 0
        rest = held(model, asked, start)
        self._state = rest.state.astype(float)
        self._past = np.tile(rest.input, (max(model.lags) + 1, 1)).astype(float)
        self._driven = np.array([not channel.disturbance for channel in model.inputs])
        self._resting = np.where(self._driven, 0.0, rest.input)
        names = [f"{'measured' if c.disturbance else 'drive'} {c.name}" for c in model.inputs]
        for name, value in zip(names, self._past[0], strict=True):
            kernel[name] = value
        names += [f"measured {channel.name}" for channel in model.outputs]
        self._kernel = kernel  # It owns the memory.
        self._machine = kernel.machine(names + [f"setpoint {name}" for name in asked.setpoints])

    def run(
        self, ticks: int, setpoints: ArrayLike, loads: ArrayLike = 0.0, noise: ArrayLike = 0.0
    ) -> tuple[Floats, Floats]:
        """The inputs and the true readings of each tick completed.

        `loads` are added to the plant's inputs; the law is told only of those on a disturbance.
        """
        model = self._model

        def columns(values: ArrayLike, count: int) -> Floats:
            return np.array(np.broadcast_to(values, (ticks, count)), dtype=float, order="C")

        m, p = len(model.inputs), len(model.outputs)
        given = columns(setpoints, len(self._machine[2]) - m - p), columns(noise, p)
        acting = np.vstack([self._past, columns(loads, m) + self._resting])
        u, y = np.empty((ticks, m)), np.empty((ticks, p))
        *plant, limits = stepping.flattened(model)
        parts = (*plant, np.clip(limits, -_RUN_AWAY, _RUN_AWAY), np.array(model.lags), self._driven)
        done, self.fault = _loop(*self._machine, parts, self._state, acting, *given, u, y)
        self._past = acting[done : done + len(self._past)]
        return u[:done], y[:done]


@njit(cache=True, error_model="numpy")
def _loop(
    kernel: int,
    words: Any,
    slots: Floats,
    plant: Any,
    state: Floats,
    acting: Floats,
    setpoints: Floats,
    noise: Floats,
    u: Floats,
    y: Floats,
) -> tuple[int, int]:
    nodes, regions, reading, limits, lags, driven = plant
    before, n, m, p = len(acting) - len(u), len(state), u.shape[1], y.shape[1]
    # A free run of two samples shows the state after one.
    v, outputs, states, none = (
        np.zeros((2, m)),
        np.empty((2, p)),
        np.empty((2, n)),
        np.empty((0, 1)),
    )
    for k in range(len(u)):
        for i in range(p):
            total = reading[i, n + m]
            for j in range(n):
                total += reading[i, j] * state[j]
            for j in range(m):
                total += reading[i, n + j] * acting[before + k - max(lags[j], int(driven[j])), j]
            y[k, i] = total
            _write(words, slots, m + i, total + noise[k, i])
        for j in range(m):
            if not driven[j]:
                _write(words, slots, j, acting[before + k, j])
        for i in range(setpoints.shape[1]):
            _write(words, slots, m + p + i, setpoints[k, i])
        fault: int = _call(kernel, words.ctypes.data)  # type: ignore[call-arg]
        if fault:
            return k, fault
        for j in range(m):
            u[k, j] = _read(words, slots, j)
            if driven[j]:
                acting[before + k, j] += u[k, j]
            v[0, j] = acting[before + k - lags[j], j]
        stepping.step(nodes, regions, reading, limits, v, state, none, none, 1, outputs, states)
        for j in range(n):
            state[j] = states[1, j]
    return len(u), 0
