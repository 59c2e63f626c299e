"""A model's free runs, as records."""

import math

import numpy as np

from plantfit.errors import PlantfitError
from plantfit.identify.holdout import score_of
from plantfit.identify.screening import require_period
from plantfit.identify.validation import free_run
from plantfit.models.model import Model
from plantfit.records.record import Record
from plantfit.records.sheet import MOST_SAMPLES


def replayed(model: Model, record: Record) -> Record:
    """The model's answer to a record's input. A measured output sets the start, and is kept."""
    require_period(record, model.period, "the model")
    if np.isnan(record.y).all():
        return Record(record.u, model.simulate(record.u), model.period, model.input, model.output)
    modelled = free_run(model, record)
    score = score_of(np.where(np.isnan(record.u), np.nan, record.y), modelled)
    info = {"fit_percent": score.fit_percent, "rmse": score.rmse}
    return Record(
        record.u, modelled, model.period, model.input, model.output, {"measured": record.y}, info
    )


def step_response(
    model: Model, level: float | None = None, duration: float | None = None
) -> Record:
    """From rest at zero input to `level`, by default the top of the range that was fitted."""
    rates = np.abs(1 + np.concatenate([np.linalg.eigvals(r.A) for r in model.regions]))
    fading = 1 - rates[rates < 1 - 1e-12].max(initial=0.9)
    samples = (
        round(duration / model.period)
        if duration
        else min(math.ceil(7 / fading), 100_000) + model.delay + 10
    )
    if not 2 <= samples <= MOST_SAMPLES:
        raise PlantfitError(f"Give a duration of 2 to {MOST_SAMPLES:,} periods.")
    u = np.full(samples, max(model.input_range, key=abs) if level is None else level)
    return Record(
        u, model.simulate(u), model.period, model.input, model.output, info={"rest_input": 0.0}
    )
