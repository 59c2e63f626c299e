"""Kapucu and Baysec's experiments, on the emulated board."""

import numpy as np
import pytest
from scipy import signal

import plantfit
from plantfit.identify.advice import advise
from plantfit.identify.sampling import period_findings
from plantfit.identify.spectra import measured_response, sine_response
from plantfit.models.building import mass_spring_damper

HALF_CYCLE = np.pi / np.sqrt(0.75)


def recorded(seed, noise=0.0005, **options):
    port = f"emulator:msd?seed={seed}&noise={noise}"
    return plantfit.record(port, signal="prbs", amplitude=0.5, seed=seed, **options)


def exact(period, samples=400):
    u = np.random.default_rng(0).choice([-0.5, 0.5], samples)
    return plantfit.Record(u, mass_spring_damper(1, 1, 1, period).simulate(u), period)


def mck(model):
    return np.array([model.physical()[name].value for name in "mck"])


def test_exact_coefficients():
    model = mass_spring_damper(1, 1, 1, 0.5)
    assert [*model.a, *model.b] == pytest.approx(
        [1, -1.413844, 0.606531, 0, 0.104405, 0.088281], abs=1e-6
    )


@pytest.mark.parametrize(
    ("period", "a", "b", "expected"),
    [
        (0.083, [1, -1.914204, 0.92075], [-0.00041, 0.002587, 0.00389], (1.089, 1.084, 1.079)),
        (0.5, [1, -1.4275, 0.61253], [-0.00008, 0.096777, 0.087309], (1.053, 1.032, 1.006)),
        (1, [1, -0.81316, 0.37527], [-0.0003, 0.322237, 0.237742], (1.053, 1.032, 1.004)),
    ],
)
def test_the_papers_measured_sets(period, a, b, expected):
    assert mck(plantfit.from_discrete(b, a, period)) == pytest.approx(expected, abs=6e-4)


@pytest.mark.parametrize(("period", "papers_error"), [(0.5, 0.014), (1, 0.027)])
def test_42_equations_beat_the_papers_error(period, papers_error):
    true, errors = mass_spring_damper(1, 1, 1, period), []
    for seed in range(1, 6):
        record = recorded(seed, period=period, hold=1, samples=44)
        model = plantfit.fit(record, "arx", na=2, nb=3, delay=0, offset=False)
        errors.append(np.abs([*model.a - true.a, *model.b - true.b]).max())
    assert np.median(errors) < papers_error


@pytest.mark.parametrize("seed", [1, 2, 3])
def test_the_default_fit_is_within_one_percent_in_noise(seed):
    record = recorded(seed, noise=0.005, period=0.083, hold=1, samples=1000)
    assert mck(plantfit.fit(record)) == pytest.approx([1, 1, 1], abs=0.01)
    assert np.abs(mck(plantfit.fit(record, "arx")) - 1).max() > 0.2


@pytest.mark.parametrize(("na", "nb", "delay"), [(2, 3, 0), (0, 4, 2), (10, 10, 1), (1, 14, 3)])
def test_arx_is_plain_least_squares(na, nb, delay):
    u, y = exact(0.5).u, exact(0.5).y + 20 + np.random.default_rng(1).normal(0, 0.01, 400)
    k = np.arange(max(na, delay + nb - 1), 400)
    columns = [-y[k - i] for i in range(1, na + 1)] + [u[k - delay - i] for i in range(nb)]
    X = np.column_stack([*columns, np.ones(len(k))])
    expected, squares = np.linalg.lstsq(X, y[k])[:2]
    errors = np.sqrt(np.diag(np.linalg.inv(X.T @ X)) * squares / (len(k) - X.shape[1]))
    plantfit.fit(plantfit.Record(u, y, 0.5), "arx", na=na, nb=nb, delay=delay).save("arx.json")
    model = plantfit.load("arx.json")
    assert [*model.a[1:], *model.b[delay:], model.offset] == pytest.approx(expected, abs=1e-8)
    found = model.evidence.details
    found = [*found["a_errors"][1:], *found["b_errors"][delay:], found["offset_error"]]
    assert found == pytest.approx(errors, rel=1e-4)
    rest = model.offset / model.a.sum()
    assert model.simulate(u) == pytest.approx(signal.lfilter(model.b, model.a, u) + rest)


def test_arx_keeps_its_digits_at_a_short_period():
    assert mck(plantfit.fit(exact(0.001, 5000), "arx")) == pytest.approx([1, 1, 1], rel=1e-6)


def test_arx_intervals_cover():
    true, covered = mass_spring_damper(1, 1, 1, 0.5), []
    for seed in range(60):
        noise = signal.lfilter([1], true.a, np.random.default_rng(seed).normal(0, 0.01, 400))
        found = plantfit.fit(plantfit.Record(exact(0.5).u, exact(0.5).y + noise, 0.5), "arx")
        covered += [q.interval[0] < 1 < q.interval[1] for q in map(found.physical().get, "mck")]
    assert 0.88 < np.mean(covered) < 1


def test_advice_on_the_period():
    assert not period_findings(mass_spring_damper(1, 1, 1, 1.8))
    assert "pi/(2 wd) = 1.81 s" in period_findings(mass_spring_damper(1, 1, 1, 2))[0].message
    model = plantfit.fit(exact(HALF_CYCLE), "arx")
    assert "pi/wd" in next(f.message for f in model.evidence.findings if f.code == "rank")
    assert plantfit.fit(exact(HALF_CYCLE)).poles() == pytest.approx([-0.16303], abs=1e-5)


def test_advice_from_a_probe():
    u = np.repeat([0, 1, 0], [10, 100, 90])
    noise = np.random.default_rng(0).normal(0, 0.02, 200)
    y = plantfit.from_continuous([2], [0.15, 1], 0.01).simulate(u) + noise
    advice = advise(plantfit.Record(u, y, 0.01))
    assert (advice.period, advice.settled) == (0.01, True)
    assert 5 <= advice.hold <= 10
    assert 4 < advice.duration < 10
    with pytest.raises(plantfit.PlantfitError, match="no response"):
        advise(plantfit.Record(u, noise, 0.01))


def test_measured_responses_match_the_model():
    true, response = mass_spring_damper(1, 1, 1, 0.2), measured_response(exact(0.2, 4000))
    assert response.gain == pytest.approx(
        true.frequency_response(response.hertz), rel=0.01, abs=1e-5
    )
    u = np.sin(2 * np.pi * 0.13 * 0.2 * np.arange(400))
    record = plantfit.Record(u, true.simulate(u) + 3, 0.2)
    assert sine_response(record, 0.13) == pytest.approx(true.frequency_response(0.13), rel=1e-6)
    assert measured_response(record).hertz.max() < 0.4
