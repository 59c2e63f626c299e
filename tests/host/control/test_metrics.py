import numpy as np
import pytest
from scipy import signal

from plantfit.control.metrics import step_metrics
from plantfit.records.record import Record

SETPOINT = np.repeat([0.0, 2.0, -1.0], 1000)


def logged(denominator, noise=0.0):
    y = signal.lsim(
        ([denominator[-1]], denominator), SETPOINT, np.arange(3000) / 100, interp=False
    )[1]
    readings = y + np.random.default_rng(0).normal(0, noise, len(y))
    return Record(SETPOINT / 2, readings, 0.01, extras={"setpoint": SETPOINT, "reference": y})


def test_each_step_is_measured():
    up, down = step_metrics(logged([1, 4, 16]))
    assert (up.time, up.start, up.target, down.target) == (10, 0, 2, -1)
    assert [up.overshoot, down.overshoot] == pytest.approx([16.3, 16.3], abs=0.05)
    assert up.settling == pytest.approx(8.076 / 4, abs=0.01)
    assert (up.effort, down.peak_drive, up.tracking_rmse) == (1, -0.5, 0)


def test_noise_and_lost_samples_are_no_overshoot():
    record = logged([1, 8, 16], noise=0.03)
    y = np.where(np.arange(3000) % 97 == 5, np.nan, record.y)
    up, _ = step_metrics(Record(record.u, y, 0.01, extras=record.extras), noise=0.03)
    assert up.settling == pytest.approx(5.834 / 4, rel=0.15)
    assert up.overshoot < 1.5


def test_a_step_that_never_settles_says_so():
    assert step_metrics(logged([1, 0.1, 16]))[0].settling is None
