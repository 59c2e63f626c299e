"""The kinds of log on which identification tools give a confident wrong model."""

import numpy as np
import pytest
from scipy import signal

import plantfit
from plantfit.errors import FitError


def binary(samples, hold=1, seed=0):
    return np.repeat(np.random.default_rng(seed).choice([-1.0, 1.0], samples), hold)[:samples]


def plant_p(u, delay=1):
    return signal.lfilter([0] * delay + [0.5], [1, -0.9], u)


def noise(samples, size, pole=0.0, seed=1):
    made = signal.lfilter([1], [1, -pole], np.random.default_rng(seed).standard_normal(samples))
    return made * size / made.std()


def sampled(numerator, denominator, period, u):
    b, a, _ = signal.cont2discrete((numerator, denominator), period)
    return signal.lfilter(b[0], a, u)


def in_a_loop(dither, disturbance, gain=0.4, pole=0.9):
    u, y, state = np.zeros(len(dither)), np.zeros(len(dither)), 0.0
    for k in range(len(u)):
        y[k] = state + disturbance[k]
        u[k] = dither[k] - gain * y[k]
        state = pole * state + 0.5 * u[k]
    return plantfit.Record(u, y, 0.01)


def codes(model):
    return {finding.code for finding in model.evidence.findings}


def written(path, **columns):
    np.savetxt(
        path, np.column_stack(list(columns.values())), delimiter=",", header=",".join(columns)
    )
    return plantfit.read(path)


def test_offset():
    u = binary(600) / 2 + 0.5
    y = plant_p(u) + 22
    model = plantfit.fit(plantfit.Record(u[100:], y[100:], 0.01))
    assert model.poles() == pytest.approx([0.9])
    assert model.gain() == pytest.approx(5)
    assert model.simulate(u[300:], y0=y[300:305]) == pytest.approx(y[300:])
    assert model.simulate(u) == pytest.approx(y)
    assert not codes(model)


@pytest.mark.parametrize(("delay", "samples"), [(0, 300), (7, 500), (340, 4000)])
def test_delay(delay, samples):
    u = binary(samples + 500)
    model = plantfit.fit(plantfit.Record(u[500:], plant_p(u, delay)[500:], 0.01))
    assert model.delay == delay
    assert model.poles() == pytest.approx([0.9])


@pytest.mark.parametrize(("start", "given"), [(0, 5), (0, 50), (100, 50)])
def test_a_delayed_simulation_starts_where_the_data_does(start, given):
    u = binary(300)
    u, y = u[start:], plant_p(u, 20)[start:]
    modelled = plantfit.from_discrete([0] * 20 + [0.5], [1, -0.9], 1).simulate(u, y[:given])
    known = 20 if start else 0
    assert modelled[known:] == pytest.approx(y[known:], abs=1e-6)


def test_long_dead_time_in_noise():
    u = binary(6000, 40)
    y = signal.lfilter([0] * 250 + [0.04], [1, -0.98], u) + noise(6000, 0.1)
    model = plantfit.fit(plantfit.Record(u, y, 1))
    assert model.delay == pytest.approx(250, abs=1)
    assert model.gain() == pytest.approx(2, rel=0.02)


def test_noise():
    u = 0.2 * binary(6000, 60)
    record = plantfit.Record(u, sampled([50], [120, 1], 1, u) + noise(6000, 0.3), 1)
    model = plantfit.fit(record)
    assert model.gain() == pytest.approx(50, rel=0.02)
    assert model.physical()["time_constant"].value == pytest.approx(120, rel=0.02)
    assert model.evidence.noise == pytest.approx(0.3, rel=0.05)
    assert not codes(model)
    plain = plantfit.fit(record, "arx", na=1, nb=1)
    assert plain.gain() < 45
    assert plain.evidence.fit_percent < 85
    assert "biased" in codes(plain)


def test_timing(tmp_path):
    u = binary(1000)
    time, y = (60_000 + 10 * np.arange(1000)) % 65_536, plant_p(u)
    y[700] = np.nan
    kept = np.r_[:300, 304:1000]
    model = plantfit.fit(written(tmp_path / "log.csv", time_ms=time[kept], u=u[kept], y=y[kept]))
    said = {finding.code: finding.message for finding in model.evidence.findings}
    assert "row 302 " in said["gap"]
    assert "row 552." in said["wrap"]
    assert "row 698." in said["missing"]
    assert model.period == 0.01
    assert model.poles() == pytest.approx([0.9])
    assert model.gain() == pytest.approx(5)


def test_jitter(tmp_path):
    steps = np.random.default_rng(2).integers(15, 28, 2000)
    u, y = binary(2000, 5), np.zeros(2000)
    for k in range(1999):
        y[k + 1] = 5 * u[k] + (y[k] - 5 * u[k]) * np.exp(-steps[k] / 200)
    model = plantfit.fit(written(tmp_path / "log.csv", millis=steps.cumsum() - steps, u=u, y=y))
    assert "jitter" in codes(model)
    assert model.period == pytest.approx(0.021, rel=0.02)
    assert model.gain() == pytest.approx(5, rel=0.01)
    assert model.physical()["time_constant"].value == pytest.approx(0.2, rel=0.02)


@pytest.mark.parametrize("method", ["auto", "arx"])
def test_feedback_without_dither(method):
    with pytest.raises(FitError, match=r"feedback.*dither"):
        plantfit.fit(in_a_loop(np.zeros(1000), noise(1000, 0.1)), method)


def test_integral_feedback_without_dither():
    y = signal.lfilter(np.poly([1, 0.9]), [1, -1.65, 0.7], noise(1000, 0.1))
    with pytest.raises(FitError, match="dither"):
        plantfit.fit(plantfit.Record(signal.lfilter([-0.5, 0.4], [1, -1], y), y, 0.01))


@pytest.mark.parametrize("pole", [0, 0.95])
def test_feedback_with_dither(pole):
    model = plantfit.fit(in_a_loop(0.3 * binary(5000, 3), noise(5000, 0.3, pole)))
    assert "feedback" in codes(model)
    assert model.delay == 1
    assert model.gain() == pytest.approx(5, rel=0.1)
    assert model.poles()[0] == pytest.approx(0.9, abs=0.01)
    assert not model.evidence.poor


def test_a_plant_that_only_feedback_holds():
    record = in_a_loop(binary(2000, 10), noise(2000, 0.02), gain=0.6, pole=1.05)
    model = plantfit.fit(record)
    assert model.poles() == pytest.approx([1.05], abs=0.001)
    assert model.evidence.horizon and model.evidence.fit_percent > 90 and not model.evidence.poor
    assert plantfit.fit(record, "arx", na=1, nb=1).poles() == pytest.approx([1.05], abs=0.002)


def test_a_reverse_acting_direct_term_is_no_feedback():
    u = noise(1000, 1, seed=5)
    y = signal.lfilter([-0.5, 0.1], [1, -0.8], u) + noise(1000, 0.02)
    model = plantfit.fit(plantfit.Record(u, y, 1))
    assert (model.delay, model.gain()) == (0, pytest.approx(-2, rel=0.01))


@pytest.mark.parametrize("size", [0, 0.002])
def test_integrator_and_its_zero(size):
    u = binary(2000, 4)
    y = sampled([1], [0.05, 1, 0], 0.01, u) + noise(2000, size)
    model = plantfit.fit(plantfit.Record(u, y, 0.01))
    assert model.poles()[0] == 1
    assert model.poles() == pytest.approx([1, np.exp(-0.2)], abs=1e-8 + 5 * size)
    assert model.zeros() == pytest.approx([-0.936], abs=0.005)
    assert model.physical()["rate_gain"].value == pytest.approx(1, rel=0.01)


def test_zero_outside_the_circle():
    u = binary(2000, 4)
    model = plantfit.fit(plantfit.Record(u, sampled([1], [1, 3, 3, 1], 0.1, u), 0.1))
    assert model.zeros()[0] == pytest.approx(-3.46, abs=0.005)
    assert model.gain() == pytest.approx(1)


def test_poles_near_one():
    true = plantfit.from_continuous([2], np.poly([-1 / 120, -1 / 20, -1 / 5]) * 12_000, 0.01)
    u = binary(150_000, 3000)
    y = true.simulate(u) + noise(150_000, 0.001)
    model = plantfit.fit(plantfit.Record(u, y, 0.01), "linear")
    found = [q.value for name, q in model.physical().items() if name.startswith("time_constant")]
    assert found == pytest.approx([120, 20, 5], rel=0.03)
    assert model.gain() == pytest.approx(2, rel=0.002)
    assert np.ptp(np.log10(np.ptp(model.state_range, axis=1))) < 1


def test_undamped_plant_is_never_unstable():
    u = binary(1500, 3)
    model = plantfit.fit(
        plantfit.Record(u, sampled([1], [1, 0, 1], 0.2, u) + noise(1500, 0.05), 0.2)
    )
    assert np.abs(model.poles()).max() < 1
    assert model.physical()["natural_frequency"].value == pytest.approx(1, rel=1e-3)


@pytest.mark.parametrize("before", [0, 2, 30])
def test_one_step(before):
    u = 40.0 * (np.arange(400) >= before)
    y = 22 + signal.lfilter([0] * 12 + [0.016], [1, -0.98], u) + noise(400, 0.1)
    model = plantfit.fit(plantfit.Record(u, y, 1))
    assert (model.states, model.delay) == (1, 12)
    assert model.gain() == pytest.approx(0.8, rel=0.01)
    assert model.evidence.fit_percent > 95
    assert ("step-only" in codes(model)) == (before == 0)


def test_told_the_input_before_the_log():
    y = 10 + plant_p(np.full(100, 2.0))
    model = plantfit.fit(plantfit.Record(np.full(100, 3.0), y, 1), rest_input=1)
    assert model.gain() == pytest.approx(5)
    assert not codes(model)


def test_several_records():
    inputs = [binary(260, 2, seed) + seed for seed in range(3)]
    records = [
        plantfit.Record(u[60:], plant_p(u, 3)[60:] + 7 + noise(200, 0.05), 1) for u in inputs
    ]
    model = plantfit.fit(records)
    assert (model.delay, model.input_range) == (3, (-1, 3))
    assert model.gain() == pytest.approx(5, rel=0.005)


def test_many_missing_outputs_and_spikes():
    u = binary(1500, 3)
    y = plant_p(u) + noise(1500, 0.02)
    y[::3], y[[400, 1001]] = np.nan, -127
    y[[399, 1002]] = plant_p(u)[[399, 1002]]
    model = plantfit.fit(plantfit.Record(u, y, 1))
    assert "outliers" in codes(model)
    assert model.gain() == pytest.approx(5, rel=0.005)


def test_clipping():
    u = binary(2000, 8)
    model = plantfit.fit(plantfit.Record(u, np.minimum(plant_p(u) + noise(2000, 0.03), 2.5), 1))
    assert codes(model) == {"clipping"}
    assert model.gain() == pytest.approx(5, rel=0.01)


@pytest.mark.parametrize("size", [2, 20])
def test_drift(size):
    u = binary(3000, 4)
    y = plant_p(u) + noise(3000, 0.05) + np.linspace(0, size, 3000)
    model = plantfit.fit(plantfit.Record(u, y, 1))
    assert "drift" in codes(model)
    assert model.gain() == pytest.approx(5, rel=0.02)
    assert not model.evidence.poor


def test_coloured_noise():
    u = binary(3000, 4)
    model = plantfit.fit(plantfit.Record(u, plant_p(u) + noise(3000, 0.5, 0.95), 1))
    assert codes(model) == {"correlated-residuals"}
    low, high = model.physical()["gain"].interval
    assert 4.7 < low < 5 < high < 5.3


def test_nonlinear_plant():
    u = np.repeat(np.random.default_rng(3).uniform(0, 2, 200), 10)
    assert "nonlinear" in codes(plantfit.fit(plantfit.Record(u, plant_p(u**2), 1), "linear"))


def test_too_short_for_the_slowest_mode():
    u = binary(300, 20)
    y = signal.lfilter([0, 0.05], [1, -0.995], u) + noise(300, 0.001)
    assert "short" in codes(plantfit.fit(plantfit.Record(u, y, 1)))


def test_too_little_excitation():
    u = 0.05 * binary(3000, 10)
    assert "excitation" in codes(plantfit.fit(plantfit.Record(u, plant_p(u) + noise(3000, 0.3), 1)))
    u = np.sin(np.arange(1000) / 10)
    assert "excitation" in codes(
        plantfit.fit(plantfit.Record(u, plant_p(u) + noise(1000, 0.01), 1))
    )
    with pytest.raises(FitError, match="never changes"):
        plantfit.fit(plantfit.Record(0 * u, noise(1000, 1), 1))


def test_unrelated_columns_are_poor():
    assert plantfit.fit(plantfit.Record(binary(1000, 5), noise(1000, 1, 0.9), 1)).evidence.poor
