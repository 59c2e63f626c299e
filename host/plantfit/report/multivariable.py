"""The verdict on a controller of several channels, its predicted steps and its loops."""

import math
from dataclasses import replace

import numpy as np

from plantfit.arrays import Complexes, Floats
from plantfit.control.multivariable.controller import MultivariableController
from plantfit.records.record import Finding, Record
from plantfit.report.chart import GREEN, ORANGE, Chart, Panel, Series, guide
from plantfit.report.control_summaries import SAFE_PEAK
from plantfit.report.frequency_charts import FREQUENCY
from plantfit.report.summary import Summary, Table
from plantfit.report.time_charts import run_chart
from plantfit.tables.checked import compile_table
from plantfit.units import amount, time_text

_LOAD = 0.005  # Of a drive's span, RMS: well above its rounding, and too small to saturate it
_BELOW_BANDWIDTH = 30
_MOST_TICKS = 1 << 18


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


def multivariable_loop_chart(controller: MultivariableController) -> Chart | None:
    """From the table's own answer, on the model, to a multisine of load at each drive in turn."""
    from plantfit.control.multivariable.simulation import Simulation  # It loads numba.

    model, asked, table = controller.model, controller.specification, compile_table(controller)
    centre = np.array(list(controller.centre.values()))
    drives = [at for at, channel in enumerate(model.inputs) if not channel.disturbance]
    spans = np.array([np.ptp(asked.limits.get(c.name, (0, 1))) for c in model.inputs])
    slowest = min(controller.margins.bandwidth * model.period, 1.0)
    ticks = round(min(math.tau * _BELOW_BANDWIDTH / slowest + 20 * max(model.lags), _MOST_TICKS))
    bins = np.unique(np.geomspace(1, 0.48 * ticks, 120).astype(int))
    spectrum = np.zeros(ticks // 2 + 1, complex)
    spectrum[bins] = np.exp(1j * np.random.default_rng(0).uniform(0, math.tau, len(bins)))
    sines = np.fft.irfft(spectrum, ticks)
    sines *= _LOAD / sines.std()

    def answer(spread: Floats) -> Complexes:
        loop = Simulation(table.start(), model, asked, centre)
        u = loop.run(2 * ticks, centre, np.outer(np.tile(sines, 2), spread))[0][ticks:]
        found: Complexes = np.fft.rfft(-u / spans, ticks, axis=0)[bins][:, drives]
        return np.full_like(found, np.nan) if loop.fault else found

    given = np.fft.rfft(sines)[bins, None, None]
    closed = np.dstack([answer(spread) for spread in np.diag(spans)[drives]]) / given
    if np.isnan(closed).any():
        return None
    hertz = bins / (ticks * model.period)
    series = [
        Series(name, hertz, np.linalg.norm(response, 2, axis=(1, 2)), shade)
        for name, response, shade in (
            ("sensitivity", np.eye(len(drives)) - closed, ORANGE),
            ("closed loop", closed, GREEN),
        )
    ]
    panel = Panel("gain", [*series, guide(hertz[[0, -1]], [1, 1])], log=True, limits=(1e-2, 10))
    caption = (
        "The largest singular values at the drives, in the middle of the setpoints. The margins "
        "also cover the sensors, and the ends of the setpoints."
    )
    return Chart("Feedback loops", FREQUENCY, [panel], caption, log=True)
