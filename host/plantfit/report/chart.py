"""A chart as data, which matplotlib and the web page both draw."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal, NamedTuple

import numpy as np

from plantfit.arrays import Floats

type Style = Literal["line", "dashed", "steps", "dots", "crosses", "rings"]
type Range = tuple[float, float]

# Okabe and Ito's colours, which the colour-blind can tell apart.
COLOURS = ("#0072b2", "#d55e00", "#009e73", "#cc79a7", "#56b4e9", "#e69f00")
BLUE, ORANGE, GREEN = COLOURS[:3]
INK, GREY, PALE, GRID = "#1f2933", "#7b8794", "#b4bdc6", "#e9ecef"
HEAT = ("#fff9db", "#fdc67a", "#f07f52")
TIME = "time (s)"


@dataclass(frozen=True, eq=False)
class Series:
    """NaN breaks a line. A series with no name stays out of the legend.

    With `even`, x rises in equal steps, so the series can be thinned to what a screen shows. A
    `guide` is no data.
    """

    name: str
    x: Floats
    y: Floats
    colour: str = BLUE
    style: Style = "line"
    width: float = 1.4
    even: bool = False
    guide: bool = False


class Cell(NamedTuple):
    """A labelled rectangle, coloured by its value."""

    x: Range
    y: Range
    value: float
    label: str


@dataclass(frozen=True, eq=False)
class Panel:
    """One pair of axes. `height` is in inches, and `square` gives x and y the same scale."""

    label: str
    series: Sequence[Series]
    height: float = 2.4
    log: bool = False
    square: bool = False
    limits: Range | None = None
    cells: Sequence[Cell] = ()
    cell_label: str = ""

    @property
    def heat_range(self) -> Range:
        values = [cell.value for cell in self.cells if np.isfinite(cell.value)] or [0.0]
        return 0.0, max(values) or 1.0

    def colour_of(self, cell: Cell) -> str:
        if not np.isfinite(cell.value):
            return GRID
        stops = np.array([list(bytes.fromhex(colour[1:])) for colour in HEAT])
        places = np.linspace(*self.heat_range, len(HEAT))
        return "#" + bytes(round(np.interp(cell.value, places, part)) for part in stops.T).hex()


@dataclass(frozen=True, eq=False)
class Chart:
    """Panels one above another, on one x axis. A chart that is not `wide` takes half a row."""

    title: str
    label: str
    panels: Sequence[Panel]
    caption: str = ""
    wide: bool = False
    log: bool = False
    limits: Range | None = None


def colour(index: int) -> str:
    return COLOURS[index % len(COLOURS)]


def guide(x: Sequence[float] | Floats, y: Sequence[float] | Floats, name: str = "") -> Series:
    """A faint line to read the others against."""
    return Series(name, np.array(x, float), np.array(y, float), GREY, "dashed", 0.8, guide=True)


def thinned(x: Floats, y: Floats, buckets: int) -> tuple[Floats, Floats]:
    """The least and the greatest sample of each bucket, in order, so that no spike is lost."""
    if len(y) <= 2 * buckets:
        return x, y
    size = -(-len(y) // buckets)
    rows = np.pad(y, (0, -len(y) % size), mode="edge").reshape(-1, size)
    missing = np.isnan(rows)
    ends = np.where(missing, np.inf, rows).argmin(1), np.where(missing, -np.inf, rows).argmax(1)
    kept = np.sort(np.column_stack(ends)) + size * np.arange(len(rows))[:, None]
    at = np.concatenate([[0], kept.ravel(), [len(y) - 1]])
    return x[at], y[at]
