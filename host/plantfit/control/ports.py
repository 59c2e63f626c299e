"""What every control program shares: its ports, its reference model and its drive stage."""

from plantfit.blocks.affine import Affine, Expression, Signal, affine
from plantfit.blocks.program import Program
from plantfit.control.chains import Filter
from plantfit.control.specification import Range, Specification, span, widened
from plantfit.control.transfer import Transfer


class Ports:
    """`starting` and `advancing` gather the rows that open the first tick, and each later one."""

    def __init__(self, program: Program, asked: Specification, working: Range, lag: int) -> None:
        self.program, self._asked, self._lag = program, asked, lag
        ends = (*asked.setpoints, *working)
        self.outputs = widened((min(ends), max(ends)), 1.0)
        self.setpoint = program.port("setpoint", *asked.setpoints)
        self.measured = program.port("measured", *self.outputs)
        self.dither = program.port("dither", -span(asked.limits), span(asked.limits))
        self.drive = program.port("drive", *asked.limits)
        self.started = program.signal("started", 0, 1)
        self.starting: dict[Signal, Expression] = {self.started: 1.0}
        self.advancing: dict[Signal, Expression] = {}
        self.probing: tuple[Signal, Signal] | None = None  # The guards' `unprobed` and `probe`
        self._closing: dict[Signal, Affine] = {}
        if lag:
            # A delay line starts full of zeros, so it stores the offset from the first reading.
            self._origin = program.signal("origin", *self.outputs)
            self.starting[self._origin] = self.measured

    def reference_model(self, reference: Transfer) -> Filter:
        model = Filter(self.program, "reference model", reference.denominator, self.setpoint)
        self.starting[model.states[0]] = self.measured
        self._closing = model.advance()
        return model

    def publish(self, name: str, output: Affine) -> Signal:
        """A port that shows `output` after the plant's delay."""
        if self._lag:
            half = span(self.outputs) / 2
            moved = self.program.let(f"{name} ahead", output - self._origin, (-half, half))
            output = self.program.delay(f"{name} late", moved, self._lag) + self._origin
        self.program.ports[name] = self.program.let(name, output, self.outputs)
        return self.program.ports[name]

    def set_drive(self, wanted: Expression) -> None:
        """End the tick: add the dither, keep to the limits, and move the reference model on."""
        wanted = affine(wanted) + self.dither
        if self.probing:
            unprobed, probe = self.probing
            self.program.set({unprobed: wanted})
            wanted = unprobed + probe
        if self._asked.rate_limit is not None:
            most = self._asked.rate_limit * self.program.period
            wanted = self.drive + self.program.let("change", wanted - self.drive, (-most, most))
        self.program.set({self.drive: wanted, **self._closing})
