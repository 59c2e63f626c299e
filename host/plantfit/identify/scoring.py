"""The chosen candidate's score on the test outputs, which fitted nothing and chose nothing."""

import math
from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from plantfit.identify.assembly import assembled
from plantfit.identify.holdout import WARM_UP, Score, score_of
from plantfit.identify.problem import LONGEST_SEGMENT, REFITTED, Candidate, Problem
from plantfit.identify.screening import resolution
from plantfit.identify.segments import TEST, TRAINING
from plantfit.identify.statistics import white_level
from plantfit.models.model import Model
from plantfit.records.record import Finding

_LONGEST_HORIZON = 100


def with_evidence(
    problem: Problem, best: Candidate, linear: Candidate, closed: bool, findings: Sequence[Finding]
) -> Model:
    """The model of `best` from all the data, with the score that it had before that."""
    model, structure = best.refit(), best.fit.structure
    horizon = None
    if structure.gain is not None:  # In which an error would grow by e.
        growth = math.log(linear.fit.structure.radius)
        horizon = min(math.ceil(1 / growth), _LONGEST_HORIZON)
    scores = _scores(problem, best, horizon)
    details: dict[str, object] = {}
    if structure.terms:
        plain = _scores(problem, linear, horizon)
        details = {
            "structure": "mechanical" if structure.mechanical else "general",
            "linear_fit_percent": float(np.mean([score.fit_percent for score in plain])),
            "linear_rmse": plain[0].rmse if len(plain) == 1 else [score.rmse for score in plain],
        }
    fits, errors = [score.fit_percent for score in scores], best.fit.errors
    scored = all(score.samples for score in scores)
    evidence = replace(
        model.evidence,
        method="auto" if structure.terms else "linear",
        fit_percent=float(np.mean(fits)) if scored else None,
        output_fits=tuple(fits) if scored and len(fits) > 1 else (),
        rmse=tuple(score.rmse for score in scores) if scored else None,
        noise=tuple(map(white_level, (errors * problem.units.y_spread).T)),
        findings=tuple(findings),
        details=details,
        closed_loop=closed,
        horizon=horizon,
    )
    steps = np.max([resolution(record) for record in problem.records], axis=0)
    return replace(model, evidence=evidence, resolution=steps * bool(structure.terms))


def _scores(problem: Problem, candidate: Candidate, horizon: int | None) -> list[Score]:
    """Of runs that start as a user's would, from their first outputs."""
    fit = candidate.fit
    # An integrator remembers every disturbance, so its runs are a few blocks long.
    integrates = (1 - fit.structure.radius) * problem.longest < 1 and not horizon
    length = max(4 * problem.spans[0].block, problem.longest / 4 * (problem.longest < 8_000))
    lag = max(fit.structure.lags)
    data = problem.cut(length if integrates else LONGEST_SEGMENT, lag).thinned(REFITTED // 2)
    model, measured, modelled = candidate.trained or assembled(fit), [], []
    for span in data.spans:
        span = span._replace(first=max(span.known, span.first - lag))
        u, y = span.v(), span.y
        if horizon:
            run = model.predict(u, y, horizon)
        else:
            given = np.where(span.within(TRAINING)[:, None], y, np.nan)
            first = max(int(np.isfinite(given).any(axis=1).argmax()), lag)
            opening = given[: first + max(WARM_UP, int(span.block * (not integrates)))]
            if not np.isfinite(opening).any():
                continue
            run = model.simulate(u, opening)
        scored = span.within(TEST) & (np.arange(span.samples) >= lag)
        measured.append(y[scored])
        modelled.append(run.reshape(y.shape)[scored])
    whole = (
        np.concatenate([np.zeros((0, len(model.outputs))), *s]).T for s in (measured, modelled)
    )
    rmses = list(map(score_of, *whole, strict=True))
    # The test outputs are few, so the spread to compare with is that of the whole.
    return [
        replace(score, fit_percent=100 * (1 - score.rmse / spread))
        for score, spread in zip(rmses, problem.units.y_spread.tolist(), strict=True)
    ]
