import json

import control
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import signal

import plantfit
from plantfit.errors import DataError, PlantfitError
from plantfit.models.building import mass_spring_damper
from plantfit.models.files import from_dict, to_dict
from plantfit.models.tree import Split

U = np.random.default_rng(0).normal(size=80)
SIZES = st.floats(0.2, 5)


def three_regions():
    low, high = plantfit.Region([[-0.1]], [0.5], [0]), plantfit.Region([[-0.3]], [1], [0.1], 0.2)
    tree = Split((1.0, 0.0), 0.5, 0.2, low, Split((0.0, 1.0), 0.0, 0.0, high, low))
    return plantfit.Model(0.01, tree, [1], input_lag=2, state_limits=[[-np.inf, 2]])


@given(
    st.lists(st.floats(-0.9, 0.9), max_size=12),
    st.lists(st.floats(0.1, 2), min_size=1, max_size=12),
    st.integers(0, 5),
)
def test_a_difference_equation_runs_as_lfilter_does(poles, taps, delay):
    a, b = np.atleast_1d(np.poly(poles)), [0] * delay + taps
    model, expected = plantfit.from_discrete(b, a, 0.1), signal.lfilter(b, a, U)
    assert model.delay == delay
    assert model.simulate(U) == pytest.approx(expected, abs=1e-7 * np.abs(expected).max())


@given(SIZES, st.floats(0, 8), SIZES)
def test_mass_damping_and_stiffness_there_and_back(m, c, k):
    model = mass_spring_damper(m, c, k, 0.1)
    b, a, _ = signal.cont2discrete(([1], [m, c, k]), 0.1)
    assert (model.a, model.b) == (pytest.approx(a), pytest.approx(b[0], abs=1e-12))
    assert [model.physical()[name].value for name in "mck"] == pytest.approx([m, c, k], abs=1e-6)


@pytest.mark.parametrize(("c", "ratio"), [(0, 0), (1, 0.5), (2, 1), (5, 2.5)])
def test_every_kind_of_damping(c, ratio):
    found = mass_spring_damper(1, c, 1, 0.5).physical()
    assert found["natural_frequency"].value == pytest.approx(1)
    assert found["damping_ratio"].value == pytest.approx(ratio, abs=1e-7)


def test_a_process_plant():
    model = plantfit.from_continuous([2], np.polymul([120, 1], [5, 1]), "10ms", dead_time=3)
    found = {name: quantity.value for name, quantity in model.physical().items()}
    names = "gain", "time_constant", "time_constant_2", "dead_time"
    assert [found[name] for name in names] == pytest.approx([2, 120, 5, 3], rel=1e-9)


def test_an_integrator_is_exact():
    model = plantfit.from_continuous([-1], [0.05, 1, 0], 0.01)
    assert (model.poles()[0], model.gain()) == (1, -np.inf)
    assert plantfit.from_discrete(model.b, model.a, 0.01).poles()[0] == 1


def test_conversions_keep_the_delay():
    model = plantfit.from_discrete([0, 0, 0, 0.2, 0.1], [1, -1.2, 0.5], 0.5)
    assert signal.dlsim(model.to_scipy(), U)[1][:, 0] == pytest.approx(model.simulate(U))
    outputs = control.forced_response(model.to_control(), inputs=U).outputs
    assert outputs == pytest.approx(model.simulate(U))
    hertz, expected = signal.freqz(model.b, model.a, 16, fs=2)
    assert model.frequency_response(hertz) == pytest.approx(expected)
    assert "y(k) - 1.2 y(k-1) + 0.5 y(k-2) = 0.2 u(k-3) + 0.1 u(k-4)\n" in str(model)


def test_a_polytopic_model_has_no_gain():
    with pytest.raises(PlantfitError, match="3 regions"):
        three_regions().gain()


def test_a_tree_survives_its_file():
    three_regions().save("model.json")
    loaded = plantfit.load("model.json")
    assert to_dict(loaded) == to_dict(three_regions())
    assert loaded.simulate(U).tolist() == three_regions().simulate(U).tolist()


def test_the_first_version_opens():
    text = """{"format": "plantfit model", "version": 1, "period_s": 0.01, "C": [1], "input_lag": 6,
        "tree": {"kind": "region", "A": [[-0.1]], "B": [0.5], "b": [2.2]}}"""
    model = from_dict(json.loads(text))
    assert (model.gain(), model.delay, model.offset) == pytest.approx((5, 7, 2.2))


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        ({"version": 3}, "Upgrade"),
        ({"format": "plantfit controller"}, "controller file"),
        ({"C": [1, 0]}, "`on` must hold 3"),
        ({"period_s": -1}, "period_s"),
        ({"d": float("nan")}, "`d`"),
        ({"tree": {"kind": "region"}}, "`A`"),
    ],
)
def test_a_damaged_model_names_the_entry(change, cause):
    with pytest.raises(DataError, match=cause):
        from_dict(to_dict(three_regions()) | change)
