"""Other people's logs, as they saved them."""

import numpy as np
import pytest

import plantfit


def codes(model):
    return {finding.code for finding in model.evidence.findings}


@pytest.mark.parametrize(
    ("name", "options", "least_fit", "gains"),
    [
        ("tclab_step.csv", {}, 96, (0.34, 0.38)),
        ("tclab_step.xlsx", {"time": 1, "input": 2, "output": 3}, 96, (0.34, 0.38)),
        ("tclab_two_heaters.txt", {"input": "heater 1", "output": "temperature 1"}, 90, (0.4, 0.7)),
        ("hair_dryer.dat", {"period": "80ms"}, 85, (0.8, 1.05)),
        ("motor_prbs.csv", {}, 55, (0.6, 0.9)),
        ("motor_staircase.csv", {}, 75, (0.7, 1.0)),
        ("motor_ramps.txt", {"input": 1, "output": 2, "period": "5ms"}, 80, (2.4e-4, 3e-4)),
    ],
)
def test_log_gives_a_stable_linear_model(data, name, options, least_fit, gains):
    model = plantfit.fit(plantfit.read(data / "logs" / name, **options), "linear")
    assert model.evidence.fit_percent > least_fit
    assert gains[0] < model.gain() < gains[1]
    assert np.abs(model.poles()).max() < 0.999


def test_step_only(data):
    record = plantfit.read(data / "logs/motor_step.csv")
    model = plantfit.fit(record)
    assert plantfit.validate(model, record).fit_percent > 70
    assert model.physical()["time_constant"].value == pytest.approx(0.24, rel=0.05)
    assert model.gain() == pytest.approx(705 / 255, rel=0.03)
    assert "step-only" in codes(model)
    assert not model.evidence.poor


def test_lost_sign(data):
    model = plantfit.fit(plantfit.read(data / "logs/motor_unsigned_pwm.csv"))
    assert {"jitter", "lost-sign", "poor"} <= codes(model)
    with pytest.raises(plantfit.PlantfitError, match="poor"):
        plantfit.design(model, settling=1)


def test_two_heaters_are_ambiguous(data):
    with pytest.raises(plantfit.PlantfitError, match=r"--input(.|\n)*Heater 2"):
        plantfit.read(data / "logs/tclab_two_heaters.txt")
