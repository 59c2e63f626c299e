"""The model of a least-squares solution, with its score and its standard errors."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from plantfit.errors import FitError
from plantfit.identify.arx import Solution, least_squares
from plantfit.identify.diagnosis import POOR_FIT
from plantfit.identify.feedback import refuse_without_excitation
from plantfit.identify.holdout import HELD_OUT_SHARE, Score, score_of
from plantfit.identify.methods.transfer.kernel import difference_run
from plantfit.identify.sampling import period_findings
from plantfit.models.building import from_discrete
from plantfit.models.evidence import Evidence
from plantfit.models.model import Model, require_siso
from plantfit.models.transfer import shifted
from plantfit.records.record import Finding, Record

_SCORED = 100_000


def fit_arx(records: Sequence[Record], na: int, nb: int, delay: int, offset: bool) -> Model:
    require_siso(records[0], "the method arx", "Leave out --method.")
    whole, early = least_squares(records, na, nb, delay, offset)
    if not whole.b.any() or (
        not whole.full_rank and not any(np.nanmax(r.u) > np.nanmin(r.u) for r in records)
    ):
        raise FitError(
            "The input never changes, so least squares cannot tell its effect from the offset. "
            "Leave out --method: the default reads such a log as a step from rest."
        )
    errors = np.linalg.norm(whole.spread, axis=1)
    if not whole.full_rank or errors[na:-1].min() > np.abs(whole.b).max() / 5:
        refuse_without_excitation(records)
    model = from_discrete(whole.b, whole.a, records[0].period, whole.offset)
    findings = [] if whole.full_rank else [_RANK]
    score = _held_out(early, records) if early else None
    if score and score.fit_percent < 99 and score.rmse > 1.5 * whole.one_step_rmse:
        findings.append(_BIASED)
    details = {
        "a_errors": [0.0, *errors[:na].tolist()],
        "b_errors": [0.0] * delay + errors[na:-1].tolist(),
        "offset_error": float(errors[-1]),
        "one_step_rmse": whole.one_step_rmse,
    }
    evidence = Evidence(
        "arx",
        score.fit_percent if score else None,
        score.rmse if score else None,
        whole.one_step_rmse / float(np.linalg.norm(whole.a)),
        poor=bool(score and not score.fit_percent >= POOR_FIT),
        findings=(*findings, *period_findings(model)),
        details=details,
        spread=_in_increments(whole, model, na, delay) if model.states <= 4 else None,
    )
    return replace(model, evidence=evidence)


def _held_out(solution: Solution, records: Sequence[Record]) -> Score | None:
    """The free run over each record's end, from the measured outputs just before it."""
    past, measured, modelled = max(len(solution.a), len(solution.b)) - 1, [], []
    for record in records:
        start = max(len(record) - int(len(record) * HELD_OUT_SHARE), past)
        part = slice(start - past, start + _SCORED)
        u, y = np.array(record.u[part]), np.array(record.y[part])
        ran = difference_run(solution.a, solution.b, solution.offset, u, y)
        measured.append(np.where(np.isnan(ran), np.nan, y))
        modelled.append(ran)
    score = score_of(np.concatenate(measured), np.concatenate(modelled))
    return score if np.isfinite(score.fit_percent) else None


def _in_increments(solution: Solution, model: Model, na: int, delay: int) -> np.ndarray:
    """The spread of the numerator and the denominator of the model's transfer function."""
    size, first = model.states + 1, delay - model.input_lag
    both = np.zeros((2, size + na + len(solution.b), solution.spread.shape[1]))
    both[0, first : first + len(solution.b) - delay] = solution.spread[na:-1]
    both[1, 1 : 1 + na] = solution.spread[:na]
    return np.vstack([shifted(side[size - 1 :: -1], 1) for side in both])


_RANK = Finding(
    "rank",
    "The regression has lost rank, so other coefficients fit just as well. Either the orders are "
    "higher than the plant's, the input is too simple, or the period is pi/wd: half a cycle of the "
    "plant's ringing, at which the samples see a first-order plant.",
    "Lower the orders, use a PRBS, or shorten the period.",
)
_BIASED = Finding(
    "biased",
    "The free run is much worse than the one-step prediction. Noise biases plain least squares, "
    "the more so the shorter the period; a wrong order or delay does the same.",
    "Leave out --method: the default refines on the free run.",
)
