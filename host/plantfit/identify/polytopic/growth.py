"""From the best linear model to a polytopic one, if the data shows that it is better."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace

import numpy as np

from plantfit.errors import FitError
from plantfit.identify import holdout
from plantfit.identify.polytopic.assembly import assembled
from plantfit.identify.polytopic.frames import general_frame, lags_frame, mechanical_frame, whitened
from plantfit.identify.polytopic.knots import anchored
from plantfit.identify.polytopic.refinement import Fit, refined, started
from plantfit.identify.polytopic.search import Search, cost, held_out
from plantfit.identify.polytopic.segments import Segments, Span, cut, unbroken, units_of
from plantfit.models.evidence import Evidence
from plantfit.models.model import Model
from plantfit.records.record import Record

DEFAULT_MAX_REGIONS = 64
_FEWEST_SAMPLES = 200
_CONVINCING = 80
_FEW_SAMPLES = 2_500
import os
MIN=int(os.environ.get("MIN",500));MEM=float(os.environ.get("MEM",2));BL=int(os.environ.get("BL",4))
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

    def affordable(fit: Fit) -> bool:
        if tick_budget is None:
            return True
        from plantfit.blocks.cost import model_seconds

        return model_seconds(assembled(fit, linear_model)) <= tick_budget

    search = Search(max_regions, affordable, progress or (lambda _: None))
    whole = cut(spans, _LONGEST_SEGMENT, units).thinned(_FINAL_SAMPLES)
    attempt = _Attempt(linear_model, spans, whole, search)
    position = any(record.info.get("motion") == "position" for record in records)
    integrates = position or _memories(linear_model)[-1] > max(s.samples for s in spans) / 2
    with np.errstate(all="ignore"):
        found = attempt.mechanical() if integrates else None
        if found is None or attempt.free_run(found).fit_percent < _CONVINCING:
            general = attempt.general(integrates)
            # Position and velocity as states are worth some error: controllers are built on them.
            if found is None or (
                general and attempt.free_run(general).rmse < attempt.free_run(found).rmse / 2
            ):
                found = general
    return found or linear_model


@dataclass(frozen=True)
class _Attempt:
    """`whole` is the data in runs as long as a user's would be."""

    linear_model: Model
    spans: Sequence[Span]
    whole: Segments
    search: Search

    def mechanical(self) -> Model | None:
        """Short segments, because an integrator remembers every disturbance."""
        data = self._cut(min(MIN, self.whole.samples // 4))
        if not len(data):
            return None
        lag = self.linear_model.input_lag
        frame = mechanical_frame(lag, self._training(data))
        best = self.search.grown(frame)
        if not _clearly_better(best, [frame]):
            return None
        model = self._finished(best, data)
        # From closed-loop data a linear model can learn the controller, which holds only briefly.
        lasts = self.free_run(model).rmse < self.free_run(self.linear_model).rmse / 2
        given = general_frame(self.linear_model, frame.data)
        return model if lasts or _clearly_better(best, [given]) else None

    def general(self, integrates: bool) -> Model | None:
        samples = self.whole.samples
        memory = min(_memories(self.linear_model)[-1], samples / 10)
        data = self._cut(int(min(max(2000, 8 * memory), _LONGEST_SEGMENT)))
        training = self._training(data)
        given = general_frame(self.linear_model, training)
        frames = [] if integrates else [refined(given, 10)]
        if integrates or samples < _FEW_SAMPLES:
            # Little data leaves the linear model's order and delay in doubt, and searches cheap.
            memory += self.linear_model.input_lag
            frames += [lags_frame(order, memory, training) for order in (2, 3)[: 2 - integrates]]
        found = [self.search.grown(frame) for frame in frames if np.isfinite(frame.loss)]
        best = min(found, key=lambda fit: cost(fit) + cost(held_out(fit)), default=given)
        if not _clearly_better(best, [given, *frames]):
            return None
        model = self._finished(best, data)
        return model if self.free_run(model).rmse < self.free_run(self.linear_model).rmse else None

    def free_run(self, model: Model) -> holdout.Score:
        return _score(model, self.whole)

    def _cut(self, length: int) -> Segments:
        return cut(self.spans, length, self.whole.units)

    def _training(self, data: Segments) -> Segments:
        block = min(max(span.samples for span in data.spans), self.whole.samples // BL)
        return replace(data, block=block).thinned(_SEARCH_SAMPLES)

    def _finished(self, best: Fit, data: Segments) -> Model:
        self.search.progress(f"refining {best.sketch.regions} regions on all the data")
        final = _final(best, data)
        model = assembled(final if self.search.affordable(final) else best, self.linear_model)
        return replace(model, evidence=_evidence(best, self.linear_model))


def _clearly_better(fit: Fit, rivals: Sequence[Fit]) -> bool:
    return held_out(fit).loss < _CLEARLY_BETTER * min(held_out(rival).loss for rival in rivals)


def _score(model: Model, data: Segments) -> holdout.Score:
    """Plain free runs from the first few outputs, scored on the outputs that `data` shows."""
    measured = [np.where(data.shows(span), span.y, np.nan) for span in data.spans]
    runs = []
    for span in data.spans:
        first = span.first + int(np.isfinite(span.y).argmax()) + holdout.WARM_UP
        part = holdout.cut(span.record, max(span.known, span.first - model.input_lag), span.end)
        given = part.y[: first - span.end + len(part)]
        runs.append(model.simulate(part.u, given)[-span.samples :])
    return holdout.score_of(np.concatenate(measured), np.concatenate(runs))


def _memories(model: Model) -> list[float]:
    """The linear model's time constants in samples, shortest first."""
    radii = np.abs(1 + np.linalg.eigvals(model.regions[0].A))
    return sorted(-1 / math.log(min(max(radius, 1e-9), 1 - 1e-12)) for radius in radii)


def _final(best: Fit, everything: Segments) -> Fit:
    """The chosen structure, fitted to the held-out outputs too."""
    best = whitened(best)
    data = everything.thinned(_FINAL_SAMPLES)
    starts = started(best.sketch, data).starts
    known = {(id(s.record), s.first): x for s, x in zip(best.data.spans, best.starts, strict=True)}
    for start, span in zip(starts, data.spans, strict=True):
        start[:] = known.get((id(span.record), span.first), start)
    fit = Fit(best.sketch, data, starts)
    return refined(anchored(fit), 30) if np.isfinite(fit.loss) else best


def _evidence(best: Fit, linear_model: Model) -> Evidence:
    data = held_out(best).data
    own, linear = _score(assembled(best, linear_model), data), _score(linear_model, data)
    details = {
        "structure": "mechanical" if best.sketch.mechanical else "general",
        "parameters": best.sketch.parameters,
        "linear_fit_percent": linear.fit_percent,
        "linear_rmse": linear.rmse,
    }
    return replace(
        linear_model.evidence,
        method="auto",
        fit_percent=own.fit_percent,
        rmse=own.rmse,
        details=details,
    )
