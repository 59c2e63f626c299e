"""The data and the yardsticks that the searches for a mechanical and a general model share."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property

from plantfit.identify.polytopic.assembly import assembled
from plantfit.identify.polytopic.finishing import evidence, free_run, polished
from plantfit.identify.polytopic.pruning import without
from plantfit.identify.polytopic.refinement import Fit, refined
from plantfit.identify.polytopic.search import Search, held_out
from plantfit.identify.polytopic.segments import Segments, Span, cut
from plantfit.models.model import Model

# In samples.
TOO_FEW = 200
SEARCHED = 16_000
POLISHED = 120_000
_MECHANICAL_SEGMENT = 500

# Ratios of mean squared errors.
NEARLY = 1.5
_CLEARLY_BETTER = 0.6


@dataclass(frozen=True)
class Attempt:
    """`whole` is the data in runs as long as a user's would be."""

    linear_model: Model
    spans: Sequence[Span]
    whole: Segments
    search: Search

    @property
    def short(self) -> int:
        """The length of a position's segments: an integrator remembers every disturbance."""
        return max(min(_MECHANICAL_SEGMENT, self.whole.samples // 4), TOO_FEW // 4)

    @cached_property
    def lasting(self) -> Segments:
        """An error of position stays for good, so a long run is judged by its errors of speed."""
        return replace(self.whole, stride=self.short // 5)

    def error(self, model: Model) -> float:
        return free_run(model, self.whole).rmse

    def clearly_beats_linear(self, model: Model, data: Segments) -> bool:
        own, linear = (free_run(each, data).rmse ** 2 for each in (model, self.linear_model))
        return own < _CLEARLY_BETTER * linear

    def cut(self, length: int) -> Segments:
        return cut(self.spans, length, self.whole.units) or self.whole

    def training(self, data: Segments) -> Segments:
        block = min(max(span.samples for span in data.spans), self.whole.samples // 8)
        return replace(data, block=block).thinned(SEARCHED)

    def polished(self, best: Fit, cuts: Sequence[Segments]) -> list[Fit]:
        self.search.progress(f"Refining {best.sketch.regions} regions on all the data")
        return [*polished(best, [data.thinned(POLISHED) for data in cuts]), best]

    def chosen(self, finals: Sequence[Fit], best: Fit, runs: Segments, whole: Segments) -> Model:
        """Of the refinements of `best`, the one that holds best on `whole`; scored on `runs`."""
        allowed = [fit for fit in finals if self.search.affordable(fit)] or [best]
        models = (assembled(fit, self.linear_model) for fit in allowed)
        model = min(models, key=lambda model: free_run(model, whole).rmse)
        return replace(model, evidence=evidence(best, runs.thinned(POLISHED), self.linear_model))


def clearly_better(fit: Fit, rivals: Sequence[Fit]) -> bool:
    return held_out(fit) < _CLEARLY_BETTER * min(map(held_out, rivals))


def needs_terms(fit: Fit) -> bool:
    """The gain may be from new states alone, such as one that counts the time to mimic a drift."""
    return clearly_better(fit, [refined(without(fit, *fit.sketch.terms), 10)])
