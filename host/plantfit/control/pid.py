"""A PID with the same ports, to compare a model-based controller with."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from plantfit.blocks.affine import Affine, affine
from plantfit.blocks.program import Program
from plantfit.control.controller import Controller
from plantfit.control.feedback_rows import FeedbackRows
from plantfit.control.guards import add_guards
from plantfit.control.margins import Loop, frequency_grid
from plantfit.control.ports import Ports
from plantfit.control.specification import span
from plantfit.control.transfer import Transfer, coefficients
from plantfit.errors import DesignError
from plantfit.models.tree import Split
from plantfit.records.record import Record


@dataclass(frozen=True)
class Pid:
    """kp + ki / s + kd s / (filter_time s + 1), on the reference less the output."""

    kp: float
    ki: float
    kd: float
    filter_time: float

    def law(self, period: float) -> Transfer:
        pole = -np.expm1(-period / self.filter_time)
        ki, kd = self.ki * period, self.kd / period
        numerator = [ki * pole, ki + self.kp * pole, self.kp + kd * pole]
        return Transfer(coefficients(numerator), (0.0, float(pole), 1.0))


@dataclass(frozen=True)
class Feedforward:
    """ks sign(v) + kv v + ka a, at the reference model's speed and acceleration.

    The sign fades below the speed `rest`, since a reference model never quite stops.
    """

    ks: float
    kv: float
    ka: float
    rest: float


def matching_pid(controller: Controller) -> Pid:
    """The PID whose loop is nearest to the controller's own; the same loop, up to second order."""
    plant, law, period = controller.inverse.plant, controller.feedback.law, controller.period
    grid = frequency_grid(plant, controller.feedback.bandwidth)
    own = Loop(plant, law, grid)
    weight = own.load * own.sensitivity
    wanted = law.response(grid) * weight
    poles = np.append(np.geomspace(controller.feedback.bandwidth / 2, 0.99, 30), law.denominator[1])
    found = []
    for time in -period / np.log1p(-poles[(poles > 0) & (poles < 1)]):
        terms = [Pid(p, i, d, time).law(period).response(grid) * weight for p, i, d in np.eye(3)]
        system, target = np.column_stack(terms), np.append(wanted.real, wanted.imag)
        gains = np.linalg.lstsq(np.vstack([system.real, system.imag]), target)[0]
        found.append((float(np.linalg.norm(system @ gains - wanted)), gains, float(time)))
    for share in 0.8 ** np.arange(30):
        for _, gains, time in sorted(found, key=lambda entry: entry[0]):
            kp, ki, kd = coefficients(gains * share)
            pid = Pid(kp, ki, kd, time)
            loop = Loop(plant, pid.law(period), grid)
            if loop.stable and loop.peak <= 1.25 * own.peak:
                return pid
    raise DesignError("No PID holds this plant with margins near the controller's own.")


def fitted_feedforward(record: Record, window: int = 10) -> Feedforward:
    """Least squares on a record of position, with its differences taken over `window` samples."""
    time, y = window * record.period, record.y
    before, after = (y[window:-window] - y[: -2 * window], y[2 * window :] - y[window:-window])
    # The second difference weighs the drive with a triangle, so the drive is weighed the same way.
    triangle = np.convolve(np.convolve(np.ones(window), np.ones(window)), [0.5, 0.5]) / window**2
    drive = np.convolve(record.u[:-1], triangle, mode="valid")
    speed, acceleration = (before + after) / (2 * time), (after - before) / time**2
    known, fits = np.isfinite(drive + acceleration), []
    for rest in abs(speed[known]).max() * np.geomspace(1e-4, 0.1, 40):
        system = np.column_stack([np.clip(speed / rest, -1, 1), speed, acceleration])[known]
        ks, kv, ka = gains = np.linalg.lstsq(system, drive[known])[0]
        miss = float(np.linalg.norm(system @ gains - drive[known]))
        fits.append((miss, Feedforward(float(ks), float(kv), float(ka), float(rest))))
    return min(fits, key=lambda fit: fit[0])[1]


def pid_program(
    controller: Controller,
    pid: Pid | None = None,
    feedforward: Feedforward | None = None,
    guarded: bool = False,
) -> Program:
    """A PID with the controller's reference model and limits and, by default, equal feedback."""
    asked, period = controller.specification, controller.period
    shape = controller.response.reference
    program = Program(period)
    ports = Ports(program, asked, controller.extent.working, shape.lag)
    if guarded:
        add_guards(ports, controller)
    else:
        program.with_guards = lambda: pid_program(controller, pid, feedforward, True)
    model = ports.reference_model(shape)
    law = (pid or matching_pid(controller)).law(period)
    feedback = FeedbackRows(ports, law, span(asked.limits))
    most = 10 * span(asked.limits)
    wanted = program.signal("wanted", -most, most)
    # Against windup, the integrator stops while it would push further into a limit.
    cut = (ports.drive - wanted - ports.dither) / span(asked.limits)
    sign = np.sign(law.numerator[0])
    free, held = ports.advancing, {**ports.advancing, feedback.integral: feedback.integral}
    at_top, at_bottom = (Split(feedback.error * s, 0.0, 0.0, free, held) for s in (sign, -sign))
    later: Any = Split(cut, -1e-4, 0.0, at_top, Split(cut, 1e-4, 0.0, free, at_bottom))
    first = {**ports.starting, feedback.integral: ports.drive}
    program.set(Split(ports.started, 0.5, 0.0, first, later))
    reference = ports.publish("reference", model.output(shape.numerator))
    program.ports["prediction"] = reference
    program.set({feedback.error: reference - ports.measured})
    ahead: Affine = affine(0.0)
    if feedforward is not None:
        if shape.order < 2:
            raise DesignError("Feedforward of acceleration needs a reference of second order.")
        speed = model.output((0.0, shape.denominator[0] / period))
        acceleration = model.output((0.0, 0.0, shape.denominator[0] / period**2))
        direction = program.let("direction", speed / feedforward.rest, (-1.0, 1.0))
        ahead = direction * feedforward.ks + (speed + acceleration * (period / 2)) * feedforward.kv
        ahead += acceleration * feedforward.ka
    program.set({wanted: feedback.effort + ahead})
    ports.set_drive(wanted)
    return program
