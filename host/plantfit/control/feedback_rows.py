"""A feedback law as rows of a program."""

from typing import Any

import numpy as np
from numpy.polynomial import polynomial

from plantfit.blocks.affine import Signal
from plantfit.blocks.program import Program, switch
from plantfit.control.chains import Filter
from plantfit.control.ports import Ports
from plantfit.control.specification import span
from plantfit.control.transfer import Transfer

_INTEGRAL_SPANS = 3


class FeedbackRows:
    """Split so that `integral` holds a drive. Set `error`, then read `effort`."""

    def __init__(self, ports: Ports, law: Transfer, drives: float, dead_band: float = 0.0) -> None:
        program, below, most = ports.program, law.denominator[1:], _INTEGRAL_SPANS * drives
        integral_gain = law.numerator[0] / below[0]
        rest = polynomial.polysub(law.numerator, np.multiply(below, integral_gain))[1:]
        # An error larger than this saturates the drive anyway, and a tight range keeps resolution.
        strength = float(abs(law.response(np.geomspace(1e-7, np.pi, 200))).min())
        largest = min(2 * most / strength, span(ports.outputs))
        self.error = program.signal("error", -largest, largest)
        self.integral = program.signal("integral", -most, most)
        smoothing = Filter(program, "error filter", below, self.error)
        self.effort = self.integral + smoothing.output(rest.tolist() or [0.0])
        summed = _beyond(program, self.error, dead_band) if dead_band else self.error
        ports.advancing[self.integral] = self.integral + summed * integral_gain
        ports.advancing |= smoothing.advance()


def _beyond(program: Program, error: Signal, band: float) -> Signal:
    """The error from when it leaves the band until it is all but gone, and else zero."""
    summed, active = (
        program.signal("summed error", error.low, error.high),
        program.signal("summing", 0, 1),
    )
    on, off = {summed: error, active: 1.0}, {summed: 0.0, active: 0.0}

    def outside(edge: float) -> Any:
        return switch(error, -edge, on, switch(error, edge, off, on))

    program.set(switch(active, 0.5, outside(band), outside(band / 3)))
    return summed
