"""A chart as the plain values that page.js draws."""

import re
from base64 import b64encode
from typing import Any

import numpy as np

from plantfit.arrays import Floats
from plantfit.json_values import to_json_values
from plantfit.report.chart import HEAT, Chart, Panel, Series, thinned

# A longer series keeps the least and the greatest sample of each bucket.
MOST_SAMPLES = 1_200_000


def described(chart: Chart) -> dict[str, Any]:
    panels = [_panel(panel) for panel in chart.panels]
    return dict(to_json_values(vars(chart) | _name_and_unit(chart.label) | {"panels": panels}))


def _name_and_unit(label: str) -> dict[str, str]:
    """The parts of a label such as "gain (V/(m/s))"."""
    found = re.fullmatch(r"(.+?) \(((?:[^()]|\([^()]*\))*)\)", label, re.DOTALL)
    return {"name": found[1], "unit": found[2]} if found else {"name": label, "unit": ""}


def _panel(panel: Panel) -> dict[str, Any]:
    return vars(panel) | {
        **_name_and_unit(panel.label),
        "series": [_series(series, panel.log) for series in panel.series],
        "cells": [cell._asdict() | {"colour": panel.colour_of(cell)} for cell in panel.cells],
        "heat": {"colours": HEAT, "range": panel.heat_range},
    }


def _series(series: Series, log: bool) -> dict[str, Any]:
    if not series.even or log:
        return vars(series) | {"even": False}
    y = thinned(series.x, series.y, MOST_SAMPLES // 2)[1]
    step = np.ptp(series.x) / (len(y) - 1) if len(y) > 1 else 1.0
    merged = len(series.y) / len(y)
    return vars(series) | {"x": [series.x[0], step], "y": _packed(y), "merged": merged}


def _packed(y: Floats) -> dict[str, Any]:
    """Single precision about the median, which keeps one count of an encoder that is far out."""
    known = y[np.isfinite(y)]
    offset = float(np.median(known[:: len(known) // 1000 + 1])) if len(known) else 0.0
    with np.errstate(over="ignore"):
        return {"offset": offset, "float32": b64encode((y - offset).astype("<f4").data).decode()}
