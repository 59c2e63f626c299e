"""The models of several channels that `tune` designs on, and whether their data are enough."""

from contextlib import suppress
from typing import Any

import numpy as np

from plantfit.control.multivariable.controller import MultivariableController
from plantfit.errors import DesignError, FitError
from plantfit.identify.fitting import fit
from plantfit.identify.holdout import cut
from plantfit.models.model import Model
from plantfit.records.record import Record
from plantfit.workflow.channels.designing import design_channels
from plantfit.workflow.channels.friction import with_friction

_START = 0.1  # The share of a record in which a plant may still lie on a stop, or be empty
_BETTER = 0.7  # Of a simpler model's error, for regions or states to be worth having
_AT_NOISE = 2.0
_USABLE = 80.0  # Percent of fit, for the linear model to be kept in reserve
_COVERED = 0.6  # Of an output's range


def fitted(records: list[Record], regions: bool) -> list[Model]:
    """The best first. Without `regions`, they are sought only if no linear model will do."""
    for channel, column in zip(records[0].inputs, records[0].U.T, strict=True):
        if channel.disturbance and np.nanstd(column) <= np.nanstd(np.diff(column)):
            raise FitError(
                f"{channel.name} did not change during the experiment, so its effect is unknown. "
                "Make it change several times while `tune` records, or take it out of the rig."
            )
    settled = [_settled(record) for record in records]
    linear = fit(settled, "linear")
    if _errors(linear, linear.evidence.noise) > _AT_NOISE:
        with suppress(FitError):
            rubbing = with_friction(settled, min(linear.states, 2 * len(linear.outputs)))
            if rubbing and _is_better(rubbing, linear):
                return [rubbing]
    if not (regions or linear.evidence.poor):
        return [linear]
    # A linear model spends states on mimicking nonlinearity, and a board pays for each of them.
    best, sensors = linear, len(linear.outputs)
    for most in sensors, 2 * sensors, None:
        if _errors(best, best.evidence.noise) < _AT_NOISE or (most is None and not best.linear):
            break
        with suppress(FitError):
            model = fit(settled, max_order=most)
            best = model if _is_better(model, best) else best
        if (most or 0) >= linear.states and not best.evidence.poor:
            break
    return [best] + [linear] * (best is not linear and (linear.evidence.fit_percent or 0) > _USABLE)


def _is_better(model: Model, other: Model) -> bool:
    own, theirs = model.evidence, other.evidence
    if own.poor or theirs.poor:
        return not own.poor
    # Errors at a short horizon say nothing against those of a longer one.
    far_enough = (own.horizon or np.inf) >= (theirs.horizon or np.inf)
    return far_enough and not model.linear and _errors(model, theirs.rmse) < _BETTER


def _errors(model: Model, sizes: Any) -> float:
    """The geometric mean of its held-out errors over these sizes."""
    if model.evidence.rmse is None or sizes is None or model.evidence.poor:
        return np.inf
    return float(np.exp(np.log(np.divide(model.evidence.rmse, np.maximum(sizes, 1e-300))).mean()))


def designed(models: list[Model], caution: float, **options: Any) -> MultivariableController:
    """On the first of the models that allows it."""
    try:
        return design_channels(models[0], caution, **options)
    except DesignError:
        if len(models) == 1:
            raise
        return designed(models[1:], caution, **options)


def misses_range(record: Record) -> bool:
    """Whether the data leave out the middle of an output's range, or much of it."""
    for channel, y in zip(record.outputs, _settled(record).Y.T, strict=True):
        if ends := channel.setpoints:
            low, high = np.clip([np.nanmin(y), np.nanmax(y)], *ends)
            if not low < np.mean(ends) < high or high - low < _COVERED * np.ptp(ends):
                return True
    return False


def _settled(record: Record) -> Record:
    return cut(record, round(_START * len(record)), len(record))
