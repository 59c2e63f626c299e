"""The last refinement of a chosen structure, and its score."""

from collections.abc import Iterator, Sequence
from dataclasses import replace

import numpy as np

from plantfit.identify import holdout
from plantfit.identify.polytopic.assembly import assembled
from plantfit.identify.polytopic.frames import whitened
from plantfit.identify.polytopic.knots import anchored
from plantfit.identify.polytopic.refinement import Fit, refined, settled, started
from plantfit.identify.polytopic.reversals import holding_standstill
from plantfit.identify.polytopic.segments import Segments
from plantfit.models.evidence import Evidence
from plantfit.models.model import Model

_LONG = 30_000


def polished(best: Fit, cuts: Sequence[Segments]) -> Iterator[Fit]:
    """The structure fitted to held-out outputs too, on each way of cutting the data in turn."""
    fit = whitened(best)
    if fit.sketch.mechanical:
        fit = anchored(refined(replace(fit, data=replace(fit.data, block=0)), 15))
        fit = fit.with_sketch(holding_standstill(fit.sketch))
    for data in cuts:
        known = zip(fit.data.spans, fit.starts, strict=True)
        start_of = {(id(span.record), span.first): start for span, start in known}
        guesses = zip(data.spans, started(fit.sketch, data).starts, strict=True)
        starts = [start_of.get((id(span.record), span.first), guess) for span, guess in guesses]
        wider = Fit(fit.sketch, data, np.array(starts))
        if np.isfinite(wider.loss):
            steps = 12 if data.samples > _LONG else 30
            fit = (
                refined(wider, steps) if fit.sketch.mechanical else settled(anchored(wider), steps)
            )
            yield fit


def free_run(model: Model, data: Segments, scored: Segments | None = None) -> holdout.Score:
    """Plain free runs from each segment's first outputs, scored on those that `scored` shows."""
    scored = scored or data
    shown = {id(span.record): np.zeros(len(span.record), bool) for span in data.spans}
    for span in scored.spans:
        if id(span.record) in shown:
            shown[id(span.record)][span.first : span.end] = scored.shows(span)
    measured = [np.where(shown[id(s.record)][s.first : s.end], s.y, np.nan) for s in data.spans]
    runs = []
    for span in data.spans:
        warm = span.first + int(np.isfinite(span.y).argmax())
        warm += min(holdout.WARM_UP, span.samples // 2)
        first = max(span.known, span.first - model.input_lag)
        u, y = span.record.u[first : span.end], span.record.y[first : min(warm, span.end)]
        runs.append(model.simulate(u, y)[-span.samples :])
    both = (np.concatenate([*map(data.changes, each, measured)]) for each in (measured, runs))
    return holdout.score_of(*both)


def evidence(best: Fit, runs: Segments, linear_model: Model) -> Evidence:
    """The linear model's evidence, with the score of `best` on the outputs that it has not seen."""
    models = assembled(best, linear_model), linear_model
    own, linear = (free_run(model, runs, best.data.other_part) for model in models)
    structure = "mechanical" if best.sketch.mechanical else "general"
    inherited = linear_model.evidence
    details = {
        **inherited.details,
        "structure": structure,
        "linear_fit_percent": linear.fit_percent,
        "linear_rmse": linear.rmse,
    }
    return replace(
        inherited,
        method="auto",
        fit_percent=own.fit_percent,
        rmse=own.rmse,
        details=details,
        spread=None,
    )
