"""The per-sample loops of the linear methods."""

import numba
import numpy as np
from numpy.typing import NDArray

from plantfit.arrays import Floats

_TINY = 1e-100  # Decaying states stop here, short of the slow subnormal numbers.


@numba.njit(cache=True, fastmath=True)
def regressors(
    a: Floats,
    weights: Floats,
    u: Floats,
    y: Floats,
    used: NDArray[np.bool_],
    first: int,
    power: int,
    from_measured: bool,
    state: Floats,
    rows: Floats,
    residual: Floats,
) -> int:
    """Run three signals through 1/a(q), and write one row for each used sample.

    With n = len(a) - 1, a row holds: n increments of the filtered impulse (the free responses),
    n + 1 of the filtered input, the sample's number to `power` (the offset), n of the filtered
    output, negated (the slopes to a), and the residual. `weights` multiplies the first 2 n + 2
    into the model's output. That output is the one filtered, unless `from_measured`. `state`
    carries the filters from call to call. Returns the number of rows.
    """
    n = len(a) - 1
    count = 0
    for k in range(len(y)):
        top_free, top_input, top_output, dynamic = 0.0, u[k], 0.0, 0.0
        for i in range(n):
            top_free -= a[i] * state[i, 0]
            top_input -= a[i] * state[i, 1]
            top_output -= a[i] * state[i, 2]
            dynamic += weights[i] * state[i, 0] + weights[n + i] * state[i, 1]
        dynamic += weights[2 * n] * top_input
        offset = 1.0
        for _ in range(power):
            offset *= first + k
        error = y[k] - dynamic - weights[2 * n + 1] * offset
        residual[k] = error
        if used[k]:
            for i in range(n):
                rows[count, i] = state[i, 0]
                rows[count, n + i] = state[i, 1]
                rows[count, 2 * n + 2 + i] = -state[i, 2]
            rows[count, 2 * n] = top_input
            rows[count, 2 * n + 1] = offset
            rows[count, 3 * n + 2] = error
            count += 1
        state[n, 0], state[n, 1] = top_free, top_input
        state[n, 2] = top_output + (y[k] if from_measured else dynamic)
        for i in range(n):
            state[i, 0] += state[i + 1, 0]
            state[i, 1] += state[i + 1, 1]
            state[i, 2] += state[i + 1, 2]
        if k % 16 == 0:
            for i in range(n):
                for j in range(3):
                    if abs(state[i, j]) < _TINY:
                        state[i, j] = 0.0
    return count


@numba.njit(cache=True)
def difference_run(a: Floats, b: Floats, offset: float, u: Floats, y: Floats) -> Floats:
    """The free run of a difference equation. It starts from the measured outputs, and again after
    each missing input; those samples are NaN in the result."""
    past = max(len(a), len(b)) - 1
    values, result, known = np.empty(len(y)), np.empty(len(y)), 0
    for k in range(len(y)):
        values[k], result[k] = y[k], np.nan
        if known >= past and u[k] == u[k]:
            total = offset
            for i in range(len(b)):
                total += b[i] * u[k - i]
            for i in range(1, len(a)):
                total -= a[i] * values[k - i]
            values[k] = result[k] = min(max(total, -1e100), 1e100)
        known = known + 1 if u[k] == u[k] and values[k] == values[k] else 0
    return result
