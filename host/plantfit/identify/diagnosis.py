"""What a model's free run says about the experiment, in plain words."""

import math
from dataclasses import dataclass, replace

import numpy as np

from plantfit.arrays import Floats
from plantfit.identify.holdout import score_of
from plantfit.identify.statistics import correlation_time, solved, white_level, whitener
from plantfit.models.model import Model
from plantfit.models.simulation import lagged
from plantfit.records.record import Finding
from plantfit.units import amount, time_text

POOR_FIT = 50.0
EXAMINED = 50_000


@dataclass(frozen=True, eq=False)
class Run:
    """A free run over an unbroken input. The first `given` outputs set its initial state."""

    u: Floats
    y: Floats
    modelled: Floats
    given: int

    @property
    def residual(self) -> Floats:
        return np.clip(np.nan_to_num(self.y - self.modelled), -1e100, 1e100)


def integrates(model: Model) -> bool:
    return not any(region.A[:, 0].any() for region in model.regions)


def short_term_fit(run: Run) -> float:
    """The fit of the output's changes over a fiftieth of the run, which a slow drift spares."""
    step = max(1, len(run.y) // 50)
    return score_of(*(s[step:] - s[:-step] for s in (run.y, run.modelled))).fit_percent


def residual_findings(model: Model, run: Run) -> list[Finding]:
    """The one best explanation of what the model leaves: nonlinearity, drift, or neither."""
    run = replace(run, u=run.u[:EXAMINED], y=run.y[:EXAMINED], modelled=run.modelled[:EXAMINED])
    if not np.abs(run.modelled).max() < 1e6 * np.abs(np.nan_to_num(run.y)).max():
        return [Finding("diverges", "The model's free run grows without bound.", "Fit it again.")]
    residual, settled = run.residual, slice(min(model.input_lag, len(run.y) // 2), None)
    spread = float(np.nanstd(run.y))
    size = float(residual[settled].std()) / (spread or 1)
    if len(residual) < 40 or not size > 0.005:
        return []
    if integrates(model):  # Its errors pile up, so judge its speed.
        step = max(1, len(run.y) // 1000)
        run = replace(
            run,
            u=run.u[:-step],
            y=run.y[step:] - run.y[:-step],
            modelled=run.modelled[step:] - run.modelled[:-step],
        )
        residual = run.residual
    residual = residual[settled] - residual[settled].mean()
    worth = len(residual) / correlation_time(residual)
    time = np.linspace(-1, 1, len(residual))
    trend = np.array([time, time**2, time**3])
    plain, curved = (c[:, settled] for c in _terms(model, run))
    drift, bend = _share(trend, plain, residual), _share(curved, plain, residual)
    if model.evidence.closed_loop:  # The input carries past noise; only news count.
        taps = whitener(residual)
        white = [
            np.array([np.convolve(row, taps, "valid") for row in rows])
            for rows in (curved, plain, [residual])
        ]
        bend = _share(white[0], white[1], white[2][0])
    telling = len(model.regions) == 1 and np.ptp(run.u) > 0 and size > 0.01
    if telling and bend > max(0.15, min(25 / worth, 0.7), drift):
        message = f"The plant is nonlinear: that explains {bend:.0%} of a linear model's error."
        advice = (
            "Record more levels over the whole range, or use a smaller amplitude about the "
            "operating point."
        )
        return [Finding("nonlinear", message, advice)]
    if drift > max(0.5, 15 / len(residual)) or drift > max(0.05, 25 / worth):
        change = np.ptp(np.polyval(np.polyfit(time, residual, 3), time))
        message = (
            f"The output drifts by about {amount(change, model.output.unit)} during the record, "
            "whatever the input does."
        )
        advice = (
            "Let the plant warm up and settle before recording, and keep its surroundings steady."
        )
        return [
            Finding(
                "drift",
                message if not integrates(model) else "The load drifts during the record.",
                advice,
            )
        ]
    if worth < len(residual) / 2:
        message = "The residuals are correlated: a disturbance, or dynamics that the model lacks."
        advice = "Check the model on a second record with `plantfit validate`."
        return [Finding("correlated-residuals", message, advice)]
    return []


def experiment_findings(model: Model, run: Run, duration: float) -> list[Finding]:
    """Whether the experiment was strong, rich and long enough for this linear model."""
    findings, quantities = [], model.physical()
    noise, signal = white_level(run.residual), float(np.std(run.modelled))
    gain = next(iter(quantities.values()))
    if signal < 2 * noise:
        message = (
            f"Too little excitation: the response ({signal:.3g} RMS) hardly rises above the noise "
            f"({noise:.3g})."
        )
        findings.append(
            Finding("excitation", message, "Raise the amplitude, or hold each level for longer.")
        )
    elif _is_one_tone(run.u):
        message = (
            "Too little excitation: the input is one sine or ramp, which shows the plant at one "
            "frequency only."
        )
        findings.append(Finding("excitation", message, "Record a PRBS, a chirp or a multisine."))
    elif 1.96 * gain.error > 0.25 * abs(gain.value):
        message = "Too little excitation at low frequencies: the gain is not known to within 25%."
        findings.append(
            Finding("excitation", message, "Hold each level for longer, or record for longer.")
        )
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
    elif integrates(model):
        message = "The output does not settle within the record, so the model has an integrator."
        advice = (
            "That is right for a position. If the plant does settle, the record is too short: "
            "record for longer."
        )
        findings.append(Finding("integrator", message, advice))
    return findings


def lost_sign(u: Floats, y: Floats) -> list[Finding]:
    """An input that is never negative, and an output that it drives both ways."""
    driven, idle = u[:-1] > 0.05 * u.max(), u[:-1] == 0
    if u.min() < 0 or driven.sum() < 10:
        return []
    for motion in (np.diff(y), y[1:]):
        forward, back = (np.maximum(sign * motion[driven], 0).sum() for sign in (1, -1))
        resting = (
            idle.sum() > 10 and np.abs(motion[idle]).mean() < np.abs(motion[driven]).mean() / 3
        )
        follows = (
            u.std() and np.abs(motion).std() and np.corrcoef(u[:-1], np.abs(motion))[0, 1] > 0.7
        )
        if min(forward, back) > 0.3 * max(forward, back) and (resting or follows):
            message = (
                "The input is never negative, yet it drives the output both ways: its sign seems "
                "to be missing from the log."
            )
            return [
                Finding(
                    "lost-sign", message, "Log the drive with its direction, as a signed number."
                )
            ]
    return []


def _terms(model: Model, run: Run) -> tuple[Floats, Floats]:
    """What a linear model could also have used, and bends of the same signals."""
    signals = [
        run.modelled,
        np.diff(run.modelled, prepend=run.modelled[0]),
        lagged(run.u, model.delay, run.u[0]),
    ]
    plain = np.array([(s - s.mean()) / (s.std() or 1) for s in np.clip(signals, -1e100, 1e100)])
    curved = [*plain**2, *plain**3, *plain * np.roll(plain, 1, axis=0)]
    if len(model.regions) == 1 and not integrates(model):
        idle = model.simulate(0 * run.u)
        curved += [model.simulate(plain[2] ** power) - idle for power in (2, 3)]
        plain = np.vstack([plain, model.simulate(plain[2]) - idle])
    return plain, np.nan_to_num(np.clip(curved, -1e100, 1e100))


def _share(columns: Floats, others: Floats, residual: Floats) -> float:
    """The share of the residual's energy that `columns` explain and `others` do not."""

    def explained(rows: Floats) -> float:
        rows = rows - rows.mean(axis=1, keepdims=True)
        along = rows @ residual
        return float(along @ solved(rows @ rows.T, along[:, None], 1e-9)[:, 0])

    return (explained(np.vstack([columns, others])) - explained(others)) / float(
        residual @ residual or 1
    )


def _is_one_tone(u: Floats) -> bool:
    slope = np.diff(u)
    if len(u) < 40 or np.count_nonzero(slope) < len(u) / 2:
        return False
    columns = np.column_stack([u[1:-1], np.ones(len(u) - 2)])
    bend = np.diff(slope)
    left = bend - columns @ np.linalg.lstsq(columns, bend)[0]
    return bool(left.std() <= 0.01 * bend.std() + 1e-9 * u.std())
