"""How far a feedback loop is from instability, with its delay taken exactly."""

import math
from dataclasses import dataclass

import numpy as np

from plantfit.arrays import Complexes, Floats
from plantfit.control.transfer import Transfer, continuous

_POINTS_A_DECADE = 90


@dataclass(frozen=True)
class Margins:
    """Of the loop at one operating point. None stands for a margin without bound.

    `gain` is the factor by which the plant's gain may rise or fall, `phase` is in degrees, `delay`
    is the further dead time that may be added in seconds, and `crossover` is in rad/s.
    """

    stable: bool
    sensitivity_peak: float
    gain: float | None
    phase: float | None
    delay: float | None
    crossover: float | None


class Loop:
    """A plant under negative feedback. `ratio` corrects its response by what was measured."""

    def __init__(
        self,
        plant: Transfer,
        feedback: Transfer,
        frequencies: Floats,
        ratio: Complexes | float = 1.0,
    ) -> None:
        self.frequencies = frequencies
        (b, a), (s, r) = plant.parts(frequencies), feedback.parts(frequencies)
        b = b * ratio
        closed = a * r + b * s
        self.open = b * s / (a * r)
        self.sensitivity = a * r / closed
        self.load = b * r / closed
        self.effort = a * s / closed
        # The argument principle: each root inside the circle turns the phase by pi.
        at_rest = plant.numerator[0] * feedback.numerator[0]
        at_rest += plant.denominator[0] * feedback.denominator[0]
        turned = np.unwrap(np.angle(np.append(at_rest, closed)))[-1]
        self.stable = at_rest > 0 and round(turned / math.pi) == plant.order + feedback.order

    @property
    def peak(self) -> float:
        return float(abs(self.sensitivity).max())

    @property
    def complementary_peak(self) -> float:
        return float(abs(1 - self.sensitivity).max())

    @property
    def noise_gain(self) -> float:
        """The drive's standard deviation for white sensor noise of unit deviation."""
        return math.sqrt(np.trapezoid(abs(self.effort) ** 2, self.frequencies) / math.pi)

    @property
    def load_error(self) -> float:
        """The root of the summed squared error after a unit step of load at the input."""
        spectrum = abs(self.load / np.expm1(1j * self.frequencies)) ** 2
        return math.sqrt(np.trapezoid(spectrum, self.frequencies) / math.pi)

    def margins(self, period: float) -> Margins:
        size, phase = np.log(abs(self.open) + 1e-300), np.unwrap(np.angle(self.open))
        crossovers = _where_zero(size, self.frequencies)
        to_spare = (_where_zero(size, phase) + math.pi) % math.tau
        opposed = _where_zero(np.cos(phase / 2), size)
        if self.open[-1].real < 0:
            opposed = np.append(opposed, size[-1])
        gain = math.exp(abs(opposed).min()) if len(opposed) else None
        if not len(crossovers):
            return Margins(bool(self.stable), self.peak, gain, None, None, None)
        return Margins(
            bool(self.stable),
            self.peak,
            gain,
            math.degrees(np.minimum(to_spare, math.tau - to_spare).min()),
            float((to_spare / crossovers).min() * period),
            float(crossovers[-1] / period),
        )


def frequency_grid(plant: Transfer, slowest: float, density: int = _POINTS_A_DECADE) -> Floats:
    """From far below `slowest` up to the Nyquist frequency, closer round each resonance."""
    low = slowest / 1000
    points = [np.geomspace(low, math.pi, round(density * math.log10(math.pi / low)))]
    # A delay turns the phase by the same amount in every step of frequency.
    points.append(np.arange(0, math.pi, 0.5 / max(plant.lag, 1))[:2000])
    for root in continuous(np.append(plant.poles, plant.zeros)):
        if root.imag > 4 * abs(root.real):
            half_width = max(abs(root.real), 1e-6 * root.imag)
            points.append(root.imag + half_width * np.tan(np.linspace(-1.5, 1.5, 24)))
    return np.unique(np.clip(np.concatenate(points), low, math.pi))


def _where_zero(values: Floats, wanted: Floats) -> Floats:
    """`wanted`, interpolated at each change of the sign of `values`."""
    at = np.flatnonzero((values[:-1] > 0) != (values[1:] > 0))
    share = values[at] / (values[at] - values[at + 1])
    found: Floats = wanted[at] + share * (wanted[at + 1] - wanted[at])
    return found
