"""What is said of a finished model, and how uncertain it is held to be."""

from dataclasses import replace

import numpy as np
import pytest
from scipy import signal

import plantfit
from plantfit import Model, Record, Region
from plantfit.errors import FitError
from plantfit.identify.mislabelled import lost_sign, swapped
from plantfit.identify.verdict import judged
from plantfit.models.evidence import Evidence
from plantfit.models.tree import Split

P = plantfit.from_discrete([0, 0.5], [1, -0.9], 0.01)
HEATERS = Model(
    1.0, Region([[-0.05, 0.01], [0.01, -0.04]], np.eye(2) / 20, [0, 0]), np.eye(2), input_lag=(0, 3)
)


def binary(random, samples=2000, hold=10):
    return np.repeat(random.choice([-1.0, 1.0], samples), hold)[:samples]


def codes(model):
    return {finding.code for finding in model.evidence.findings}


def held_by_feedback(random, pole=1.05, gain=0.6, samples=2000):
    dither, noise = binary(random, samples, 3), random.normal(0, 0.02, samples)
    u, y, state = np.zeros(samples), np.zeros(samples), 0.0
    for k in range(samples):
        y[k] = state + noise[k]
        u[k] = dither[k] - gain * y[k]
        state = pole * state + 0.5 * u[k]
    return Record(u, y, 0.01, extras={"dither": dither})


@pytest.mark.parametrize("seed", range(3))
def test_an_output_that_warms_up_by_itself_is_poor(seed):
    random = np.random.default_rng(seed)
    y = 25 - 5 * np.exp(-np.arange(2000) / 500) + random.normal(0, 0.02, 2000)
    model = plantfit.fit(Record(binary(random, hold=20), y, 0.01))
    assert model.evidence.poor and model.evidence.fit_percent < 20
    assert "moves by itself" in model.evidence.findings[-1].message


def test_swapped_columns_are_named():
    random = np.random.default_rng(0)
    u = binary(random)
    try:
        said = str(plantfit.fit(Record(P.simulate(u) + random.normal(0, 0.05, 2000), u, 0.01)))
    except FitError as error:
        said = str(error)
    assert "swapped" in said


@pytest.mark.parametrize("seed", range(20))
def test_only_swapped_columns_look_swapped(seed):
    random = np.random.default_rng(seed)
    u = binary(random, hold=random.integers(1, 30)) if seed % 2 else random.normal(size=2000)
    lag = [0] * random.integers(1, 30) + [1], [1, -random.uniform(0.6, 0.98)]
    y = signal.lfilter(*lag, u)
    y += random.normal(0, 0.02 * y.std(), 2000)
    loop = held_by_feedback(random, 0.9, 0.4)
    assert swapped(y, u)
    assert not swapped(u, y) and not swapped(loop.u, loop.y)


def test_noise_that_grows_with_the_drive_is_no_lost_sign():
    random = np.random.default_rng(0)
    u = np.repeat(np.maximum(random.uniform(-20, 100, 300), 0), 5)
    y = 20 + signal.lfilter([0, 0.005], [1, -0.99], u) + random.normal(0, u / 50)
    assert not lost_sign(u, y)
    assert lost_sign(u, np.cumsum(u * np.repeat(random.choice([-1, 1], 300), 5)))


def test_one_sine_is_too_little_excitation_and_only_that():
    u = np.round(5 * np.sin(np.arange(1500) / 33), 4)
    record = Record(u, P.simulate(u) + np.random.default_rng(0).normal(0, 0.02, 1500), 0.01)
    assert codes(judged(P, [record])) == {"excitation"}


def test_several_outputs_are_scored_one_by_one():
    random = np.random.default_rng(0)
    u = np.c_[binary(random, hold=40), binary(random, hold=40)]
    y = HEATERS.simulate(u) + random.normal(0, [0.01, 0.05], (2000, 2))
    found = plantfit.validate(HEATERS, Record(u, y, 1))
    assert found.rmse == pytest.approx((0.01, 0.05), rel=0.1)
    assert found.fit_percent == pytest.approx(np.mean(found.output_fits))
    assert not found.findings
    reordered = Record(u[:, ::-1], y, 1, ["u2", "u1"])
    assert plantfit.validate(HEATERS, reordered).rmse == found.rmse
    with pytest.raises(FitError, match="1 input and 2 outputs, but the model has 2 inputs"):
        plantfit.validate(HEATERS, Record(u[:, 0], y, 1))


def test_the_channel_at_fault_is_named():
    random = np.random.default_rng(0)
    u = np.repeat(binary(random, hold=40)[:, None], 2, axis=1)
    y = HEATERS.simulate(u) + random.normal(0, 0.01, (2000, 2))
    assert "u1 moves with the other inputs" in str(judged(HEATERS, [Record(u, y, 1)]))
    y[:, 1] = random.normal(size=2000).cumsum()
    scored = replace(HEATERS, evidence=Evidence("linear", 45, (0.01, 20), output_fits=(98, -8)))
    assert "-8% of held-out data for y2" in str(judged(scored, [Record(u, y, 1)]))


def test_an_input_that_never_moves_is_named_and_arx_asks_for_one_loop():
    u = np.c_[binary(np.random.default_rng(0)), np.full(2000, 3.0)]
    record = Record(u, P.simulate(u[:, 0]), 0.01)
    assert "u2 never changes" in str(plantfit.fit(record, "linear"))
    with pytest.raises(plantfit.PlantfitError, match="2 inputs and 1 output, but the method arx"):
        plantfit.fit(record, "arx")


def test_an_unstable_model_is_scored_by_its_predictions():
    record = held_by_feedback(np.random.default_rng(0))
    right, wrong = (
        plantfit.validate(plantfit.from_discrete([0, b], [1, -1.05], 0.01), record)
        for b in (0.5, 0.25)
    )
    assert right.horizon == 21 and right.fit_percent > 80 > 0 > wrong.fit_percent


@pytest.mark.parametrize("kind", ["open loop", "unstable", "two by two"])
def test_the_uncertainty_covers_the_true_error_without_much_to_spare(kind):
    random = np.random.default_rng(1)
    if kind == "unstable":
        true, record = plantfit.from_discrete([0, 0.5], [1, -1.05], 0.01), held_by_feedback(random)
    else:
        true = P if kind == "open loop" else HEATERS
        u = np.column_stack([binary(random, hold=3) for _ in true.inputs])
        y = true.simulate(u)
        record = Record(u, y + random.normal(0, 0.002, y.shape), true.period)
    region = true.regions[0]
    wrong = replace(true, tree=Region(region.A * 1.05, region.B * 0.8, region.b))
    hertz = np.geomspace(0.003, 0.1, 20) / true.period
    error = np.abs(true.frequency_response(hertz) - wrong.frequency_response(hertz))
    stated = judged(wrong, [record]).uncertainty.at(hertz).reshape(error.shape)
    assert np.mean(error < 2 * stated) > 0.95
    assert np.median(stated / error) < 1.5
    assert np.median(judged(true, [record]).uncertainty.at(hertz) / stated.max()) < 0.05


def test_the_uncertainty_is_large_where_the_input_had_no_power():
    random = np.random.default_rng(0)
    u = signal.sosfilt(signal.butter(8, 3, fs=100, output="sos"), random.normal(size=4000))
    record = Record(u, P.simulate(u) + random.normal(0, 0.02, 4000), 0.01)
    hertz = [1, 20]
    share = judged(P, [record]).uncertainty.at(hertz).ravel() / abs(P.frequency_response(hertz))
    assert share[0] < 0.01 and share[1] > 1


def test_the_uncertainty_follows_the_operating_point():
    random = np.random.default_rng(0)
    u = np.repeat([0.0, 2, 4, 6], 1000) + 0.3 * binary(random, 4000, 3)
    y = P.simulate(np.where(u > 5, 2 * u - 6, u)) + random.normal(0, 0.01, 4000)
    found = judged(replace(P, output_range=(0, 30)), [Record(u, y, 0.01)]).uncertainty
    low, high = (
        found.at(5, point).item() / abs(P.frequency_response(5)) for point in ([0, 0], [30, 6])
    )
    assert low < 0.4 and 0.7 < high < 1.3


def test_a_model_that_runs_away_on_its_own_data_is_poor_whatever_it_scored():
    u = binary(np.random.default_rng(0))
    record = Record(u, signal.lfilter([0, 0.1], [1, -0.9], u), 1)
    sound, growing = Region([[-0.1]], [0.1], [0]), Region([[0.2]], [0.1], [0])
    tree, evidence = Split((1.0, 0.0), 0.9, 0.0, sound, growing), Evidence("auto", 99.0, 0.01)
    model = Model(1, tree, [1], state_limits=[[-4, 4]], evidence=evidence)
    assert judged(model, [record]).evidence.poor
