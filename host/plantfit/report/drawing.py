"""Charts on a matplotlib figure, with no pyplot state and no display."""

import io
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.backend_bases import FigureCanvasBase
from matplotlib.cm import ScalarMappable
from matplotlib.colors import LinearSegmentedColormap, Normalize
from matplotlib.figure import Figure
from matplotlib.lines import Line2D
from matplotlib.patches import Rectangle
from matplotlib.ticker import FuncFormatter, MaxNLocator, NullFormatter

from plantfit.errors import PlantfitError
from plantfit.report.chart import GREY, GRID, HEAT, INK, PALE, Chart, Panel, Series, thinned
from plantfit.storage import PathLike, replacing

# In inches. A fixed layout draws in half the time of a solved one.
_COLUMN, _LEFT, _RIGHT, _SCALE = 5.5, 0.95, 0.25, 0.8
_HEADING, _TITLE, _LEGEND, _GAP, _FOOT = 0.5, 0.36, 0.26, 0.12, 0.62
_BUCKETS = 1500
_TEXT: dict[str, Any] = {"color": INK, "parse_math": False, "usetex": False}
_STYLES: dict[str, dict[str, Any]] = {
    "line": {},
    "dashed": {"linestyle": (0, (4, 2.5))},
    "steps": {"drawstyle": "steps-post"},
    "dots": {"linestyle": "", "marker": "o", "markersize": 3.5, "markeredgewidth": 0},
    "crosses": {"linestyle": "", "marker": "x", "markersize": 7, "markeredgewidth": 1.6},
    "rings": {"linestyle": "", "marker": "o", "fillstyle": "none", "markeredgewidth": 1.4},
}


class _ShownFigure(Figure):
    def _repr_png_(self) -> bytes:
        """A notebook shows a plain Figure only once pyplot is in use."""
        return png(self)


def picture_format(path: PathLike) -> str:
    kind = Path(path).suffix.lower().removeprefix(".") or "png"
    if kind not in FigureCanvasBase.get_supported_filetypes():
        raise PlantfitError(f"Cannot write {path}. End its name in .png, .svg or .pdf.")
    return kind


def save_figure(figure: Figure, path: PathLike) -> None:
    with replacing(path) as file:
        figure.savefig(file, format=picture_format(path))


def png(figure: Figure) -> bytes:
    image = io.BytesIO()
    figure.savefig(image, format="png", dpi=90)
    return image.getvalue()


def draw(charts: Sequence[Chart], heading: str = "", across: int = 2) -> Figure:
    """The charts in rows, with up to `across` narrow ones side by side."""
    rows: list[list[Chart]] = []
    for chart in charts:
        if not rows or chart.wide or rows[-1][0].wide or len(rows[-1]) == across:
            rows.append([])
        rows[-1].append(chart)
    columns = max(2 if row[0].wide else len(row) for row in rows)
    width = _COLUMN * max(columns, 1.3)
    heights = [max(map(_height, row)) for row in rows]
    top = sum(heights)
    figure = _ShownFigure((width, top + _HEADING * bool(heading)), dpi=120, facecolor="white")
    if heading:
        _write(figure, _LEFT, top + 0.1, heading, 15)
    for row, height in zip(rows, heights, strict=True):
        for i, chart in enumerate(row):
            share = width if chart.wide else width / columns
            _chart(figure, chart, i * share + _LEFT, top, share - _LEFT - _RIGHT, height)
        top -= height
    return figure


def _height(chart: Chart) -> float:
    return _TITLE + _FOOT + sum(panel.height + _headroom(panel) for panel in chart.panels)


def _headroom(panel: Panel) -> float:
    return _LEGEND if any(series.name for series in panel.series) else _GAP


def _write(figure: Figure, x: float, y: float, text: str, size: float) -> None:
    figure.text(x, y, text, size=size, weight="bold", transform=figure.dpi_scale_trans, **_TEXT)


def _box(
    figure: Figure, x: float, y: float, width: float, height: float
) -> tuple[float, float, float, float]:
    across, up = figure.get_size_inches()
    return x / across, y / up, width / across, height / up


def _chart(figure: Figure, chart: Chart, x: float, top: float, width: float, room: float) -> None:
    _write(figure, x, top - _TITLE + 0.08, chart.title, 11)
    stretch = 1 + (room - _height(chart)) / sum(panel.height for panel in chart.panels)
    y, axes = top - _TITLE, None
    for panel in chart.panels:
        height, own = panel.height * stretch, width - _SCALE * bool(panel.cells)
        y -= _headroom(panel) + height
        if axes is not None:
            axes.tick_params(labelbottom=False)
        axes = figure.add_axes(_box(figure, x, y, own, height), sharex=axes)
        _panel(axes, chart, panel)
        if panel.cells:
            _cells(axes, panel, figure.add_axes(_box(figure, x + own + 0.1, y, 0.12, height)))
    if axes is not None:
        axes.set_xlabel(chart.label, size=9.5, **_TEXT)
        if chart.limits:
            axes.set_xlim(chart.limits)


def _panel(axes: Axes, chart: Chart, panel: Panel) -> None:
    axes.set(xscale="log" if chart.log else "linear", yscale="log" if panel.log else "linear")
    lines = [_line(axes, series) for series in panel.series]
    axes.set_ylabel(panel.label, size=9.5, **_TEXT)
    axes.margins(x=0.0 if any(series.even for series in panel.series) else 0.03, y=0.07)
    axes.grid(color=GRID, linewidth=0.8)
    axes.set_axisbelow(True)
    axes.tick_params(which="both", length=0, labelsize=8.5, labelcolor=INK)
    axes.spines[["top", "right"]].set_visible(False)
    axes.spines[["left", "bottom"]].set_color(PALE)
    if not panel.log:
        axes.yaxis.set_major_locator(MaxNLocator(round(2 + 2 * panel.height), steps=[1, 2, 5, 10]))
        axes.ticklabel_format(axis="y", useOffset=False)
    for axis, log in ((axes.xaxis, chart.log), (axes.yaxis, panel.log)):
        if log:
            axis.set_major_formatter(FuncFormatter(lambda value, _: f"{value:g}"))
            axis.set_minor_formatter(NullFormatter())
    if panel.limits:
        axes.set_ylim(panel.limits)
    if panel.square:
        axes.set_aspect("equal")
    named = {s.name: line for s, line in zip(panel.series, lines, strict=True) if s.name}
    if named:
        legend = axes.legend(
            named.values(),
            ["-"] * len(named),  # A name that starts with an underscore would be dropped.
            loc=(0, 1),
            ncols=len(named),
            frameon=False,
            fontsize=9,
            borderpad=0.2,
            handlelength=1.6,
            handletextpad=0.5,
            columnspacing=1.3,
        )
        for text, name in zip(legend.get_texts(), named, strict=True):
            text.set(text=name, **_TEXT)


def _line(axes: Axes, series: Series) -> Line2D:
    points = thinned(series.x, series.y, _BUCKETS) if series.even else (series.x, series.y)
    style = {"color": series.colour, "linewidth": series.width, **_STYLES[series.style]}
    (line,) = axes.plot(*points, label=series.name, **style)

    def rethin(moved: Axes) -> None:
        first, last = np.searchsorted(series.x, sorted(moved.get_xlim()))
        part = slice(max(first - 1, 0), last + 1)
        line.set_data(*thinned(series.x[part], series.y[part], _BUCKETS))

    if len(points[0]) < len(series.x):
        axes.callbacks.connect("xlim_changed", rethin)
    return line


def _cells(axes: Axes, panel: Panel, scale: Axes) -> None:
    axes.grid(False)
    for cell in panel.cells:
        (left, right), (low, high), fill = cell.x, cell.y, panel.colour_of(cell)
        axes.add_patch(Rectangle((left, low), right - left, high - low, fc=fill, ec=GREY, lw=0.6))
        # A label on a sliver would cover its neighbours.
        if panel.limits and high - low > np.ptp(panel.limits) / 20:
            axes.text(right, high, f"{cell.label} ", size=8, ha="right", va="top", **_TEXT)
    if not panel.cell_label:
        scale.remove()
        return
    colours = LinearSegmentedColormap.from_list("", HEAT)
    heat = ScalarMappable(Normalize(*panel.heat_range), colours)
    axes.figure.colorbar(heat, cax=scale).set_label(panel.cell_label, size=9, **_TEXT)
    scale.tick_params(length=0, labelsize=8, labelcolor=INK)
    scale.spines[:].set_visible(False)
