"""The models to design on, from what the exploration logged and measured."""

import math
from dataclasses import replace

import numpy as np

from plantfit.control.injection import Injection
from plantfit.control.inverse import inversions
from plantfit.errors import DesignError
from plantfit.identify.fitting import fit
from plantfit.identify.frequency_fit import fit_response, misfit
from plantfit.models.building import from_transfer
from plantfit.models.equilibria import equilibrium
from plantfit.models.evidence import Evidence
from plantfit.models.linear import response_at
from plantfit.models.model import Model
from plantfit.records.record import Record
from plantfit.workflow.pipeline import FIT_SHARE

_MOST_REGIONS = 8
_CLEARLY_NEARER = 2.5


def candidate_models(records: list[Record], injections: list[Injection]) -> list[Model]:
    """The better first: the fit in time, and a linear model through the measured response.

    The first injection is at the middle of the range.
    """
    fitted = fit(records, max_regions=_MOST_REGIONS, tick_budget=FIT_SHARE * records[0].period)
    measured = _through_response(fitted, records[0], injections)
    if measured is None:
        return [fitted]
    nearer = _misfit(fitted, injections[0]) > _CLEARLY_NEARER * _misfit(measured, injections[0])
    return [measured, fitted] if nearer or fitted.evidence.poor else [fitted, measured]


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
    """It holds the middle as the plant did, and takes the rest of its evidence from `fitted`."""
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
    (region,), hold = model.regions, equilibrium(model, output=float(levels[0])).input
    region = replace(region, b=region.b + region.B * (hold - drives[0]))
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
    return replace(
        model, tree=region, evidence=evidence, **{key: getattr(fitted, key) for key in kept}
    )
