"""Finding the table in the first lines of a text file."""

import csv
import re
from collections import Counter
from dataclasses import dataclass

NUMBER = re.compile(r"[-+\u2212]?(\d[\d.,' \u00a0\u202f]*|[.,]\d+)([eE][-+]?\d+)?\s*%?")
MISSING = re.compile(r"[-+]?(nan|inf|ovf|n/?a|#n/a|null|none)|-+", re.IGNORECASE)
CLOCK = re.compile(
    r"(\d{1,4}[-/.]\d\d?[-/.]\d{1,4}[ T,]+)?\d+:\d\d(:\d\d)?([.,]\d+)?(\s?[A-Za-z]{1,3}|\s?[-+][\d:]+)?"
)
_PLAIN = re.compile(r"[-+]?(\d+([.,]\d*)?|[.,]\d+)([eE][-+]?\d+)?")
_SEPARATORS = ("\t", ";", ",", "|", " ")


@dataclass(frozen=True)
class Layout:
    """`first` counts the lines above the first sample. A `separator` of " " is any white space."""

    separator: str
    first: int
    names: list[str]
    preamble: list[list[str]]
    sample: list[list[str]]


def layout_of(lines: list[str]) -> Layout | None:
    """The layout under which the most cells read as numbers, or None if none does."""
    tried = [(separator, [_cells(line, separator) for line in lines]) for separator in _SEPARATORS]
    separator, rows = max(tried, key=lambda pair: _merit(pair[1]))
    return layout_in(rows, separator)


def layout_in(rows: list[list[str]], separator: str = "") -> Layout | None:
    """The samples start at the first row that is as full of values as the later ones."""
    counts = [sum(map(is_value, row)) for row in rows]
    usual = Counter(count for count in counts if count).most_common(1)
    if not usual:
        return None
    first = next(
        i for i, count in enumerate(counts) if count >= usual[0][0] and _goes_on(counts, i)
    )
    while first and _is_sample_with_gaps(rows[first - 1], rows[first]):
        first -= 1
    sample = [row for row, count in zip(rows[first:], counts[first:], strict=True) if count]
    width = max(len(sample[0]), Counter(map(len, sample)).most_common(1)[0][0])
    above = [row for row in rows[:first] if any(row)]
    headings = [_headings(row, separator, width) for row in above[-3:]]
    headings = [row for row in headings if len(row) >= usual[0][0] and not any(map(is_value, row))]
    names = headings[-1] if headings else []
    if len(headings) > 1 and all(map(_is_unit, names)) and len(headings[-2]) >= len(names):
        units = [*(unit.strip("[]()") for unit in names), *[""] * len(headings[-2])]
        names = [
            f"{n} ({unit})" if unit else n for n, unit in zip(headings[-2], units, strict=False)
        ]
    width = max(width, min(len(names), max(map(len, sample))))
    return Layout(separator, first, [*names, *[""] * width][:width], above, sample)


def is_value(cell: str) -> bool:
    return bool(
        NUMBER.fullmatch(cell)
        or CLOCK.fullmatch(cell)
        or MISSING.fullmatch(cell)
        and cell[-1] != "-"
    )


def _cells(line: str, separator: str) -> list[str]:
    line = line.strip("\r\n") if separator == ";" else line.rstrip("\r\n ;")
    try:
        split = (
            line.split()
            if separator == " "
            else next(csv.reader([line], delimiter=separator, skipinitialspace=True), [])
        )
    except csv.Error:
        split = [line]
    return [cell.strip() for cell in split]


def _merit(rows: list[list[str]]) -> tuple[float, int]:
    """The share of cells that are single values, over rows of two or more cells."""
    rows = [[cell for cell in row if cell] for row in rows[len(rows) // 2 :] if any(row)]
    cells = [cell for row in rows if len(row) > 1 for cell in row]
    values = sum(
        1.0 if _PLAIN.fullmatch(c) or CLOCK.fullmatch(c) else is_value(c) / 2 for c in cells
    )
    split = sum(len(row) > 1 for row in rows) / max(len(rows), 1)
    return round(values / max(len(cells), 1) * split, 1), -len(cells)


def _goes_on(counts: list[int], row: int) -> bool:
    """A number in a title is followed by the headings, and a sample by more samples."""
    return (
        sum(map(bool, counts[row + 1 : row + 7])) >= min(3, len(counts[row + 1 :]) // 2)
        and (
            counts[row] == 1
            or len(counts) < row + 3
            or counts[row + 1]
            or counts[row + 2] >= counts[row]
        )
        > 0
    )


def _is_sample_with_gaps(row: list[str], full: list[str]) -> bool:
    return (
        len(row) >= len(full) - 1
        and any(row)
        and all(is_value(c) or not c for c in row)
        and bool(row[0])
        and len(row) > 1
    )


def _headings(row: list[str], separator: str, width: int) -> list[str]:
    names = [row[0].lstrip("#%/ ") if row[0] != "%" else row[0], *row[1:]]
    if separator == " ":
        names = re.findall(r"[^\s,(\[]+(?:\s*[(\[][^)\]]*[)\]])?", " ".join(names).lstrip("% "))
        return names if len(names) == width else []
    while names and not names[-1]:
        names.pop()
    return names


def _is_unit(cell: str) -> bool:
    return len(cell) <= 6 or cell[0] in "[("
