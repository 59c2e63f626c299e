"""What every control program shares: its ports, its reference model and its drive stage."""

from plantfit.blocks.affine import Affine, Expression, Signal, affine
from plantfit.blocks.program import Program
from plantfit.control.chains import Filter
from plantfit.control.specification import Range, Specification, span, widened
from plantfit.control.transfer import Transfer


class Ports:
    """`starting` and `advancing` gather the rows that open the first tick, and each later one."""

    def __init__(self, program: Program, asked: Specification, working: Range) -> None:
        self.program, self._asked = program, asked
        ends = (*asked.setpoints, *working)
        self.outputs = widened((min(ends), max(ends)), 1.0)
        self.setpoint = program.port("setpoint", *asked.setpoints)
        self.measured = program.port("measured", *self.outputs)
        self.dither = program.port("dither", -span(asked.limits), span(asked.limits))
        self.drive = program.port("drive", *asked.limits)
        self.started = program.signal("started", 0, 1)
        self.starting: dict[Signal, Expression] = {self.started: 1.0}
        self.advancing: dict[Signal, Expression] = {}
        self._origin: Signal | None = None

    def reference_model(self, reference: Transfer) -> Filter:
        model = Filter(self.program, "reference model", reference.denominator, self.setpoint)
        self.starting[model.states[0]] = self.measured
        self.advancing |= model.advance()
        return model

    def prepare_delays(self, lag: int) -> None:
        """A delay line starts full of zeros, so it holds the distance from the first reading."""
        if lag:
            self._origin = self.program.signal("origin", *self.outputs)
            self.starting[self._origin] = self.measured

    def publish(self, name: str, output: Affine, lag: int) -> Signal:
        """A port that shows `output`, `lag` ticks late."""
        if lag and self._origin is not None:
            moved = self.program.let(f"{name} ahead", output - self._origin, self.around())
            output = self.program.delay(f"{name} late", moved, lag) + self._origin
        self.program.ports[name] = self.program.let(name, output, self.outputs)
        return self.program.ports[name]

    def around(self) -> Range:
        return -span(self.outputs) / 2, span(self.outputs) / 2

    def set_drive(self, wanted: Expression) -> None:
        """Add the dither, then keep to the limits on the drive and on its rate."""
        wanted = affine(wanted) + self.dither
        if self._asked.rate_limit is not None:
            most = self._asked.rate_limit * self.program.period
            wanted = self.drive + self.program.let("change", wanted - self.drive, (-most, most))
        self.program.set({self.drive: wanted})
