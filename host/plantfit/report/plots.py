"""Figures of records, models, controllers and control runs."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import replace

from matplotlib.figure import Figure

from plantfit.report.catalogue import chosen, sections_of
from plantfit.report.drawing import draw
from plantfit.report.subjects import Subjects, Thing, gather


def plot(
    *things: Thing | Sequence[Thing], chart: str | Sequence[str] | None = None, title: str = ""
) -> Figure:
    """A matplotlib figure of records, models, controllers and control runs, or of their files.

    Args:
        things: What to draw. A record given with a model is drawn against that model's free run.
        chart: Picks charts by name: "data", "residuals", "step", "bode", "poles", "static",
            "regions", "predicted", "loop" or "tracking". By default the figure has all that apply.
        title: The figure's heading.

    >>> model = plantfit.from_continuous([1], [0.1, 1], "10ms", input_range=(0, 3.3))
    >>> plantfit.plot(model, chart="step").savefig("step.svg")
    """
    return figure_of(gather(things), chart, title)


def figure_of(subjects: Subjects, names: str | Sequence[str] | None, title: str) -> Figure:
    sections = sections_of(subjects)
    kinds, charts = Counter(section.kind for section in sections), []
    for section, own in zip(sections, chosen(sections, names), strict=True):
        whose = f": {section.name}" * (kinds[section.kind] > 1)
        charts += [replace(chart, title=chart.title + whose) for chart in own]
    return draw(sorted(charts, key=lambda chart: not chart.wide), title)
