"""The verdict on a controller, and on a run."""

from plantfit.control.controller import Controller
from plantfit.control.margins import Margins
from plantfit.control.metrics import StepMetrics
from plantfit.records.record import Finding, Record
from plantfit.report.judging import judge
from plantfit.report.summary import Summary, Table
from plantfit.units import amount, time_text

SAFE_PEAK = 2.0
_MOST_STEPS = 50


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
    if not peaks:
        findings.append(Finding("margins", "No region has margins that could be worked out."))
    next_step = "Next, `plantfit run` tries it on the plant."
    return Summary("check" if findings else "good", verdict, findings, tables, "", next_step)


def run_summary(run: Record) -> Summary:
    found = judge(run)
    verdict = f"A run of {_time(len(run) * run.period)}. {found.verdict}"
    if found.tracking_rmse is not None:
        verdict += f" The tracking error is {amount(found.tracking_rmse, found.unit)} RMS."
    headings = ["step", "from", "to", "settling", "overshoot", "steady error", "drive RMS", "peak"]
    tables = []
    for loop in found.loops or [found]:
        rows = [[f"at {step.time:.6g} s", *_step(step)] for step in loop.steps[:_MOST_STEPS]]
        design = run.info.get("design") or {}
        if rows and not found.loops and "predicted" in design:
            rows.insert(0, ["predicted", *_step(StepMetrics(**design["predicted"]))])
        title = "Steps" + f" of {loop.name}" * bool(found.loops)
        title += f" (the first {_MOST_STEPS})" * (len(loop.steps) > _MOST_STEPS)
        tables.append(Table(title, headings, rows))
    step = "Next, deal with the findings, and `plantfit run` again."
    if found.level == "good":
        step = "Next, `plantfit upload --standalone` lets the board run alone."
        if found.tracking_rmse is None and not found.loops:
            step = "Next, `plantfit design` makes a controller from the model."
    return Summary(found.level, verdict, found.findings, tables, next_step=step)


def _thin_margins(controller: Controller) -> list[Finding]:
    thin = {
        str(region): margins
        for region, margins in enumerate(controller.margins, 1)
        if margins and margins.stable and margins.sensitivity_peak > SAFE_PEAK
    }
    where = f" in region {', '.join(thin)}" * (len(controller.margins) > 1)
    message = f"The sensitivity peak is above {SAFE_PEAK:g}{where}, so the loop may ring."
    advice = "If it does, design with a lower --feedback."
    if all(
        (m.crossover or 0) * controller.period < controller.feedback.bandwidth / 2
        for m in thin.values()
    ):
        advice = "The drive does little there, as under friction: watch for slow hunting."
    return [Finding("margins", message, advice)] if thin else []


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
