"""The one judgement of a run, which the terminal, --json and the page all give."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from plantfit.arrays import Floats
from plantfit.control.metrics import StepMetrics, beyond_measured, out_of_reach, tracking_rmse
from plantfit.records.record import Finding, Record
from plantfit.report.loop_findings import Loop, Miss
from plantfit.report.summary import LEVEL_WORDS, Level, fit_level, stream_findings, worst
from plantfit.units import amount, time_text

_MOST_SHOWN = 12
_FEWEST_SAMPLES = 10
_STRAYS, _STRAYS_FAR = 0.1, 0.25  # RMS from the reference, over the RMS of its motion
_POOR_TRACKING = 65.0  # Percent. Stricter than for a free run, since the observer helps.
_PAST_BOUND = 0.025  # Of a kept sensor's span
_LOGGED = ("setpoint", "reference", "prediction")


@dataclass(frozen=True)
class Verdict:
    """`level` is "good", "check" or "bad", and `findings` give the causes, the gravest first.

    `passed` says that the last step could be judged and went as designed, and that nothing in the
    run is bad. `tracking_rmse` is against the reference, and `residual_rmse` against the
    prediction. A run of several outputs has a verdict for each in `loops`, and no steps of its own.
    """

    unit: str
    steps: tuple[StepMetrics, ...] = ()
    tracking_rmse: float | None = None
    residual_rmse: float | None = None
    asked_settling_s: float | None = None
    asked_overshoot: float | None = None
    out_of_reach: str | None = None
    level: Level = "check"
    verdict: str = ""
    findings: tuple[Finding, ...] = ()
    passed: bool = False
    name: str = ""
    loops: tuple[Verdict, ...] = ()

    def __str__(self) -> str:
        lines = self._figures()
        for loop in self.loops:
            lines += [f"{loop.name}:", *loop._figures()]
        lines.append(f"{LEVEL_WORDS[self.level]}: {self.verdict}")
        lines += [f"  - {each.message} {each.advice}".rstrip() for each in self.findings]
        return "\n".join(lines)

    def _figures(self) -> list[str]:
        lines = []
        if self.steps:
            lines.append(
                "        from         to   settling  overshoot  steady error  drive RMS  peak drive"
            )
        for step in self.steps[:_MOST_SHOWN]:
            settling = "never" if step.settling is None else time_text(step.settling)
            lines.append(
                f"{step.start:12.4g}{step.target:11.4g}{settling:>11}{step.overshoot:10.1f}%"
                f"{step.steady_error:14.2g}{step.effort:11.3g}{step.peak_drive:12.3g}"
            )
        if self.steps and self.asked_settling_s:
            lines.append(
                f"{'the design':>23}{time_text(self.asked_settling_s):>11}"
                f"{self.asked_overshoot or 0:10.1f}%"
            )
        if self.tracking_rmse is not None:
            lines.append(
                f"Tracking error against the reference: {amount(self.tracking_rmse, self.unit)} RMS"
            )
        return lines


def judge(run: Record) -> Verdict:
    """Hold a run against its design, or a tracking run against its model.

    Args:
        run: The record from `run`, `track` or `download_log`, or from a `FaultError`.

    Returns:
        A `Verdict`, with each step's settling in seconds and overshoot in percent.

    >>> plantfit.judge(plantfit.Record([0, 1], [0, 0], 0.1)).level  # No evidence is never good.
    'check'
    """
    loops = [_of_loop(loop) for loop in loops_of(run)]
    whole = loops[0] if len(loops) == 1 else _together(loops)
    stream, passed_bounds = stream_findings(run), _passed_bounds(run)
    level = worst([whole.level, "bad" if run.info.get("fault") else "check" if stream else "good"])
    level = "bad" if passed_bounds else level
    said, own = whole.verdict, (*passed_bounds, *whole.findings)
    if run.info.get("fault"):
        said = f"The run ended in the fault '{run.info['fault']}'."
        own = tuple(finding for finding in own if finding.code != "unjudged")
    passed = whole.passed and level != "bad"
    return replace(whole, level=level, verdict=said, findings=(*stream, *own), passed=passed)


def _passed_bounds(run: Record) -> list[Finding]:
    """Only once a sensor has been inside its `keep`: a plant may start outside."""
    found, keep = [], (run.info.get("asked") or {}).get("keep") or {}
    for channel, y in zip(run.outputs, run.Y.T, strict=True):
        if channel.name in keep and np.isfinite(y).sum() >= _FEWEST_SAMPLES:
            (low, high), known = keep[channel.name], y[np.isfinite(y)]
            beyond = np.maximum(known - high, low - known)
            furthest = float(beyond[np.maximum.accumulate(beyond <= 0)].max(initial=0))
            if furthest > _PAST_BOUND * (high - low) + 4 * float(np.median(abs(np.diff(known)))):
                message = f"{channel.name} passed its `keep` by {amount(furthest, channel.unit)}."
                found.append(Finding("keep", message, "Tune again, or check the load."))
    return found


def loops_of(run: Record) -> Iterator[Loop]:
    """Of several outputs, each has its own extras, such as "setpoint T1"."""
    design = run.info.get("design") or {}
    limits = design.get("specification", {}).get("limits") or run.info.get("input_limits")
    asked: dict[str, Any] = {"limits": limits, **(run.info.get("asked") or {})}
    driven = [not channel.disturbance for channel in run.inputs]
    drives, count = run.U[:, driven if any(driven) else slice(None)], len(run.outputs)
    setpoints = [column for name, column in run.extras.items() if name.startswith("setpoint ")]
    cuts = {int(at) + 1 for each in setpoints for at in np.flatnonzero(abs(np.diff(each)) > 0)}
    for index, output in enumerate(run.outputs):
        ending = f" {output.name}" * (count > 1)
        extras = {key: run.extras[key + ending] for key in _LOGGED if key + ending in run.extras}
        if extras or not setpoints:
            u, y = drives[:, min(index, drives.shape[1] - 1)], run.Y[:, index]
            info = _own(run.info, ["resolution"], index, count)
            one = Record(u, y, run.period, output=output, extras=extras, info=info)
            wishes = _own(asked, ["settling", "overshoot", "reach", "by_size"], index, count)
            yield Loop(one, drives, wishes, tuple(cuts))


def _own(values: Mapping[str, Any], keys: list[str], index: int, count: int) -> dict[str, Any]:
    """With one output's entry in place of each list of them."""
    listed = (key for key in keys if count > 1 and isinstance(values.get(key), list | tuple))
    return {**values, **{key: values[key][index] for key in listed}}


def _together(loops: list[Verdict]) -> Verdict:
    """A loop that was only asked to hold still needs no step of its own."""
    moved = [loop for loop in loops if [f.code for f in loop.findings] != ["unjudged"]] or loops
    return Verdict(
        "",
        level=worst([loop.level for loop in moved]),
        verdict=" ".join(f"{loop.name}: {loop.verdict}" for loop in loops),
        findings=tuple(
            replace(finding, message=f"{loop.name}: {finding.message}")
            for loop in moved
            for finding in loop.findings
        ),
        passed=all(loop.passed for loop in moved),
        loops=tuple(loops),
    )


def _of_loop(loop: Loop) -> Verdict:
    run, extras = loop.run, loop.run.extras
    found = Verdict(run.output.unit, name=run.output.name)
    if not extras or np.isfinite(run.y + sum(extras.values())).sum() < _FEWEST_SAMPLES:
        message = "The run has too few samples." if extras else "It has no setpoint or prediction."
        return replace(
            found, verdict="Nothing can be judged.", findings=(Finding("unjudged", message),)
        )
    errors = [tracking_rmse(run.y, extras[key]) if key in extras else None for key in _LOGGED[1:]]
    found = replace(found, tracking_rmse=errors[0], residual_rmse=errors[1])
    return _of_control(loop, found) if "setpoint" in extras else _of_tracking(loop, found)


def _of_control(loop: Loop, found: Verdict) -> Verdict:
    outcomes = loop.outcomes()
    misses = [outcome for _, outcome in outcomes if isinstance(outcome, Miss)]
    steps = [(step, outcome) for step, outcome in outcomes if step]
    passes = sum(outcome is True for _, outcome in steps)
    judged = sum(outcome is not False for _, outcome in steps)
    if beyond := out_of_reach(loop.unreached, loop.asked.get("reach")):
        advice = "Ask for a setpoint in that range, or widen the drive's limits and design again."
        misses.insert(0, Miss(True, Finding("out-of-reach", beyond, advice)))
    elif unmeasured := beyond_measured(loop.run.extras["setpoint"], loop.asked):
        misses.append(
            Miss(False, Finding("unmeasured", unmeasured, "Tune over a range that has it."))
        )
    if not misses and judged < max(1, len(steps)) and (strays := _straying(loop)):
        misses.append(strays)
    misses.sort(key=lambda miss: not miss.serious)
    firsts = {miss.finding.code: miss.finding for miss in reversed(misses)}
    findings = [miss.finding for miss in misses if firsts[miss.finding.code] is miss.finding]
    if judged:
        said = f"Steps that went as designed: {passes} of {judged}."
        if judged < len(steps) and not beyond:
            said += f" Too short or too small to judge: {len(steps) - judged} more."
    elif misses:
        said = "The output did not follow its setpoint as designed."
    elif loop.is_profile:
        said = "The output kept to the designed response."
    else:
        said, findings = "No step could be judged.", [loop.why_unjudged()]
    return replace(
        found,
        steps=tuple(step for step, _ in steps),
        asked_settling_s=loop.asked.get("settling"),
        asked_overshoot=loop.asked.get("overshoot"),
        out_of_reach=beyond,
        level="bad" if misses and misses[0].serious else "check" if findings else "good",
        verdict=said,
        findings=tuple(findings),
        passed=bool(steps) and steps[-1][1] is True,
    )


def _straying(loop: Loop) -> Miss | None:
    """Where nothing settles, the evidence is how near the plant keeps to the designed response."""
    run, floor = loop.run, max(loop.noise, loop.resolution)
    expected = run.extras.get("reference", run.extras["setpoint"])
    error, motion = tracking_rmse(run.y, expected), float(np.nanstd(expected))
    share = np.sqrt(max(0.0, error**2 - floor**2)) / max(motion, 50 * floor, 1e-300)
    if not share > _STRAYS:
        return None
    distance = amount(error, run.output.unit)
    message = f"The output strays from the designed response by {distance} RMS."
    if loop.saturated(np.arange(len(run))).mean() > 0.05:
        advice = "The drive was at its limit. Check the load, or ask for smaller or slower moves."
        return Miss(False, Finding("saturation", message, advice))
    advice = "Unless something disturbed it, record and fit again round these setpoints."
    return Miss(share > _STRAYS_FAR, Finding("strays", message, advice))


def _of_tracking(loop: Loop, found: Verdict) -> Verdict:
    """By changes over a short time, since the prediction is slowly steered towards the plant."""
    run = loop.run
    hold = (run.info.get("excitation") or {}).get("hold", 0)
    lag = min(max(_FEWEST_SAMPLES, hold), len(run) // 4)

    def change(signal: Floats) -> Floats:
        return signal[lag:] - signal[:-lag]

    residual = run.y - run.extras["prediction"]
    noise = 2 * loop.noise**2
    moved, missed = (float(np.nanmean(change(each) ** 2)) - noise for each in (run.y, residual))
    said = f"The plant differs from its model by {amount(found.residual_rmse, found.unit)} RMS."
    if not max(moved, missed) > 4 * noise:
        finding = Finding("unjudged", "The plant hardly moved.", "Raise experiment.amplitude.")
        return replace(found, verdict=said, findings=(finding,))
    fit = 100 * (1 - np.sqrt(max(missed, 0.0) / max(moved, 1e-9 * missed)))
    message = f"The model explains {max(fit, 0):.0f}% of how the output moves."
    level: Level = "bad" if fit < _POOR_TRACKING else fit_level(fit)
    if level == "good":
        return replace(found, level=level, verdict=f"{said} {message}")
    advice = "The plant has changed, or this is another plant's model. Record and fit again."
    return replace(found, level=level, verdict=said, findings=(Finding("model", message, advice),))
