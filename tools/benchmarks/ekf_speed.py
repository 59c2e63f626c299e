"""The six-state extended Kalman filter beside filterpy's, on the same equations and data.

pip install -e '.[bench]'
python tools/benchmarks/ekf_speed.py
"""

import time
from collections.abc import Callable

import numpy as np
from filterpy.kalman import ExtendedKalmanFilter

from plantfit.arrays import Floats
from plantfit.emulator.plants import arm
from plantfit.identify.segregation.kalman_pass import kalman_pass

T = 0.001
COUNT = 2 * np.pi / 8192
Q, R = np.diag([0, 1e-3, 0, 0, 0, 0]), np.array([COUNT**2 / 12])
P0 = np.diag([R[0], 1, 1, 10, 1e5, 10])
START = np.array([0, 0, 0, -2, 400, 0.0])


def ours(y: Floats, u: Floats) -> Floats:
    x, opens = START.copy(), np.arange(len(u)) == 0
    measured = np.column_stack([y, np.zeros(len(y))])
    kalman_pass(measured, u[:, None], opens, T, Q, R, P0, x, tuple(range(6)))
    return x


def theirs(y: Floats, u: Floats) -> Floats:
    """A second-order step, written into arrays that are made once."""
    ekf = ExtendedKalmanFilter(6, 1)
    ekf.x, ekf.P, ekf.Q, ekf.R = START.copy(), P0.copy(), Q * T, R[None]
    reading, half = np.eye(1, 6), T * T / 2
    ekf.predict_x = lambda _: None  # The loop moves the state; filterpy's own step is linear.
    for measured, drive in zip(y.tolist(), u.tolist(), strict=True):
        ekf.update(measured, lambda _: reading, lambda x: x[:1])
        position, velocity, stiffness, damping, gain, offset = ekf.x.tolist()
        acceleration = stiffness * position + damping * velocity + gain * drive + offset
        slopes, step = (stiffness, damping, position, velocity, drive, 1), T + half * damping
        ekf.F[0], ekf.F[1] = [half * s for s in slopes], [step * s for s in slopes]
        ekf.F[0, 0] += 1
        ekf.F[0, 1] += T
        ekf.F[1, 1] += 1
        ekf.x[:2] = position + T * velocity + half * acceleration, velocity + step * acceleration
        ekf.predict()
    return np.array(ekf.x)


def timed(filtered: Callable[[Floats, Floats], Floats], y: Floats, u: Floats) -> float:
    seconds = []
    for _ in range(5):
        began = time.process_time()
        x = filtered(y, u)
        seconds.append(time.process_time() - began)
    each = min(seconds) / len(u)
    name = "plantfit" if filtered is ours else "filterpy"
    print(f"{name}: {each * 1e6:.3g} us a sample; A22 = {x[3]:.4f}, B2 = {x[4]:.2f}")
    return each


if __name__ == "__main__":
    drives = np.repeat(np.random.default_rng(0).uniform(-0.3, 0.3, 400), 50)
    angles = np.round(arm(0, 0).respond(drives, T) / COUNT) * COUNT
    quick = timed(ours, angles, drives)
    print(f"Six-state EKF: {timed(theirs, angles, drives) / quick:.0f} times filterpy's speed")
