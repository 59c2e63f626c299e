"""The models to design on, from what the exploration logged and measured."""

import math
from dataclasses import replace

import numpy as np
from numpy.polynomial import Polynomial
from numpy.typing import NDArray

from plantfit.arrays import Floats
from plantfit.control.injection import Injection
from plantfit.control.inverse import inversions
from plantfit.control.specification import span, widened
from plantfit.errors import DesignError
from plantfit.identify.fitting import fit
from plantfit.identify.frequency_fit import fit_response, misfit
from plantfit.models.building import from_transfer
from plantfit.models.equilibria import equilibrium
from plantfit.models.evidence import Evidence
from plantfit.models.linear import response_at
from plantfit.models.model import Model, Region, RegionTree
from plantfit.models.transfer import Transfer
from plantfit.models.tree import Split
from plantfit.records.record import Record
from plantfit.workflow.pipeline import FIT_SHARE

_MOST_REGIONS = 8
_CLEARLY_NEARER = 2.5
_FEWEST_TONES = 5
_PIECES = 5
_BENT = 0.015
_SAME_GAIN = 0.2


def candidate_models(records: list[Record], injections: list[Injection]) -> list[list[Model]]:
    """The fit in time and a model through the measured responses, in ranks of trust.

    The first injection is at the middle of the range.
    """
    fitted = fit(records, max_regions=_MOST_REGIONS, tick_budget=FIT_SHARE * records[0].period)
    measured = _through_response(fitted, records[0], injections)
    if measured is None:
        return [[fitted]]
    misses = _misfit(fitted, injections[0]), _misfit(measured, injections[0])
    if fitted.evidence.poor or misses[0] > _CLEARLY_NEARER * misses[1]:
        return [[measured], [fitted]]
    # On a noisy plant a few tones cannot pin a model down, however near it comes to them.
    if misses[1] < _CLEARLY_NEARER * misses[0] and len(_clear(injections[0])) >= _FEWEST_TONES:
        return [[fitted, measured]]
    return [[fitted], [measured]]


def _clear(injection: Injection) -> NDArray[np.intp]:
    """The tones that stand clear of the noise."""
    response, error = injection.response(None)
    return np.flatnonzero(abs(response) > 5 * error)


def _misfit(model: Model, injection: Injection) -> float:
    try:
        inverse = next(inversions(model, model.input_limits or model.input_range)).inverse
    except DesignError:
        return np.inf
    typical = inverse.plant.response(injection.frequencies) / inverse.at_rest(injection.setpoint)[1]
    steady, hertz = equilibrium(model, output=injection.setpoint), injection.frequencies / math.tau
    local = response_at(model, hertz / model.period, np.append(steady.state, steady.input))
    return min(
        misfit(typical, *injection.response(inverse.curve)),
        misfit(local[:, 0, 0], *injection.response(None)),
    )


def _through_response(fitted: Model, record: Record, injections: list[Injection]) -> Model | None:
    """It holds each level as the plant did, and takes the rest of its evidence from `fitted`."""
    drives, levels = np.array([(each.drive.mean(), each.readings.mean()) for each in injections]).T
    stiffness = float(np.polyfit(levels, drives, 1)[0])
    if abs(stiffness * np.ptp(levels)) < 0.02 * np.ptp(record.info["input_limits"]):
        stiffness = 0.0
    middle = injections[0]
    longest_lag = 2 * fitted.input_lag + 4
    transfer = fit_response(middle.frequencies, *middle.response(None), stiffness, longest_lag)
    if transfer is None:
        return None
    model = from_transfer(transfer, record.period)
    gains = [_gain_over(transfer, each) for each in injections]
    model = _scheduled(model, stiffness, levels, drives, np.array(gains), span(fitted.input_range))
    kept = [
        "input",
        "output",
        "input_range",
        "output_range",
        "input_limits",
        "output_limits",
        "resolution",
    ]
    evidence = Evidence("frequency response", noise=fitted.evidence.noise, closed_loop=True)
    return replace(model, evidence=evidence, **{key: getattr(fitted, key) for key in kept})


def _gain_over(transfer: Transfer, injection: Injection) -> float:
    """The response's size over the model's, at the quick tones that stand clear of the noise."""
    response, clear = injection.response(None)[0], _clear(injection)
    quick = clear[len(clear) // 3 :]
    ratios = abs(response / transfer.response(injection.frequencies))[quick]
    return float(np.median(ratios)) if len(quick) else 1.0


def _scheduled(
    model: Model, stiffness: float, levels: Floats, drives: Floats, gains: Floats, used: float
) -> Model:
    """Regions along the output, each with the gain and the holding drive measured near it.

    It stays linear if those hardly vary. `used` is the span of the drives in the data.
    """
    (base,), hold = model.regions, Polynomial.fit(levels, drives, 2)
    bent = abs(drives[0] - np.polyval(np.polyfit(levels, drives, 1), levels[0])) > _BENT * used
    if not (stiffness and bent) and np.ptp(np.log(gains)) < _SAME_GAIN:
        return replace(
            model, tree=Region(base.A, base.B, base.B * (stiffness * levels[0] - drives[0]))
        )
    gain = Polynomial.fit(levels, np.log(gains), 2)

    def between(edges: Floats) -> RegionTree:
        if len(edges) > 2:
            half = len(edges) // 2
            sides = between(edges[: half + 1]), between(edges[half:])
            return Split((*model.C.tolist(), 0.0), float(edges[half]), 0.0, *sides)
        slope, offset = np.polyfit(edges, hold(edges), 1)
        acting = base.B * np.exp(gain(edges.mean()))
        pull = np.outer(stiffness * base.B - slope * acting, model.C)
        return Region(base.A + pull, acting, -offset * acting)

    low, high = widened((levels.min(), levels.max()), 0.1)
    ranges = np.array([(low, high), *[(low - high, high - low)] * (model.states - 1)])
    return replace(model, tree=between(np.linspace(low, high, _PIECES + 1)), state_range=ranges)
