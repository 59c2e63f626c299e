"""The verdict on a controller of several channels, and its predicted steps."""

from dataclasses import replace

import numpy as np

from plantfit.control.multivariable.controller import MultivariableController
from plantfit.records.record import Finding, Record
from plantfit.report.chart import Chart
from plantfit.report.control_summaries import SAFE_PEAK
from plantfit.report.summary import Summary, Table
from plantfit.report.time_charts import run_chart
from plantfit.tables.checked import compile_table
from plantfit.units import amount, time_text


def multivariable_summary(controller: MultivariableController) -> Summary:
    asked, margins, model = controller.specification, controller.margins, controller.model
    units = {channel.name: channel.unit for channel in model.inputs + model.outputs}
    steps = [
        [
            name,
            amount(step.start, units[name], 4),
            amount(step.target, units[name], 4),
            time_text(step.settling or 0),
            f"{step.overshoot:.1f}%",
            f"{step.coupling:.1f}%" if len(asked.setpoints) > 1 else "-",
        ]
        for name in asked.setpoints
        for step in (controller.predicted[name], controller.full_moves[name])
    ]
    design = [
        *(
            [name, f"{low:g} to {high:g} {units[name]}"]
            for name, (low, high) in asked.limits.items()
        ),
        *(
            [f"{n} kept", f"{low:g} to {high:g} {units[n]}"]
            for n, (low, high) in asked.keep.items()
        ),
        *(
            [f"noise of {n}", amount(size, units[n], 2)]
            for n, size in controller.drive_noise.items()
        ),
        ["feedback", amount(margins.bandwidth, "rad/s")],
        ["gain margin, all loops at once", amount(margins.gain, "times")],
        ["phase margin, all loops at once", amount(margins.phase, "deg")],
    ]
    headings = ["output", "from", "to", "settling", "overshoot", "others move"]
    slowest = max(step.settling or 0 for step in controller.predicted.values())
    verdict = (
        f"On its model, a step of {' or '.join(asked.setpoints)} settles within "
        f"{time_text(slowest)}. The sensitivity peak is {margins.sensitivity_peak:.2f}."
    )
    message = f"The sensitivity peak is above {SAFE_PEAK:g}, so the loop may ring."
    findings = [Finding("margins", message)] * (margins.sensitivity_peak > SAFE_PEAK)
    tables = [Table("Steps on the model", headings, steps), Table("Design", [], design)]
    next_step = "Next, `plantfit run` tries it on the plant."
    return Summary("check" if findings else "good", verdict, findings, tables, "", next_step)


def multivariable_chart(controller: MultivariableController) -> Chart:
    from plantfit.control.multivariable.simulation import Simulation  # It loads numba.

    model, steps = controller.model, controller.predicted
    now = np.array([step.start for step in steps.values()])
    loop = Simulation(compile_table(controller).start(), model, controller.specification, now)
    rows = []
    for index, step in enumerate(steps.values()):
        now[index] = step.target
        u, y = loop.run(round(2 * (step.settling or 0) / model.period) + 10, now)
        rows.append((u, y, np.tile(now, (len(u), 1))))
    u, y, setpoints = map(np.vstack, zip(*rows, strict=True))
    names = ["setpoint" + f" {name}" * (len(model.outputs) > 1) for name in steps]
    extras = dict(zip(names, setpoints.T, strict=True))
    chart = run_chart(Record(u, y, model.period, model.input, model.output, extras), "predicted")
    return replace(chart, title="Predicted steps", caption="The controller against its own model.")
