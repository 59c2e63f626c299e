"""One web page that holds its data and its scripts, and so works offline."""

import json
from collections.abc import Sequence
from importlib.resources import files
from pathlib import Path

from plantfit import __version__
from plantfit.errors import PlantfitError
from plantfit.records.reading import read_logs
from plantfit.report.catalogue import Section, chosen, sections_of
from plantfit.report.chart import Chart
from plantfit.report.markup import details, element, text, verdict
from plantfit.report.subjects import Reader, Thing, gather
from plantfit.report.web_chart import described
from plantfit.storage import PathLike, require_writable, unused, write_whole

_PICTURES = (".png", ".svg", ".pdf")
_HEAD = """<meta charset="utf-8">
<meta name="viewport" content="width=device-width, initial-scale=1">
<meta http-equiv="Content-Security-Policy" content="default-src 'none'; \
script-src 'unsafe-inline'; style-src 'unsafe-inline'; img-src data: blob:">
"""
_HINT = (
    "Drag across a plot to zoom in, and double-click it to zoom out. On a touch screen, tap the "
    "magnifier first, and the house to zoom out."
)


def write_report(
    things: Thing | Sequence[Thing],
    out: PathLike | None = None,
    *,
    chart: str | Sequence[str] | None = None,
    title: str = "",
    reader: Reader = read_logs,
) -> list[Section]:
    """Write a page about records, models, controllers and control runs, or about their files.

    Args:
        things: What to report on. A record given with a model is held against its free run.
        out: The file; by default report.html, numbered if that exists. If it ends in .png, .svg or
            .pdf it gets the figure of `plantfit.plot`.
        chart: Picks charts by name, as for `plot`.
        title: The page's heading.
        reader: Opens the logs.

    Returns:
        The sections. Each has a `summary` with a `level`, a `verdict` and `findings`.

    >>> model = plantfit.from_continuous([1], [0.1, 1], "10ms", input_range=(0, 3.3))
    >>> len(plantfit.write_report([model], "rc.html"))
    1
    """
    out = out or unused("report.html")
    kind = report_format(out)
    require_writable(out, reading=[things])
    subjects = gather([things], reader)
    sections = sections_of(subjects)
    if kind in _PICTURES:
        from plantfit.report.drawing import save_figure
        from plantfit.report.plots import figure_of

        save_figure(figure_of(subjects, chart, title), out)
    else:
        charts = chosen(sections, chart)
        write_whole(out, _page(sections, charts, title).encode(errors="replace"))
    return sections


def report_format(path: PathLike) -> str:
    kind = Path(path).suffix.lower()
    if kind not in (".html", ".htm", *_PICTURES):
        raise PlantfitError(f"Cannot write {path}. End its name in .html, .png, .svg or .pdf.")
    return kind


def _page(sections: Sequence[Section], charts: Sequence[Sequence[Chart]], title: str) -> str:
    from plotly.offline import get_plotlyjs

    title = title or "plantfit report"
    verdicts, bodies, assets = [], [], files(__package__)
    for i, (section, own) in enumerate(zip(sections, charts, strict=True)):
        verdicts.append(verdict(section.summary, text("a", section.heading, href=f"#part-{i}")))
        figures = element("div", map(_figure, own), class_="charts")
        parts = text("h2", section.heading), details(section.summary), figures
        bodies.append(element("section", parts, id=f"part-{i}"))
    main = [
        text("h1", title),
        element(
            "section",
            [text("h2", "Verdict and advice"), *verdicts, text("p", _HINT, class_="hint")],
        ),
        text("noscript", "The plots need JavaScript."),
        *bodies,
        text("footer", f"Made by plantfit {__version__}."),
    ]
    head = _HEAD, text("title", title), element("style", (assets / "page.css").read_text("utf-8"))
    scripts = get_plotlyjs(), (assets / "page.js").read_text("utf-8")
    body = [element("main", main), *(element("script", script) for script in scripts)]
    return "<!doctype html>\n" + element(
        "html", [element("head", head), element("body", body)], lang="en"
    )


def _figure(chart: Chart) -> str:
    # With no "<" in it, no name can end the script element.
    data = json.dumps(described(chart), separators=(",", ":")).replace("<", "\\u003c")
    parts = [
        text("h3", chart.title),
        element("div", "", class_="plot"),
        element("script", data, type="application/json"),
        text("figcaption", chart.caption),
    ]
    return element("figure", parts, class_="wide" if chart.wide else "narrow")
