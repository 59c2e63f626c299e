"""Figures of records, models, controllers and control runs."""

from collections.abc import Sequence
from dataclasses import replace

from matplotlib.figure import Figure

from plantfit.errors import DataError
from plantfit.report import catalogue
from plantfit.report.drawing import draw
from plantfit.report.subjects import Subjects, Thing, gather


def plot(*things: Thing, chart: str | Sequence[str] | None = None, title: str = "") -> Figure:
    """A matplotlib figure of records, models, controllers and control runs, or of their files.

    A record given with a model is drawn against that model's free run. `chart` picks charts by
    name: "data", "residuals", "step", "bode", "poles", "static", "regions", "predicted", "loop" or
    "tracking". By default the figure has all that apply.

    >>> plantfit.plot(model, record, chart="bode").savefig("bode.pdf")  # doctest: +SKIP
    """
    return figure_of(gather(things), [chart] if isinstance(chart, str) else chart or (), title)


def figure_of(subjects: Subjects, names: Sequence[str], title: str) -> Figure:
    kinds = [
        {name: catalogue.run_charts(run) for name, run in subjects.runs.items()},
        {name: catalogue.log_charts(log) for name, log in subjects.logs.items()},
        {n: catalogue.model_charts(m, subjects.record_for(m)) for n, m in subjects.models.items()},
        {name: catalogue.controller_charts(c) for name, c in subjects.controllers.items()},
    ]
    offered = [
        (name, make, f": {subject}" * (len(kind) > 1))
        for kind in kinds
        for subject, charts in kind.items()
        for name, make in charts.items()
    ]
    known = list(dict.fromkeys(name for name, _, _ in offered))
    wanted, charts = [name.lower() for name in names], []
    for name in wanted:
        if name not in known:
            raise DataError(f"There is no chart {name!r} of this. Choose from: {', '.join(known)}.")
    for name, make, whose in offered:
        if (name in wanted or not wanted) and (chart := make()):
            charts.append(replace(chart, title=chart.title + whose))
    if not charts:
        raise DataError(
            f"There is nothing to show in {' or '.join(map(repr, wanted))}: regions need a "
            "polytopic model, a static curve a plant that settles, and the rest a record that "
            "moves. Choose another chart."
        )
    return draw(sorted(charts, key=lambda chart: not chart.wide), title)
