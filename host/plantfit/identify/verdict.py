"""Finishing a fitted model: where its data lay, what they lacked, and whether it is poor."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from plantfit.identify.advice import period_findings
from plantfit.identify.diagnosis import (
    EXAMINED,
    POOR_FIT,
    experiment_findings,
    lost_sign,
    residual_findings,
    short_term_fit,
)
from plantfit.identify.holdout import cut, longest_stretch, runs
from plantfit.identify.screening import span
from plantfit.identify.statistics import white_level
from plantfit.identify.validation import runs_over
from plantfit.models.model import Model, Region
from plantfit.models.simulation import trajectory
from plantfit.records.record import Finding, Record


def with_ranges(model: Model, records: Sequence[Record], rescale: bool = False) -> Model:
    """A linear model with the records' channels and ranges.

    With `rescale`, each state is scaled by a power of two to about the output's size.
    """
    rests = [
        np.array([r.info["rest_input"]], dtype=float)
        for r in records
        if "rest_input" in r.info and len(set(span([r.u]))) == 1
    ]
    inputs, outputs = span([*(r.u for r in records), *rests]), span([r.y for r in records])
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
        input_range=inputs,
        output_range=outputs,
        state_range=ranges / size[:, None],
    )


def judged(model: Model, records: Sequence[Record]) -> Model:
    """The model with the diagnoses of its free run, and the verdict."""
    evidence, linear = model.evidence, len(model.regions) == 1
    record, start, stop = max(
        (
            (r, start, stop)
            for r in records
            for start, stop in runs(np.isfinite(r.u))
            if np.isfinite(r.y[start:stop]).any()
        ),
        key=lambda found: found[2] - found[1],
    )
    part = cut(record, start, min(stop, start + EXAMINED))
    examined = runs_over(model, part, len(part) if linear else None)
    if not examined:
        return model
    run = examined[0][1]
    findings = residual_findings(model, run)
    short_term = short_term_fit(run)
    poor = _is_poor(model, short_term, findings)
    if linear and not (poor and any(finding.code == "nonlinear" for finding in findings)):
        findings += experiment_findings(model, run, (stop - start) * model.period)
        findings += period_findings(model)
    if poor:
        unsigned = lost_sign(*longest_stretch(records, EXAMINED))
        message = (
            f"This model is poor: its free run fits {evidence.fit_percent or 0:.0f}% of held-out "
            "data. No controller will be designed on it."
        )
        advice = (
            "Check that the columns are the right ones, and that nothing else drives the plant."
        )
        findings = [*(unsigned or findings), Finding("poor", message, "" if unsigned else advice)]
    noise = white_level(run.residual) if evidence.noise is None else evidence.noise
    if record.info.get("motion") == "position":
        findings = [finding for finding in findings if finding.code != "integrator"]
    found = (*evidence.findings, *findings)
    evidence = replace(
        evidence, noise=noise, poor=poor, findings=found, short_term_fit_percent=short_term
    )
    return replace(model, evidence=evidence)


def _is_poor(model: Model, short_term: float, findings: Sequence[Finding]) -> bool:
    """A low score is forgiven if it comes from a slow drift, or from noise about a sure model."""
    fit = model.evidence.fit_percent
    if fit is None or fit >= POOR_FIT or short_term >= POOR_FIT + 10:
        return False
    if len(model.regions) > 1 or any(finding.code == "nonlinear" for finding in findings):
        return True
    gain = next(iter(model.physical().values()))
    return not gain.error < 0.07 * abs(gain.value)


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
