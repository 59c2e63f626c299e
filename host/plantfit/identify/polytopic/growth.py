"""From the best linear model to a polytopic one, if the data shows that it is better."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from plantfit.errors import FitError
from plantfit.identify.polytopic.assembly import assembled
from plantfit.identify.polytopic.balance import NO_MASS, Mass
from plantfit.identify.polytopic.finishing import evidence, free_run, polished
from plantfit.identify.polytopic.frames import (
    aligned,
    general_frame,
    lags_frame,
    mechanical_frame,
    with_lag,
)
from plantfit.identify.polytopic.plain import plain_fit
from plantfit.identify.polytopic.proposals import dead_zones, has_input_curve
from plantfit.identify.polytopic.pruning import without
from plantfit.identify.polytopic.refinement import Fit, refined, started
from plantfit.identify.polytopic.search import (
    ONLY_NOISE,
    Search,
    cost,
    held_out,
    independent_share,
    parameter_price,
)
from plantfit.identify.polytopic.segments import Segments, Span, cut, unbroken, units_of
from plantfit.identify.polytopic.surrogates import agreeing
from plantfit.models.model import Model
from plantfit.records.record import Record

DEFAULT_MAX_REGIONS = 64

# In samples.
_TOO_FEW = 200
_SEARCHED = 16_000
_POLISHED = 120_000
_MECHANICAL_SEGMENT = 500
_USUAL_SEGMENT = 2_000
_LONGEST_SEGMENT = 30_000

_CLEARLY_BETTER = 0.6  # A ratio of held-out mean squared errors.
_NEARLY = 1.5
_CLUELESS = 0.7  # A share of the output's variance.
_CONVINCING_PERCENT = 80
_LOADED = 0.1  # The independent share of errors that a load leaves.


def grow(
    records: Sequence[Record],
    linear_model: Model,
    *,
    max_regions: int | None = None,
    tick_budget: float | None = None,
    mass: Mass = NO_MASS,
    progress: Callable[[str], None] | None = None,
) -> Model:
    """A polytopic model of the records if one is clearly better, or else `linear_model` itself.

    `tick_budget` is the time in seconds that one step of the model may take on a Pico. `mass`
    is what the balance of forces says of the output.
    """
    max_regions = DEFAULT_MAX_REGIONS if max_regions is None else max_regions
    if max_regions < 1 or (tick_budget is not None and not tick_budget > 0):
        raise FitError("The number of regions and the tick budget must be above zero.")
    spans = unbroken(records, linear_model.input_lag)
    if max_regions == 1 or sum(s.samples for s in spans) < _TOO_FEW or not linear_model.states:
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
    whole = cut(spans, _LONGEST_SEGMENT, units).thinned(_POLISHED)
    attempt = _Attempt(linear_model, spans, whole, search)
    position = any(record.info.get("motion") == "position" for record in records)
    integrates = position or _memory(linear_model) > max(span.samples for span in spans) / 2
    search.progress("Looking for nonlinearity")
    with np.errstate(all="ignore"):
        moves = position or mass.slides
        found = attempt.mechanical(mass.slides) if moves or integrates else None
        if mass.coasts and integrates:  # Curves on the position could only follow a load.
            return found or linear_model
        if found and moves:
            percent = max(free_run(found, data).fit_percent for data in (whole, attempt.lasting))
            if percent > _CONVINCING_PERCENT:
                return found
        general = attempt.general(integrates)
        # Position and velocity as states are worth some error: controllers are built on them.
        if found and not (general and attempt.error(general) < attempt.error(found) / 3):
            return found
    return general or linear_model


@dataclass(frozen=True)
class _Attempt:
    """`whole` is the data in runs as long as a user's would be."""

    linear_model: Model
    spans: Sequence[Span]
    whole: Segments
    search: Search

    def mechanical(self, sliding: bool) -> Model | None:
        """In short segments, because an integrator remembers every disturbance."""
        length = self._short
        training = self._training(self._cut(length))
        # A linear model mistakes friction for delay, so its delay is only a second guess.
        frame = mechanical_frame(training)
        best, lag = self.search.grown(frame), self.linear_model.input_lag
        rivals = [frame]
        if abs(lag - best.sketch.lag) > 1:
            rivals.append(refined(with_lag(frame, lag), 10))
            delayed = aligned(refined(with_lag(best, lag), 10))
            best = self.search.grown(delayed) if _clearly_better(delayed, [best]) else best
        best = self._with_friction_doubted(best, training)
        balanced = plain_fit(best.sketch, training, training)
        uncut, longer, models = started(best.sketch, training), self._cut(4 * length), []
        if best.sketch.terms and _clearly_better(uncut, rivals):
            finals = self._polished(best, [self._cut(length), self.lasting])
            models.append(self._chosen(finals, best, longer, self.lasting))
        loaded = independent_share(uncut) < _LOADED
        if balanced and loaded and (plain := self._plain(balanced, longer)):
            bar = self.speed_error(plain) / 2
            models = [*(model for model in models if self.speed_error(model) < bar), plain]
        if not models:
            return None
        # From closed-loop data a linear model can learn the controller, which holds only briefly.
        model = models[0]
        lasts = self.error(model) < self.error(self.linear_model) / (1 if sliding else 4)
        return model if lasts or self._clearly_steadier(model) else None

    def general(self, integrates: bool) -> Model | None:
        memory = min(_memory(self.linear_model), self.whole.samples / 10)
        data = self._cut(int(min(max(_USUAL_SEGMENT, 8 * memory), _LONGEST_SEGMENT)))
        training = self._training(data)
        given = general_frame(self.linear_model, training)
        frames = [] if integrates else [refined(given, 10)]
        # A linear model spends states and delay on mimicking nonlinearity, so plainer ones that fit
        # nearly as well are starts too. Little data leaves more in doubt, and makes searches cheap.
        few, least = self.whole.few, min(fit.loss for fit in [given, *frames])
        for order in (1, 2, 3) if few else range(1, min(3, given.sketch.states + integrates)):
            frame = refined(lags_frame(order, memory + self.linear_model.input_lag, training), 20)
            if frame.loss < _NEARLY * least or (order > 1 and (few or integrates)):
                frames.append(frame)
        if least > _CLUELESS:  # As with an even curve: the linear fit's dynamics are chance.
            frames += [lags_frame(2, guess, training) for guess in (5, 50)]
        frames = sorted((f for f in frames if np.isfinite(f.loss)), key=lambda f: f.sketch.states)
        found = []
        for starts in [[frame] for frame in frames] if few or not frames else [frames]:
            fit = self.search.grown(*starts)
            if fit.sketch.terms and _clearly_better(fit, [given, *frames]) and _needs_terms(fit):
                found.append(fit)
                if independent_share(fit) > ONLY_NOISE:
                    break
        if not found:
            return None
        price = min(map(parameter_price, found))
        best = min(found, key=lambda fit: cost(fit, price) + math.log(held_out(fit)))
        if few and len(found) > 1:
            peers = [[fit, *polished(fit, [data])][-1] for fit in found]
            own = peers[found.index(best)]
            finals = [agreeing(own, peers, [held_out(fit) ** -0.5 for fit in found])]
        else:
            finals = self._polished(best, [data])
        model = self._chosen(finals, best, data, self.whole)
        unseen = model.evidence.rmse < model.evidence.details["linear_rmse"]
        # Curves on a position can follow a load's drift, but not the errors of speed behind it.
        earned = not integrates or self._clearly_steadier(model)
        better = unseen and earned and self.error(model) < self.error(self.linear_model)
        return model if better else None

    def error(self, model: Model) -> float:
        return free_run(model, self.whole).rmse

    def speed_error(self, model: Model) -> float:
        return free_run(model, self.lasting).rmse

    @cached_property
    def lasting(self) -> Segments:
        """An error of position stays for good, so a long run is judged by its errors of speed."""
        return replace(self.whole, stride=self._short // 5)

    @property
    def _short(self) -> int:
        return max(min(_MECHANICAL_SEGMENT, self.whole.samples // 4), _TOO_FEW // 4)

    def _with_friction_doubted(self, best: Fit, training: Segments) -> Fit:
        """Until the delay and the actuator are known, friction mimics them and a dead zone too."""
        if not best.sketch.terms or has_input_curve(best.sketch):
            return best
        uncut = started(best.sketch, training)
        bare = refined(without(uncut, *uncut.sketch.terms), 5)
        trials = (refined(zone, 8, 0.01) for zone in dead_zones(bare, self.search.max_regions))
        dead = min(filter(self.search.affordable, trials), key=lambda t: t.loss, default=None)
        if dead is None or dead.loss > _NEARLY * uncut.loss:
            return best
        regrown = self.search.grown(aligned(refined(dead, 15)))
        return regrown if held_out(started(regrown.sketch, training)) < held_out(uncut) else best

    def _clearly_steadier(self, model: Model) -> bool:
        own, linear = (self.speed_error(each) ** 2 for each in (model, self.linear_model))
        return own < _CLEARLY_BETTER * linear

    def _plain(self, scored: Fit, runs: Segments) -> Model | None:
        """Fitted to all the data, and scored as it was without the held-out outputs."""
        final = plain_fit(scored.sketch, self.whole, self._cut(self._short).thinned(_POLISHED))
        if not (final and self.search.has_room_for(final)):
            return None
        if has_input_curve(final.sketch) != has_input_curve(scored.sketch):
            return None  # The balance is too noisy to tell.
        return self._chosen([final], scored, runs, self.lasting)

    def _cut(self, length: int) -> Segments:
        return cut(self.spans, length, self.whole.units) or self.whole

    def _training(self, data: Segments) -> Segments:
        block = min(max(span.samples for span in data.spans), self.whole.samples // 8)
        return replace(data, block=block).thinned(_SEARCHED)

    def _polished(self, best: Fit, cuts: Sequence[Segments]) -> list[Fit]:
        self.search.progress(f"Refining {best.sketch.regions} regions on all the data")
        return [*polished(best, [data.thinned(_POLISHED) for data in cuts]), best]

    def _chosen(self, finals: Sequence[Fit], best: Fit, runs: Segments, whole: Segments) -> Model:
        """Of the refinements of `best`, the one that holds best on `whole`; scored on `runs`."""
        allowed = [fit for fit in finals if self.search.affordable(fit)] or [best]
        models = (assembled(fit, self.linear_model) for fit in allowed)
        model = min(models, key=lambda model: free_run(model, whole).rmse)
        return replace(model, evidence=evidence(best, runs.thinned(_POLISHED), self.linear_model))


def _clearly_better(fit: Fit, rivals: Sequence[Fit]) -> bool:
    return held_out(fit) < _CLEARLY_BETTER * min(map(held_out, rivals))


def _needs_terms(fit: Fit) -> bool:
    """The gain may be from new states alone, such as one that counts the time to mimic a drift."""
    return _clearly_better(fit, [refined(without(fit, *fit.sketch.terms), 10)])


def _memory(model: Model) -> float:
    """A linear model's longest time constant, in samples."""
    radius = np.abs(1 + np.linalg.eigvals(model.regions[0].A)).max()
    return -1 / math.log(min(max(radius, 0.5), 1 - 1e-12))
