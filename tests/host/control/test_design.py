import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import signal

import hand_models as hand
import plantfit
from plantfit.blocks.floating import FloatRun
from plantfit.control.design import design_controller
from plantfit.control.metrics import step_metrics
from plantfit.control.simulation import simulate_loop
from plantfit.errors import DesignError
from plantfit.models.evidence import Evidence
from plantfit.models.model import Model, Region

PLANTS = {
    "first order": hand.plant_p,
    "long delay": lambda: hand.plant_p(input_lag=40),
    "delay alone": lambda: Model(1.0, Region([[-1.0]], [2.0], [0.0]), [1.0], input_lag=3),
    "negative gain": lambda: hand.sampled([-3], [1, 2, 1], 0.05, d=7.0),
    "direct term": lambda: hand.sampled([0.5, 1], [1, 1], 0.05),
    "late direct term": lambda: hand.sampled([0.5, 1], [1, 1], 0.05, input_lag=3),
    "slow zero": lambda: hand.sampled([4, 1], [2, 3, 1], 0.05),
    "non-minimum phase": lambda: hand.sampled([-2, 1], [1, 2, 1], 0.05),
    "lightly damped": lambda: hand.sampled([1], [1, 0.04, 1], 0.05),
    "double integrator": lambda: hand.sampled([1], [1, 0, 0], 0.02, input_lag=5),
    "unstable": lambda: hand.sampled([1], [1, 0, -1], 0.02),
    "heater": hand.heater,
    "dead zone": hand.motor,
    "friction": hand.arm,
    "tanks": hand.tanks,
}


def run(controller, setpoints, model=None, **options):
    runner = FloatRun(controller.program())
    return simulate_loop(runner, model or controller.model, setpoints, **options)


@pytest.mark.parametrize("name", PLANTS)
def test_the_default_design_meets_its_own_specification_and_rejects_a_load(name):
    controller = plantfit.design(PLANTS[name]())
    asked, step = controller.specification, controller.predicted
    assert step.settling == pytest.approx(asked.settling, rel=0.12)
    assert step.overshoot < 1
    assert all(m.stable and m.sensitivity_peak < 3 for m in controller.margins if m)

    ticks = round(10 * max(asked.settling / controller.period, 6 / controller.feedback.bandwidth))
    record = run(controller, np.full(ticks, step.start), load=0.1 * np.ptp(asked.limits))
    miss = abs(record.y - step.start)
    # So small an error takes the integrator long to carry across a dead zone.
    crossing = 0.002 * np.ptp(controller.verified.outputs) * (name == "dead zone")
    assert miss[-ticks // 10 :].max() < 0.05 * miss.max() + crossing


@pytest.mark.parametrize("model", [hand.plant_p(), hand.sampled([1], [1, 1, 1], 0.05)])
def test_overshoot_is_used_when_it_is_allowed(model):
    step = design_controller(model, settling=40 * model.period, overshoot=10, step=0.02).predicted
    assert 7 < step.overshoot <= 10


@pytest.mark.parametrize("reference", [([4], [1, 4, 4]), ([1, 2], [1, 3, 4, 2]), ([1], [1, 1])])
@pytest.mark.parametrize("plant", [([2], [3, 1]), ([1], [1, 1, 0])])
def test_the_output_follows_a_given_transfer_function(reference, plant):
    model = hand.sampled(*plant, 0.01, input_lag=7)
    controller = design_controller(model, reference=reference, step=0.01)
    record = run(controller, np.repeat([0, 0.01], [3, 800]))
    wanted = signal.step(reference, T=record.time[:-10])[1]
    too_quick = len(reference[1]) - len(reference[0]) < len(plant[1]) - 1
    assert record.extras["reference"][10:] / 0.01 == pytest.approx(wanted, abs=1e-3)
    assert record.y[10:] / 0.01 == pytest.approx(wanted, abs=0.1 if too_quick else 0.01)


@settings(max_examples=4)
@given(st.integers(0, 1000))
def test_the_basis_of_the_states_does_not_matter(seed):
    model = hand.sampled([-0.3, 1], [1, 3, 3, 1], 0.1)
    basis = np.random.default_rng(seed).normal(size=(3, 3)) * [1, 100, 0.01]
    back, (region,) = np.linalg.inv(basis), model.regions
    other = Model(0.1, Region(back @ region.A @ basis, back @ region.B, [0] * 3), model.C @ basis)
    drives = [design_controller(m, settling=8).simulate_step().u for m in (model, other)]
    assert drives[0] == pytest.approx(drives[1], abs=1e-5)


def test_feedback_at_a_given_bandwidth_has_a_triple_pole_there():
    model = hand.sampled([594.28], [1, 3.7143, 0], 0.001, evidence=Evidence(noise=2e-4))
    controller = design_controller(model, settling=0.3, feedback=20)
    plant, law = controller.inverse.plant, controller.feedback.law
    closed = np.polynomial.Polynomial(plant.denominator) * law.denominator
    closed += np.polynomial.Polynomial(plant.numerator) * law.numerator
    rates = np.sort(abs(np.log(1 + closed.roots().astype(complex)))) / 0.001
    assert rates[:3] == pytest.approx(20, rel=0.1)
    assert rates[3] > 150


def test_a_noisy_sensor_gets_gentler_feedback():
    quiet, noisy = (
        design_controller(
            hand.sampled([1], [1, 1, 0], 0.01, evidence=Evidence(noise=noise)), settling=3
        )
        for noise in (1e-5, 1e-2)
    )
    assert noisy.feedback.bandwidth < quiet.feedback.bandwidth
    assert noisy.drive_noise < 0.017 * np.ptp(noisy.specification.limits)


def test_feedback_that_would_fill_the_drive_with_noise_is_refused():
    model = hand.sampled([1], [1, 1, 0], 0.01, evidence=Evidence(noise=1e-2))
    with pytest.raises(DesignError, match="quiet enough"):
        design_controller(model, settling=3, feedback=20)


@pytest.mark.parametrize("log", ["motor_staircase.csv", "motor_prbs.csv"])
def test_a_real_motor_gets_a_controller_that_holds_any_speed(data, log):
    controller = plantfit.design(plantfit.fit(plantfit.read(data / "logs" / log)))
    hold = round(5 * controller.specification.settling / controller.period)
    steps = step_metrics(run(controller, np.repeat([1.0, 2.0, 3.5], hold)))
    assert [step.settling is not None for step in steps] == [True, True]
    assert controller.out_of_reach(5)


def test_a_poor_model_is_refused():
    with pytest.raises(DesignError, match=r"too poor.*31%"):
        design_controller(hand.plant_p(evidence=Evidence(fit_percent=31, poor=True)))


@pytest.mark.parametrize(("settling", "cause"), [(3, "delay"), (10, "saturates")])
def test_a_refusal_names_a_settling_time_that_is_reachable(settling, cause):
    with pytest.raises(DesignError, match=cause) as refusal:
        design_controller(hand.heater(), settling=settling)
    offered = float(str(refusal.value).split("settling time of ")[1].split()[0])
    assert step_metrics(design_controller(hand.heater(), settling=offered).simulate_step())


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({"limits": (1, 0)}, "lower first"),
        ({"overshoot": -1}, "percent"),
        ({"rate_limit": 0}, "above zero"),
        ({"trip": float("nan")}, "above zero"),
        ({"step": 50}, "smaller step"),
        ({"step": 1e-9}, "too small"),
        ({"setpoints": (7, 9)}, "other setpoints"),
        ({"feedback": 3}, "Leave the feedback"),
        ({"settling": 1e9}, "longer period"),
        ({"reference": ([1], [1, -1])}, "does not settle"),
        ({"reference": ([1], [1, 0.1])}, "gain is 10"),
        ({"reference": ([1, 1], [1, 1])}, "more poles"),
        ({"reference": ([1], [9, 1]), "settling": 30}, "not both"),
    ],
)
def test_mistakes_are_named(options, cause):
    with pytest.raises(DesignError, match=cause):
        design_controller(hand.plant_p(input_lag=2), **options)


def test_a_plant_that_cannot_hold_a_level_is_refused():
    with pytest.raises(DesignError, match="no lasting effect"):
        design_controller(hand.sampled([1, 0], [1, 2, 1], 0.1))
