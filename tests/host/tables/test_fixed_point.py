"""The check of a table against floats notices a wrong feedback."""

from dataclasses import replace

import numpy as np
import pytest

import hand_models as hand
from plantfit.control.design import design_controller
from plantfit.control.pid import matching_pid, pid_program
from plantfit.control.tracking import tracking_program
from plantfit.tables.compiler import compile_program
from plantfit.tables.fixed_point import LoopCheck, PortCheck


def with_feedback_times(controller, factor):
    law = controller.feedback.law
    law = replace(law, numerator=tuple(np.multiply(law.numerator, factor).tolist()))
    return replace(controller, feedback=replace(controller.feedback, law=law))


@pytest.mark.parametrize("make", [hand.plant_p, hand.heater, hand.motor])
def test_a_controller_and_its_pid(make):
    controller = design_controller(make())
    pid = matching_pid(controller)
    loop, ports = LoopCheck(controller), PortCheck(pid_program(controller, pid))
    for factor in (1, 5, 0.001):
        table = compile_program(with_feedback_times(controller, factor).program())
        assert (loop.error(table) <= 1) == (factor == 1)
        other = replace(pid, kp=pid.kp * factor, ki=pid.ki * factor, kd=pid.kd * factor)
        assert (ports.error(compile_program(pid_program(controller, other))) <= 1) == (factor == 1)


def test_a_tracking_program():
    model = hand.plant_p(output_range=(0, 5))
    check = PortCheck(tracking_program(model))
    assert check.error(compile_program(tracking_program(model), "tracking")) <= 1
    assert check.error(compile_program(tracking_program(replace(model, C=[1.3])), "tracking")) > 1
