import numpy as np
import pytest

import hand_models as hand
from plantfit.control.tracking import tracking_program
from plantfit.tables.compiler import compile_program
from plantfit_wire import faults

MODELS = {
    "heater": hand.heater(),
    "dead zone": hand.motor(),
    "friction": hand.arm(),
    "direct term": hand.sampled([0.5, 1], [1, 1], 0.05, input_lag=2, output_range=(-1, 1)),
}


def signals(model, samples=1500):
    levels = np.random.default_rng(0).uniform(*model.input_range, samples // 50)
    u = np.repeat([0, *levels[1:]], 50)
    return u, model.simulate(u)


def track(model, u, y, trip):
    """The predictions until any fault, and that fault."""
    board = compile_program(tracking_program(model, trip), "tracking").start()
    board["drive"], predictions = 0, []
    for drive, reading in zip(u, y, strict=True):
        board["dither"], board["measured"] = drive, reading
        if fault := board.step():
            return np.array(predictions), fault
        assert board["drive"] == pytest.approx(drive, abs=1e-5)
        predictions.append(board["prediction"])
    return np.array(predictions), 0


@pytest.mark.parametrize("name", MODELS)
def test_a_plant_like_its_model_is_predicted(name):
    u, y = signals(MODELS[name])
    predictions, fault = track(MODELS[name], u, y, trip=0.05 * np.ptp(y))
    assert not fault
    assert predictions == pytest.approx(y, abs=0.002 * np.ptp(y))


@pytest.mark.parametrize("name", MODELS)
def test_a_jam_trips(name):
    u, y = signals(MODELS[name])
    jammed = np.where(np.arange(len(y)) < 700, y, y[700])
    predictions, fault = track(MODELS[name], u, jammed, trip=0.05 * np.ptp(y))
    assert fault == faults.MODEL_MISMATCH
    assert 700 < len(predictions) < 1000


@pytest.mark.parametrize("name", ["heater", "dead zone"])
def test_slow_drift_does_not_trip(name):
    u, y = signals(MODELS[name], 5000)
    drift = np.linspace(0, 0.1 * np.ptp(y), len(y))
    assert track(MODELS[name], u, y + drift, trip=0.03 * np.ptp(y))[1] == 0
