"""The figures of the demo, of a sweep over periods, and of a frequency response."""

from collections.abc import Callable, Sequence
from typing import Protocol

import numpy as np
from matplotlib.figure import Figure
from numpy.typing import ArrayLike

from plantfit.arrays import Floats
from plantfit.control.metrics import tracking_rmse
from plantfit.errors import DataError
from plantfit.identify.validation import free_run
from plantfit.models.model import Model
from plantfit.models.text import percent
from plantfit.records.record import Record
from plantfit.report.chart import (
    BLUE,
    GREY,
    ORANGE,
    PALE,
    TIME,
    Chart,
    Panel,
    Series,
    colour,
)
from plantfit.report.drawing import draw
from plantfit.report.frequency_charts import bode_chart
from plantfit.report.time_charts import error_label, input_panel, trace
from plantfit.units import amount


class SweepPoint(Protocol):
    """One experiment's ARX coefficients, as scipy.signal.lfilter takes them."""

    @property
    def period(self) -> float: ...
    @property
    def amplitude(self) -> float: ...
    @property
    def a(self) -> ArrayLike: ...
    @property
    def b(self) -> ArrayLike: ...


def demo_figure(
    record: Record, model: Model, run: Record, pid_run: Record | None = None, title: str = ""
) -> Figure:
    """A matplotlib figure of an identification, and below it a control run against a PID's.

    Args:
        record: The experiment.
        model: Its model, whose free run is drawn over it.
        run: The control run.
        pid_run: A run through the same setpoints under a PID with the same feedback.
        title: The figure's heading.

    >>> model = plantfit.from_continuous([1], [0.1, 1], "10ms", input_range=(0, 3.3))
    >>> controller = plantfit.design(model, settling="300ms")
    >>> record = plantfit.record("emulator:rc", period="10ms", duration="1s")
    >>> run = plantfit.run("emulator:rc", controller, setpoint=1, duration="1s")
    >>> figure = plantfit.demo_figure(record, model, run, title="RC circuit")
    """
    fit, count = model.evidence.fit_percent, len(model.regions)
    found = "a linear model" if count == 1 else f"a model of {count} regions"
    outputs = [
        trace(record, "measured", record.y, PALE, width=3.5),
        trace(record, "model, from the input alone", free_run(model, record), BLUE),
    ]
    identification = Chart(
        f"Identify: {found}" + ("" if fit is None else f" fits {percent(fit)} of held-out data"),
        TIME,
        [Panel(record.output.label, outputs, 1.6), input_panel(record, 0.7)],
        wide=True,
    )
    outputs = [
        trace(run, "setpoint", run.extras["setpoint"], GREY, "steps", 0.7),
        trace(run, "reference", run.extras["reference"], PALE, width=4.5),
    ]
    errors, scores, unit = [], [], run.output.unit
    for name, one, shade in (("PID", pid_run, ORANGE), ("plantfit", run, BLUE)):
        if one is not None:
            reference = one.extras["reference"]
            scores.append(tracking_rmse(one.y, reference))
            outputs.append(trace(one, name, one.y, shade))
            scored = f"{name}: {amount(scores[-1], unit, 2)} RMS"
            errors.append(trace(one, scored, one.y - reference, shade))
    verdict = "the plant follows the reference model"
    if scores[0] > 1.5 * scores[-1] > 0:
        ratio = scores[0] / scores[-1]
        times = f"{ratio:.{int(ratio < 10)}f} times"
        verdict = f"{times} less tracking error than a PID with the same feedback"
    panels = [Panel(run.output.label, outputs, 1.8), Panel(error_label(run.output), errors, 1.3)]
    return draw([identification, Chart(f"Control: {verdict}", TIME, panels, wide=True)], title)


def sweep_figure(
    points: Sequence[SweepPoint],
    analytic: Callable[[float], tuple[ArrayLike, ArrayLike]] | None = None,
) -> Figure:
    """A matplotlib figure of ARX coefficients against the period, one panel an amplitude.

    Args:
        points: What `sweep` gave.
        analytic: Gives the exact (a, b) for a period in seconds, to draw as curves.

    >>> figure = plantfit.sweep_figure(plantfit.sweep("emulator:rc", ["20ms", "50ms"], order=1))
    """
    if not points:
        raise DataError("The sweep has no points to draw. Give at least one period.")
    measured = [_coefficients(point.a, point.b) for point in points]
    names = sorted({name for one in measured for name, value in one.items() if value})
    periods = np.array([point.period for point in points])
    grid = np.linspace(min(periods.min(), periods.max() / 200), 1.03 * periods.max(), 200)
    exact = [_coefficients(*analytic(period)) for period in grid.tolist()] if analytic else []
    charts = []
    for amplitude in sorted({point.amplitude for point in points}):
        own = np.array([point.amplitude == amplitude for point in points])
        series = []
        for i, name in enumerate(names):
            if exact:
                series.append(Series("", grid, _column(exact, name), colour(i), width=1))
            values = _column(measured, name)
            series.append(Series(name, periods[own], values[own], colour(i), "rings"))
        panel = Panel("coefficient", series, 3.4)
        title = f"Amplitude {amplitude:g}" + (": measured, and analytic lines" if exact else "")
        charts.append(Chart(title, "sample period (s)", [panel]))
    return draw(charts, across=2 if len(charts) == 4 else 3)


def response_figure(
    model: Model | None = None,
    record: Record | None = None,
    sines: Sequence[tuple[float, complex]] | None = None,
) -> Figure:
    """A matplotlib figure with a Bode plot of whichever of these are given.

    Args:
        model: Drawn as its frequency response.
        record: Drawn as the response estimated from its spectra.
        sines: Pairs of (hertz, complex gain), as `stepped_sine` gives them.

    >>> model = plantfit.from_continuous([1], [0.1, 1], "10ms", input_range=(0, 3.3))
    >>> figure = plantfit.response_figure(model, sines=[(1.6, 0.5 - 0.5j)])
    """
    chart = bode_chart(model, record, [] if sines is None else list(sines))
    if chart is None:
        raise DataError("There is no response to draw. Give a model, an excited record or sines.")
    return draw([chart])


def _coefficients(a: ArrayLike, b: ArrayLike) -> dict[str, float]:
    named = {f"a{i}": value for i, value in enumerate(np.ravel(a)) if i}
    return named | {f"b{i}": value for i, value in enumerate(np.ravel(b))}


def _column(rows: Sequence[dict[str, float]], name: str) -> Floats:
    return np.array([row.get(name, 0.0) for row in rows])
