"""A controller's sensitivity peak on the true plant, linearised at a setpoint."""

import math

import numpy as np
from fault_cases import Subject
from scipy.optimize import approx_fprime, least_squares

from plantfit.arrays import Floats
from plantfit.models.transfer import zero_order_hold


def true_sensitivity_peak(subject: Subject, setpoint: float) -> float:
    """NaN for a shaft: with dry friction it has no linearisation at rest."""
    controller, plant, period = subject.controller, subject.task.make(0, 1), subject.table.period
    if subject.rig.motion != "level":
        return math.nan
    inverse, count = controller.inverse, len(plant.initial)
    hold, gain = inverse.at_rest(setpoint)
    drive = float(inverse.curve.inverse()(np.array(hold))) if inverse.curve else hold
    gain /= inverse.curve.slope(drive) if inverse.curve else 1.0

    def flow(point: Floats) -> Floats:
        state = point[:count].tolist()
        return np.append(
            plant.derivative(state, point[count]), np.subtract(plant.output(state), setpoint)
        )

    starts = [np.append(np.full(count, guess), drive) for guess in (setpoint, drive, 1.0)]
    rest = min(
        (least_squares(flow, start, x_scale="jac") for start in starts), key=lambda r: r.cost
    ).x
    slopes = approx_fprime(rest, flow, 1e-6)
    a, b = zero_order_hold(slopes[:count, :count] * period, slopes[:count, count:] * period)
    grid = np.geomspace(1e-4, math.pi, 600)
    shifts = np.expm1(1j * grid)[:, None, None] * np.eye(count)
    response = np.linalg.solve(shifts - a, b)[..., 0] @ slopes[count, :count]
    response *= np.exp(-1j * grid * plant.dead_time / period)
    return float(abs(1 / (1 + gain * response * controller.feedback.law.response(grid))).max())
