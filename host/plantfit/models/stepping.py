"""The compiled loops that step a model. Signals are samples by channels, and inputs are lagged."""

from functools import lru_cache
from typing import Any

import numpy as np
from numba import njit
from numpy.typing import NDArray

from plantfit.arrays import Floats
from plantfit.models.state_space import Region, StateSpace
from plantfit.models.tree import Split, fold

Indices = NDArray[np.int64]

_LONG = 20_000
_STRIDE = 16


def run(
    model: StateSpace, v: Floats, start: Floats, keep_states: bool = False
) -> tuple[Floats, Floats]:
    """The free run's outputs and, if asked, its states."""
    if len(v) >= _LONG and not keep_states and model.linear and model.state_limits is None:
        return _run_in_strides(model, v, start), np.empty((0, model.states))
    y = np.empty((len(v), len(model.outputs)))
    states = np.empty((len(v) if keep_states else 0, model.states))
    step(*flattened(model), _packed(v), _packed(start), y[:0], states[:0], 1, y, states)
    return y, states


def predicted(
    model: StateSpace, v: Floats, start: Floats, measured: Floats, gain: Floats, horizon: int
) -> Floats:
    """Each output as foreseen from the measurements up to `horizon` samples before it."""
    y, states = np.empty(measured.shape), np.empty((0, model.states))
    v, start, measured, gain = map(_packed, (v, start, measured, gain))
    step(*flattened(model), v, start, measured, gain, horizon, y, states)
    return y


def _packed(values: Floats) -> Floats:
    """Numba would compile once more for each other layout."""
    return np.require(values, np.float64, ["C", "W"])


def _run_in_strides(model: StateSpace, v: Floats, start: Floats) -> Floats:
    """A linear model takes many samples in one step, which leaves most of the work to BLAS."""
    (region,), n, m = model.regions, model.states, v.shape[1]
    # Everything in a stride is linear in (its first state, its inputs, 1).
    basis = np.eye(n + _STRIDE * m + 1)
    change, outputs = np.zeros((n, len(basis))), []
    for pulses in np.split(basis[n:-1], _STRIDE):
        point = np.vstack([basis[:n] + change, pulses, basis[-1]])
        outputs.append(model.reading @ point)
        change += region.rows @ point
    reading = np.vstack(outputs).T
    whole = len(v) - len(v) % _STRIDE
    y, inputs = np.empty((len(v), len(model.outputs))), v[:whole].reshape(-1, _STRIDE * m)
    states = np.vstack([start, inputs @ change[:, n:-1].T + change[:, -1]])
    with np.errstate(over="ignore", invalid="ignore"):
        _accumulate(np.ascontiguousarray(change[:, :n]), states)
        strides = np.matmul(inputs, reading[n:-1], out=y[:whole].reshape(len(inputs), -1))
        strides += states[:-1] @ reading[:n]
        strides += reading[-1]
    y[whole:] = run(model, v[whole:], states[-1])[0]
    return y


@njit(cache=True, fastmath={"contract", "reassoc"})
def _accumulate(slopes: Floats, states: Floats) -> None:
    """Adds to each row, which holds what the inputs do, the free motion from the row before."""
    for k in range(1, len(states)):
        for i in range(len(slopes)):
            change = states[k, i]
            for j in range(len(slopes)):
                change += slopes[i, j] * states[k - 1, j]
            states[k, i] = states[k - 1, i] + change


@lru_cache(maxsize=8)
def flattened(model: StateSpace) -> tuple[Indices, Floats, Floats, Floats]:
    """The tree's nodes, each before those under it, as rows over (x, v, 1).

    A node's entry in the first array counts it with the nodes under it, and marks a hard split. A
    split's one row is its ramp before clipping, or a hard one's distance from its threshold.
    """

    def leaf(region: Region) -> list[Any]:
        return [((1, 0), region.rows)]

    def split(node: Split[Any, Any], below: list[Any], above: list[Any]) -> list[Any]:
        row = np.append(node.on, -node.threshold)
        if node.width:
            row = row / node.width
            row[-1] += 0.5
        kind = 1 + len(below) + len(above), node.width == 0
        return [(kind, np.tile(row, (model.states, 1))), *below, *above]

    nodes, rows = zip(*fold(model.tree, leaf, split), strict=True)
    limits = np.tile([-np.inf, np.inf], (model.states, 1))
    if model.state_limits is not None:
        limits[:] = model.state_limits
    return np.array(nodes, dtype=np.int64), np.array(rows), np.array(model.reading), limits


@njit(cache=True, fastmath={"contract", "reassoc"}, error_model="numpy")
def step(
    nodes: Indices,
    rows: Floats,
    reading: Floats,
    limits: Floats,
    v: Floats,
    start: Floats,
    measured: Floats,
    gain: Floats,
    horizon: int,
    y: Floats,
    states: Floats,
) -> None:
    """With no `measured` outputs, a free run.

    Otherwise the observer takes one step for each `first`, and a free run from its state goes
    on to the output that is `horizon` samples past the last measurement used.
    """
    n, width = len(limits), reading.shape[1]
    weights, change = np.ones(len(nodes)), np.zeros(n)
    point, observed = np.ones(width), start.copy()
    observing = len(measured) > 0
    for first in range(len(v) if observing else 1):
        for i in range(n):
            point[i] = observed[i]
        # The run from the first sample also gives the outputs before the horizon.
        last = min(first + horizon, len(v) - 1) if observing else len(v) - 1
        for k in range(first, last + 1):
            for j in range(v.shape[1]):
                point[n + j] = v[k, j]
            correcting = observing and k == first
            if first == 0 or k == first + horizon or correcting:
                for i in range(len(reading)):
                    total = 0.0
                    for j in range(width):
                        total += reading[i, j] * point[j]
                    if correcting and not np.isnan(measured[k, i]):
                        for j in range(n):
                            change[j] += gain[j, i] * (measured[k, i] - total)
                    if k == 0 or not correcting:
                        y[k, i] = total
            if observing and k == first + horizon:
                break
            node = 0
            while node < len(nodes):
                weight = weights[node]
                if weight == 0:
                    node += nodes[node, 0]
                    continue
                if nodes[node, 0] == 1:
                    for i in range(n):
                        total = 0.0
                        for j in range(width):
                            total += rows[node, i, j] * point[j]
                        change[i] += weight * total
                else:
                    total = 0.0
                    for j in range(width):
                        total += rows[node, 0, j] * point[j]
                    share = 1.0 * (total >= 0) if nodes[node, 1] else min(1.0, max(0.0, total))
                    weights[node + 1] = weight * (1 - share)
                    weights[node + 1 + nodes[node + 1, 0]] = weight * share
                node += 1
            for i in range(n):
                if len(states):
                    states[k, i] = point[i]
                moved = point[i] + change[i]
                if moved < limits[i, 0]:
                    moved = limits[i, 0]
                if moved > limits[i, 1]:
                    moved = limits[i, 1]
                point[i], change[i] = moved, 0.0
                if correcting:
                    observed[i] = moved
