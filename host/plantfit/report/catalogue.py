"""Which charts each subject has, by name. A chart is computed only when it is asked for."""

from collections.abc import Callable
from typing import TypeAlias

from plantfit.control.controller import Controller
from plantfit.models.model import Model
from plantfit.records.record import Record
from plantfit.report.chart import Chart
from plantfit.report.frequency_charts import bode_chart, loop_chart, pole_chart
from plantfit.report.model_charts import static_chart, step_chart
from plantfit.report.region_chart import region_chart
from plantfit.report.subjects import Log
from plantfit.report.time_charts import data_chart, predicted_chart, residual_chart, run_chart

Charts: TypeAlias = dict[str, Callable[[], Chart | None]]


def log_charts(log: Log) -> Charts:
    charts: Charts = {"data": lambda: data_chart(log.record, log.free_runs)}
    if log.models:
        charts["residuals"] = lambda: residual_chart(log.record, log.free_runs)
    else:
        charts["bode"] = lambda: bode_chart(None, log.record)
    return charts


def model_charts(model: Model, record: Record | None) -> Charts:
    return {
        "step": lambda: step_chart(model),
        "bode": lambda: bode_chart(model, record),
        "poles": lambda: pole_chart(model),
        "static": lambda: static_chart(model, record),
        "regions": lambda: region_chart(model, record),
    }


def controller_charts(controller: Controller) -> Charts:
    return {
        "predicted": lambda: predicted_chart(controller),
        "loop": lambda: loop_chart(controller),
    }


def run_charts(run: Record) -> Charts:
    return {"tracking": lambda: run_chart(run)}
