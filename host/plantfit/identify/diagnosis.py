"""What a model's free run says about the experiment, in plain words."""

import math
from collections.abc import Iterable, Sequence

import numpy as np

from plantfit.arrays import Floats
from plantfit.identify.feedback import is_one_tone
from plantfit.identify.holdout import score_of
from plantfit.identify.runs import Run
from plantfit.identify.statistics import correlation_time, solved, white_level, whitener
from plantfit.models.model import Model
from plantfit.models.simulation import lagged
from plantfit.records.record import Finding
from plantfit.units import amount, time_text

POOR_FIT = 50.0
EXAMINED = 50_000
DIVERGES = Finding("diverges", "The model's free run grows without bound.", "Fit it again.")


def integrates(model: Model, output: int = 0) -> bool:
    """Whether the output adds its errors up for ever."""
    if model.linear and not model.siso:
        return bool(np.isinf(np.asarray(model.gain())[output]).any())
    read = model.reading[output, : model.states] != 0
    return not any(region.A[:, 0].any() for region in model.regions) and bool(read[0])


def output_name(model: Model, output: int) -> str:
    return "the output" if len(model.outputs) == 1 else model.outputs[output].name


def short_term_fit(y: Floats, modelled: Floats) -> float:
    """The fit of the output's changes over a fiftieth of the run, which a slow drift spares."""
    step = max(1, len(y) // 50)
    return score_of(*(s[step:] - s[:-step] for s in (y, modelled))).fit_percent


def residual_findings(model: Model, run: Run, output: int = 0) -> list[Finding]:
    """The one best explanation of what the model leaves: nonlinearity, drift, or neither."""
    run, name = run.first(EXAMINED), output_name(model, output)
    y, modelled, u = run.y[:, output], run.modelled[:, output], run.u
    if np.isfinite(y).sum() < 2:
        return []
    if not np.abs(modelled).max() < 1e6 * np.nanmax(np.abs(y)):
        return [DIVERGES]
    residual, settled = run.residual[:, output], slice(min(max(model.lags), len(y) // 2), None)
    size = float(residual[settled].std()) / (float(np.nanstd(y)) or 1)
    if len(residual) < 40 or not size > 0.005:
        return []
    piles_up = integrates(model, output) and not run.horizon
    if piles_up:  # So judge its speed.
        step = max(1, len(y) // 1000)
        u, y, modelled = u[:-step], y[step:] - y[:-step], modelled[step:] - modelled[:-step]
        residual = np.nan_to_num(y - modelled)
    residual = residual[settled] - residual[settled].mean()
    worth = len(residual) / correlation_time(residual)
    time = np.linspace(-1, 1, len(residual))
    trend = np.array([time, time**2, time**3])
    settles = model.linear and not piles_up and not run.horizon
    plain, curved = (c[:, settled] for c in _terms(model, output, u, modelled, settles))
    drift, bend = _share(trend, plain, residual), _share(curved, plain, residual)
    if model.evidence.closed_loop:  # The input carries past noise; only news count.
        taps = whitener(residual)
        white = [
            np.array([np.convolve(row, taps, "valid") for row in rows])
            for rows in (curved, plain, [residual])
        ]
        bend = _share(white[0], white[1], white[2][0])
    telling = model.linear and np.ptp(u, axis=0).any() and size > 0.01
    if telling and bend > max(0.15, min((14 + len(curved)) / worth, 0.7), drift):
        message = f"The plant is nonlinear: that explains {bend:.0%} of a linear model's error."
        if len(model.outputs) > 1:
            message = f"Nonlinearity explains {bend:.0%} of the error in {name}."
        advice = (
            "Record more levels over the whole range, or use a smaller amplitude about the "
            "operating point."
        )
        return [Finding("nonlinear", message, advice)]
    if drift > max(0.5, 15 / len(residual)) or drift > max(0.05, 25 / worth):
        change = np.ptp(np.polyval(np.polyfit(time, residual, 3), time))
        by = amount(change, model.outputs[output].unit)
        subject = name.replace("the output", "The output")
        message = f"{subject} drifts by about {by} during the record, whatever the input does."
        advice = (
            "Let the plant warm up and settle before recording, and keep its surroundings steady."
        )
        return [
            Finding("drift", "The load drifts during the record." if piles_up else message, advice)
        ]
    # Predictions from overlapping horizons share their errors.
    if worth * (run.horizon or 1) < len(residual) / 2:
        message = "The residuals are correlated: a disturbance, or dynamics that the model lacks."
        advice = (
            "If the disturbance is in the log, name it with --disturbance. Check the model on a "
            "second record with `plantfit validate`."
        )
        return [Finding("correlated-residuals", message, advice)]
    return []


def merged(findings: Iterable[Finding]) -> list[Finding]:
    """One finding of each kind, however many outputs gave it."""
    messages: dict[tuple[str, str], list[str]] = {}
    for finding in dict.fromkeys(findings):
        messages.setdefault((finding.code, finding.advice), []).append(finding.message)
    return [Finding(code, " ".join(said), advice) for (code, advice), said in messages.items()]


def excitation_findings(model: Model, runs: Sequence[Run]) -> list[Finding]:
    """Whether the inputs were strong, rich and independent enough."""

    def too_little(cause: str, advice: str) -> list[Finding]:
        return [Finding("excitation", f"Too little excitation{cause}.", advice)]

    run, u = runs[0], np.concatenate([run.u for run in runs])
    for output, modelled in enumerate(run.modelled.T):
        noise, signal = white_level(run.residual[:, output]), float(np.std(modelled))
        if signal < 2 * noise:
            whose = "" if len(model.outputs) == 1 else f" of {model.outputs[output].name}"
            return too_little(
                f": the response{whose} ({signal:.3g} RMS) hardly rises above the noise "
                f"({noise:.3g})",
                "Raise the amplitude, or hold each level for longer.",
            )
    for j, channel in enumerate(model.inputs):
        name = "the input" if len(model.inputs) == 1 else channel.name
        if not channel.disturbance and all(is_one_tone(run.u[:, j]) for run in runs):
            return too_little(
                f": {name} is one sine or ramp, which shows the plant at one frequency only",
                "Record a PRBS, a chirp or a multisine.",
            )
        others, own = np.delete(u - u.mean(axis=0), j, axis=1).T, u[:, j] - u[:, j].mean()
        if len(others) and (not np.ptp(own) or _share(others, others[:0], own) > 0.99):
            cause = "moves with the other inputs" if np.ptp(own) else "never changes"
            return too_little(
                f": {name} {cause}, so its own effect is not known",
                "Move each input on its own, or leave that one out.",
            )
    if model.linear and model.siso:
        gain = next(iter(model.physical().values()))
        if 1.96 * gain.error > 0.25 * abs(gain.value):
            return too_little(
                " at low frequencies: the gain is not known to within 25%",
                "Hold each level for longer, or record for longer.",
            )
    return []


def duration_findings(model: Model, duration: float) -> list[Finding]:
    """Whether the experiment was long enough for this linear model."""
    findings = []
    poles = model.poles()
    poles = poles[(poles != 1) & (np.abs(poles) > 1e-6)]
    slowest = model.period / np.abs(np.log(poles.astype(complex))).min(initial=math.inf)
    if duration < 3 * slowest:
        message = (
            f"The record is too short for the slowest mode: it lasts {time_text(duration)}, and "
            f"that time constant is {time_text(slowest)}. The gain is an extrapolation."
        )
        findings.append(
            Finding("short", message, f"Record for at least {time_text(10 * slowest)}.")
        )
    elif model.siso and integrates(model):
        message = "The output does not settle within the record, so the model has an integrator."
        advice = (
            "That is right for a position. If the plant does settle, the record is too short: "
            "record for longer."
        )
        findings.append(Finding("integrator", message, advice))
    return findings


def _terms(
    model: Model, output: int, u: Floats, modelled: Floats, settles: bool
) -> tuple[Floats, Floats]:
    """What a linear model could also have used, and bends of the same signals."""
    signals = [modelled, np.diff(modelled, prepend=modelled[0]), *lagged(u, model.delay, u[0]).T]
    plain = np.array([(s - s.mean()) / (s.std() or 1) for s in np.clip(signals, -1e100, 1e100)])
    curved, responses = [*plain**2, *plain**3, *plain * np.roll(plain, 1, axis=0)], []
    for j, signal in enumerate(plain[2:] if settles else ()):
        pair = model.channel(j, output)
        idle = pair.simulate(0 * signal)
        responses.append(pair.simulate(signal) - idle)
        curved += [pair.simulate(signal**power) - idle for power in (2, 3)]
    return np.vstack([plain, *responses]), np.nan_to_num(np.clip(curved, -1e100, 1e100))


def _share(columns: Floats, others: Floats, residual: Floats) -> float:
    """The share of the residual's energy that `columns` explain and `others` do not."""

    def explained(rows: Floats) -> float:
        rows = rows - rows.mean(axis=1, keepdims=True)
        along = rows @ residual
        return float(along @ solved(rows @ rows.T, along[:, None], 1e-9)[:, 0])

    return (explained(np.vstack([columns, others])) - explained(others)) / float(
        residual @ residual or 1
    )
