"""Turning columns of cells, as people and spreadsheets write them, into numbers."""

import re
from collections.abc import Iterable
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from plantfit.arrays import Floats
from plantfit.records.layout import CLOCK, MISSING, NUMBER, Layout
from plantfit.records.long_tables import long_form, split_by_name
from plantfit.records.sheet import Sheet, check_size
from plantfit.records.timing import across_midnight

_GROUPED = {mark: re.compile(rf"[-+]?[1-9]\d?\d?[{mark}]\d{{3}}") for mark in ".,"}
_YEAR = 365 * 86_400.0


def decimal_mark(layout: Layout) -> str:
    """The mark that ends more of the numbers in which it cannot be a thousands mark."""
    numbers = [cell for row in layout.sample for cell in row if NUMBER.fullmatch(cell)]
    votes = {
        mark: sum(
            cell.count(mark) == 1
            and cell.rfind(mark) > cell.rfind(other)
            and not _GROUPED[mark].fullmatch(cell)
            for cell in numbers
        )
        for mark, other in (".,", ",.")
    }
    if votes[","] == votes["."]:
        return "," if layout.separator != "," and any("," in cell for cell in numbers) else "."
    return "," if votes[","] > votes["."] else "."


def sheet_of(frames: Iterable[Any], layout: Layout, decimal: str) -> Sheet:
    """Join frames of mixed cells. Their index counts the rows from the first sample's."""
    width = len(layout.names)
    clocks = frozenset(i for i in range(width) if _mostly(CLOCK, layout, i))
    parts: list[list[Any]] = [[] for _ in range(width + 1)]
    form, labels = long_form(layout), []
    for frame in frames:
        check_size(sum(map(len, parts[-1])) + len(frame))
        columns = [
            _seconds(frame[i]) if i in clocks else _numbers(frame[i], decimal) for i in range(width)
        ]
        kept = np.logical_or.reduce([np.isfinite(column) for column in columns])
        # A row of NaNs is a missing sample; an empty row or a message is no sample at all.
        kept[~kept] = [
            pd.notna(cell) and bool(MISSING.fullmatch(str(cell).strip()))
            for cell in frame[0][~kept]
        ]
        for part, column in zip(
            parts, [*columns, frame.index.to_numpy() + layout.first + 1], strict=True
        ):
            part.append(column[kept])
        if form:
            labels.append(frame.loc[kept, form[0]])
    joined = [np.concatenate(parts.pop(0)) for _ in range(width + 1)]
    origins = {i: float(next(iter(joined[i][np.isfinite(joined[i])]), 0)) for i in clocks}
    for i in clocks:
        times = joined[i] if origins[i] > _YEAR else across_midnight(joined[i])
        joined[i] = np.round(times - origins[i], 6)
    sheet = Sheet(layout.names, joined[:-1], joined[-1], clocks, preamble=layout.preamble)
    separator, ambiguities = layout.separator or "\t", _ambiguities(layout, decimal)
    sheet = replace(sheet, ambiguities=ambiguities, origins=origins, separator=separator)
    return split_by_name(sheet, pd.concat(labels), *form[1:]) if form else sheet


def _mostly(pattern: re.Pattern[str], layout: Layout, index: int) -> bool:
    cells = [row[index] for row in layout.sample if len(row) > index and row[index]]
    return 2 * sum(bool(pattern.fullmatch(cell)) for cell in cells) > len(cells)


def _ambiguities(layout: Layout, decimal: str) -> dict[int, str]:
    """A quoted "1,234" is a whole number or a fraction, if nothing else in the file tells."""
    cells = [cell for row in layout.sample for cell in row if NUMBER.fullmatch(cell)]
    ambiguities = {}
    for i, column in enumerate(zip(*layout.sample, strict=False)):
        units = {number["unit"] for cell in column if (number := NUMBER.fullmatch(cell))} - {""}
        if len(units) > 1:
            ambiguities[i] = f"the cells have different units ({', '.join(sorted(units))})"
    if layout.separator != "," or decimal == "," or any("." in cell for cell in cells):
        return ambiguities
    return ambiguities | {
        i: f'"{cell}" could have a decimal comma or a thousands comma'
        for row in layout.sample
        for i, cell in enumerate(row)
        if _GROUPED[","].fullmatch(cell)
    }


def _numbers(cells: Any, decimal: str) -> Floats:
    if not pd.api.types.is_numeric_dtype(cells):
        text = cells.astype(str).str.normalize("NFKC").str.replace(r"[\s';]", "", regex=True)
        text = text.str.replace(r"(?<=\d)[^\d.,()+-]{1,6}$", "", regex=True)
        text = text.str.replace(r"^[(\u2212](.*?)\)?$|^(\d.*)-$", r"-\1\2", regex=True)
        thousands = "," if decimal == "." else "."
        grouped = text.str.fullmatch(
            rf"[-+]?[1-9]\d?\d?([{thousands}]\d{{3}})+([{decimal}]\d*)?", na=False
        )
        grouped &= cells.map(lambda cell: isinstance(cell, str))
        text = text.where(~grouped, text.str.replace(thousands, "")).str.replace(",", ".")
        text = text.str.lower().replace({"true": "1", "on": "1", "false": "0", "off": "0"})
        # Python's own parser rounds correctly, so a file's form leaves no trace in the last digit.
        cells = text.where(pd.to_numeric(text, errors="coerce").notna(), "nan").astype(object)
    return np.asarray(cells, dtype=float)


def _seconds(cells: Any) -> Floats:
    """Clock times in seconds. Of day and month, the order that keeps the log together wins."""
    text = cells.astype(str).str.strip().str.replace(r"(:\d\d),(\d)", r"\1.\2", regex=True)
    lapse = text.str.extract(r"^(?:(\d+):(?=\d+:))?(\d+):(\d\d(?:\.\d+)?)$").astype(float)
    if lapse[2].notna().any():
        return np.asarray(lapse[0].fillna(0) * 3600 + lapse[1] * 60 + lapse[2], dtype=float)
    start = pd.Timestamp("1970-01-01", tz="UTC")
    iso = pd.to_datetime(text, format="ISO8601", errors="coerce", utc=True)
    readings = (
        [iso]
        if iso.notna().mean() > 0.5
        else [
            pd.to_datetime(text, format="mixed", dayfirst=first, errors="coerce", utc=True)
            for first in (False, True)
        ]
    )
    times = min(readings, key=lambda t: t.max() - t.min())
    whole = (times.dt.floor("s") - start).dt.total_seconds()
    return np.asarray(whole + times.dt.microsecond / 1e6, dtype=float)
