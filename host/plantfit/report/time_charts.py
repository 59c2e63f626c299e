"""Charts of what was logged: experiments, free runs, residuals and control runs."""

from collections.abc import Mapping
from dataclasses import replace

import numpy as np

from plantfit.arrays import Floats, by_channel
from plantfit.control.controller import Controller
from plantfit.identify.holdout import runs
from plantfit.identify.screening import span
from plantfit.identify.statistics import covariances
from plantfit.records.record import Channel, Record
from plantfit.report.chart import (
    BLUE,
    GREY,
    ORANGE,
    PALE,
    TIME,
    Chart,
    Panel,
    Series,
    Style,
    colour,
    guide,
)
from plantfit.report.judging import loops_of

_LAGS = 100, 1000
_RUN_AWAY = 1e30
_FEWEST_CORRELATED, _MOST_CORRELATED = 20, 200_000


def trace(
    record: Record, name: str, y: Floats, shade: str, style: Style = "line", width: float = 1.3
) -> Series:
    return Series(
        name, record.time + record.info.get("start_s", 0.0), y, shade, style, width, even=True
    )


def error_label(output: Channel, name: str = "error") -> str:
    return Channel(name, output.unit).label


def input_panel(record: Record, height: float = 1.0) -> Panel:
    return Panel(record.input.label, [trace(record, "", record.u, GREY, "steps", 0.9)], height)


def data_chart(record: Record, free_runs: Mapping[str, Floats], predicts: bool = False) -> Chart:
    """The record, with the free run of each named model, or an unstable one's predictions."""
    panels, count = [], len(record.outputs)
    height = max(1.4, 2.4 / count)
    for k, (channel, measured) in enumerate(zip(record.outputs, record.Y.T, strict=True)):
        if not free_runs:
            panels.append(Panel(channel.label, [trace(record, "", measured, BLUE)], height))
            continue
        own = {name: by_channel(y)[:, k] for name, y in free_runs.items()}
        outputs, residuals = [trace(record, "measured" * (k == 0), measured, PALE, width=2.4)], []
        for i, (name, y) in enumerate(own.items()):
            y = np.where(abs(y) < _RUN_AWAY, y, np.nan)
            outputs.append(trace(record, name * (k == 0), y, colour(i), width=1.1))
            residuals.append(trace(record, "", measured - y, colour(i), width=0.8))
        panels.append(Panel(channel.label, outputs, height, limits=_in_view(measured, own)))
        if count <= 2:
            panels.append(Panel(error_label(channel, "residual"), residuals, 1.1))
    panels += [
        Panel(channel.label, [trace(record, "", u, GREY, "steps", 0.9)], 1.0)
        for channel, u in zip(record.inputs, record.U.T, strict=True)
    ]
    if not free_runs:
        return Chart("Data", TIME, panels, wide=True)
    if predicts:
        caption = "An unstable model has no free run: it predicts from the outputs measured so far."
        return Chart("Data against prediction", TIME, panels, caption, wide=True)
    caption = "In a free run the model is given the input and its starting point, and nothing else."
    return Chart("Data against free run", TIME, panels, caption, wide=True)


def _in_view(measured: Floats, free_runs: Mapping[str, Floats]) -> tuple[float, float] | None:
    """Limits that keep a runaway model from flattening the data."""
    low, high = span([measured])
    width = high - low
    away = any(((y < low - 3 * width) | (y > high + 3 * width)).any() for y in free_runs.values())
    return (low - width, high + width) if away and width else None


def residual_chart(record: Record, free_runs: Mapping[str, Floats]) -> Chart | None:
    """How the residual of the longest unbroken stretch correlates with itself and the input."""
    with_itself, with_input = list[Series](), list[Series]()
    curves = [
        (
            " ".join([name] * (len(free_runs) > 1) + [channel.name] * (len(record.outputs) > 1)),
            error,
        )
        for name, y in free_runs.items()
        for channel, error in zip(record.outputs, (record.Y - by_channel(y)).T, strict=True)
    ]
    for i, (name, error) in enumerate(curves):
        start, stop = max(runs(np.isfinite(error)) or [(0, 0)], key=lambda run: run[1] - run[0])
        inputs, residual = (s[start:stop][:_MOST_CORRELATED] for s in (record.U, error))
        count = len(residual)
        if count < _FEWEST_CORRELATED or not 0 < np.ptp(residual) < _RUN_AWAY:
            continue
        lags, edge = min(int(np.clip(count // 20, *_LAGS)), count // 4), 1.96 / np.sqrt(count)
        time = np.arange(lags + 1.0) * record.period
        residual = (residual - residual.mean()) / residual.std()
        own = covariances(residual, residual, lags)
        with_itself += [Series(name, time, own, colour(i)), _band(time, edge, "95% by chance")]
        moving = [(u - u.mean()) / u.std() for u in inputs.T if np.ptp(u)]
        if moving:  # Of several inputs, the one that tells most
            u = max(moving, key=lambda u: np.abs(covariances(u, residual, lags)).max())
            # Bartlett's formula: two slow signals agree by chance more often than two white ones.
            edge *= np.sqrt(max(1.0, 2 * float(covariances(u, u, lags) @ own) - 1))
            cross = Series("", time, covariances(u, residual, lags), colour(i))
            with_input += [cross, _band(time, edge)]
    panels = [Panel("with itself", with_itself, 1.2), Panel("with the input", with_input, 1.2)]
    panels = [panel for panel in panels if panel.series]
    caption = (
        "Correlation with itself is coloured noise or a missing mode. "
        "Correlation with the input is dynamics that the model has missed."
    )
    return Chart("Correlation of the residual", "lag (s)", panels, caption) if panels else None


def _band(time: Floats, edge: float, name: str = "") -> Series:
    return guide([0, time[-1], np.nan] * 2, [edge] * 3 + [-edge] * 3, name)


def predicted_chart(controller: Controller) -> Chart:
    step = controller.simulate_step()
    wanted = {name: step.extras[name] for name in ("setpoint", "reference")}
    chart = run_chart(replace(step, extras=wanted), "predicted")
    output, _, drive = chart.panels
    panels = [replace(output, height=1.9), drive]
    return Chart("Predicted step", TIME, panels, "The controller against its own model.")


def run_chart(run: Record, measured: str = "measured") -> Chart:
    """A control run, or a model tracked beside its plant."""
    if not run.siso:
        return _several_loops_chart(run, measured)
    setpoint, reference, prediction = map(run.extras.get, ("setpoint", "reference", "prediction"))
    outputs, errors = [], []
    if setpoint is not None:
        outputs.append(trace(run, "setpoint", setpoint, GREY, "steps", 0.8))
    if reference is not None:
        outputs.append(trace(run, "reference", reference, PALE, width=4))
        errors.append(trace(run, f"{measured} - reference", run.y - reference, BLUE, width=1))
    outputs.append(trace(run, measured, run.y, BLUE))
    if prediction is not None:
        outputs.append(trace(run, "predicted", prediction, ORANGE, "dashed", 1.1))
        if reference is None:
            errors.append(trace(run, f"{measured} - predicted", run.y - prediction, BLUE, width=1))
        else:
            foreseen = prediction - reference
            errors.append(trace(run, "predicted - reference", foreseen, ORANGE, "dashed", 1.1))
    panels = [
        Panel(run.output.label, outputs),
        Panel(error_label(run.output), errors, 1.1),
        input_panel(run),
    ]
    return Chart("Tracking", TIME, [panel for panel in panels if panel.series], wide=True)


def _several_loops_chart(run: Record, measured: str) -> Chart:
    """Each output with its setpoint, if it has one, and then each input."""
    loops = {loop.run.output: loop.run for loop in loops_of(run)}
    panels = []
    for output, y in zip(run.outputs, run.Y.T, strict=True):
        alone = loops.get(output) or Record(y, y, run.period, output=output)
        panels.append(replace(run_chart(alone, measured).panels[0], height=1.6))
    for channel, u in zip(run.inputs, run.U.T, strict=True):
        panels.append(Panel(channel.label, [trace(run, "", u, GREY, "steps", 0.9)], 1.0))
    return Chart("Tracking", TIME, panels, wide=True)
