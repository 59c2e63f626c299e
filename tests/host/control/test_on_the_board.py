"""Short forms of the benchmarks: the emulated board, with models from its own recordings."""

import sys
from pathlib import Path

import pytest

sys.path.append(str(Path(__file__).parents[3] / "tools" / "benchmarks"))
import random_plants
import reference_task


@pytest.fixture(scope="module")
def arm_model(tmp_path_factory):
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("PLANTFIT_EMULATOR_HOME", str(tmp_path_factory.mktemp("home")))
        return reference_task.identified("arm", 1)


def test_the_arm_beats_a_pid_on_the_reference_task(arm_model):
    errors = reference_task.contest(arm_model)
    assert errors["plantfit"] <= 0.00065
    assert errors["PID"] >= 20 * errors["plantfit"]
    assert errors["PID with kS, kV, kA"] >= 2 * errors["plantfit"]


def test_adaptation_learns_a_doubled_inertia(arm_model):
    fixed, adapting = reference_task.doubled_inertia(arm_model)
    assert fixed >= 10 * adapting


@pytest.mark.parametrize(
    ("trial", "settling"), [(reference_task.motor_trial, 0.5), (reference_task.heater_trial, 60)]
)
def test_motor_and_heater_settle_as_asked_and_shed_a_load(trial, settling):
    step, dip, steady = trial(1)
    assert step.settling == pytest.approx(settling, rel=0.15)
    assert step.overshoot < 2
    assert abs(steady) < 0.05 * dip


@pytest.mark.parametrize("seed", range(3))
def test_a_random_plant_meets_its_specification(seed):
    verdict, text = random_plants.trial(seed)
    assert verdict == "met", text


@pytest.mark.parametrize("seed", [82, 307, 569, 718, 851])
def test_a_noisy_integrator_with_a_dead_zone_meets_its_specification(seed):
    verdict, text = random_plants.trial(seed)
    assert "integrating" in text and "dead zone" in text
    assert verdict == "met", text
