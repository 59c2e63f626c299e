"""Finishing a fitted model: where its data lay, what they lacked, and whether it is poor."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from plantfit.identify.assembly import signal_ranges
from plantfit.identify.diagnosis import (
    EXAMINED,
    POOR_FIT,
    duration_findings,
    excitation_findings,
    integrates,
    merged,
    output_name,
    residual_findings,
    short_term_fit,
)
from plantfit.identify.feedback import is_one_tone
from plantfit.identify.holdout import longest_stretch, score_of
from plantfit.identify.mislabelled import lost_sign, swapped
from plantfit.identify.runs import Run, horizon_for, run_over, stretches, unforced
from plantfit.identify.sampling import period_findings
from plantfit.identify.statistics import correlation_time, white_level
from plantfit.identify.uncertainty import uncertainty
from plantfit.models.model import Model, Region
from plantfit.models.simulation import trajectory
from plantfit.records.channels import Finding, each
from plantfit.records.record import Record

_MOST_STRETCHES = 8
_SURE = 0.07  # The relative standard error of a gain that noise has not hidden
_CERTAIN = 95.0  # Percent


def with_ranges(model: Model, records: Sequence[Record], rescale: bool = False) -> Model:
    """A linear model with the records' channels and ranges.

    With `rescale`, each state is scaled by a power of two to about the output's size.
    """
    covered = signal_ranges(records)
    inputs, outputs = ((low, high) for ((low, high),) in map(np.ndarray.tolist, covered.values()))
    region, n = model.regions[0], model.states
    ranges = (
        _state_ranges(model, records, inputs, outputs)
        if rescale
        else _rough_ranges(model, records, inputs, outputs)
    )
    size = np.ones(n)
    if rescale:
        size[1:] = 2.0 ** np.round(
            np.log2(np.abs(ranges[1:]).max(axis=1) / np.ptp(outputs) * 2 + 1e-12)
        )
    return replace(
        model,
        tree=Region(region.A * size / size[:, None], region.B / size, region.b / size),
        input=records[0].input,
        output=records[0].output,
        state_range=ranges / size[:, None],
        **covered,
    )


def judged(model: Model, records: Sequence[Record]) -> Model:
    """The model with its uncertainty, the diagnoses of its run over the data, and the verdict."""
    examined = _examined(model, records)
    if not examined:
        return model
    (record, run), outputs = examined[0], range(len(model.outputs))
    errors = [residual_findings(model, run, output) for output in outputs]
    fits, short_terms, explained = _explained(model, run)
    poor = [i for i in outputs if _is_poor(model, run, i, fits[i], short_terms[i], errors[i])]
    residuals = merged(finding for own in errors for finding in own)
    findings = list(residuals)
    excitation = excitation_findings(model, [run for _, run in examined])
    if model.siso and all(is_one_tone(run.u[:, 0]) for _, run in examined):
        findings = excitation  # One frequency shows nothing else.
    elif not model.linear:
        findings += excitation
    elif not (poor and any(finding.code == "nonlinear" for finding in findings)):
        findings += excitation
        longest = max(stop - start for start, stop in stretches(record))
        findings += duration_findings(model, longest * model.period) + period_findings(model)
    if record.info.get("motion") == "position":
        findings = [finding for finding in findings if finding.code != "integrator"]
    mislabelled = []
    if model.siso:
        u, y = longest_stretch(records, EXAMINED)
        from_a_board = "closed_loop" in record.info
        if len(u) > 2 and not from_a_board and not (fits[0] or 0) > _CERTAIN:
            mislabelled = swapped(u, y) or (lost_sign(u, y) if poor else [])
    if poor or mislabelled:
        worst = min(poor or [0], key=lambda output: fits[output] or 0)
        verdict = _poor(model, worst, fits[worst] or 0, explained[worst], bool(mislabelled))
        findings = [*(mislabelled or (findings if explained[worst] else residuals)), verdict]
    evidence = model.evidence
    scored = evidence.fit_percent is not None
    evidence = replace(
        evidence,
        fit_percent=float(np.mean(np.array(fits))) if scored else None,
        output_fits=tuple(fit or 0.0 for fit in fits) if scored and len(fits) > 1 else (),
        noise=list(map(white_level, run.residual.T)) if evidence.noise is None else evidence.noise,
        poor=bool(poor or mislabelled),
        findings=(*evidence.findings, *findings),
        short_term_fit_percent=float(np.mean(short_terms)),
    )
    sound = [(record, run) for record, run in examined if np.abs(run.modelled).max() < 1e100]
    return replace(model, evidence=evidence, uncertainty=uncertainty(model, sound))


def _examined(model: Model, records: Sequence[Record]) -> list[tuple[Record, Run]]:
    """Runs over the longest stretches, the longest first, up to `EXAMINED` samples in all."""
    parts = [(record, *ends) for record in records for ends in stretches(record)]
    parts.sort(key=lambda part: part[1] - part[2])
    found, room, horizon = [], EXAMINED, horizon_for(model, max(map(len, records)))
    for record, start, stop in parts[:_MOST_STRETCHES]:
        stop = min(stop, start + room)
        if stop > start and np.isfinite(record.y[start:stop]).any():
            given = stop - start if model.linear else None
            found.append((record, run_over(model, record, start, stop, given, horizon)))
            room -= stop - start
    return found


def _explained(model: Model, run: Run) -> tuple[list[float | None], list[float], list[bool]]:
    """Each output's fit and short-term fit, and whether the inputs explain any of it.

    An output that warms up by itself is fitted well by the initial state alone. So a fit counts
    only the motion that would be missing had the inputs stood still.
    """
    evidence, count = model.evidence, len(model.outputs)
    fits: list[float | None] = [*evidence.output_fits] or [evidence.fit_percent] * count
    still = unforced(model, run) if np.ptp(run.u, axis=0).any() else np.full(run.y.shape, np.inf)
    short_terms, explained = [], [True] * count
    for i, (y, modelled) in enumerate(zip(run.y.T, run.modelled.T, strict=True)):
        without, fit = score_of(y, still[:, i]), fits[i]
        if fit is not None and evidence.rmse is not None and 0 < without.fit_percent < 100:
            fits[i] = min(fit, 100 * (1 - each(evidence.rmse)[i] / without.rmse))
            explained[i] = score_of(y, modelled).rmse < 0.9 * without.rmse
            y, modelled = y - still[:, i], modelled - still[:, i]
        if fit is not None and not (model.linear or integrates(model, i)):
            # The score is from before the last refinement, which must not have spoilt the model.
            own = score_of(y, modelled).fit_percent
            fits[i] = own if own < 0 else fits[i]
        short_terms.append(short_term_fit(y, modelled))
    return fits, short_terms, explained


def _is_poor(
    model: Model,
    run: Run,
    output: int,
    fit: float | None,
    short_term: float,
    findings: list[Finding],
) -> bool:
    """A low score is forgiven if it comes from a slow drift, or from noise about a sure model."""
    if fit is None or fit >= POOR_FIT or short_term >= POOR_FIT + 10:
        return False
    if not model.linear or any(finding.code in ("nonlinear", "diverges") for finding in findings):
        return True
    if model.siso and model.evidence.spread is not None:
        gain = next(iter(model.physical().values()))
        return not gain.error < _SURE * abs(gain.value)
    # Failing a standard error: how well the response stands out of the independent residuals.
    residual, response = run.residual[:, output], (run.modelled - unforced(model, run))[:, output]
    worth = len(residual) / correlation_time(residual) / model.states
    return not residual.std() < _SURE * np.sqrt(worth) * response.std()


def _poor(model: Model, output: int, fit: float, explained: bool, mislabelled: bool) -> Finding:
    name = output_name(model, output)
    run = "predictions fit" if model.evidence.horizon else "free run fits"
    cause = f"its {run} {fit:.0f}% of held-out data" + f" for {name}" * (len(model.outputs) > 1)
    if not explained:
        cause = f"the input explains next to nothing of {name}, which moves by itself"
    message = "This model is poor" + f": {cause}" * (not mislabelled or fit < POOR_FIT)
    advice = "Check that the columns are the right ones, and that nothing else drives the plant."
    return Finding(
        "poor", f"{message}. No controller will be designed on it.", advice * (not mislabelled)
    )


def _state_ranges(
    model: Model,
    records: Sequence[Record],
    inputs: tuple[float, float],
    outputs: tuple[float, float],
) -> np.ndarray:
    """Where the states went in the records, or would go after a step of the input."""
    ends = []
    for record in records:
        u, y = longest_stretch([record], EXAMINED)
        if len(u):
            states = trajectory(model, u, y[:2000])[min(model.input_lag + 10, len(u) // 2) :]
            ends += [states.min(axis=0), states.max(axis=0)]
    steps = [
        trajectory(
            model,
            np.full(min(max(map(len, records)), EXAMINED) + model.input_lag, u),
            state=np.zeros(model.states),
        )
        for u in inputs
    ]
    reach = np.abs(steps[1] - steps[0]).max(axis=0) / 4
    ranges = np.column_stack([np.min([*ends, -reach], axis=0), np.max([*ends, reach], axis=0)])
    ranges[0] = _first_state(model, inputs, outputs)
    return ranges


def _rough_ranges(
    model: Model,
    records: Sequence[Record],
    inputs: tuple[float, float],
    outputs: tuple[float, float],
) -> np.ndarray:
    """The same with no simulation: each state follows from the change of the one before."""
    region, (u, y) = model.regions[0], longest_stretch(records, EXAMINED + model.input_lag)
    v = u[: len(u) - model.input_lag]
    states = [y[model.input_lag :] - model.D * v]
    for i in range(model.states - 1):
        count = len(states[i]) - 1
        known = region.A[i, 0] * states[0][:count] + region.B[i] * v[:count] + region.b[i]
        known += region.A[i, i] * states[i][:count] * (i > 0)
        states.append((np.diff(states[i]) - known) / region.A[i, i + 1])
    others = [(s.min(initial=0), s.max(initial=0)) for s in states[1:]]
    return np.array([_first_state(model, inputs, outputs), *others])


def _first_state(
    model: Model, inputs: tuple[float, float], outputs: tuple[float, float]
) -> tuple[float, float]:
    direct = sorted(model.D * u for u in inputs)
    return outputs[0] - direct[1], outputs[1] - direct[0]
