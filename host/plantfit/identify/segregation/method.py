"""From records to a segregated model."""

from collections.abc import Callable, Sequence
from dataclasses import replace

import numpy as np
from numpy.typing import ArrayLike

from plantfit.errors import FitError, PlantfitError
from plantfit.identify import holdout
from plantfit.identify.segregation.least_squares import LeastSquares
from plantfit.identify.segregation.measurements import Measurements, measurements, output_row
from plantfit.identify.segregation.procedure import Estimator, segregated
from plantfit.identify.validation import validate
from plantfit.models.boxes import hull, limits_around, tree_of
from plantfit.models.evidence import Evidence
from plantfit.models.model import Model
from plantfit.records.record import Finding, Record

DEFAULT_MAX_REGIONS = 64


def segregate(
    records: Sequence[Record],
    estimator: str = "ls",
    *,
    accuracy: float | None = None,
    states: Sequence[str] | None = None,
    Q: ArrayLike | None = None,
    R: ArrayLike | None = None,
    P0: ArrayLike | None = None,
    max_regions: int | None = None,
    progress: Callable[[str], None] | None = None,
) -> Model:
    """Tebbens's polytopic linear model, by least squares ("ls") or a Kalman filter ("ekf").

    `states` names the records' extras that hold measured states; the output is put before them
    unless it is among them. With none, the output is a position, and is differenced. `accuracy`
    is the error at which an area is left whole. Q, R and P0 tune the filter.
    """
    max_regions = DEFAULT_MAX_REGIONS if max_regions is None else max_regions
    if estimator not in ("ls", "ekf"):
        raise FitError(f"There is no estimator {estimator!r}. Choose 'ls' or 'ekf'.")
    if estimator == "ls" and any(setting is not None for setting in (Q, R, P0)):
        raise FitError("Q, R and P0 tune the Kalman filter. Leave them out, or use segregate-ekf.")
    if max_regions < 1 or (accuracy is not None and not accuracy > 0):
        raise FitError("The accuracy and the number of regions must be above zero.")
    if len(records[0].outputs) > 1:
        raise FitError("Tebbens's methods take one output. Leave out --method, or give one.")
    names = [states] if isinstance(states, str) else list(states or ())

    def estimator_for(data: Measurements) -> Estimator:
        if estimator == "ls":
            return LeastSquares(data)
        from plantfit.identify.segregation.kalman import Kalman

        return Kalman(data, Q, R, P0)

    def fitted(parts: Sequence[Record], report: Callable[[str], None]) -> Model:
        data = measurements(parts, names)
        local = estimator_for(data)
        wanted = accuracy or local.usual_accuracy
        areas = segregated(local, wanted, max_regions, report)
        worst = max(area.error or 0.0 for area in areas)
        if not np.isfinite(worst):
            raise FitError("The Kalman filter diverged. Raise Q or R, or use the default method.")
        reading, bounds = output_row(data.states, data.y), hull(areas)
        return Model(
            data.period,
            tree_of(areas, data.period),
            reading[:-1],
            d=float(reading[-1]),
            input=parts[0].input,
            output=parts[0].output,
            input_range=np.column_stack([data.u.min(axis=0), data.u.max(axis=0)]),
            output_range=(float(data.y.min()), float(data.y.max())),
            state_range=bounds,
            state_limits=limits_around(bounds),
            evidence=Evidence(
                method=f"segregate-{estimator}",
                findings=_shortfall(worst, accuracy),
                details={"accuracy": wanted, "largest_error": worst},
            ),
        )

    # The paper's model is of all the data. Its score is that of a twin which saw only a part.
    model = fitted(records, progress or (lambda _: None))
    parted = [(record, round(len(record) * (1 - holdout.HELD_OUT_SHARE))) for record in records]
    try:
        twin = fitted([holdout.cut(record, 0, end) for record, end in parted], lambda _: None)
        score = validate(twin, [holdout.cut(record, end) for record, end in parted])
    except PlantfitError:  # A part is too short, so the model goes without a score.
        return model
    evidence = replace(model.evidence, fit_percent=score.fit_percent, rmse=score.rmse)
    return replace(model, evidence=evidence)


def _shortfall(worst: float, accuracy: float | None) -> tuple[Finding, ...]:
    if accuracy is None or worst <= accuracy:
        return ()
    message = f"The largest error of an area is {worst:.3g}, above the accuracy of {accuracy:g}."
    advice = (
        "Dividing stopped for want of samples, improvement or regions. Record more, or ask less."
    )
    return (Finding("accuracy-not-reached", message, advice),)
