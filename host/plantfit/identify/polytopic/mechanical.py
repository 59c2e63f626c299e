"""The search for a model whose states are position and velocity."""

from plantfit.identify.polytopic.attempt import (
    NEARLY,
    POLISHED,
    SEARCHED,
    Attempt,
    clearly_better,
    needs_terms,
)
from plantfit.identify.polytopic.finishing import free_run
from plantfit.identify.polytopic.frames import aligned, mechanical_frame, with_lag
from plantfit.identify.polytopic.plain import plain_fit
from plantfit.identify.polytopic.proposals import dead_zones, has_input_curve
from plantfit.identify.polytopic.pruning import without
from plantfit.identify.polytopic.refinement import Fit, refined, started
from plantfit.identify.polytopic.search import Search, held_out, independent_share
from plantfit.identify.polytopic.segments import Segments
from plantfit.models.model import Model

_ANOTHER_START = 0.85  # The share of the held-out loss that makes a second search worthwhile.
_LOADED = 0.1  # The independent share of the errors that a load leaves.


def mechanical_model(attempt: Attempt, sliding: bool) -> Model | None:
    """If one is better than the linear model. `sliding` says that the plant is such a mass."""
    short, longer = attempt.cut(attempt.short), attempt.cut(4 * attempt.short)
    training, lasting = attempt.training(short), attempt.lasting
    best, frames = _grown(attempt.search, training, attempt.linear_model.input_lag)
    uncut, model = started(best.sketch, training), None
    if best.sketch.terms and clearly_better(uncut, frames):
        model = attempt.chosen(attempt.polished(best, [short, lasting]), best, longer, lasting)
    loaded = independent_share(uncut) < _LOADED
    plain = _plain(attempt, uncut, short, longer) if loaded else None
    # Curves that follow the load gain up to about half of the error.
    if plain and not (model and free_run(model, lasting).rmse < free_run(plain, lasting).rmse / 2):
        attempt.search.progress(f"Taking {len(plain.regions)} regions from the balance of forces")
        model = plain
    if model is None:
        return None
    # From closed-loop data a linear model can learn the controller, which holds only briefly.
    lasts = attempt.error(model) < attempt.error(attempt.linear_model) / (1 if sliding else 4)
    runs = lasting if loaded else longer.thinned(SEARCHED)
    return model if lasts or attempt.clearly_beats_linear(model, runs) else None


def _grown(search: Search, training: Segments, lag: int) -> tuple[Fit, list[Fit]]:
    """The best sketch, and the linear ones that it has to beat.

    A linear model mistakes friction for delay, so its `lag` is only a second guess.
    """
    frames = [mechanical_frame(training)]
    best = search.grown(frames[0])
    if abs(lag - best.sketch.lag) > 1:
        frames.append(refined(with_lag(frames[0], lag), 10))
        delayed = aligned(refined(with_lag(best, lag), 10))
        if held_out(delayed) < _ANOTHER_START * held_out(best):
            best = search.grown(delayed)
    return _with_a_dead_zone(search, started(best.sketch, training)) or best, frames


def _with_a_dead_zone(search: Search, grown: Fit) -> Fit | None:
    """In place of its terms: until the delay and the actuator are known, a dead zone hides."""
    bare = refined(without(grown, *grown.sketch.terms), 5)
    trials = (refined(zone, 8, 0.01) for zone in dead_zones(bare, search.max_regions))
    dead = min(filter(search.affordable, trials), key=lambda trial: trial.loss, default=None)
    if dead is None or dead.loss > NEARLY * grown.loss:
        return None
    regrown = search.grown(aligned(refined(dead, 15)))
    uncut = started(regrown.sketch, grown.data)
    return regrown if held_out(uncut) < held_out(grown) and needs_terms(uncut) else None


def _plain(attempt: Attempt, grown: Fit, short: Segments, runs: Segments) -> Model | None:
    """Fitted to all the data, and scored as it was without the held-out outputs."""
    scored = plain_fit(grown.sketch, grown.data, grown.data)
    final = scored and plain_fit(scored.sketch, attempt.whole, short.thinned(POLISHED))
    if not (scored and final and attempt.search.has_room_for(final)):
        return None
    if has_input_curve(final.sketch) != has_input_curve(scored.sketch):
        return None  # The balance is too noisy to tell.
    return attempt.chosen([final], scored, runs, attempt.lasting)
