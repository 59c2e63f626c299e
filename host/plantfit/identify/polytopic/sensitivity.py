"""The compiled loop that runs a sketch over one segment, with forward sensitivities."""

import numpy as np
from numba import njit
from numpy.typing import NDArray

from plantfit.arrays import Floats
from plantfit.identify.polytopic.sketch import BULGES, ENTRY, FACTOR, KNOTS, ON, VALUES

_RUNAWAY = 1e4


@njit(cache=True, fastmath={"contract", "reassoc", "arcp"}, error_model="numpy")
def run_segment(
    linear: Floats,
    tables: Floats,
    pieces: NDArray[np.int64],
    linear_columns: NDArray[np.int64],
    columns: NDArray[np.int64],
    v: Floats,
    y: Floats,
    points: Floats,
    jacobian: Floats,
    work: Floats,
) -> float:
    """The sum of squared output errors. Fills `points` with (x, v, 1) from the state in its row 0.

    `pieces` has each term's number of pieces, and whether it is odd.

    If `jacobian` has rows, row k becomes the derivative of y(k) by the initial state and by the
    parameters, in the columns that the two `columns` name; its last column takes the error, and
    is where the derivatives by fixed entries are dumped. `work` is (3, n, columns), and work[0]
    starts as the derivative of the initial state.
    """
    n, width = len(linear) - 1, jacobian.shape[1]
    derive = len(jacobian) > 0
    loss = 0.0
    for k in range(len(v)):
        now, then = k & 1, 1 - (k & 1)
        points[k, n], points[k, n + 1] = v[k], 1.0
        error = y[k]
        for j in range(n + 2):
            error -= linear[n, j] * points[k, j]
        measured = y[k] == y[k]
        if measured:
            loss += error * error
        for i in range(n):
            total = points[k, i]
            for j in range(n + 2):
                total += linear[i, j] * points[k, j]
            points[k + 1, i] = total
        if derive:
            for c in range(width):
                jacobian[k, c] = 0.0
            for i in range(n):
                gain = linear[n, i] if measured else 0.0
                for c in range(width):
                    jacobian[k, c] += gain * work[now, i, c]
                for c in range(width):
                    work[then, i, c] = work[now, i, c]
                for j in range(n):
                    work[2, i, j] = linear[i, j]
                for j in range(n + 2):
                    work[then, i, linear_columns[i, j]] += points[k, j]
            if measured:
                for j in range(n + 2):
                    jacobian[k, linear_columns[n, j]] += points[k, j]
            jacobian[k, width - 1] = error if measured else 0.0

        for t in range(len(tables)):
            z = factor = 0.0
            for j in range(n + 2):
                z += tables[t, ON, j] * points[k, j]
                factor += tables[t, FACTOR, j] * points[k, j]
            side = -1.0 if pieces[t, 1] and z < 0 else 1.0
            z *= side
            at = 0
            for j in range(1, pieces[t, 0]):
                at += z >= tables[t, KNOTS, j]
            length = tables[t, KNOTS, at + 1] - tables[t, KNOTS, at]
            share = (z - tables[t, KNOTS, at]) / length
            rise, bulge = tables[t, VALUES, at + 1] - tables[t, VALUES, at], tables[t, BULGES, at]
            arch = share * (1 - share)
            g = side * (tables[t, VALUES, at] + share * rise + arch * bulge)
            for i in range(n):
                points[k + 1, i] += tables[t, ENTRY, i] * g * factor
            if not derive:
                continue
            slope = (rise + bulge * (1 - 2 * share)) / length
            for i in range(n):
                work[then, i, columns[t, ENTRY, i]] += g * factor
                entry = tables[t, ENTRY, i]
                if entry == 0:
                    continue
                scaled = entry * factor
                for j in range(n + 2):
                    work[then, i, columns[t, ON, j]] += scaled * slope * points[k, j]
                    work[then, i, columns[t, FACTOR, j]] += entry * g * points[k, j]
                for j in range(n):
                    work[2, i, j] += scaled * slope * tables[t, ON, j]
                    work[2, i, j] += entry * g * tables[t, FACTOR, j]
                scaled *= side
                work[then, i, columns[t, KNOTS, at]] -= scaled * slope * (1 - share)
                work[then, i, columns[t, KNOTS, at + 1]] -= scaled * slope * share
                work[then, i, columns[t, VALUES, at]] += scaled * (1 - share)
                work[then, i, columns[t, VALUES, at + 1]] += scaled * share
                work[then, i, columns[t, BULGES, at]] += scaled * arch

        for i in range(n):
            if not abs(points[k + 1, i]) < _RUNAWAY:
                return np.inf
            if not derive:
                continue
            for j in range(n):
                gain = work[2, i, j]
                if gain != 0:
                    for c in range(width):
                        work[then, i, c] += gain * work[now, j, c]
            if k & 15 == 15:  # Derivatives that die away would turn subnormal, which is slow.
                for c in range(width):
                    if abs(work[then, i, c]) < 1e-60:
                        work[then, i, c] = 0.0
    return loss
