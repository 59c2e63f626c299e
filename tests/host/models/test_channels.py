"""Models of several inputs and outputs, and predictions."""

from dataclasses import replace

import control
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import signal

import plantfit
from hand_models import two_heaters
from plantfit import Model, PlantfitError, Record, Region
from plantfit.models.equilibria import equilibrium
from plantfit.models.evidence import Evidence
from plantfit.models.files import from_dict, to_dict
from plantfit.models.simulation import simulate
from plantfit.models.uncertainty import Uncertainty

sizes = st.tuples(st.integers(1, 32), st.integers(1, 8), st.integers(1, 8), st.integers(0, 999))


def random_model(n, m, p, seed, radius=0.9, offsets=0):
    random = np.random.default_rng(seed)
    step = random.normal(size=(n, n))
    step *= radius / np.abs(np.linalg.eigvals(step)).max()
    region = Region(step - np.eye(n), random.normal(size=(n, m)), offsets * random.normal(size=n))
    C, D, d = (random.normal(size=shape) for shape in ((p, n), (p, m), p))
    return Model(0.1, region, C, D, offsets * d, random.integers(0, 4, m)), random


@settings(max_examples=15)
@given(sizes)
def test_scipy_and_python_control_agree(size):
    _, m, p, _ = size
    model, random = random_model(*size)
    u = random.normal(size=(60, m))
    y = model.simulate(u)
    assert y.shape == ((60,) if p == 1 else (60, p))
    assert signal.dlsim(model.to_scipy(), u)[1] == pytest.approx(y.reshape(60, p), abs=1e-6)
    system = model.to_control()
    assert control.dcgain(system) == pytest.approx(model.gain(), rel=1e-6)
    assert system(np.exp(0.2j * np.pi)) == pytest.approx(model.frequency_response(1), rel=1e-6)


@settings(max_examples=15)
@given(sizes)
def test_the_first_outputs_set_the_state(size):
    model, random = random_model(*size, offsets=5)
    u = random.normal(size=(400, size[1]))
    y = model.simulate(u)[100:]
    assert model.simulate(u[100:], y[:150])[10:] == pytest.approx(y[10:], abs=1e-4)


def test_a_long_run_is_the_same_as_short_ones():
    model, random = random_model(5, 3, 2, 0, offsets=1)
    u = random.normal(size=(20_011, 3))
    assert model.simulate(u)[:15_000] == pytest.approx(model.simulate(u[:15_000]))


def test_gains_zeros_and_pairs():
    region = Region(np.diag([0, -0.1, -0.5]), [[1, 0], [0, 1], [0, 1]], [0, 0, 0])
    model = Model(1.0, region, [[1, 0, 0], [0, 1, 1]], input=["a", "b"])
    assert model.gain() == pytest.approx(np.array([[np.inf, 0], [0, 12]]))
    assert model.zeros() == pytest.approx([0.7])
    assert model.channel("b", 1).gain() == pytest.approx(12)
    assert "integrates" in str(model)
    with pytest.raises(PlantfitError, match=r"2 inputs and 2 outputs.*model.channel"):
        model.physical()


def test_a_steady_state_leaves_free_what_is_nan():
    found = equilibrium(two_heaters(True), input=[np.nan, np.nan, 30], output=[60, 50])
    assert found.exact and found.input[2] == 30
    assert two_heaters(True).simulate(np.tile(found.input, (2000, 1)))[-1] == pytest.approx(
        [60, 50]
    )


@pytest.mark.parametrize("horizon", [1, 2, 7])
def test_predictions_follow_their_definition(horizon):
    model, random = random_model(3, 2, 2, 1, offsets=1)
    model = replace(model, input_lag=0, predictor=random.normal(0, 0.05, (3, 2)))
    u, y = random.normal(size=(2, 200, 2))
    y[150, 1], x, observed = np.nan, np.zeros(3), []
    for inputs, outputs in zip(u, y, strict=True):
        observed.append(x)
        point = np.r_[x, inputs, 1]
        error = np.nan_to_num(outputs - model.reading @ point)
        x = x + model.regions[0].rows @ point + model.predictor @ error
    firsts = range(140, 200 - horizon + 1)
    wanted = [simulate(model, u[k : k + horizon], state=observed[k])[-1] for k in firsts]
    assert model.predict(u, y, horizon)[139 + horizon :] == pytest.approx(
        np.array(wanted), abs=1e-4
    )


@pytest.mark.parametrize("seed", range(5))
def test_an_unstable_model_gets_a_gain_that_holds_it(seed):
    model, _ = random_model(4, 2, 2, seed, radius=1.2)
    noise = np.random.default_rng(seed).normal(0, 1e-3, (2000, 2))
    assert np.abs(model.predict(np.zeros((2000, 2)), noise, 3)[100:]).max() < 0.1


@pytest.mark.parametrize("several", [False, True])
def test_every_field_survives_the_file(several):
    model = two_heaters(True) if several else two_heaters(True).channel()
    p, m = len(model.outputs), len(model.inputs)
    scores = Evidence("auto", 90, [0.1] * p, [0.01] * p, horizon=5, closed_loop=True)
    model = replace(
        model,
        evidence=replace(scores, short_term_fit_percent=80),
        predictor=np.ones((2, p)),
        input_limits=(0, 100),
        output_limits=(-np.inf, 120),
        resolution=0.25,
        uncertainty=Uncertainty([1, 100], np.multiply.outer([[1, 100]], np.ones((p, m)))),
    )
    model.save("model.json")
    loaded = plantfit.load("model.json")
    assert to_dict(loaded) == to_dict(model) and to_dict(model)["version"] == 1 + several
    assert (loaded.evidence, loaded.input, loaded.lags) == (model.evidence, model.input, model.lags)
    assert (loaded.input_limits, loaded.output_limits) == (model.input_limits, model.output_limits)
    assert loaded.uncertainty.at(10) == pytest.approx(np.full((1, p, m), 10))


def test_version_one_keeps_typed_fields_among_its_details():
    content = to_dict(plantfit.from_discrete([0, 1], [1, -0.5], 1))
    content["evidence"] = {"details": {"input_limits": [0, 9], "resolution": 0.5, "own": 1}}
    model = from_dict(content)
    assert (model.input_limits, model.resolution, model.evidence.details) == (
        (0, 9),
        0.5,
        {"own": 1},
    )


def test_arx_coefficients_come_from_the_matrices():
    random = np.random.default_rng(0)
    u = random.normal(size=4000)
    b, a = np.r_[0, random.normal(size=20)], np.poly(0.8 * np.exp(1j * np.linspace(-3, 3, 20)))
    a = a.real
    model = plantfit.fit(Record(u, signal.lfilter(b, a, u) + 3, 1), "arx", na=20, nb=20)
    assert (model.a, model.b) == (pytest.approx(a, abs=1e-7), pytest.approx(b, abs=1e-7))
    assert model.offset == pytest.approx(3 * a.sum())
    assert replace(model, C=2 * model.C).b == pytest.approx(2 * model.b)


@pytest.mark.parametrize(
    "build",
    [
        lambda: Region([[1, 2]], [1], [0]),
        lambda: Model(1, Region([[-0.1]], [1], [0]), [1, 0]),
        lambda: Model(1, Region([[-0.1]], [[1, 2]], [0]), [1], input_lag=(1, 2, 3)),
        lambda: Model(1, Region([[-0.1]], [[1, 2]], [0]), [1], input="drive"),
        lambda: Record(np.zeros((5, 2)), np.zeros(4), 1),
        lambda: two_heaters().simulate(np.zeros((5, 2))),
        lambda: two_heaters().predict(np.zeros((5, 3)), np.zeros((5, 2)), 0),
    ],
)
def test_wrong_shapes_are_refused(build):
    with pytest.raises(PlantfitError):
        build()
