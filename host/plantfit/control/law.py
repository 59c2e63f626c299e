"""The control law as a program.

A model of the plant, as a chain of integrators, is steered along the reference. The inverse turns
its motion into the feedforward, and feedback acts only on the plant's difference from it. Whatever
the limits cut from the drive is cut from the model's input too, so the feedback never sees
saturation and has nothing to wind up.
"""

from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.polynomial import polynomial

from plantfit.blocks.affine import Affine, Expression, Signal, affine, dot
from plantfit.blocks.program import Program
from plantfit.control.adaptation import Adaptation, Pace
from plantfit.control.chains import Filter, advanced, chain, lean, pull
from plantfit.control.curves import Curve
from plantfit.control.ports import Ports
from plantfit.control.specification import span, widened
from plantfit.control.tracking import watch
from plantfit.control.transfer import Coefficients, Transfer
from plantfit.models.tree import Split, leaves, mapped

if TYPE_CHECKING:
    from plantfit.control.controller import Controller

_INTEGRAL_SPANS = 3


class FeedbackRows:
    """A law with an integrator, split so that the integrator holds a drive."""

    def __init__(self, ports: Ports, law: Transfer, most: float) -> None:
        program, below = ports.program, law.denominator[1:]
        integral_gain = law.numerator[0] / below[0]
        rest = polynomial.polysub(law.numerator, np.multiply(below, integral_gain))[1:]
        # An error larger than this saturates the drive anyway, and a tight range keeps resolution.
        strength = abs(law.response(np.geomspace(1e-7, np.pi, 200))).min()
        largest = min(2 * most / strength, span(ports.outputs))
        self.error = program.signal("error", -largest, largest)
        self.integral = program.signal("integral", -most, most)
        smoothing = Filter(program, "error filter", below, self.error)
        self.integrate = self.integral + self.error * integral_gain
        self.effort = self.integral + smoothing.output(rest.tolist() or [0.0])
        ports.advancing |= {self.integral: self.integrate, **smoothing.advance()}


def control_program(controller: "Controller") -> Program:
    asked, inverse, response = controller.specification, controller.inverse, controller.response
    plant, curve, loop = inverse.plant, inverse.curve, response.loop
    program = Program(controller.period)
    ports = Ports(program, asked, controller.extent.working)
    ports.prepare_delays(plant.lag)
    drives = asked.limits if curve is None else (curve.y[0], curve.y[-1])
    gain, lead = plant.numerator[0], controller.longest_lead
    reference = ports.reference_model(response.reference)
    states = chain(program, "model", loop, ports.outputs, 3 * lead)
    feedback = FeedbackRows(ports, controller.feedback.law, _INTEGRAL_SPANS * span(drives))
    gap = program.signal("gap", -lead, lead)
    steering = pull(loop, states, gap) / gain
    push = program.signal("push", *steering.bounds())

    def over_states(row: Coefficients) -> Affine:
        return dot(row[: len(states)], states)

    def scheduled(leaf: Any) -> Any:
        return mapped(inverse.tree, leaf, lambda on: _without_dust(over_states(on)))

    def drive_for(row: Coefficients) -> Affine:
        held = lean(over_states(row) + row[-1], span(drives))
        return held + (push + extra + feedback.effort) * row[-2]

    extra: Expression = 0.0
    ends = [end for demand in leaves(scheduled(drive_for)) for end in demand.bounds()]
    room = 4 if asked.adapt else 1
    wanted = program.signal("wanted", *widened((min(ends), max(ends)), (room - 1) / 2))
    if asked.trip is not None:
        watch(program, controller.model, ports.measured, ports.drive, asked.trip)
    applied = ports.drive
    if curve is not None:
        applied = program.let("applied", curve.tree(ports.drive), drives)
    cut: Expression = applied - wanted
    if any(row[-2] != 1 for row in leaves(inverse.tree)):
        cut = program.let("cut", scheduled(lambda row: (applied - wanted) / row[-2]))
    if asked.adapt:
        rate = min(controller.feedback.bandwidth, 6 * program.period / asked.settling)
        adaptation = Adaptation(ports, Pace(span(drives), rate, plant.lag))
        cut = adaptation.felt(cut)
    ports.starting[states[0]] = ports.measured
    ports.advancing |= advanced(states, (push + cut) * gain)
    starting = _bumpless_start(controller, ports, feedback.integral, applied)
    program.set(Split(ports.started, 0.5, 0.0, starting, ports.advancing))

    ports.publish("reference", reference.output(response.reference.numerator), plant.lag)
    output = lean(over_states(_padded(plant, len(states))), span(ports.outputs))
    prediction = ports.publish("prediction", output, plant.lag)
    command = reference.output(response.command)
    program.set({feedback.error: prediction - ports.measured, gap: command - states[0]})
    program.set({push: steering})
    if asked.adapt:
        steady = controller.extent.reach is not None
        parts = np.divide(plant.denominator[:-1], gain)
        first = 1 if steady else 2
        inertial = push + dot(parts[first:], states[first:])
        speed = states[1] if len(states) > 1 else push * gain
        losses = speed * (parts[first - 1] if first <= len(parts) else 0.0)
        extra = adaptation.extra(inertial, losses, steady)
        adaptation.learn(feedback.effort, feedback.integral, affine(cut))
    program.set(scheduled(lambda row: {wanted: drive_for(row)}))
    ports.set_drive(wanted if curve is None else program.let("raw", curve.inverse().tree(wanted)))
    return program


def _padded(plant: Transfer, length: int) -> Coefficients:
    return (*(c / plant.numerator[0] for c in plant.numerator), *[0.0] * length)


def _without_dust(signal: Affine) -> Affine:
    return lean(signal, max(map(abs, signal.bounds())))


def _bumpless_start(
    controller: "Controller", ports: Ports, integral: Signal, applied: Signal
) -> Any:
    """The first tick's rows: the integrator takes up what the drive has beyond the model's hold."""
    inverse = controller.inverse
    outputs = np.union1d(ports.outputs, np.linspace(*controller.extent.working, 200))
    holds = np.array([inverse.at_rest(output)[0] for output in outputs.tolist()])
    curve = Curve.through(outputs, holds, 0.002 * span(controller.specification.limits))

    def rows(hold: Affine, output: float) -> dict[Signal, Expression]:
        beyond = lean(affine(applied - hold), applied.high - applied.low)
        return {**ports.starting, integral: beyond / inverse.at_rest(output)[1]}

    return curve.tree(ports.measured, rows)
