"""Programs that move a plant of which little or nothing is known yet.

They have a controller's ports, so that one can take over from another between two ticks.
"""

from dataclasses import dataclass

from plantfit.blocks.affine import Signal
from plantfit.blocks.program import Program, switch
from plantfit.control.controller import Controller
from plantfit.control.feedback_rows import FeedbackRows
from plantfit.control.guards import add_guards
from plantfit.control.ports import Ports
from plantfit.control.specification import Range, Specification, span
from plantfit.control.transfer import Transfer

# Far from the setpoint the relay gains a proportional term: one `height` for this many bands of
# error, and at most this many heights.
_BACKSTOP_BANDS = 12
_BACKSTOP = 3


@dataclass(frozen=True)
class Frame:
    """The period, the drive's limits, and the outputs that may be asked for."""

    period: float
    limits: Range
    outputs: Range

    def ports(self) -> Ports:
        asked = Specification(0.0, 0.0, 0.0, self.limits, self.outputs)
        return Ports(Program(self.period), asked, self.outputs, 0)


@dataclass(frozen=True)
class Relay:
    """The drive is `height` above or below a bias, by the sign of the error and its trend.

    The trend looks `lead` ticks ahead. The bias creeps the same way by `creep` a tick.
    """

    bias: float
    height: float  # Negative where more drive lowers the reading
    lead: float
    creep: float
    band: float  # The error within which it is proportional


def ramp_program(
    frame: Frame, drives: Range, ticks: int, distance: float, drift: tuple[float, float]
) -> Program:
    """Ramp the drive, and let go once the reading is `distance` from where its drift would be.

    `drift` is the reading's change a tick, and that change's. "reference" shows where it leads.
    """
    ports = frame.ports()
    program, (start, end) = ports.program, drives
    expected = program.signal("expected", *ports.outputs)
    most = span(ports.outputs) / 100
    drift_rate = program.signal("drift", -most, most, drift[0])
    level = program.signal("ramp", min(drives), max(drives), start)
    moved = program.signal("moved", 0, 1)
    onward = {
        expected: expected + drift_rate,
        drift_rate: drift_rate + drift[1],
        level: level + (end - start) / ticks,
    }
    first = {**ports.starting, expected: ports.measured}
    program.set(switch(ports.started, 0.5, first, onward))
    away, done = ports.measured - expected, {moved: 1.0}
    program.set(switch(away, distance, switch(away, -distance, done, {}), done))
    _show(ports, expected)
    ports.set_drive(program.let("wanted", switch(moved, 0.5, level, start), frame.limits))
    return program


def relay_program(frame: Frame, relay: Relay, speed: float) -> Program:
    """It needs no gain, so it holds most plants near a setpoint that moves by `speed` a tick."""
    ports = frame.ports()
    program, whole = ports.program, span(ports.outputs)
    reference = _ramped_setpoint(ports, speed)
    bias = program.signal("bias", *frame.limits, relay.bias)
    error, lagging = (program.signal(name, -whole, whole) for name in ("error", "lagging error"))
    side, rate = program.signal("side", -1, 1), min(0.5, 4 / relay.lead)
    ports.advancing |= {
        lagging: lagging + (error - lagging) * rate,
        bias: bias + side * relay.creep,
    }
    program.set(switch(ports.started, 0.5, ports.starting, ports.advancing))
    program.set({error: reference - ports.measured})
    ahead = (error + (error - lagging) * (rate * relay.lead)) / relay.band
    # A drive of one sign is only ever cut: more of it would feed a delayed plant's swing.
    ends = [_BACKSTOP * (frame.limits[0] < 0 or way * relay.height < 0) * way for way in (-1, 1)]
    backstop = program.signal("backstop", ends[0], ends[1])
    program.set({side: ahead, backstop: ahead / _BACKSTOP_BANDS})
    _show(ports, reference)
    ports.set_drive(bias + (side + backstop) * relay.height)
    return program


def holding_program(
    frame: Frame,
    law: Transfer,
    speed: float,
    drive: float | None = None,
    guards_of: Controller | None = None,
) -> Program:
    """A feedback law on a setpoint that moves by at most `speed` a tick.

    Its integrator starts at `drive`, or else at the drive applied until then.
    """
    ports = frame.ports()
    program, drives = ports.program, span(frame.limits)
    if guards_of:
        add_guards(ports, guards_of)
    reference = _ramped_setpoint(ports, speed)
    feedback = FeedbackRows(ports, law, drives)
    # The integrator stays where the drive can follow, which bounds its windup.
    held = program.signal("held integral", *frame.limits)
    ports.starting[feedback.integral] = ports.drive if drive is None else drive
    program.set(switch(ports.started, 0.5, ports.starting, ports.advancing))
    program.set({held: feedback.integral, feedback.error: reference - ports.measured})
    program.set({feedback.integral: held})
    _show(ports, reference)
    ports.set_drive(feedback.effort)
    return program


def _ramped_setpoint(ports: Ports, speed: float) -> Signal:
    """Starts at the reading."""
    reference = ports.program.signal("ramped setpoint", *ports.outputs)
    change = ports.program.let("its change", ports.setpoint - reference, (-speed, speed))
    ports.starting[reference] = ports.measured
    ports.advancing[reference] = reference + change
    return reference


def _show(ports: Ports, reference: Signal) -> None:
    ports.program.ports["prediction"] = ports.publish("reference", reference.as_affine())
