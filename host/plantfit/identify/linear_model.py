"""The default linear fit: from screened records to a model with its evidence."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from plantfit.errors import FitError
from plantfit.identify.feedback import (
    answers_the_noise,
    has_many_levels,
    reacts_at_once,
    refuse_unstable,
)
from plantfit.identify.linear.estimate import Estimate, estimate
from plantfit.identify.linear.search import HIGHEST_ORDER, Choices
from plantfit.identify.screening import plateaus, span, without_levels
from plantfit.identify.statistics import white_level
from plantfit.identify.validation import free_run
from plantfit.models.evidence import Evidence
from plantfit.models.model import Model
from plantfit.records.record import Finding, Record

_LONGEST_DELAY = 5_000_000
_FEEDBACK = Finding(
    "feedback",
    "The input reacts to the output, so the data are from a closed loop. The fit allowed for that "
    "with a noise model.",
    "More dither, or larger setpoint steps, make such a fit sharper.",
)


def choices_for(
    records: Sequence[Record],
    order: int | None,
    max_order: int | None,
    delay: int | None,
    integrator: bool | None,
) -> Choices:
    highest = order or max_order or HIGHEST_ORDER
    if not 1 <= highest <= HIGHEST_ORDER or order == 0 or (delay or 0) < 0:
        raise FitError(
            f'Give an order from 1 to {HIGHEST_ORDER} and a delay from 0, or use method="arx".'
        )
    if delay and delay > max(map(len, records)) - 10:
        raise FitError(f"A delay of {delay} samples leaves nothing to fit. Record for longer.")
    motion = records[0].info.get("motion")
    if integrator is None and motion in ("speed", "level"):
        integrator = False
    # A board reads before it writes, and a lone step cannot tell a direct term from the offset.
    earliest = int(any("closed_loop" in r.info or len(set(span([r.u]))) == 1 for r in records))
    return Choices(
        range(order or 1, highest + 1),
        range(earliest, _LONGEST_DELAY) if delay is None else range(delay, delay + 1),
        {None: range(3), False: range(1), True: range(1, 3)}[integrator],
        moves=motion == "position",
    )


def fit_linear(
    records: Sequence[Record], choices: Choices, closed_loop: bool | None
) -> tuple[Model, list[Record]]:
    """The model, and the records without what a sensor's limit hid."""
    records = list(records)
    if closed_loop is None and any("closed_loop" in record.info for record in records):
        closed_loop = any(record.info.get("closed_loop") for record in records)
    stated = closed_loop is not None
    closed = bool(closed_loop) if stated else reacts_at_once(records)
    found = _estimated(records, choices, closed)
    if not stated and not closed and _shows_feedback(found):
        found, closed = _estimated(records, choices, True), True
    if closed and not found.score.fit_percent > 80:
        refuse_unstable(records)
    findings = [_FEEDBACK] if closed and not stated else []
    settles = not found.final.structure.integrators
    if settles and not found.final.exact and (levels := plateaus(records)):
        unclipped = [without_levels(record, levels) for record in records]
        like = found.final.structure
        near = replace(
            choices, orders=range(choices.orders[0], min(like.order, choices.orders[-1]) + 1)
        )
        if _bends_at(found, levels):
            trial = _estimated(unclipped, near, closed)
            hidden = [level for level in levels if _overshoots(trial, records, unclipped, level)]
            if hidden and trial.score.rmse < 0.8 * found.score.rmse:
                found, records = trial, unclipped
                findings.append(_clipping(hidden))
    return _model(found, records[0].period, findings, closed), records


def _estimated(records: Sequence[Record], choices: Choices, closed: bool) -> Estimate:
    if closed and len(choices.delays) > 1:
        choices = replace(choices, delays=range(1, choices.delays.stop))
    return estimate(records, choices, closed)


def _shows_feedback(found: Estimate) -> bool:
    final = found.final
    if final.exact:
        return False
    piece, residual = max(
        zip(final.data.pieces, final.residuals, strict=True), key=lambda pair: len(pair[1])
    )
    u = piece.delayed(0)[:50_000]
    # Feedback on the sensor's noise passes for a direct term that opposes the gain.
    opposed = final.structure.delay == 0 and final.numerator[-1] * final.numerator[0] < 0
    return (opposed and has_many_levels(u) and np.mean(np.diff(u) != 0) > 0.5) or answers_the_noise(
        u, (residual * piece.fitted)[: len(u)]
    )


def _bends_at(found: Estimate, levels: Sequence[float]) -> bool:
    """Whether the model moves, and errs, while the output stays at a plateau."""
    final = found.final
    pairs = zip(final.data.pieces, final.residuals, strict=True)
    there = np.concatenate(
        [r[np.isin(p.y, np.array(levels) - final.data.output_centre)] for p, r in pairs]
    )
    return len(there) > 0 and float(np.sqrt(np.mean(there**2))) > 0.01 * np.sqrt(
        final.data.variance
    )


def _overshoots(
    trial: Estimate, records: Sequence[Record], unclipped: Sequence[Record], level: float
) -> bool:
    model, centre = trial.model(records[0].period), trial.final.data.output_centre
    pairs = zip(records, unclipped, strict=True)
    there = np.concatenate([free_run(model, rest, len(rest))[r.y == level] for r, rest in pairs])
    beyond = (there[np.isfinite(there)] - level) * np.sign(level - centre)
    return len(beyond) > 0 and float(np.quantile(beyond, 0.75)) > 2 * trial.score.rmse


def _clipping(levels: Sequence[float]) -> Finding:
    where = " and ".join(f"{level:.6g}" for level in levels)
    return Finding(
        "clipping",
        f"The output is clipped at {where}: the sensor or the plant reached a limit. The linear "
        "fit left those samples out.",
        "Lower the amplitude, or move the input's centre.",
    )


def _model(found: Estimate, period: float, findings: Sequence[Finding], closed: bool) -> Model:
    score, final = found.score, found.final
    details = {"exact": final.exact}
    evidence = Evidence(
        "linear",
        score.fit_percent,
        score.rmse,
        white_level(final.errors),
        False,
        tuple(findings),
        details,
        closed_loop=closed,
        spread=found.spread(),
    )
    return replace(found.model(period), evidence=evidence)
