"""A model's free runs, as records."""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from plantfit.arrays import by_channel
from plantfit.errors import PlantfitError
from plantfit.identify.holdout import score_of
from plantfit.identify.runs import free_run, horizon_for
from plantfit.identify.screening import matched
from plantfit.models.model import Model
from plantfit.records.channels import each, labels, squeezed
from plantfit.records.record import Record
from plantfit.records.sheet import MOST_SAMPLES


def replayed(model: Model, record: Record) -> Record:
    """The model's answer to a record's inputs. Measured outputs set the start, and are kept."""
    record = matched(record, model)
    if np.isnan(record.y).all():
        return Record(record.u, model.simulate(record.u), model.period, model.input, model.output)
    modelled = free_run(model, record)
    measured = np.where(np.isnan(record.U).any(axis=1, keepdims=True), np.nan, record.Y)
    scores = list(map(score_of, measured.T, by_channel(modelled).T, strict=True))
    info: dict[str, Any] = {
        "fit_percent": float(np.mean([score.fit_percent for score in scores])),
        "rmse": squeezed([score.rmse for score in scores]),
    }
    if horizon := horizon_for(model, len(record)):
        info["horizon"] = horizon
    names = [f"measured {output.name}" for output in model.outputs]
    extras = dict(zip(names if len(names) > 1 else ["measured"], record.Y.T, strict=True))
    return Record(record.u, modelled, model.period, model.input, model.output, extras, info)


def step_response(
    model: Model, level: float | Sequence[float] | None = None, duration: float | None = None
) -> Record:
    """From rest at zero input to `level`, by default the top of the range that was fitted.

    Several inputs step together if `level` has a value for each, and otherwise one after another.
    """
    rates = np.abs(1 + np.concatenate([np.linalg.eigvals(r.A) for r in model.regions]))
    fading = 1 - rates[rates < 1 - 1e-12].max(initial=0.9)
    settling = min(math.ceil(7 / fading), 100_000) + max(each(model.delay)) + 10
    if growth := horizon_for(model, settling) if model.linear else None:
        settling = 5 * growth + max(each(model.delay))
    levels = np.ravel(
        [max(ends, key=abs) for ends in model.input_ranges] if level is None else level
    )
    count = len(model.inputs)
    if len(levels) not in (1, count):
        raise PlantfitError(
            f"Give one level for the step, or one for each of {labels(model.inputs)}."
        )
    turns = count if level is None or len(levels) < count else 1
    samples = round(duration / model.period) if duration else settling * turns
    if not 2 <= samples <= MOST_SAMPLES:
        raise PlantfitError(f"Give a duration of 2 to {MOST_SAMPLES:,} periods.")
    u = levels * (np.arange(samples)[:, None] >= np.arange(count) % turns * samples // turns)
    rest = {"rest_input": squeezed([0.0] * count)}
    return Record(u, model.simulate(u), model.period, model.input, model.output, info=rest)
