import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import plantfit
from hand_models import two_heaters
from plantfit.errors import TableError
from plantfit.models.tree import Split


def worst_share(model, u, y0=None):
    exact = model.simulate(u, y0)
    return np.abs(plantfit.compile_table(model).simulate(u, y0) - exact).max() / np.ptp(exact)


@settings(max_examples=20)
@given(st.integers(0, 10_000))
def test_random_linear_plants_keep_their_response(seed):
    random = np.random.default_rng(seed)
    poles = -(10 ** random.uniform(-1, 1.5, random.integers(1, 5)))
    denominator = np.poly([*poles, 0] if seed % 4 == 0 else poles)
    gain = 10 ** random.uniform(-5, 5)
    model = plantfit.from_continuous([gain], denominator, 0.01, dead_time=random.uniform(0, 0.3))
    assert worst_share(model, np.repeat(random.uniform(-1, 1, 10), 150)) < 1e-3


@pytest.mark.parametrize("bent", [False, True])
def test_several_channels(bent):
    model, u = two_heaters(bent), np.repeat(np.random.default_rng(0).uniform(0, 100, (9, 3)), 90, 0)
    assert worst_share(model, u) < 1e-4
    assert worst_share(model, u[200:], model.simulate(u)[200:205]) < 1e-4


@pytest.mark.parametrize("lag", [0, 40])
def test_an_unstable_model_compiles(lag):
    model = plantfit.from_continuous([1], [1, 0.3, -4], 0.1, dead_time=lag / 10)
    assert worst_share(model, np.sin(np.arange(20 + lag))) < 1e-3


def test_32_states_of_8_by_8_fit_a_table():
    random = np.random.default_rng(0)
    A = random.normal(0, 0.01, (32, 32)) - 0.1 * np.eye(32)
    region = plantfit.Region(A, random.normal(size=(32, 8)), np.zeros(32))
    model = plantfit.Model(0.01, region, random.normal(size=(8, 32)), input_lag=range(8))
    assert worst_share(model, np.repeat(random.uniform(-1, 1, (10, 8)), 30, axis=0)) < 1e-4


def test_rounding_keeps_three_slow_lags_stable_and_their_gain():
    denominator = np.polymul(np.polymul([120, 1], [20, 1]), [5, 1])
    table = plantfit.compile_table(plantfit.from_continuous([2.5], denominator, "10ms"))
    y = table.simulate(np.ones(150_000))
    assert y[-1] == pytest.approx(2.5, rel=1e-4)
    assert y.max() < 2.5001


def test_64_blended_regions_of_8_dense_states_fit_a_table():
    random = np.random.default_rng(0)

    def grow(depth):
        if depth == 0:
            A = random.normal(0, 0.01, (8, 8)) - 0.1 * np.eye(8)
            return plantfit.Region(A, random.normal(0.1, 0.02, 8), random.normal(0, 0.01, 8))
        on = tuple(random.normal(size=9))
        return Split(on, random.normal(0, 0.3), 0.5, grow(depth - 1), grow(depth - 1))

    model = plantfit.Model(
        0.01, grow(6), random.normal(size=8), state_range=np.tile([-2, 2], (8, 1))
    )
    assert len(model.regions) == 64
    assert worst_share(model, np.repeat(random.uniform(-1, 1, 20), 25)) < 1e-3


def test_the_kernel_follows_a_real_heaters_model(data):
    record = plantfit.read(data / "logs" / "tclab_step.csv", time=1, input=2, output=3)
    model = plantfit.fit(record)
    assert worst_share(model, record.u) < 1e-3
    assert worst_share(model, record.u, record.y[:50]) < 1e-3


def test_a_saved_table_runs_as_it_did_and_refuses_inputs_past_its_range(tmp_path):
    table = plantfit.compile_table(plantfit.from_discrete([0, 0.5], [1, -0.9], 1))
    table.save(tmp_path / "p.table")
    loaded = plantfit.compile_table(tmp_path / "p.table")
    assert loaded == table
    assert loaded.simulate(np.ones(300))[-1] == pytest.approx(5, rel=1e-4)
    with pytest.raises(TableError, match="inputs from"):
        loaded.simulate([1e6])
