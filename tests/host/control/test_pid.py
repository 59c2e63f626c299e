import numpy as np
import pytest

import hand_models as hand
from plantfit.blocks.floating import FloatRun
from plantfit.control.design import design_controller
from plantfit.control.metrics import tracking_rmse
from plantfit.control.pid import fitted_feedforward, pid_program
from plantfit.control.simulation import simulate_loop


def run(program, model, setpoints, **options):
    return simulate_loop(FloatRun(program), model, setpoints, **options)


@pytest.mark.parametrize(
    ("model", "tolerance"),
    [(hand.plant_p(), 1e-6), (hand.sampled([-1], [1, 1, 0], 0.02), 1e-6), (hand.heater(), 0.1)],
)
def test_the_pid_rejects_a_load_as_the_controller_does(model, tolerance):
    controller = design_controller(model, feedback=0.04 / model.period)
    hold, load = np.full(400, controller.predicted.start), 0.02 * np.ptp(model.input_range)
    ours, pid = (
        run(program, model, hold, load=load).y - hold
        for program in (controller.program(), pid_program(controller))
    )
    assert pid == pytest.approx(ours, abs=tolerance * abs(ours).max())


def test_the_pid_does_not_wind_up():
    model = hand.plant_p()
    record = run(pid_program(design_controller(model)), model, np.repeat([10, 2.5], 200), start=0)
    assert record.u[210] < 0.9


def test_feedforward_is_fitted_and_helps():
    model = hand.sampled([50], [1, 5, 0], 0.002)
    controller, steps = design_controller(model, settling=0.8), np.repeat([0, 0.3, -0.2], 600)
    plain = run(pid_program(controller), model, steps)
    found = fitted_feedforward(plain)
    assert (found.ks, found.kv, found.ka) == pytest.approx((0, 0.1, 0.02), abs=1e-3)
    helped = run(pid_program(controller, feedforward=found), model, steps)
    errors = [tracking_rmse(each.y, each.extras["reference"]) for each in (plain, helped)]
    assert errors[1] < errors[0] / 20
