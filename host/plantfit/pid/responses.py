"""A PID's steps and load on a linear plant whose drive saturates, as a compiled loop."""

import numpy as np
from numba import njit

from plantfit.arrays import Floats

_MOST_SAMPLES = 20_000


@njit(cache=True)
def respond(
    rows: Floats,
    reading: Floats,
    lag: int,
    law: Floats,
    clamps: bool,
    task: Floats,
    calm_samples: int,
) -> tuple[float, float]:
    """The summed size of the error, and its furthest excursion past the setpoint.

    `rows` is [A + I, B]. `law` is kp, ki, kd, the filter's pole and the setpoint's weight, per
    sample. `task` is the setpoint, the load, and the drive's limits about its value at rest.
    """
    kp, ki, kd, pole, weight = law
    setpoint, load, low, high = task
    n = len(reading)
    x, moved, on_the_way = np.zeros(n), np.zeros(n), np.zeros(lag + 1)
    integral = derivative = last = total = past = largest = error = 0.0
    calm = 0
    for k in range(_MOST_SAMPLES + lag):
        y = 0.0
        for i in range(n):
            y += reading[i] * x[i]
        error = setpoint - y
        total, largest = total + abs(error), max(largest, abs(error))
        past = max(past, -error * np.sign(setpoint))
        calm = calm + 1 if abs(error) < 2e-3 * largest else 0
        if calm > calm_samples or largest > 1e30:
            break
        derivative = pole * derivative - (1 - pole) * kd * (y - last)
        if clamps:
            integral = min(high, max(low, integral + ki * error - (1 - weight) * kp * (y - last)))
            u = weight * kp * error + integral + derivative
        else:
            u = kp * (weight * setpoint - y) + integral + ki * error + derivative
            if not ((u > high and ki * error > 0) or (u < low and ki * error < 0)):
                integral += ki * error
        last = y
        on_the_way[k % (lag + 1)] = min(high, max(low, u)) + load
        acting = on_the_way[(k + 1) % (lag + 1)]
        for i in range(n):
            moved[i] = rows[i, n] * acting
            for j in range(n):
                moved[i] += rows[i, j] * x[j]
        x, moved = moved, x
    return total + abs(error) * calm_samples, past
