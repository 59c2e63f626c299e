"""The response to the setpoint: the reference model, and the loop that makes the model follow."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from numpy.polynomial import polynomial

from plantfit.arrays import Complexes, Floats
from plantfit.control.metrics import settling_ticks
from plantfit.control.transfer import (
    Coefficients,
    Transfer,
    cancellable,
    coefficients,
    continuous,
    damped,
    damping,
    sampled,
    unit_gain,
)
from plantfit.models.transfer import monic

_FASTEST = 1.0
_QUICK = 3.0
_SAMPLES = 2000


@dataclass(frozen=True)
class Response:
    """The chain's poles are the roots of `loop`, and it is led by `command` / the reference's
    denominator. `reference` is what the output should do."""

    loop: Coefficients
    command: Coefficients
    reference: Transfer

    def through(self, numerator: Sequence[float], lag: int = 0) -> Transfer:
        """From the setpoint to the signal that is this polynomial of the chain."""
        above, below = np.multiply(numerator, self.loop[0]), np.array(self.loop)
        if self.command != self.reference.denominator:
            above = polynomial.polymul(above, self.command)
            below = polynomial.polymul(below, self.reference.denominator)
        return Transfer(coefficients(above), coefficients(below), lag)

    def output(self, plant: Transfer) -> Transfer:
        return self.through(np.divide(plant.numerator, plant.numerator[0]).tolist(), plant.lag)

    def drive(self, plant: Transfer) -> Transfer:
        return self.through(np.divide(plant.denominator, plant.numerator[0]).tolist())


def whole_step(transfer: Transfer) -> tuple[Floats, int]:
    """The step response until it has died down, and the ticks between its values."""
    ticks = math.ceil(16 / -continuous(transfer.poles).real.max()) + 2 * transfer.order
    stride = max(1, ticks // _SAMPLES)
    return transfer.step(ticks, stride), stride


def settling_and_overshoot(transfer: Transfer) -> tuple[float, float]:
    """In ticks and in percent."""
    progress, stride = whole_step(transfer)
    ticks = settling_ticks(progress)
    ticks = len(progress) if ticks is None else ticks
    return transfer.lag + ticks * stride, 100 * max(0.0, float(progress.max()) - 1)


def settling_response(plant: Transfer, ticks: float, overshoot: float) -> Response | None:
    """The gentlest response that settles in time, with the zeros that must stay taken in."""
    if ticks <= plant.lag + 1:
        return None
    slow, fast = 0.5 / (ticks - plant.lag), None
    while fast is None or fast > 1.002 * slow:
        rate = 1.25 * slow if fast is None else math.sqrt(slow * fast)
        if rate > _FASTEST:
            return None
        settling, over = settling_and_overshoot(at_rate(plant, rate, overshoot).reference)
        if settling <= ticks and over <= overshoot + 0.5:
            fast = rate
        else:
            slow = rate
    return at_rate(plant, fast, overshoot)


def following(plant: Transfer, zeros: Complexes, poles: Complexes) -> Response:
    """The response nearest to a reference model with these s-plane roots, in radians a tick."""
    rate = float(np.exp(np.log(abs(poles)).mean()))
    cancelled = plant.zeros[cancellable(plant.zeros)]
    places, lags = plant.order - len(cancelled), len(poles) - len(zeros)
    exact = not len(zeros) and len(poles) <= places
    slow = sampled(poles if exact else np.full(min(places, lags), -rate))
    # Poles for which the reference model has no place add to the lag, so they must be quick.
    quickest = np.sort(abs(continuous(plant.poles)))[::-1][: places - len(slow)]
    spare = sampled(-np.clip(quickest, min(8 * rate, 2 * _FASTEST), None))
    below = monic(sampled(poles))
    above = below[0] * unit_gain(sampled(zeros))
    command = below if exact else polynomial.polymul(above, unit_gain(slow))
    # Each (z + 1) / 2 takes back the half tick by which a sampled pole is late.
    above = polynomial.polymul(above, polynomial.polypow([1, 0.5], lags - 1))
    return Response(
        coefficients(monic([*cancelled, *slow, *spare])),
        coefficients(command),
        Transfer(coefficients(above), coefficients(below), plant.lag),
    )


def at_rate(plant: Transfer, rate: float, overshoot: float) -> Response:
    """The plant's slow poles go to `rate`. Its quick ones stay, and only gain damping."""
    log = math.log(max(0.9 * overshoot, 1e-300) / 100)
    ratio = -log / math.hypot(math.pi, log) if overshoot else 1.0
    cancel = cancellable(plant.zeros) & (abs(continuous(plant.zeros)) < _QUICK * rate)
    cancelled, kept = plant.zeros[cancel], plant.zeros[~cancel]
    speeds = abs(continuous(plant.poles))
    quick = (speeds > max(_QUICK * rate, np.sort(speeds)[len(cancelled)])) & (
        damping(plant.poles) > 0
    )
    stay = damped(plant.poles[quick], 0.7)
    moved = np.full(plant.order - len(cancelled) - len(stay), -rate, dtype=complex)
    pair = rate * (-ratio + np.array([1j, -1j]) * math.sqrt(1 - ratio**2))
    if ratio < 1 and len(moved) > 1:
        moved = np.append(pair, 2 * moved[2:])
    loop = coefficients(monic([*cancelled, *sampled(moved), *stay]))
    ringing = ratio < 1 and len(moved) == 1
    below = monic([*sampled(pair if ringing else moved), *stay])
    command = below[0] * unit_gain([*sampled(moved), *stay]) if ringing else below
    reference = Transfer(coefficients(below[0] * unit_gain(kept)), coefficients(below), plant.lag)
    return Response(loop, coefficients(command), reference)
