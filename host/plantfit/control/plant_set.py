"""The plants that one feedback must suit, and how far each may be from the truth.

Frequencies are in radians a tick, and drives are what the feedback gives, before the inverse.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from plantfit.arrays import Complexes, Floats
from plantfit.blocks.curves import Curve
from plantfit.control.injection import Injection
from plantfit.control.inverse import Inverse
from plantfit.control.margins import Loop, frequency_grid
from plantfit.control.transfer import Transfer
from plantfit.models.equilibria import middle_point
from plantfit.models.linear import response_at
from plantfit.models.model import Model

_SIGMAS = 2.0
_STRONGEST_MODE = 10.0  # How far a resonance that no data showed may lift the plant's gain
_SLOW_ERROR = 0.3  # The most that is feared below the frequencies where the data are best
_STEEPEST = 3.0
_POINTS_A_DECADE = 40


@dataclass(frozen=True, eq=False)
class Member:
    """The plant's response is `plant`'s times `ratio`, give or take `error`.

    The inverse makes the feedback's noise `amplification` times as large in the real drive.
    """

    plant: Transfer
    ratio: Complexes | float
    error: Floats
    amplification: float = 1.0

    def loop(self, law: Transfer, frequencies: Floats) -> Loop:
        return Loop(self.plant, law, frequencies, self.ratio)


@dataclass(frozen=True, eq=False)
class PlantSet:
    """The `trusted` members were measured or are typical; `others` are a model's local slopes."""

    frequencies: Floats
    typical: Transfer
    trusted: Sequence[Member]
    others: Sequence[Member]

    def responses(self, members: Sequence[Member]) -> Complexes:
        rows = [member.plant.response(self.frequencies) * member.ratio for member in members]
        return np.array(rows, dtype=complex).reshape(len(members), len(self.frequencies))


def plant_set(
    model: Model, inverse: Inverse, regions: Sequence[Transfer], measured: Sequence[Injection]
) -> PlantSet:
    """Measurements, where there are any, take the place of the model's uncertainty."""
    plant = inverse.plant
    grid = frequency_grid(plant, 1e-4, _POINTS_A_DECADE)
    grid = np.unique(np.concatenate([grid, *(each.frequencies for each in measured)]))
    exact = np.zeros(len(grid))
    if measured:
        trusted = [measured_member(inverse, each, grid) for each in measured]
        return PlantSet(grid, plant, trusted, [Member(plant, 1.0, exact)])
    error = _relative_error(model, plant, grid) * abs(plant.response(grid))
    others = [Member(region, 1.0, exact) for region in regions]
    return PlantSet(grid, plant, [Member(plant, 1.0, error)], others)


def measured_member(inverse: Inverse, injection: Injection, grid: Floats) -> Member:
    """The model fills in between the tones, and wherever they are lost in noise."""
    tones, gain = injection.frequencies, abs(inverse.at_rest(injection.setpoint)[1])
    response, error = (each * gain for each in injection.response(inverse.curve))
    modelled = inverse.plant.response(tones)
    # Where the response stands far above the noise, its scatter is distortion, and no hidden mode.
    floor = np.median(error[len(error) // 2 :])
    spread = np.minimum(
        _SIGMAS * error, np.maximum(_SLOW_ERROR * abs(response), 2 * _SIGMAS * floor)
    )
    miss = abs(response - modelled) ** 2
    believed = modelled + (response - modelled) * miss / (miss + (_SIGMAS * error) ** 2 + 1e-300)
    # A real difference spans neighbouring tones. One tone's own counts as uncertainty.
    smooth = np.convolve(np.pad(believed / modelled, 1, "edge"), [0.25, 0.5, 0.25], "valid")
    spread, ratio = np.maximum(spread, abs(believed - smooth * modelled)), np.log(smooth)
    # Far below the lowest tone only the size of the difference is kept.
    slow = np.clip(ratio.real[:3].mean(), -0.7, 0.7)
    known, places = np.log(np.append(tones[0] / 4, tones)), np.log(grid)
    size = np.interp(places, known, np.append(slow, ratio.real))
    turn = np.interp(places, known, np.append(0, np.unwrap(ratio.imag)))
    lowest = min(_SLOW_ERROR, spread[0] / abs(believed[0])) * abs(inverse.plant.response(grid))
    between = np.exp(np.interp(places, known[1:], np.log(spread + 1e-300)))
    spread = np.where(grid < tones[0], lowest * np.exp(size), between)
    ratios = np.exp(size + 1j * turn)
    return Member(inverse.plant, ratios, spread, gain * _steepness(inverse.curve, injection))


def _steepness(curve: Curve | None, injection: Injection) -> float:
    """Of the curve's inverse. Bounded, since noise inside a dead zone does nothing."""
    if curve is None:
        return 1.0
    ends = injection.drive.mean() + np.array([-0.03, 0.03]) * np.ptp(curve.x)
    ends = np.clip(ends, curve.x[0], curve.x[-1])
    return float(np.ptp(ends) / max(np.ptp(curve(ends)), np.ptp(ends) / _STEEPEST))


def _relative_error(model: Model, typical: Transfer, grid: Floats) -> Floats:
    """The fit's own figure, but no more than a mode could hide behind what the data do show.

    A mode at w0 changes the gain at a lower w by (w / w0)^2. So where the error is small, no mode
    lies close above. A model that does not say may be a tick and a half late.
    """
    if model.uncertainty is None:
        return np.asarray(0.05 + 1.5 * grid)
    hertz, point = grid / (math.tau * model.period), middle_point(model)
    # The middle may lie in a dead zone, which the controller steps over.
    gains = np.maximum(abs(response_at(model, hertz, point)[:, 0, 0]), abs(typical.response(grid)))
    error = _SIGMAS * model.uncertainty.at(hertz, point)[:, 0, 0] / np.maximum(gains, 1e-300)
    best = int(error.argmin())
    error = np.append(np.minimum(error[:best], _SLOW_ERROR), error[best:])
    error[best] = min(error[best], _SLOW_ERROR)
    nearness = np.minimum.accumulate(error / grid**2) * grid**2
    hidden = nearness / np.maximum(1 - nearness, nearness / _STRONGEST_MODE + 1e-300)
    return np.asarray(np.minimum(error, hidden))
