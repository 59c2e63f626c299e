"""The running law, on the board's kernel."""

import numpy as np
import pytest

import hand_models as hand
import plantfit
from plantfit.control.metrics import step_metrics, tracking_rmse
from plantfit.control.simulation import simulate_loop
from plantfit.errors import DesignError
from plantfit.models.model import Model, Region
from plantfit.models.tree import Split
from plantfit.tables.compiler import compile_program


def kernel(controller):
    return compile_program(controller.program()).start()


def run(controller, setpoints, model=None, **options):
    return simulate_loop(kernel(controller), model or controller.model, setpoints, **options)


@pytest.mark.parametrize(
    ("model", "settling", "zero"),
    [
        (hand.sampled([1], [0.05, 1, 0], 0.01), 0.3, -0.936),
        (hand.sampled([1], [1, 3, 3, 1], 0.1), 5, -3.46),
    ],
)
def test_ringing_and_unstable_zeros_are_not_cancelled(model, settling, zero):
    controller = plantfit.design(model, settling=settling)
    assert min(abs(1 + controller.inverse.plant.zeros - zero)) < 0.005
    poles = np.append(np.roots(controller.response.loop[::-1]), controller.feedback.law.poles)
    assert (1 + poles).real.min() >= 0
    changes = np.diff(controller.simulate_step(kernel(controller)).u)
    assert np.count_nonzero(np.diff(np.sign(changes[abs(changes) > 1e-4]))) <= 2


def test_no_windup_after_a_setpoint_out_of_reach():
    controller = plantfit.design(hand.plant_p())
    assert "10 is out of reach" in controller.out_of_reach(10)
    assert "between 0 and 5" in controller.out_of_reach(10)
    assert controller.out_of_reach(2.5) is None
    record = run(controller, np.repeat([10, 2.5], 200), start=0)
    assert record.u[199] == pytest.approx(1)
    assert record.u[200] < 0.5
    assert record.y[200:].min() > 2.49
    assert record.y[225:] == pytest.approx(2.5, abs=0.05)


def test_no_windup_under_a_load_too_heavy_to_hold():
    record = run(plantfit.design(hand.plant_p()), np.full(400, 2.5), load=np.repeat([-1, 0], 200))
    assert record.u[199] == pytest.approx(1)
    assert record.y[240:] == pytest.approx(2.5, abs=0.05)


def test_slow_poles_at_a_short_period_survive_rounding():
    lags = np.polymul(np.polymul([120, 1], [20, 1]), [5, 1])
    step = plantfit.design(hand.sampled([1], lags, 0.01), settling=100).predicted
    assert step.settling == pytest.approx(100, rel=0.02)
    assert abs(step.steady_error) < 1e-3 * (step.target - step.start)


@pytest.mark.parametrize("rate_limit", [None, 2.0])
def test_a_move_far_past_the_limits_ends_without_overshoot(rate_limit):
    model = hand.sampled([1], [1, 0, 0], 0.02)
    controller = plantfit.design(model, settling=3, rate_limit=rate_limit, setpoints=(-20, 20))
    record = run(controller, np.full(2000, 10.0), start=0)
    (step,) = step_metrics(record)
    assert step.settling
    assert step.overshoot < 1
    assert abs(record.u).max() <= 1
    assert abs(np.diff(record.u)).max() <= (rate_limit or np.inf) * 0.02 + 1e-6


@pytest.mark.parametrize("make", [hand.heater, hand.motor, hand.arm, hand.tanks])
def test_the_start_is_bumpless_whatever_the_drive_was(make):
    controller = plantfit.design(make())
    low, high = controller.specification.limits
    board, drive = kernel(controller), low + 0.7 * (high - low)
    board["setpoint"] = board["measured"] = controller.predicted.target
    board["drive"] = drive
    for _ in range(20):
        board.step()
        assert board["drive"] == pytest.approx(drive, abs=0.005 * (high - low))


def test_the_drive_does_not_jump_between_hard_boxes():
    boxes = Split(
        (1.0, 0.0), 0.0, 0.0, Region([[-0.01]], [0.01], [0]), Region([[-0.01]], [0.02], [0.002])
    )
    model = Model(1.0, boxes, [1.0], output_range=(-1, 2), state_range=[[-1, 2]])
    controller = plantfit.design(model, settling=400, feedback=0.03)
    record = run(controller, np.linspace(-0.5, 0.5, 3000))
    assert abs(np.diff(record.u)).max() < 0.02
    assert tracking_rmse(record.y, record.extras["reference"]) < 0.005


def test_the_model_sees_the_dither_so_the_feedback_leaves_it_alone():
    dither = 0.1 * np.sign(np.sin(np.arange(300) / 7))
    record = run(
        plantfit.design(hand.plant_p(input_lag=4), settling=20), np.full(300, 2.5), dither=dither
    )
    assert np.ptp(record.y) > 0.3
    assert record.y == pytest.approx(record.extras["prediction"], abs=1e-3)


def test_a_controller_trips_when_the_heater_does_not_heat():
    controller = plantfit.design(hand.heater(), trip=3)
    assert run(controller, np.full(600, 50.0), start=22).y[-1] == pytest.approx(50, abs=0.1)
    with pytest.raises(DesignError, match="model_mismatch"):
        run(controller, np.full(100, 50.0), start=22, load=-100)


@pytest.mark.parametrize(
    ("model", "changed"),
    [
        (([600], [1, 4, 0]), ([600], [2, 4, 0])),
        (([600], [1, 12, 0]), ([400], [1, 12, 0])),
        (([4], [0.2, 1]), ([2.8], [0.2, 1])),
        (([4], [0.2, 1]), ([4], [0.4, 1])),
    ],
)
def test_adaptation_learns_a_changed_load_or_supply(model, changed):
    controller = plantfit.design(
        hand.sampled(*model, 0.002), settling=0.33, feedback=36, adapt=True
    )
    setpoints = np.tile(np.repeat([0.6, -0.4, 0.3, -0.5], 400), 5)
    record = run(controller, setpoints, hand.sampled(*changed, 0.002), start=0)
    fixed = plantfit.design(controller.model, settling=0.33, feedback=36)
    before = run(fixed, setpoints[:1600], hand.sampled(*changed, 0.002), start=0)
    last = tracking_rmse(record.y[-1600:], record.extras["reference"][-1600:])
    assert last < tracking_rmse(before.y, before.extras["reference"]) / 5


@pytest.mark.parametrize("setpoint", [2.5, 10])
def test_adaptation_is_frozen_at_rest_and_in_saturation(setpoint):
    controller = plantfit.design(hand.plant_p(), adapt=True)
    board, noise = kernel(controller), np.random.default_rng(0).normal(0, 0.01, 5000)
    load = 0.2 * np.sin(np.arange(5000) / 50)
    simulate_loop(
        board, controller.model, np.full(5000, setpoint), start=2.5, load=load, noise=noise
    )
    assert abs(board["inertia gain"]) + abs(board["losses gain"]) < 0.01
