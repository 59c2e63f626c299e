"""From the best linear model to a polytopic one, if the data shows that it is better."""

import math
from collections.abc import Callable, Sequence
from dataclasses import replace

import numpy as np

from plantfit.errors import FitError
from plantfit.identify import holdout
from plantfit.identify.polytopic.assembly import assembled
from plantfit.identify.polytopic.frames import general_frame, mechanical_frame, whitened
from plantfit.identify.polytopic.knots import anchored
from plantfit.identify.polytopic.refinement import Fit, refined, started
from plantfit.identify.polytopic.search import Judged, Search
from plantfit.identify.polytopic.segments import Segments, Span, cut, unbroken, units_of
from plantfit.models.model import Model
from plantfit.records.record import Record

DEFAULT_MAX_REGIONS = 64
_FEWEST_SAMPLES = 200
_SEARCH_SAMPLES = 16_000
_FINAL_SAMPLES = 120_000
_LONGEST_SEGMENT = 30_000
# A ratio of held-out mean squared errors.
_CLEARLY_BETTER = 0.6


def grow(
    records: Sequence[Record],
    linear_model: Model,
    *,
    max_regions: int | None = None,
    tick_budget: float | None = None,
    progress: Callable[[str], None] | None = None,
) -> Model:
    """A polytopic model of the records, or `linear_model` itself unless that is clearly worse.

    `tick_budget` is the time in seconds that one step of the model may take on a Pico.
    """
    max_regions = DEFAULT_MAX_REGIONS if max_regions is None else max_regions
    if max_regions < 1:
        raise FitError(f"A model has at least one region, not {max_regions}. Allow 1 or more.")
    spans = unbroken(records, linear_model.input_lag)
    samples = sum(span.samples for span in spans)
    if max_regions == 1 or samples < _FEWEST_SAMPLES or not linear_model.states:
        return linear_model
    units = units_of(spans)
    if not (units.u_spread > 1e-9 * abs(units.u_centre) and units.y_spread > 0):
        return linear_model

    memories = _memories(linear_model)
    integrates = memories[-1] > max(span.samples for span in spans) / 2
    position = any(record.info.get("motion") == "position" for record in records)
    memory = max((m for m in memories[: -1 if integrates else None] if m < samples), default=0.0)
    length = int(min(max(min(samples / 8, 1000), 4 * memory), samples / 4, _LONGEST_SEGMENT))
    segments = cut(spans, length, units)
    if len(segments) < 3:
        return linear_model
    held = range(len(segments) - 1, -1, -4)
    training = segments.only(i for i in range(len(segments)) if i not in held)

    def affordable(fit: Fit) -> bool:
        if tick_budget is None:
            return True
        from plantfit.blocks.cost import model_seconds

        return model_seconds(assembled(fit, linear_model)) <= tick_budget

    held_out = segments.only(reversed(held)).thinned(_SEARCH_SAMPLES)
    search = Search(held_out, max_regions, affordable, progress or (lambda _: None))
    with np.errstate(all="ignore"):
        best = _best(search, training.thinned(_SEARCH_SAMPLES), linear_model, position, integrates)
        if best is None:
            return linear_model
        search.progress(f"refining {best.fit.sketch.regions} regions on all the data")
        final = _final(best, spans, segments)
        model = assembled(final if affordable(final) else best.fit, linear_model)
        return _with_evidence(model, assembled(best.fit, linear_model), best, linear_model)


def _memories(model: Model) -> list[float]:
    """The linear model's time constants in samples, shortest first."""
    radii = np.abs(1 + np.linalg.eigvals(model.regions[0].A))
    return sorted(-1 / math.log(min(max(radius, 1e-9), 1 - 1e-12)) for radius in radii)


def _best(
    search: Search, data: Segments, linear_model: Model, position: bool, integrates: bool
) -> Judged | None:
    given = general_frame(linear_model, data)
    general = search.judged(refined(given, 10))
    rivals = [search.judged(given), general]
    found = []
    if position or integrates:
        mechanical = search.judged(mechanical_frame(linear_model.input_lag, data))
        rivals.append(mechanical)
        found.append(search.grown(mechanical))
    if not found or general.held.loss < _CLEARLY_BETTER * rivals[-1].held.loss:
        found.append(search.grown(general))
    # Position and velocity as states are worth some error: controllers are designed on them.
    best = min(found, key=lambda j: j.held.loss * (0.5 if j.fit.sketch.mechanical else 1))
    linear = min(rivals, key=lambda judged: judged.held.loss).held
    mostly = np.mean(best.held.losses < linear.losses) > 0.5
    return best if mostly and best.held.loss < _CLEARLY_BETTER * linear.loss else None


def _final(best: Judged, spans: Sequence[Span], segments: Segments) -> Fit:
    """The chosen structure fitted to held-out data too, in as long runs as it can follow."""
    sketch = whitened(best.fit).sketch
    fit = started(sketch, segments.thinned(_FINAL_SAMPLES))
    if not sketch.mechanical:
        runs = cut(spans, 8 * max(span.samples for span in segments.spans), segments.units)
        if max(span.samples for span in runs.spans) <= _LONGEST_SEGMENT:
            longer = started(sketch, runs.thinned(_FINAL_SAMPLES))
            fit = longer if longer.loss < 4 * fit.loss else fit
    return refined(anchored(fit), 30) if np.isfinite(fit.loss) else best.fit


def _with_evidence(model: Model, unpolished: Model, best: Judged, linear_model: Model) -> Model:
    held_out = holdout.stretches(
        holdout.cut(span.record, span.first, span.end) for span in best.held.data.spans
    )
    score, linear = holdout.score(unpolished, held_out), holdout.score(linear_model, held_out)
    details = {
        "structure": "mechanical" if best.fit.sketch.mechanical else "general",
        "parameters": best.fit.sketch.parameters,
        "linear_fit_percent": linear.fit_percent,
        "linear_rmse": linear.rmse,
    }
    evidence = replace(
        linear_model.evidence,
        method="auto",
        fit_percent=score.fit_percent,
        rmse=score.rmse,
        details=details,
    )
    return replace(model, evidence=evidence)
