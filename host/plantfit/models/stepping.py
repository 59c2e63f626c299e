"""The compiled loop that steps a model."""

from functools import lru_cache

import numpy as np
from numba import njit
from numpy.typing import NDArray

from plantfit.arrays import Floats
from plantfit.models.model import Model, RegionTree
from plantfit.models.tree import Split

Indices = NDArray[np.int64]

_LONG = 20_000
_STRIDE = 16


def run(model: Model, v: Floats, start: Floats, keep_states: bool = False) -> tuple[Floats, Floats]:
    """Outputs and, if asked, states (one row a sample) for the lagged input `v`."""
    if (
        len(v) >= _LONG
        and not keep_states
        and len(model.regions) == 1
        and model.state_limits is None
    ):
        return _run_in_strides(model, v, start), np.empty((0, model.states))
    y = np.empty(len(v))
    states = np.empty((len(v) if keep_states else 0, model.states))
    v = np.require(v, np.float64, ["C", "W"])
    _run(*_flattened(model), v, np.append(start, (0.0, 1.0)), y, states)
    return y, states


def _run_in_strides(model: Model, v: Floats, start: Floats) -> Floats:
    """A linear model takes many samples in one step, which leaves most of the work to BLAS."""
    (region,), n = model.regions, model.states
    # Everything in a stride is linear in (its first state, its inputs, 1).
    basis = np.eye(n + _STRIDE + 1)
    change, outputs = np.zeros((n, len(basis))), []
    for pulse in basis[n:-1]:
        state = basis[:n] + change
        outputs.append(model.C @ state + model.D * pulse + model.d * basis[-1])
        change += region.A @ state + np.outer(region.B, pulse) + np.outer(region.b, basis[-1])
    reading = np.array(outputs).T
    whole = len(v) - len(v) % _STRIDE
    y, inputs = np.empty(len(v)), v[:whole].reshape(-1, _STRIDE)
    states = np.vstack([start, inputs @ change[:, n:-1].T + change[:, -1]])
    with np.errstate(over="ignore", invalid="ignore"):
        _accumulate(np.ascontiguousarray(change[:, :n]), states)
        strides = np.matmul(inputs, reading[n:-1], out=y[:whole].reshape(-1, _STRIDE))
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
def _flattened(model: Model) -> tuple[Indices, Floats, Floats, Floats]:
    """The tree's nodes, each before those under it, as rows over (x, v, 1).

    `after` is the first node that is not under a node. A split's one row is its ramp before
    clipping, and a hard split's is the distance from its threshold.
    """
    n = model.states
    after: list[list[int]] = []
    rows: list[Floats] = []

    def add(node: RegionTree) -> None:
        entry = [0, 0]
        after.append(entry)
        if isinstance(node, Split):
            row = np.append(node.on, -node.threshold)
            if node.width:
                row = row / node.width
                row[-1] += 0.5
            entry[1] = node.width == 0
            rows.append(np.tile(row, (max(n, 1), 1)))
            add(node.below)
            add(node.above)
        else:
            rows.append(np.zeros((max(n, 1), n + 2)))
            rows[-1][:n] = np.column_stack([node.A, node.B, node.b])
        entry[0] = len(after)

    add(model.tree)
    limits = np.tile([-np.inf, np.inf], (n, 1))
    if model.state_limits is not None:
        limits[:] = model.state_limits
    output = np.append(model.C, (model.D, model.d))
    return np.array(after, dtype=np.int64), np.array(rows), output, limits


@njit(cache=True, fastmath={"contract", "reassoc"}, error_model="numpy")
def _run(
    after: Indices,
    rows: Floats,
    output: Floats,
    limits: Floats,
    v: Floats,
    point: Floats,
    y: Floats,
    states: Floats,
) -> None:
    n, nodes = len(limits), len(after)
    weights, change = np.ones(nodes), np.zeros(n)
    for k in range(len(v)):
        point[n] = v[k]
        total = 0.0
        for j in range(n + 2):
            total += output[j] * point[j]
        y[k] = total
        node = 0
        while node < nodes:
            weight = weights[node]
            if weight == 0:
                node = after[node, 0]
                continue
            if after[node, 0] == node + 1:
                for i in range(n):
                    total = 0.0
                    for j in range(n + 2):
                        total += rows[node, i, j] * point[j]
                    change[i] += weight * total
            else:
                total = 0.0
                for j in range(n + 2):
                    total += rows[node, 0, j] * point[j]
                share = 1.0 * (total >= 0) if after[node, 1] else min(1.0, max(0.0, total))
                weights[node + 1] = weight * (1 - share)
                weights[after[node + 1, 0]] = weight * share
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
