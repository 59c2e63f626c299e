"""A feedback law as rows of a program."""

import numpy as np
from numpy.polynomial import polynomial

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
        strength = abs(law.response(np.geomspace(1e-7, np.pi, 200))).min()
        largest = min(2 * most / strength, span(ports.outputs))
        self.error = program.signal("error", -largest, largest)
        self.integral = program.signal("integral", -most, most)
        smoothing = Filter(program, "error filter", below, self.error)
        self.effort = self.integral + smoothing.output(rest.tolist() or [0.0])
        ignored = program.let("ignored", self.error, (-dead_band, dead_band)) if dead_band else 0.0
        ports.advancing[self.integral] = self.integral + (self.error - ignored) * integral_gain
        ports.advancing |= smoothing.advance()
