from dataclasses import replace
from functools import cache

import numpy as np
import pytest
from scipy import signal

import plantfit
from arm_data import PERIOD, counted, exact, free_run_error
from plantfit.blocks.cost import model_seconds
from plantfit.emulator.plant import Plant
from plantfit.emulator.plants import arm, geared_motor
from plantfit.identify.methods.polytopic.balance import NO_MASS, mass_in
from plantfit.identify.problem import Problem
from plantfit.models.equilibria import linearise
from plantfit.models.tree import splits
from plantfit.records.record import Record


def resonance(u):
    return signal.lfilter([0, 0.1, 0.08], [1, -1.5, 0.68], u)


def duffing(u):
    def derivative(x, u):
        return x[1], 0.4 * u - 0.3 * x[1] - x[0] - 0.3 * x[0] ** 3

    return Plant(derivative, (0, 0), step=0.15).respond(u, 0.3)


PLANTS = {
    "dead zone": lambda u: resonance(u - np.clip(u, -0.5, 0.3)),
    "saturation": lambda u: 22 + signal.lfilter([0, 0, 0, 0.5], [1, -0.9], np.clip(u, -0.6, 0.8)),
    "wiener": lambda u: np.tanh(resonance(u) + 0.3),
    "sandwich": lambda u: signal.lfilter([0, 0.4], [1, -0.6], np.minimum(resonance(u), 0.3)),
    "duffing": duffing,
    "bilinear": lambda u: Plant(lambda x, u: (u - x[0] - 0.4 * u * x[0],), (0,), step=0.1).respond(
        u + 1, 0.1
    ),
    "speed with friction": lambda u: arm().states(0.1 * u, 0.002)[:, 1],
}


def experiment(plant, seed, noise=0.0, size=1.0):
    random = np.random.default_rng(seed)
    u = signal.lfilter(*signal.butter(2, 0.15), random.normal(size=3000))
    u *= size / u.std()
    y = plant(u)
    return Record(u, y + random.normal(0, noise * y.std(), len(y)), 1.0)


@cache
def fitted(name):
    record = counted(exact()) if name == "arm" else experiment(PLANTS[name], 1, noise=0.005)
    linear = plantfit.fit(record, "linear")
    return record, linear, plantfit.fit(record)


@pytest.mark.parametrize("name", PLANTS)
def test_a_nonlinear_plant_is_learnt(name):
    _, linear, model = fitted(name)
    fresh = experiment(PLANTS[name], 2, size=0.9)
    assert free_run_error(model, fresh) < free_run_error(linear, fresh) / 10
    assert model.evidence.fit_percent > 97


@pytest.mark.parametrize("name", PLANTS)
def test_a_model_stays_bounded_far_outside_its_data(name):
    record, _, model = fitted(name)
    assert np.abs(model.simulate(30 * record.u) - record.y.mean()).max() < 100 * np.ptp(record.y)


def test_limits_leave_room_for_a_rougher_input_than_the_datas():
    record, _, model = fitted("sandwich")
    rough = np.random.default_rng(1).permutation(record.u)
    assert np.array_equal(model.simulate(rough), replace(model, state_limits=None).simulate(rough))


def test_a_plant_that_no_linear_model_resembles():
    record = experiment(lambda u: resonance(np.abs(u)), 1, noise=0.01)
    assert plantfit.fit(record).evidence.fit_percent > 95


def test_a_smooth_curve_carries_on_past_the_data():
    larger = experiment(duffing, 2, size=1.4)
    assert free_run_error(fitted("duffing")[2], larger) < 0.02 * larger.y.std()


@pytest.mark.parametrize("seed", range(4))
@pytest.mark.parametrize("drift", [0, 0.02])
def test_a_linear_plant_stays_linear(seed, drift):
    record = experiment(resonance, seed, noise=0.05)
    wander = signal.lfilter([drift], [1, -0.995], np.random.default_rng(99).normal(size=3000))
    record = replace(record, y=record.y + wander)
    assert plantfit.fit(record).linear


def test_the_arm_beats_the_linear_model_and_the_papers():
    record, linear, model = fitted("arm")
    error = free_run_error(model, exact(seed=2))
    assert error < free_run_error(linear, exact(seed=2)) / 20
    for method in ("segregate-ls", "segregate-ekf"):
        assert error < free_run_error(plantfit.fit(record, method), exact(seed=2)) / 2


def test_the_arm_has_its_physical_form():
    model = fitted("arm")[2]
    assert (model.C.tolist(), model.D, model.input_lag) == ([1, 0], 0, 0)
    assert not any(region.A[:, 0].any() for region in model.regions)
    assert {split.on for split in splits(model.tree)} == {(0, 1, 0)}
    for speed in (0, -0.05, 0.05, 0.2, -1, 5):
        change, slopes = linearise(model, np.array([0, speed]), 0.0)
        wanted = arm().derivative((0, speed), 0)[1]
        assert 594.2797 * change[1] / slopes[1, 2] == pytest.approx(wanted, abs=1.5)


def test_a_dead_zone_and_a_delay_before_an_integrator():
    u = np.repeat(np.random.default_rng(0).uniform(-8, 8, 100), 40)
    y = geared_motor().respond(np.append(np.zeros(6), u[:-6]), 5 * PERIOD)
    model = plantfit.fit(Record(u, np.round(y, 3), 5 * PERIOD, info={"motion": "position"}))
    assert (model.states, model.input_lag) == (3, 6)  # The third is the winding's current.
    assert model.evidence.rmse < 0.0005  # Half a count.
    assert sorted(s.threshold for s in splits(model.tree)) == pytest.approx([-1.2, 1.2], abs=0.02)


def test_a_slow_actuator_gets_a_state():
    def derivative(x, u):
        return 0.02 * x[1], 0.02 * (x[2] - x[1]), 0.1 * (u - min(max(u, -1.2), 1.2) - x[2])

    u = np.repeat(np.random.default_rng(0).uniform(-8, 8, 100), 40)
    y = Plant(derivative, (0, 0, 0), step=1).respond(u, 1)
    model = plantfit.fit(Record(u, np.round(y, 3), 1, info={"motion": "position"}))
    assert (model.evidence.details["structure"], model.states) == ("mechanical", 3)
    assert model.evidence.rmse < 0.005


@pytest.mark.parametrize("seed", [8, 9, 17])
def test_the_motors_dead_zone_is_not_taken_for_friction(seed):
    model = plantfit.fit(plantfit.record(f"emulator:motor?seed={seed}", seed=seed))
    assert {split.on[-1] for split in splits(model.tree)} == {1}
    assert model.evidence.rmse < 0.005


def test_a_dead_zone_and_friction_are_told_apart():
    def derivative(x, u):
        drive = u - min(max(u, -0.3), 0.3)
        return 0.05 * x[1], 0.05 * (drive - x[1] - 0.2 * np.tanh(30 * x[1]))

    def run(seed):
        u = signal.lfilter(*signal.butter(3, 0.03), np.random.default_rng(seed).normal(0, 6, 4000))
        return Record(u, np.round(Plant(derivative, (0, 0), step=0.5).respond(u, 1), 3), 1.0)

    model, fresh = plantfit.fit(run(1)), run(2)
    assert {split.on for split in splits(model.tree)} == {(0, 1, 0), (0, 0, 1)}
    assert free_run_error(model, fresh) < 0.02 * fresh.y.std()


def test_a_position_that_is_read_every_third_sample():
    record = counted(exact())
    sparse = replace(record, y=np.where(np.arange(len(record)) % 3, np.nan, record.y))
    model = plantfit.fit(sparse)
    assert free_run_error(model, exact(seed=2)) < 0.02


def test_other_plants_are_not_taken_for_a_mass():
    for plant in PLANTS.values():
        record = experiment(plant, 1, noise=0.005)
        assert mass_in(Problem([record], range(1, 9), range(9))) == NO_MASS


def test_a_direct_term_is_found_beside_a_dead_zone():
    record = experiment(lambda u: PLANTS["dead zone"](u) + 0.02 * u, 1, noise=0.002)
    model = plantfit.fit(record)
    assert pytest.approx(0.02, rel=0.1) == model.D


def test_a_search_that_first_finds_a_wild_model_tries_again():
    record = experiment(lambda u: duffing(u) + 0.02 * u, 1, noise=0.002)
    assert plantfit.fit(record).evidence.fit_percent > 99


def test_an_arm_that_turns_one_way_keeps_its_physical_form():
    u = 0.3 + 0.3 * exact().u[:5000]
    model = plantfit.fit(counted(Record(u, arm().respond(u, PERIOD), PERIOD)))
    assert model.evidence.details["structure"] == "mechanical"
    assert model.evidence.rmse < 0.01


def test_a_linear_plant_with_an_integrator_and_a_zero_stays_linear():
    def plant(u):
        return signal.lfilter([0, -0.02, 0.021], np.poly([1, 0.95, 0.9]), u)

    record = experiment(plant, 1, noise=0.001)
    assert plantfit.fit(record).linear


def test_it_is_deterministic_and_shows_progress():
    record, _, model = fitted("dead zone")
    said = []
    again = plantfit.fit(record, progress=said.append)
    assert np.array_equal(again.simulate(record.u), model.simulate(record.u))
    assert any("held-out error" in line for line in said)


@pytest.mark.parametrize("name", ["arm", "duffing"])
@pytest.mark.parametrize("most", [3, 6])
def test_max_regions_bounds_the_size(name, most):
    record = fitted(name)[0]
    assert 1 < len(plantfit.fit(record, max_regions=most).regions) <= most


def test_a_tick_budget_bounds_the_time():
    record, _, model = fitted("duffing")
    budget = 0.85 * model_seconds(model)
    smaller = plantfit.fit(record, tick_budget=budget)
    assert not smaller.linear and model_seconds(smaller) <= budget
    assert plantfit.fit(record, tick_budget=1e-7).linear


def test_several_records_with_gaps():
    plant = PLANTS["dead zone"]
    one, other = experiment(plant, 3, noise=0.005), experiment(plant, 4, noise=0.005)
    index = np.arange(len(one))
    one = replace(one, u=np.where(index % 700 < 5, np.nan, one.u))
    other = replace(other, y=np.where(index % 300 < 60, np.nan, other.y))
    assert free_run_error(plantfit.fit([one, other]), experiment(plant, 2)) < 0.003


def test_the_kernel_runs_a_grown_model():
    record, _, model = fitted("duffing")
    u, y0 = record.u[:500], record.y[:50]
    run = plantfit.compile_table(model).simulate(u, y0)
    assert run == pytest.approx(model.simulate(u, y0), abs=1e-3)


def test_a_model_knows_its_sensors_resolution():
    u = np.repeat(np.random.default_rng(0).uniform(-8, 8, 100), 40)
    y = 0.002 * np.floor(geared_motor().respond(u, 5 * PERIOD) / 0.002)
    assert plantfit.fit(Record(u, y, 5 * PERIOD)).resolution == pytest.approx(0.002)
