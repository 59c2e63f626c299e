"""The compiled loop of the extended Kalman filter."""

import math

import numpy as np
from numba import njit
from numpy.typing import NDArray

from plantfit.arrays import Floats


@njit(cache=True, fastmath={"contract", "reassoc", "arcp"}, error_model="numpy")
def kalman_pass(
    measured: Floats,
    u: Floats,
    opens: NDArray[np.bool_],
    T: float,
    Q: Floats,
    R: Floats,
    P0: Floats,
    x: Floats,
    places: tuple[int, ...],
) -> tuple[float, float]:
    """Filters x = (x1, x2, A21, A22, B2, b2) in place. The first len(R) states are measurements.

    Where a fragment `opens`, the states restart from `measured` with their part of P0, while the
    parameters and their covariance carry on. Returns the mean of the squared innovations over
    their variances, and the mean log of those variances over R.

    `places` is as long as x. A tuple's length is known to the compiler, which unrolls the loops.
    """
    size = len(places)
    P, F, FP = np.empty((size, size)), np.empty((2, size)), np.empty((2, size))
    column = np.empty(size)
    surprise, log_variance, product, count = 0.0, 0.0, 1.0, 0
    for k in range(len(u)):
        if opens[k]:
            x[0], x[1] = measured[k, 0], measured[k, 1]
            for i in range(size):
                for j in range(size):
                    if k == 0 or (i < 2 and j < 2):
                        P[i, j] = P0[i, j]
                    elif i < 2 or j < 2:
                        P[i, j] = 0.0
        else:
            for m in range(len(R)):
                innovation, inverse = measured[k, m] - x[m], 1 / (P[m, m] + R[m])
                surprise += innovation * innovation * inverse
                product *= R[m] * inverse
                count += 1
                for i in range(size):
                    column[i] = P[m, i]
                for i in range(size):
                    x[i] += column[i] * inverse * innovation
                    for j in range(size):
                        P[i, j] -= column[i] * column[j] * inverse
            if product < 1e-200:  # One logarithm for many samples.
                log_variance, product = log_variance - math.log(product), 1.0

        # The step is the Taylor series to third order, with the input held.
        position, velocity, stiffness, damping = x[0], x[1], x[2], x[3]
        acceleration = stiffness * position + damping * velocity + x[size - 1]
        for j in range(size - 5):
            acceleration += x[4 + j] * u[k, j]
        half, sixth = T * T / 2, T * T * T / 6
        to_position = half + sixth * damping
        to_velocity = T + half * damping + sixth * (stiffness + damping * damping)
        x[0] += to_position * acceleration + (T + sixth * stiffness) * velocity
        x[1] += to_velocity * acceleration + to_position * stiffness * velocity
        for i in range(2):
            gain = to_velocity if i else to_position
            F[i, 0], F[i, 1] = gain * stiffness, gain * damping
            F[i, 2], F[i, 3] = gain * position, gain * velocity
            for j in range(size - 5):
                F[i, 4 + j] = gain * u[k, j]
            F[i, size - 1] = gain
        F[0, 0] += 1
        F[0, 1] += T + sixth * stiffness
        F[0, 2] += sixth * velocity
        F[0, 3] += sixth * acceleration
        F[1, 1] += 1 + to_position * stiffness
        F[1, 2] += half * velocity
        F[1, 3] += half * acceleration

        # The parameters' rows of F are those of the identity, so only two rows of P change.
        for i in range(2):
            for j in range(size):
                total = 0.0
                for m in range(size):
                    total += F[i, m] * P[j, m]
                FP[i, j] = total
        for i in range(2):
            for j in range(2, size):
                P[i, j] = P[j, i] = FP[i, j]
            for j in range(i + 1):
                total = 0.0
                for m in range(size):
                    total += FP[i, m] * F[j, m]
                P[i, j] = P[j, i] = total
        for i in range(size):
            for j in range(size):
                P[i, j] += Q[i, j] * T
    if count == 0:
        return math.inf, math.inf
    return surprise / count, (log_variance - math.log(product)) / count
