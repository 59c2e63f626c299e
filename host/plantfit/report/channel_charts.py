"""Charts of a model with several channels: a panel for each output, and a curve for each input."""

from dataclasses import replace

import numpy as np

from plantfit.arrays import Floats, by_channel
from plantfit.models.equilibria import middle_point
from plantfit.models.linear import matrices, response_at
from plantfit.models.model import Model, Region
from plantfit.models.simulation import simulate
from plantfit.records.record import Channel
from plantfit.report.chart import TIME, Chart, Panel, Series, Style, colour
from plantfit.report.frequency_charts import FREQUENCY, frequencies
from plantfit.report.model_charts import settling_samples

_LONGEST = 20_000


def steps_chart(model: Model) -> Chart:
    point, swings = middle_point(model), np.ptp(model.input_ranges, axis=1) / 2
    state, base = np.split(point, [model.states])
    samples = min(settling_samples(_linearised(model, point), False), _LONGEST)
    idle = np.tile(base, (samples + 1, 1))
    changes = []
    for step in np.diag(swings):
        moved = np.vstack([base, idle[1:] + step])
        with np.errstate(invalid="ignore"):
            changes.append(simulate(model, moved, state=state) - simulate(model, idle, state=state))
    time = np.arange(samples, dtype=float) * model.period
    curves = np.stack([by_channel(change)[1:] for change in changes], axis=2)
    caption = "From the middle of the data, each input alone steps by half of its range."
    return Chart("Step responses", TIME, _panels(model, "change in", time, curves), caption)


def gains_chart(model: Model) -> Chart:
    local = _linearised(model, middle_point(model))
    hertz = frequencies([local], np.inf, model.period)
    sizes = np.abs(response_at(local, hertz)) * np.ptp(model.input_ranges, axis=1) / 2
    panels = _panels(model, "swing of", hertz, np.where(sizes > 0, sizes, np.nan))
    shown = [replace(p, log=True) for p in panels if any(np.isfinite(s.y).any() for s in p.series)]
    caption = "The amplitude of each output when one input swings through its whole range."
    caption += " The model is linearised in the middle of the data." * (not model.linear)
    return Chart("Frequency responses", FREQUENCY, shown, caption, log=True)


def _linearised(model: Model, point: Floats) -> Model:
    A, B, _, _ = matrices(model, point)
    return replace(model, tree=Region(A, B, np.zeros(len(A))), state_limits=None)


def _panels(model: Model, prefix: str, x: Floats, curves: Floats) -> list[Panel]:
    """`curves` is x by outputs by inputs. Only the first panel has the legend."""
    panels = []
    for i, output in enumerate(model.outputs):
        series = []
        for j, channel in enumerate(model.inputs):
            style: Style = "line" if colour(j) not in map(colour, range(j)) else "dashed"
            series.append(Series(channel.name * (i == 0), x, curves[:, i, j], colour(j), style))
        label = Channel(f"{prefix} {output.name}", output.unit).label
        panels.append(Panel(label, series, max(1.3, 2.4 / len(model.outputs))))
    return panels
