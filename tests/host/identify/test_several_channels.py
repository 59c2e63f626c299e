"""Fits with several inputs, disturbances and outputs, and of plants that only feedback holds."""

import numpy as np
import pytest
from benchmarks.awkward_logs import binary, lags
from benchmarks.unstable_accuracy import trial

import plantfit
from plantfit.records.record import Channel, Record


def levels(random, samples, count, hold=15):
    return np.repeat(random.uniform(-1, 1, (samples, count)), hold, axis=0)[:samples]


def late(u, samples):
    return np.pad(u, (samples, 0))[: len(u)]


def heaters(u, bend=0.0):
    one, two = lags(late(u[:, 0] + bend * u[:, 0] ** 2, 12), 20), lags(u[:, 1], 8)
    return np.column_stack([22 + 5 * one + two, 1e-3 * (one - 3 * two)])


def noisy(random, y, share=0.01):
    return y + share * y.std(axis=0) * random.normal(size=y.shape)


def error(model, u, y):
    return np.max((model.simulate(u, y[:50]) - y)[50:].std(axis=0) / y.std(axis=0))


def test_each_input_has_its_own_delay_and_each_output_its_own_unit():
    random = np.random.default_rng(0)
    u, fresh = levels(random, 2000, 2), levels(random, 1000, 2)
    inputs = [Channel("heater"), Channel("fan", disturbance=True)]
    model = plantfit.fit(Record(u, noisy(random, heaters(u)), 1, inputs, ["near", "far"]))
    assert (model.linear, model.states, model.lags) == (True, 2, (12, 0))
    assert model.inputs == tuple(inputs)
    assert model.gain() == pytest.approx(np.array([[5, 1], [1e-3, -3e-3]]), rel=0.01)
    assert min(model.evidence.output_fits) > 98 and not model.evidence.findings
    assert error(model, fresh, heaters(fresh)) < 0.005


def test_a_curve_on_one_of_two_inputs():
    random = np.random.default_rng(1)
    u, fresh = levels(random, 3000, 2), levels(random, 1000, 2)
    model = plantfit.fit(Record(u, noisy(random, heaters(u, 0.5)), 1))
    assert not model.linear
    assert error(model, fresh, heaters(fresh, 0.5)) < 0.01


def test_several_records_with_gaps_and_an_input_that_never_moves():
    random, records = np.random.default_rng(2), []
    for _ in range(2):
        u = np.column_stack([levels(random, 900, 2), np.full(900, 3.0)])
        y = noisy(random, heaters(u))
        y[::7, 0], y[300:340], u[600:603] = np.nan, np.nan, np.nan
        records.append(Record(u, y, 1))
    gain = plantfit.fit(records, "linear").gain()
    assert gain == pytest.approx(np.array([[5, 1, 0], [1e-3, -3e-3, 0]]), rel=0.02, abs=1e-6)


def test_eight_by_eight():
    random = np.random.default_rng(3)
    into, out_of, speeds = *random.normal(size=(2, 8, 8)), np.geomspace(2, 30, 8)

    def plant(u):
        return np.column_stack([*map(lags, (u @ into).T, speeds, strict=True)]) @ out_of

    u, fresh = levels(random, 2000, 8, 4), levels(random, 500, 8, 4)
    model = plantfit.fit(Record(u, noisy(random, plant(u)), 1), "linear")
    assert model.states == 8
    assert error(model, fresh, plant(fresh)) < 0.01


@pytest.mark.parametrize("seed", range(3))
def test_a_random_unstable_plant(seed):
    miss, regions, _ = trial(seed)
    assert miss < 0.02 and regions == 1


def test_an_unstable_plant_with_two_sensors():
    random = np.random.default_rng(4)
    dither, x, rows = binary(random, 2000, 5), np.zeros(2), []
    for extra in dither:
        y = x + random.normal(0, 0.01, 2)
        rows.append((extra - 6 * y[0] - 4 * y[1], *y))
        x = x + 0.05 * np.array([x[1], x[0] + rows[-1][0] + random.normal(0, 0.1)])
    rows = np.array(rows)
    model = plantfit.fit(Record(rows[:, 0], rows[:, 1:], 0.05))
    assert model.poles() == pytest.approx([1.05, 0.95], abs=0.005)
    assert model.evidence.closed_loop and not model.evidence.poor


def test_a_nonlinear_unstable_plant():
    """A pendulum held up to a radian from upright, where gravity's slope has nearly halved."""
    random = np.random.default_rng(5)
    setpoints, angle, speed, last, rows = lags(levels(random, 4000, 1, 200)[:, 0], 20), 0, 0, 0, []
    for setpoint, extra in zip(setpoints, 0.3 * binary(random, 4000, 6), strict=True):
        y = angle + random.normal(0, 0.001)
        u, last = extra + 4 * (setpoint - y) - 50 * (y - last) - np.sin(setpoint), y
        rows.append((u, y))
        angle, speed = angle + 0.05 * speed, speed + 0.05 * (np.sin(angle) + u)
    model = plantfit.fit(Record(*np.array(rows).T, 0.05))
    assert not model.linear and model.predictor is not None
    for angle in (-0.8, 0, 0.8):
        holding = plantfit.models.equilibria.equilibrium(model, output=angle).input
        assert holding == pytest.approx(-np.sin(angle), abs=0.01)


@pytest.mark.parametrize("seed", [5, 7])
def test_a_wandering_room_does_not_bend_the_gains_of_a_few_steps(seed):
    """The room moves by 0.06 of a step during one. A slow mode that follows it errs far more."""
    random, gains = np.random.default_rng(seed), np.array([[0.6, 0.15], [0.2, 0.35]])
    moves = [[1, -1], [1, 1], [1, -1], [-1, 1], [1, 1]]
    u = 10.0 * np.repeat([level for move in moves for level in ([0, 0], move)], 150, axis=0)
    y = np.column_stack([lags(u[:, 0], 70), lags(u[:, 1], 55)]) @ gains.T
    y += 0.05 * random.normal(size=(len(u), 1)).cumsum(axis=0) + random.normal(0, 0.05, y.shape)
    assert plantfit.fit(Record(u, y, 1), "linear").gain() == pytest.approx(gains, abs=0.15)
