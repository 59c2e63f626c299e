"""Each subject's summary and its charts by name, computed only when they are asked for."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property

from plantfit.control.controller import Controller
from plantfit.errors import DataError
from plantfit.models.model import Model
from plantfit.records.record import Record
from plantfit.report.channel_charts import gains_chart, steps_chart
from plantfit.report.chart import Chart
from plantfit.report.control_summaries import controller_summary, run_summary
from plantfit.report.frequency_charts import bode_chart, loop_chart, pole_chart
from plantfit.report.model_charts import static_chart, step_chart
from plantfit.report.model_summaries import log_summary, model_summary
from plantfit.report.multivariable import (
    multivariable_chart,
    multivariable_loop_chart,
    multivariable_summary,
)
from plantfit.report.region_chart import region_chart
from plantfit.report.subjects import AnyController, Log, Subjects
from plantfit.report.summary import Summary
from plantfit.report.time_charts import data_chart, predicted_chart, residual_chart, run_chart


@dataclass(frozen=True)
class Section:
    kind: str
    name: str
    summarise: Callable[[], Summary]
    charts: Mapping[str, Callable[[], Chart | None]]

    @cached_property
    def summary(self) -> Summary:
        return self.summarise()

    @property
    def heading(self) -> str:
        return self.kind.title() + f": {self.name}" * (self.name != self.kind)


def sections_of(subjects: Subjects) -> list[Section]:
    return [
        *(_run(name, run) for name, run in subjects.runs.items()),
        *(_log(name, log) for name, log in subjects.logs.items()),
        *(_model(name, m, subjects) for name, m in subjects.models.items()),
        *(_controller(name, controller) for name, controller in subjects.controllers.items()),
    ]


def chosen(sections: Sequence[Section], names: str | Sequence[str] | None) -> list[list[Chart]]:
    """Each subject's charts of these names, or all that it has."""
    wanted = [name.lower() for name in ([names] if isinstance(names, str) else names or ())]
    offered = [section.charts for section in sections]
    known = list(dict.fromkeys(name for charts in offered for name in charts))
    for name in wanted:
        if name not in known:
            raise DataError(f"There is no chart {name!r} of this. Choose from: {', '.join(known)}.")
    found = [
        [chart for name, make in charts.items() if name in (wanted or known) and (chart := make())]
        for charts in offered
    ]
    if not any(found):
        raise DataError(
            f"There is nothing to show in {' or '.join(map(repr, wanted))}: regions need a "
            "polytopic model, a static curve one loop that settles, and the rest a record that "
            "moves. Choose another chart."
        )
    return found


def _run(name: str, run: Record) -> Section:
    return Section("run", name, lambda: run_summary(run), {"tracking": lambda: run_chart(run)})


def _log(name: str, log: Log) -> Section:
    charts: dict[str, Callable[[], Chart | None]] = {
        "data": lambda: data_chart(log.record, log.free_runs, log.predicts)
    }
    if log.models:
        charts["residuals"] = lambda: residual_chart(log.record, log.free_runs)
    else:
        charts["bode"] = lambda: bode_chart(None, log.record)
    return Section("record", name, lambda: log_summary(log), charts)


def _model(name: str, model: Model, subjects: Subjects) -> Section:
    record = subjects.record_for(model)
    charts = {
        "step": lambda: step_chart(model) if model.siso else steps_chart(model),
        "bode": lambda: bode_chart(model, record) if model.siso else gains_chart(model),
        "poles": lambda: pole_chart(model),
        "static": lambda: static_chart(model, record) if model.siso else None,
        "regions": lambda: region_chart(model, record),
    }
    return Section("model", name, lambda: model_summary(name, model, subjects.logs), charts)


def _controller(name: str, controller: AnyController) -> Section:
    if not isinstance(controller, Controller):
        drawn = {
            "predicted": lambda: multivariable_chart(controller),
            "loop": lambda: multivariable_loop_chart(controller),
        }
        return Section("controller", name, lambda: multivariable_summary(controller), drawn)
    charts = {
        "predicted": lambda: predicted_chart(controller),
        "loop": lambda: loop_chart(controller),
    }
    return Section("controller", name, lambda: controller_summary(controller), charts)
