"""The control law as a program.

A model of the plant, as a chain of integrators, is steered along the reference. The inverse turns
its motion into the feedforward, and feedback acts only on the plant's difference from it. Whatever
the limits cut from the drive is cut from the model's input too, so the feedback never sees
saturation and has nothing to wind up.
"""

from collections.abc import Callable
from typing import Any

import numpy as np

from plantfit.blocks.affine import Affine, Expression, Signal, dot
from plantfit.blocks.curves import Curve
from plantfit.blocks.program import Program, switch
from plantfit.control.adaptation import Adaptation
from plantfit.control.chains import advanced, chain, pole_placing_input, pruned
from plantfit.control.designed import Design
from plantfit.control.feedback_rows import FeedbackRows
from plantfit.control.guards import add_guards
from plantfit.control.ports import Ports
from plantfit.control.specification import span, widened
from plantfit.control.tracking import watch
from plantfit.control.transfer import Coefficients, Transfer, continuous
from plantfit.models.tree import Split, leaves, mapped

_LITTLE = 0.12  # Of the drive's span: a hold that needs no warm-up
_HALF_A_COUNT = 1.8  # In standard deviations of a reading's rounding error


def control_program(controller: Design, guarded: bool = False) -> Program:
    law = _Law(controller)
    if guarded:
        add_guards(law.ports, controller)
    else:
        law.program.with_guards = lambda: control_program(controller, True)
    law.update_states()
    law.decide()
    return law.program


class _Law:
    """Drives here are effective ones: what is left after the model's dead zone or other curve."""

    def __init__(self, controller: Design) -> None:
        asked, loop = controller.specification, controller.response.loop
        self.controller, self.inverse = controller, controller.inverse
        self.plant, self.drives = self.inverse.plant, self.inverse.effective(asked.limits)
        self.program = program = Program(controller.period)
        self.ports = ports = Ports(program, asked, controller.extent.working, self.plant.lag)
        self.reference = ports.reference_model(controller.response.reference)
        lead = controller.longest_lead
        self.states = chain(program, "model", loop, ports.outputs, 3 * lead)
        self.feedback = FeedbackRows(
            ports, controller.feedback.law, span(self.drives), controller.feedback.dead_band
        )
        self.gap = program.signal("gap", -lead, lead)
        self.steering = pole_placing_input(loop, self.states, self.gap) / self.plant.numerator[0]
        self.virtual_input = program.signal("virtual input", *self.steering.bounds())
        ends = [end for row in leaves(self.inverse.tree) for end in self._drive(row, 0).bounds()]
        self.wanted = program.signal("wanted", *widened((min(ends), max(ends)), asked.adapt))
        self.warming = None
        if asked.limits[0] >= 0 and (ticks := _warm_up_ticks(self.plant)) >= 1:
            self.warming = program.signal("warm-up", 0, ticks)
        self.adaptation = None
        if asked.adapt:
            rate = 6 / (asked.settling / controller.period - self.plant.lag)
            holds = controller.extent.reach is not None
            self.adaptation = Adaptation(program, self.plant, span(self.drives), rate, holds)

    def update_states(self) -> None:
        """Move every state on by the last tick, with the drive that was really applied in it."""
        program, ports, curve = self.program, self.ports, self.inverse.curve
        if (trip := self.controller.specification.trip) is not None:
            watch(program, self.controller.model, ports.measured, ports.drive, trip)
        applied = ports.drive
        if curve is not None:
            applied = program.let("applied", curve.tree(ports.drive), self.drives)
        cut: Expression = applied - self.wanted
        if any(row[-2] != 1 for row in leaves(self.inverse.tree)):
            cut = program.let("cut", self._scheduled(lambda row: (applied - self.wanted) / row[-2]))
        if self.adaptation:
            cut = self.adaptation.scaled_cut(cut)
        ports.starting[self.states[0]] = ports.measured
        ports.advancing |= advanced(
            self.states, (self.virtual_input + cut) * self.plant.numerator[0]
        )
        program.set(Split(ports.started, 0.5, 0.0, self._bumpless_start(applied), ports.advancing))

    def decide(self) -> None:
        program, ports, response = self.program, self.ports, self.controller.response
        ports.publish("reference", self.reference.output(response.reference.numerator))
        numerator = np.divide(self.plant.numerator, self.plant.numerator[0])
        output = dot(numerator, self.states[: len(numerator)])
        error = ports.publish("prediction", pruned(output, span(ports.outputs))) - ports.measured
        if self.inverse.curve and self.controller.extent.reach is None:
            # Or a setpoint between two counts would keep the drive hunting across its dead zone.
            model = self.controller.model
            half_a_count = (model.resolution or np.inf) / 2
            dead_band = min(half_a_count, _HALF_A_COUNT * (model.evidence.noise or 0.0))
            error -= (
                program.let("within a count", error, (-dead_band, dead_band)) if dead_band else 0.0
            )
        gap = self.reference.output(response.command) - self.states[0]
        rows: Any = {self.gap: gap}
        if approach := self.controller.approach:
            whole = program.let("whole gap", gap, (approach.x[0], approach.x[-1]))
            rows = approach.tree(whole, lambda lead, _: {self.gap: lead})
        if warming := self.warming:
            rows = switch(warming, 0.5, rows, {self.gap: 0.0, warming: warming - 1})
        program.set({self.feedback.error: error})
        program.set(rows)
        program.set({self.virtual_input: self.steering})
        extra: Expression = 0.0
        if self.adaptation:
            extra = self.adaptation.extra(self.states, self.virtual_input)
            self.adaptation.learn(self.feedback)
        program.set(self._scheduled(lambda row: {self.wanted: self._drive(row, extra)}))
        curve, wanted = self.inverse.curve, self.wanted
        ports.set_drive(program.let("raw", curve.inverse().tree(wanted)) if curve else wanted)

    def _drive(self, row: Coefficients, extra: Expression) -> Affine:
        held = pruned(dot(row[:-2], self.states) + row[-1], span(self.drives))
        return held + (self.virtual_input + extra + self.feedback.effort) * row[-2]

    def _scheduled(self, leaf: Callable[[Coefficients], Any]) -> Any:
        def signal(on: Coefficients) -> Affine:
            whole = dot(on, [*self.states, self.virtual_input])
            return pruned(whole, max(map(abs, whole.bounds())))

        return mapped(self.inverse.tree, leaf, signal)

    def _bumpless_start(self, applied: Signal) -> Any:
        """The first tick's rows: the integrator takes up the drive beyond the model's hold."""
        outputs = np.union1d(self.ports.outputs, np.linspace(*self.controller.extent.working, 200))
        holds = np.array([self.inverse.at_rest(output)[0] for output in outputs.tolist()])

        def rows(hold: Affine, output: float) -> dict[Signal, Expression]:
            beyond = pruned(applied - hold, span(self.drives)) / self.inverse.at_rest(output)[1]
            return {**self.ports.starting, self.feedback.integral: beyond}

        curve = Curve.through(outputs, holds, 0.002 * span(self.drives))
        tree = curve.tree(self.ports.measured, rows)

        def afresh(hold: Affine, _: float) -> dict[Signal, Expression]:
            if not self.warming:
                return self.ports.starting
            lacking = (hold - low) / span(self.drives) - _LITTLE
            return {**self.ports.starting, self.warming: lacking * (self.warming.high / _LITTLE)}

        # A saturated drive implies no equilibrium: the plant may be cooling, or on an end stop.
        (low, high), margin = self.drives, 1e-4 * span(self.drives)
        tree = switch(applied, high - margin, tree, self.ports.starting)
        return switch(applied, low + margin, curve.tree(self.ports.measured, afresh), tree)


def _warm_up_ticks(plant: Transfer) -> float:
    """For a drive that was off to take effect, through every lag but the plant's own slowest."""
    rates = continuous(plant.poles)
    lags = np.delete(rates, rates.real.argmax())
    return float(2.5 * np.sum(1 / np.maximum(abs(lags), abs(rates).max() / 30 + 1e-9)))
