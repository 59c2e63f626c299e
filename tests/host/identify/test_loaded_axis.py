"""Slides and motors under a wandering load, from logs that do not say what they are."""

from dataclasses import replace
from functools import cache

import numpy as np
import pytest
from scipy import signal

import plantfit
from plantfit.blocks.cost import model_seconds
from plantfit.identify.methods.polytopic.balance import NO_MASS, mass_in, plain_forces
from plantfit.identify.problem import Problem
from plantfit.models.equilibria import linearise
from plantfit.models.tree import splits
from plantfit.records.record import Record


def posed(record):
    return Problem([record], range(1, 9), range(100))


def slide(seed, wander):
    """A servo that moves a mass against dry friction and a wandering load. No log says so."""
    random = np.random.default_rng(seed)
    path = np.repeat(random.uniform(-1, 1, 20), 400)
    path = signal.lfilter(np.ones(100) / 100, 1, path - path.mean()).cumsum()
    load = signal.lfilter([wander / 22], [1, -0.999], random.normal(size=len(path)))
    dither, rows, position, speed = np.repeat(random.uniform(-0.5, 0.5, 80), 100), [], 0.0, 0.0
    for wanted, extra, push in zip(path, dither, load, strict=True):
        u = extra + 0.25 * (wanted - position) - 7 * speed
        rows.append((u, round(position, 2)))
        for _ in range(4):
            speed += (u + push - speed - np.tanh(100 * speed)) / 100 / 4
            position += speed / 4
    return Record(*np.array(rows).T, 1.0)


@pytest.mark.parametrize("seed", range(3))
def test_a_wandering_load_stays_out_of_the_model(seed):
    model, fresh = plantfit.fit(slide(seed, 0.02)), slide(9, 0)
    assert (model.evidence.details["structure"], model.states) == ("mechanical", 2)
    assert {split.on for split in splits(model.tree)} == {(0, 1, 0)}
    speed_errors = np.diff((model.simulate(fresh.u, fresh.y[:50]) - fresh.y)[::50])
    assert np.sqrt(np.mean(speed_errors**2)) < 0.06 * np.diff(fresh.y[::50]).std()


def test_a_slide_is_seen_only_in_a_log_with_enough_outputs():
    record = slide(0, 0.02)
    assert mass_in(posed(record)).slides
    sparse = replace(record, y=np.where(np.arange(8000) % 200, np.nan, record.y))
    assert not mass_in(posed(sparse)).slides


def motor(seed, wander, lag=30, dead=0.3, dry=0.2, lopsided=0.1, drag=0.2, delay=2):
    """A geared motor's angle in open loop. `lag` is its time constant, in samples."""
    random = np.random.default_rng(seed)
    u = np.repeat(random.uniform(-1.7, 1.7, 100), 80)
    load = signal.lfilter([1], [1, -0.999], random.normal(size=len(u)))
    force = np.pad(u - np.clip(u, -dead, dead), (delay, 0))[: len(u)]
    y, position, speed = [], 0.0, 0.0
    for push in (force + wander * (load - load.mean()) / load.std()).tolist():
        y.append(round(position, 2))
        for _ in range(4):
            side = max(-1, min(100 * speed, 1))
            friction = dry * side + speed * (1 + lopsided * side + drag * abs(speed))
            before, speed = speed, speed + (push - friction) / lag / 4
            position += (before + speed) / 8
    return Record(u, y, 1.0)


@cache
def fitted_motor(seed):
    return plantfit.fit(motor(seed, 0.03))


def drift(model, record):
    """The free run's error, as a share of the distance travelled."""
    errors = model.simulate(record.u, record.y[:50]) - record.y
    return np.abs(errors).max() / np.abs(np.diff(record.y)).sum()


@pytest.mark.parametrize("seed", range(8))
def test_the_balance_recovers_any_motor(seed):
    random = np.random.default_rng([seed, 1])
    lag, delay = random.uniform(20, 80), int(random.integers(12))
    dead, dry = random.uniform(0.2, 0.5) * (seed % 2), random.uniform(0.1, 0.3)
    lopsided, drag = random.uniform(-0.2, 0.2), random.uniform(0, 0.3)
    record = motor(seed, 0.002, lag, dead, dry, lopsided, drag, delay)
    units, found = posed(record).units, plain_forces(posed(record).cut(2000), 0)
    gain = found.gain / units.u_spread[0]
    assert found.lag == delay
    assert gain * units.y_spread[0] == pytest.approx(1 / lag, rel=0.03)
    assert found.dead * units.u_spread[0] == pytest.approx(dead, abs=0.02)
    assert -found.dry / gain == pytest.approx(dry, abs=0.03)
    assert -found.lopsided * lag == pytest.approx(lopsided, abs=0.03)
    assert -found.bend / units.y_spread[0] * lag == pytest.approx(drag, abs=0.06)


@pytest.mark.parametrize("seed", range(4))
def test_a_loaded_motor_keeps_its_physical_form(seed):
    model = fitted_motor(seed)
    assert (model.evidence.details["structure"], model.states) == ("mechanical", 2)
    assert model.input_lag == 2
    edges = {round(split.threshold, 6) for split in splits(model.tree) if split.on[-1]}
    assert sorted(edges) == pytest.approx([-0.3, 0.3], abs=0.06)
    assert drift(model, motor(9, 0)) < 0.01


@pytest.mark.parametrize("seed", range(4))
def test_friction_keeps_rising_above_the_logs_top_speed(seed):
    model = fitted_motor(seed)
    for speed in 1.5 * model.state_range[1]:
        slope = linearise(model, np.array([0, speed]), 0.0)[1][1, 1]
        assert -30 * slope == pytest.approx(1 + 0.1 * np.sign(speed) + 0.4 * abs(speed), rel=0.3)


def test_units_and_a_reversed_encoder_do_not_matter():
    record, fresh = (
        Record(24 * each.u, 5 - 1e3 * each.y, 0.002) for each in (motor(0, 0.03), motor(9, 0))
    )
    wanted = drift(fitted_motor(0), motor(9, 0))
    assert drift(plantfit.fit(record), fresh) == pytest.approx(wanted, rel=0.01)


def test_two_logs_and_a_gap():
    one, other = motor(0, 0.03), motor(1, 0.03)
    other = replace(other, y=np.where(np.arange(len(other)) % 3000 < 200, np.nan, other.y))
    assert drift(plantfit.fit([one, other]), motor(9, 0)) < 0.01


def test_the_size_and_the_tick_stay_within_their_bounds():
    record, budget = motor(0, 0.03), 0.9 * model_seconds(fitted_motor(0))
    assert 1 < len(plantfit.fit(record, max_regions=9).regions) <= 9
    assert model_seconds(plantfit.fit(record, tick_budget=budget)) <= budget


@pytest.mark.parametrize("seed", range(6))
def test_a_linear_motor_under_a_load_stays_linear_and_gains_no_modes(seed):
    linear = {"dead": 0, "dry": 0, "lopsided": 0, "drag": 0}
    model = plantfit.fit(motor(seed, 0.03, **linear))
    assert len(model.regions) == 1
    # Besides the motor's own two poles, one at zero may stand for a fraction of delay.
    assert sorted(abs(model.poles()))[-2:] == pytest.approx([np.exp(-1 / 30), 1], abs=0.001)
    assert np.sum(abs(model.poles()) > 0.5) == 2
    assert drift(model, motor(9, 0, **linear)) < 0.02


@pytest.mark.parametrize("seed", range(4))
def test_a_short_log_of_a_slow_heater_is_not_taken_for_a_mass(seed):
    random = np.random.default_rng(seed)
    u = np.repeat(random.uniform(0, 1, 30), 60)
    y = signal.lfilter([0, 1 / 600 / 40], np.poly([1 - 1 / 600, 1 - 1 / 40]), u**2 - 1 / 3)
    assert mass_in(posed(Record(u, y + random.normal(0, y.std() / 200, len(y)), 1.0))) == NO_MASS


def test_the_kernel_runs_a_loaded_motors_model():
    model, fresh = fitted_motor(0), motor(9, 0)
    run = plantfit.compile_table(model).simulate(fresh.u, fresh.y[:50])
    assert run == pytest.approx(model.simulate(fresh.u, fresh.y[:50]), abs=1e-3 * np.ptp(fresh.y))
