"""The compiled loop that runs a structure over one segment, with forward sensitivities."""

import numpy as np
from numba import njit
from numpy.typing import NDArray

from plantfit.arrays import Floats
from plantfit.identify.structure import BULGES, ENTRY, FACTOR, KNOTS, ON, VALUES

_RUNAWAY = 1e4
# The derivatives are padded to these, so that the loops over them have no scalar remainder.
ROWS_AT_ONCE, COLUMNS_AT_ONCE = 4, 8


@njit(cache=True, fastmath={"contract", "reassoc", "arcp"}, error_model="numpy")
def run_segment(
    linear: Floats,
    gain: Floats,
    tables: Floats,
    pieces: NDArray[np.int64],
    linear_columns: NDArray[np.int64],
    gain_columns: NDArray[np.int64],
    columns: NDArray[np.int64],
    dump: int,
    v: Floats,
    y: Floats,
    counted: NDArray[np.bool_],
    points: Floats,
    jacobian: Floats,
    work: Floats,
) -> tuple[float, int]:
    """The sum of squared errors of the `counted` samples, and the number of those errors.

    Fills `points` with (x, v, 1) from the state in its row 0. `pieces` has each term's number of
    pieces, and whether it is odd. `gain` has no columns in a free run.

    If `jacobian` has rows, each error gets one: the derivative of that output by the initial state
    and by the parameters, in the columns that the three `columns` name. The column `dump` takes the
    error, and is where the derivatives by fixed entries go. `work` is (2, n, columns), padded, and
    work[0] starts as the derivative of the initial state.
    """
    n, size, width = len(gain), linear.shape[1], jacobian.shape[1]
    derive, predicts = len(jacobian) > 0, gain.shape[1] > 0
    now, then = work[0], work[1]
    slopes, local = np.zeros((n, len(now))), np.empty((len(tables), 6))
    reading = np.zeros((y.shape[1], len(now)))
    for out in range(y.shape[1]):
        for j in range(n):
            reading[out, j] = linear[n + out, j]
    loss, row = 0.0, 0
    for k in range(len(v)):
        for j in range(v.shape[1]):
            points[k, n + j] = v[k, j]
        points[k, size - 1] = 1.0
        for i in range(n):
            total = points[k, i]
            for j in range(size):
                total += linear[i, j] * points[k, j]
            points[k + 1, i] = total
        if derive and (k == 0 or len(tables)):
            for i in range(n):
                for j in range(n):
                    slopes[i, j] = linear[i, j] + (i == j)

        for t in range(len(tables)):
            z = factor = 0.0
            for j in range(size):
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
            g = side * (tables[t, VALUES, at] + share * rise + share * (1 - share) * bulge)
            for i in range(n):
                points[k + 1, i] += tables[t, ENTRY, i] * g * factor
            if derive:
                slope = (rise + bulge * (1 - 2 * share)) / length
                local[t, 0], local[t, 1], local[t, 2] = at, share, side
                local[t, 3], local[t, 4], local[t, 5] = g, factor, slope
                for j in range(n):
                    along = factor * slope * tables[t, ON, j] + g * tables[t, FACTOR, j]
                    for i in range(n):
                        slopes[i, j] += tables[t, ENTRY, i] * along

        if derive:
            for i in range(n):
                _combine(slopes, i, now, then, i)
                for j in range(size):
                    then[i, linear_columns[i, j]] += points[k, j]
            for t in range(len(tables)):
                at, share, side = int(local[t, 0]), local[t, 1], local[t, 2]
                g, factor, slope = local[t, 3], local[t, 4], local[t, 5]
                for i in range(n):
                    then[i, columns[t, ENTRY, i]] += g * factor
                    entry = tables[t, ENTRY, i]
                    if entry == 0:
                        continue
                    scaled = entry * factor
                    for j in range(size):
                        if columns[t, ON, j] != dump:
                            then[i, columns[t, ON, j]] += scaled * slope * points[k, j]
                        if columns[t, FACTOR, j] != dump:
                            then[i, columns[t, FACTOR, j]] += entry * g * points[k, j]
                    scaled *= side
                    then[i, columns[t, KNOTS, at]] -= scaled * slope * (1 - share)
                    then[i, columns[t, KNOTS, at + 1]] -= scaled * slope * share
                    then[i, columns[t, VALUES, at]] += scaled * (1 - share)
                    then[i, columns[t, VALUES, at + 1]] += scaled * share
                    then[i, columns[t, BULGES, at]] += scaled * share * (1 - share)

        for out in range(y.shape[1]):
            error = y[k, out]
            if error != error or not (counted[k] or predicts):
                continue
            for j in range(size):
                error -= linear[n + out, j] * points[k, j]
            if derive:
                _combine(reading, out, now, jacobian, row)
                for j in range(size):
                    jacobian[row, linear_columns[n + out, j]] += points[k, j]
                jacobian[row, dump] = error
            for i in range(n if predicts else 0):
                weight = gain[i, out]
                points[k + 1, i] += weight * error
                if derive:
                    for c in range(width):
                        then[i, c] -= weight * jacobian[row, c]
                    then[i, gain_columns[i, out]] += error
            if counted[k]:
                loss += error * error
                row += 1

        for i in range(n):
            if not abs(points[k + 1, i]) < _RUNAWAY:
                return np.inf, row
        if derive:
            now, then = then, now
            if k & 31 == 31:  # Derivatives that die away would turn subnormal, which is slow.
                for i in range(n):
                    for c in range(width):
                        now[i, c] = now[i, c] if abs(now[i, c]) > 1e-60 else 0.0
    return loss, row


@njit(inline="always", fastmath={"contract", "reassoc"})
def _combine(weights: Floats, i: int, rows: Floats, result: Floats, at: int) -> None:
    """result[at] = weights[i] @ rows, four rows at a pass, leaving out those that weigh nothing."""
    first = True
    for j in range(0, len(rows), ROWS_AT_ONCE):
        a, b, c, d = weights[i, j], weights[i, j + 1], weights[i, j + 2], weights[i, j + 3]
        if a == 0 and b == 0 and c == 0 and d == 0 and not (first and j + 4 == len(rows)):
            continue
        p, q, r, s = np.uint64(j), np.uint64(j + 1), np.uint64(j + 2), np.uint64(j + 3)
        if first:
            for k in range(rows.shape[1]):
                result[at, k] = a * rows[p, k] + b * rows[q, k] + c * rows[r, k] + d * rows[s, k]
        else:
            for k in range(rows.shape[1]):
                result[at, k] += a * rows[p, k] + b * rows[q, k] + c * rows[r, k] + d * rows[s, k]
        first = False
