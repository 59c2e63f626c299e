"""The verdict on a controller, and on a run."""

from itertools import pairwise

from plantfit.control.controller import Controller
from plantfit.control.margins import Margins
from plantfit.control.metrics import BAND, StepMetrics
from plantfit.records.record import Finding, Record
from plantfit.report.judging import Verdict, judge
from plantfit.report.model_summaries import stream_findings
from plantfit.report.summary import Level, Summary, Table
from plantfit.units import amount, time_text

_SAFE_PEAK = 2.0
_MOST_STEPS = 50
_SLOWER, _MORE_OVERSHOOT = 1.5, 5.0


def controller_summary(controller: Controller) -> Summary:
    asked, step, model = controller.specification, controller.predicted, controller.model
    drive, output, findings = model.input.unit, model.output.unit, _thin_margins(controller)
    peaks = [m.sensitivity_peak for m in controller.margins if m and m.stable]
    verdict = (
        f"On its model, a step of {amount(asked.step, output)} settles in {_time(step.settling)} "
        f"with {step.overshoot:.1f}% overshoot. "
        f"The largest sensitivity peak is {amount(max(peaks, default=None))}."
    )
    design = [
        ["settling asked", _time(asked.settling)],
        ["overshoot asked", f"{asked.overshoot:.2g}%"],
        ["drive", "{:.4g} to {:.4g} ".format(*asked.limits) + drive],
        ["drive noise", amount(controller.drive_noise, drive, 2)],
        ["largest step that saturates nothing", amount(controller.largest_step, output)],
        ["feedback", amount(controller.summary()["feedback_rad_s"], "rad/s")],
    ]
    if controller.extent.reach:
        design.append(
            ["it can hold", "{:.4g} to {:.4g} ".format(*controller.extent.reach) + output]
        )
    headings = ["region", "sensitivity peak", "gain margin", "phase margin", "delay margin"]
    margins = [[str(i), *_margins(m)] for i, m in enumerate(controller.margins, 1)]
    tables = [Table("Design", [], design), Table("Margins", headings, margins)]
    return Summary("check" if findings else "good", verdict, findings, tables)


def run_summary(run: Record) -> Summary:
    found, unit = judge(run), run.output.unit
    verdict, findings = f"A run of {_time(len(run) * run.period)}.", stream_findings(run)
    if found.tracking_rmse is not None:
        verdict += f" The tracking error is {amount(found.tracking_rmse, unit)} RMS."
    if found.residual_rmse is not None:
        verdict += f" The plant is {amount(found.residual_rmse, unit)} RMS from its prediction."
    rows = [[f"at {step.time:.6g} s", *_step(step)] for step in found.steps[:_MOST_STEPS]]
    design = run.info.get("design") or {}
    if rows and "predicted" in design:
        rows.insert(0, ["predicted", *_step(StepMetrics(**design["predicted"]))])
    ends = pairwise([*(step.time for step in found.steps), len(run) * run.period])
    held = [
        step
        for step, (start, end) in zip(found.steps, ends, strict=True)
        if found.asked_settling_s
        and end - start > _SLOWER * found.asked_settling_s
        and BAND * abs(step.target - step.start) > (run.info.get("resolution") or 0)
    ]
    missed = [step for step in held if not as_designed(step, found)]
    if held:
        verdict += f" Steps that went as designed: {len(held) - len(missed)} of {len(held)}."
    if missed:
        findings.append(_miss(missed[0], found, design.get("largest_step")))
    headings = ["step", "from", "to", "settling", "overshoot", "steady error", "drive RMS", "peak"]
    title = "Steps" + f" (the first {_MOST_STEPS})" * (len(found.steps) > _MOST_STEPS)
    level: Level = "bad" if run.info.get("fault") else "check" if findings else "good"
    return Summary(level, verdict, findings, [Table(title, headings, rows)])


def as_designed(step: StepMetrics, verdict: Verdict) -> bool:
    """Whether a step on the plant came near enough to what was asked for."""
    return (
        step.settling is not None
        and step.settling <= _SLOWER * (verdict.asked_settling_s or step.settling)
        and step.overshoot <= (verdict.asked_overshoot or 0) + _MORE_OVERSHOOT
    )


def _thin_margins(controller: Controller) -> list[Finding]:
    thin = {
        str(region): margins
        for region, margins in enumerate(controller.margins, 1)
        if margins and margins.stable and margins.sensitivity_peak > _SAFE_PEAK
    }
    where = f" in region {', '.join(thin)}" * (len(controller.margins) > 1)
    message = f"The sensitivity peak is above {_SAFE_PEAK:g}{where}, so the loop may ring."
    advice = "If it does, design with a lower --feedback."
    if all(
        (m.crossover or 0) * controller.period < controller.feedback.bandwidth / 2
        for m in thin.values()
    ):
        advice = "The drive does little there, as under friction: watch for slow hunting."
    return [Finding("margins", message, advice)] if thin else []


def _miss(step: StepMetrics, verdict: Verdict, largest: float | None) -> Finding:
    outcome = "never settles" if step.settling is None else f"settles in {_time(step.settling)}"
    message = (
        f"The step at {step.time:.6g} s {outcome} with {step.overshoot:.1f}% overshoot; the design "
        f"asked for {_time(verdict.asked_settling_s)} and {verdict.asked_overshoot or 0:.2g}%."
    )
    advice = "Record and fit again round these setpoints, or design for a longer --settling."
    if largest and abs(step.target - step.start) > largest:
        advice = (
            f"Steps over {amount(largest, verdict.unit)} saturate the drive. Take smaller ones."
        )
    elif not step.time:
        advice = "It is the first: the plant may not have been at rest when the run began."
    return Finding("step", message, advice)


def _step(step: StepMetrics) -> list[str]:
    return [
        amount(step.start, digits=4),
        amount(step.target, digits=4),
        "never" if step.settling is None else time_text(step.settling),
        f"{step.overshoot:.1f}%",
        amount(step.steady_error, digits=2),
        amount(step.effort),
        amount(step.peak_drive),
    ]


def _margins(margins: Margins | None) -> list[str]:
    if margins is None or not margins.stable:
        return ["no drive" if margins is None else "unstable if held", "", "", ""]
    gain = amount(margins.gain, "times")
    return [
        f"{margins.sensitivity_peak:.2f}",
        gain,
        amount(margins.phase, "deg"),
        _time(margins.delay),
    ]


def _time(seconds: float | None) -> str:
    return "-" if seconds is None else time_text(seconds)
