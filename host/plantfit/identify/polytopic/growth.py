"""From the best linear model to a polytopic one, if the data shows that it is better."""

import math
from collections.abc import Callable, Sequence

import numpy as np

from plantfit.errors import FitError
from plantfit.identify.polytopic.assembly import assembled
from plantfit.identify.polytopic.attempt import (
    NEARLY,
    POLISHED,
    TOO_FEW,
    Attempt,
    clearly_better,
    needs_terms,
)
from plantfit.identify.polytopic.balance import NO_MASS, Mass
from plantfit.identify.polytopic.finishing import free_run, polished
from plantfit.identify.polytopic.frames import (
    general_frame,
    lags_frame,
)
from plantfit.identify.polytopic.mechanical import mechanical_model
from plantfit.identify.polytopic.refinement import Fit, refined
from plantfit.identify.polytopic.search import (
    ONLY_NOISE,
    Search,
    cost,
    held_out,
    independent_share,
    parameter_price,
)
from plantfit.identify.polytopic.segments import cut, unbroken, units_of
from plantfit.identify.polytopic.surrogates import agreeing
from plantfit.models.model import Model
from plantfit.records.record import Record

DEFAULT_MAX_REGIONS = 64

# In samples.
_USUAL_SEGMENT = 2_000
_LONGEST_SEGMENT = 30_000

_CLUELESS = 0.7  # A share of the output's variance.
_CONVINCING_PERCENT = 80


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
    if max_regions == 1 or sum(s.samples for s in spans) < TOO_FEW or not linear_model.states:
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
    whole = cut(spans, _LONGEST_SEGMENT, units).thinned(POLISHED)
    attempt = Attempt(linear_model, spans, whole, search)
    position = any(record.info.get("motion") == "position" for record in records)
    integrates = position or _memory(linear_model) > max(span.samples for span in spans) / 2
    search.progress("Looking for nonlinearity")
    with np.errstate(all="ignore"):
        moves = position or mass.slides
        found = mechanical_model(attempt, mass.slides) if moves or integrates else None
        if mass.coasts and integrates:  # Curves on the position could only follow a load.
            return found or linear_model
        if found and moves:
            percent = max(free_run(found, data).fit_percent for data in (whole, attempt.lasting))
            if percent > _CONVINCING_PERCENT:
                return found
        general = _general_model(attempt, integrates)
        # Position and velocity as states are worth some error: controllers are built on them.
        if found and not (general and attempt.error(general) < attempt.error(found) / 3):
            return found
    return general or linear_model


def _general_model(attempt: Attempt, integrates: bool) -> Model | None:
    memory = min(_memory(attempt.linear_model), attempt.whole.samples / 10)
    data = attempt.cut(int(min(max(_USUAL_SEGMENT, 8 * memory), _LONGEST_SEGMENT)))
    training = attempt.training(data)
    given = general_frame(attempt.linear_model, training)
    frames = [] if integrates else [refined(given, 10)]
    # A linear model spends states and delay on mimicking nonlinearity, so plainer ones that fit
    # nearly as well are starts too. Little data leaves more in doubt, and makes searches cheap.
    few, least = attempt.whole.few, min(fit.loss for fit in [given, *frames])
    for order in (1, 2, 3) if few else range(1, min(3, given.sketch.states + integrates)):
        frame = refined(lags_frame(order, memory + attempt.linear_model.input_lag, training), 20)
        if frame.loss < NEARLY * least or (order > 1 and (few or integrates)):
            frames.append(frame)
    if least > _CLUELESS:  # As with an even curve: the linear fit's dynamics are chance.
        frames += [lags_frame(2, guess, training) for guess in (5, 50)]
    frames = sorted((f for f in frames if np.isfinite(f.loss)), key=lambda f: f.sketch.states)
    found = []
    for starts in [[frame] for frame in frames] if few or not frames else [frames]:
        fit = attempt.search.grown(*starts)
        if fit.sketch.terms and clearly_better(fit, [given, *frames]) and needs_terms(fit):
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
        finals = attempt.polished(best, [data])
    model = attempt.chosen(finals, best, data, attempt.whole)
    unseen = model.evidence.rmse < model.evidence.details["linear_rmse"]
    # Curves on a position can follow a load's drift, but not the errors of speed behind it.
    drifts = integrates and independent_share(best) < ONLY_NOISE
    earned = not drifts or attempt.clearly_beats_linear(model, attempt.lasting)
    better = unseen and earned and attempt.error(model) < attempt.error(attempt.linear_model)
    return model if better else None


def _memory(model: Model) -> float:
    """A linear model's longest time constant, in samples."""
    radius = np.abs(1 + np.linalg.eigvals(model.regions[0].A)).max()
    return -1 / math.log(min(max(radius, 0.5), 1 - 1e-12))
