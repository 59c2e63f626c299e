"""Readings that do not show the plant, and plants that only look like them."""

import numpy as np
import pytest
from scipy import signal

import plantfit
from plantfit import Channel, Record
from plantfit.errors import FitError
from plantfit.identify.screening import without_bad_readings

SEEDS = range(20)


def experiment(seed, hold=20, pole=0.9, noise=0.02):
    random = np.random.default_rng(seed)
    u = np.repeat(random.choice([-1.0, 1.0], 2000), hold)[:2000]
    return u, signal.lfilter([0, 0, 2 - 2 * pole], [1, -pole], u) + random.normal(0, noise, 2000)


def screened(u, y, **fields):
    record, findings = without_bad_readings(Record(u, y, 0.01, **fields))
    return record, [finding.code for finding in findings]


@pytest.mark.parametrize(("start", "stop"), [(1200, 2000), (500, 900)])
@pytest.mark.parametrize("count", [1e-9, 0.05])
def test_a_frozen_stretch_is_left_out(start, stop, count):
    for seed in SEEDS:
        u, y = experiment(seed)
        y = np.round(y / count) * count
        y[start:stop] = y[start]
        record, codes = screened(u, y)
        assert codes == ["frozen"]
        assert np.isnan(record.y[start + 1 : stop]).all()
        assert np.isnan(record.y).sum() < stop - start + 20


@pytest.mark.parametrize(("length", "code"), [(1, -127), (2, -127), (5, 85), (40, 4095), (3, 0.0)])
def test_bursts_are_left_out(length, code):
    for seed in SEEDS:
        u, y = experiment(seed)
        bad = (np.arange(130, 1900, 180)[:, None] + np.arange(length)).ravel()
        y += 30
        y[bad] = code
        record, codes = screened(u, y)
        assert codes == ["outliers"]
        assert np.flatnonzero(np.isnan(record.y)).tolist() == bad.tolist()


@pytest.mark.parametrize(("turn", "low"), [(360, 0), (2 * np.pi, -np.pi), (4096, 0), (2400, 0)])
@pytest.mark.parametrize("turning", [True, False])
def test_angles_are_unwrapped(turn, low, turning):
    for seed in SEEDS:
        u, y = experiment(seed)
        angle = (np.cumsum(y) / 40 if turning else y / 20) * turn + low
        angle = np.round(angle) if turn > 360 else angle
        record, codes = screened(u, (angle - low) % turn + low)
        assert codes == ["wrap"]
        assert np.diff(record.y) == pytest.approx(np.diff(angle), abs=1e-9)


def late(u, samples):
    return np.append(np.full(samples, u[0]), u[:-samples])


def innocents(seed):
    u, y = experiment(seed)
    random, lag = np.random.default_rng(seed), ([0, 0.1], [1, -0.9])
    ramp, pulses = np.linspace(0, 1, 2000), 1.0 * (np.arange(2000) % 200 // 3 == 30)
    steps = np.repeat(random.uniform(-1, 1, 20), 100)
    speed = signal.lfilter(*lag, steps - np.clip(steps, -0.5, 0.5))
    relay = 1.0 * (np.arange(2000) % 10 < 5)
    yield "clipped", u, np.clip(y, -1.2, 1.5)
    yield "clipped, quick input", *np.clip(experiment(seed, 1, 0.99, 0.002), -1, [[1], [0.05]])
    yield "lift-off", ramp, np.maximum(ramp - 0.6, 0) * (1 + random.normal(0, 0.02, 2000))
    yield "dead zone", steps, np.round(speed * 500)
    yield "stuck by friction", steps, np.round(np.cumsum(speed) * 20)
    yield "coarse sensor", relay, np.round(signal.lfilter([0, 0.6], [1, -0.99], relay))
    yield "dead time", u, np.round(signal.lfilter([0] * 300 + [10], [1, -0.9], u))
    yield "pulses", pulses, late(pulses, 2) * 50 + random.normal(0, 0.1, 2000)
    yield "square wave", u, 255.0 * (late(u, 1) > 0)
    yield "noisy square wave", u, 178 * late(u, 1) + random.normal(0, 0.5, 2000)
    yield "three levels", u, np.round(y / 2)
    yield "a start from cold", u * 0 + 1, 5 - 5 * 0.7 ** np.arange(2000) + y / 1000
    yield "one quick step", ramp > 0.002, late(ramp > 0.002, 1) * 9 + y / 100


@pytest.mark.parametrize("seed", SEEDS)
def test_a_sound_sensor_is_left_alone(seed):
    assert [(name, codes) for name, u, y in innocents(seed) if (codes := screened(u, y)[1])] == []


def test_each_channel_is_screened():
    (u, y), (other, room) = experiment(0), experiment(1)
    y[300], room[700:702], drive = -127, -127, Channel("drive")
    inputs = drive, Channel("room", disturbance=True)
    record, codes = screened(np.c_[u, room], np.c_[y, other], input=inputs)
    assert codes == ["outliers", "outliers"]
    assert np.argwhere(np.isnan(record.y)).tolist() == [[300, 0]]
    assert record.u[:, 1].min() > -3


def test_the_fit_names_the_samples_and_finds_the_plant():
    u, y = experiment(0)
    y[1200:], y[400:402] = y[1200], -127
    model = plantfit.fit(Record(u, y, 0.01))
    said = {finding.code: finding.message for finding in model.evidence.findings}
    assert "samples 1202 to 2000" in said["frozen"] and "samples 401 to 402" in said["outliers"]
    assert (model.gain(), *model.poles(), model.delay) == pytest.approx((2, 0.9, 2), rel=0.005)
    assert plantfit.validate(model, Record(u, y, 0.01)).fit_percent > 95


@pytest.mark.parametrize("method", ["auto", "arx"])
def test_numbers_too_large_to_square_are_refused(method):
    u, y = experiment(0)
    with pytest.raises(FitError, match="rescale"):
        plantfit.fit(Record(u, y * 1e200, 1), method)
