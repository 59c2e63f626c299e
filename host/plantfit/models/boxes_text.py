"""Reading a table of boxes that someone has typed."""

import math
import re
import unicodedata

import numpy as np

from plantfit.errors import DataError
from plantfit.models.boxes import Box, hull, limits_around, tree_of
from plantfit.models.evidence import Evidence
from plantfit.models.model import Model
from plantfit.records.record import Finding
from plantfit.units import seconds

_MOST_AREAS = 1024
_USUAL_PERIOD = 0.001
_ROW = re.compile(r"[\W\d]*x[ _]?(\d+)[\s;|,]+(?=[-+.\d])(.*)")
_SETTING = re.compile(r"\W*(period|input|output)[\s;|,:=]+(?=[-+.\d])(.*?)[\s;|,]*")
_FORM = "Each row is: the area's number (first row only), x1, min, max, A's row, B, b."


def parse_boxes(text: str, period: float | str | None = None) -> Model:
    """The model of a table in the form that `format_boxes` writes, sampled at `period`."""
    text = unicodedata.normalize("NFKC", text).lower().replace("\N{MINUS SIGN}", "-")
    settings: dict[str, tuple[int, str]] = {}
    areas: list[list[tuple[int, list[float]]]] = []
    for number, line in enumerate(text.replace('"', " ").splitlines(), 1):
        if line.lstrip().startswith("#"):
            continue
        if setting := _SETTING.fullmatch(line):
            settings[setting[1]] = number, setting[2]
        elif row := _ROW.fullmatch(line):
            if row[1] == "1":
                areas.append([])
            if not areas or row[1] != str(len(areas[-1]) + 1):
                raise DataError(
                    f"Line {number}: x{row[1]} is out of turn. List x1, x2, ... for every area."
                )
            areas[-1].append((number, _numbers(number, row[2])))
        elif areas and len(re.findall(r"[\d.]+", line)) > 3:
            raise DataError(f"Line {number} names no state. {_FORM}")
    if not areas:
        raise DataError(f"This is neither a saved model nor a table of areas. {_FORM}")
    if len(areas) > _MOST_AREAS:
        raise DataError(f"The table has {len(areas)} areas. Keep to {_MOST_AREAS}.")

    n = max(map(len, areas))
    m = max(len(_numbers(*settings["input"])) // 2, 1) if "input" in settings else 1
    listed = [_box(rows, n, m) for rows in areas]
    findings = []
    if period is None and "period" in settings:
        period = settings["period"][1].replace(",", ".")
    if period is None:
        period, advice = _USUAL_PERIOD, "For another, add a line such as `period 10ms`."
        findings.append(Finding("period-assumed", "The table is sampled every 1 ms.", advice))
    ranges = _setting(settings, "input", [-1.0, 1.0] * m, "each input's lowest and highest value")
    *reading, offset = _setting(settings, "output", [1.0] + [0.0] * n, "C, then a constant")
    bounds = hull(listed)
    ends = np.sort(bounds * np.array(reading)[:, None]).sum(axis=0) + offset
    with np.errstate(all="ignore"):
        tree = tree_of(listed, seconds(period))
    return Model(
        seconds(period),
        tree,
        np.array(reading),
        d=offset,
        input_range=np.sort(np.reshape(ranges, (m, 2))),
        output_range=(float(ends[0]), float(ends[1])),
        state_range=bounds,
        state_limits=limits_around(bounds),
        evidence=Evidence(method="typed", findings=tuple(findings)),
    )


def _numbers(line: int, text: str) -> list[float]:
    """Commas are decimal where something else separates the numbers."""
    cells = [cell.strip(",") for cell in re.split(r"[\s;|]+", text) if cell.strip(",")]
    cells = cells[0].split(",") if len(cells) == 1 else [c.replace(",", ".") for c in cells]
    numbers = []
    for cell in cells:
        try:
            numbers.append(float(cell))
        except ValueError:
            numbers.append(math.nan)
        if not math.isfinite(numbers[-1]):
            raise DataError(f"Line {line}: {cell!r} is not a number. Correct it.")
    return numbers


def _setting(
    settings: dict[str, tuple[int, str]], name: str, default: list[float], wanted: str
) -> list[float]:
    if name not in settings:
        return default
    numbers = _numbers(*settings[name])
    if len(numbers) != len(default):
        raise DataError(
            f"Line {settings[name][0]}: `{name}` takes {len(default)} numbers, {wanted}."
        )
    return numbers


def _box(rows: list[tuple[int, list[float]]], n: int, m: int) -> Box:
    width = n + m + 3
    first_line, first = rows[0]
    if len(rows) < n:
        raise DataError(f"The area on line {first_line} has no row for x{len(rows) + 1}. Add it.")
    for line, numbers in rows:
        if len(numbers) != width and (line != first_line or len(numbers) != width + 1):
            raise DataError(f"Line {line} has {len(numbers)} numbers, not {width}. {_FORM}")
        if numbers[0] >= numbers[1]:
            raise DataError(f"Line {line}: the min is not below the max. Correct the bounds.")
    table = np.array([numbers[:width] for _, numbers in rows])
    error = first[-1] if len(first) == width + 1 else None
    return Box.from_rates(table[:, :2], table[:, 2:], error)
