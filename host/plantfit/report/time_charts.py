"""Charts of what was logged: experiments, free runs, residuals and control runs."""

from collections.abc import Mapping
from dataclasses import replace

import numpy as np

from plantfit.arrays import Floats
from plantfit.control.controller import Controller
from plantfit.identify.holdout import longest_stretch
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

_LAGS = 100, 1000
_RUN_AWAY = 1e30
_FEWEST_CORRELATED, _MOST_CORRELATED = 20, 200_000


def trace(
    record: Record, name: str, y: Floats, shade: str, style: Style = "line", width: float = 1.3
) -> Series:
    return Series(name, record.time, y, shade, style, width, even=True)


def error_label(output: Channel, name: str = "error") -> str:
    return Channel(name, output.unit).label


def input_panel(record: Record, height: float = 1.0) -> Panel:
    return Panel(record.input.label, [trace(record, "", record.u, GREY, "steps", 0.9)], height)


def data_chart(record: Record, free_runs: Mapping[str, Floats]) -> Chart:
    """The record, with the free run of each named model."""
    if not free_runs:
        output = Panel(record.output.label, [trace(record, "", record.y, BLUE)])
        return Chart("Data", TIME, [output, input_panel(record)], wide=True)
    outputs, residuals = [trace(record, "measured", record.y, PALE, width=2.4)], []
    for i, (name, y) in enumerate(free_runs.items()):
        y = np.where(abs(y) < _RUN_AWAY, y, np.nan)
        outputs.append(trace(record, name, y, colour(i), width=1.1))
        residuals.append(trace(record, "", record.y - y, colour(i), width=0.8))
    panels = [
        Panel(record.output.label, outputs, limits=_in_view(record.y, free_runs)),
        Panel(error_label(record.output, "residual"), residuals, 1.1),
        input_panel(record),
    ]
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
    for i, (name, y) in enumerate(free_runs.items()):
        u, residual = longest_stretch([replace(record, y=record.y - y)], _MOST_CORRELATED)
        if len(u) < _FEWEST_CORRELATED or not 0 < np.ptp(residual) < _RUN_AWAY:
            continue
        lags, edge = min(int(np.clip(len(u) // 20, *_LAGS)), len(u) // 4), 1.96 / np.sqrt(len(u))
        time, name = np.arange(lags + 1.0) * record.period, name * (len(free_runs) > 1)
        residual = (residual - residual.mean()) / residual.std()
        own = covariances(residual, residual, lags)
        with_itself += [Series(name, time, own, colour(i)), _band(time, edge, "95% by chance")]
        if np.ptp(u):
            u = (u - u.mean()) / u.std()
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
