"""A model or a controller as a notebook shows it."""

from base64 import b64encode

from plantfit.control.controller import Controller
from plantfit.models.model import Model
from plantfit.report.catalogue import sections_of
from plantfit.report.drawing import png
from plantfit.report.markup import details, element, text, verdict
from plantfit.report.plots import figure_of
from plantfit.report.subjects import gather


def notebook_html(thing: Model | Controller) -> str:
    """HTML for `thing`, a model or a controller, as a Jupyter notebook shows it.

    It has the verdict, the tables and a picture, with no script and no style of its own.

    >>> model = plantfit.from_continuous([1], [0.1, 1], "10ms", input_range=(0, 3.3))
    >>> "<table" in plantfit.notebook_html(model)
    True
    """
    subjects = gather([thing])
    (section,) = sections_of(subjects)
    names = None
    if isinstance(thing, Model):
        names = "step", "bode" if thing.linear or not thing.siso else "static"
    figure = figure_of(subjects, names, "")
    picture = f'<img alt="plots" src="data:image/png;base64,{b64encode(png(figure)).decode()}">'
    heading = text("span", f"\N{MIDDLE DOT} {section.heading}")
    return element("div", [verdict(section.summary, heading), details(section.summary), picture])
