"""Finding the table in the first lines of a text file."""

import csv
import re
from collections import Counter
from dataclasses import dataclass

NUMBER = re.compile(
    r"[-+\u2212(]?(?:\d[\d.,' \u00a0\u202f]*|[.,]\d+)(?:[eE][-+]?\d+)?[-)]?"
    r"(?:(?<!,)|$)\s?(?P<unit>(?:[^\W\d]|[%/\u00b0]){0,6})"
)
MISSING = re.compile(r"[-+]?(nan|inf|ovf|n/?a|#n/a|null|none)", re.IGNORECASE)
CLOCK = re.compile(
    r"([-\w/., ]{5,24}[ T])?\d{1,4}:\d\d(:\d\d)?([.,]\d+)?(\s?[A-Za-z]{1,3}|\s?[-+][\d:]+)?"
)
_PLAIN = re.compile(r"[-+]?(\d+([.,]\d*)?|[.,]\d+)([eE][-+]?\d+)?")
_SWITCH = re.compile("on|off|true|false", re.IGNORECASE)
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
    if separator == "," and _is_one_column(rows):
        separator, rows = tried[1]
    return layout_in(rows, separator)


def layout_in(rows: list[list[str]], separator: str = "") -> Layout | None:
    """The samples start at the first row that is as full of values as the later ones."""
    places = [[i for i, cell in enumerate(row) if is_value(cell)] for row in rows]
    # A number that no other row has one under, such as an oscilloscope's increment, is a setting.
    uses = Counter(i for own in places for i in own)
    least = 1 if len(rows) > 8 else 0
    counts = [sum(uses[i] > least for i in own) for own in places]
    usual = Counter(count for count in counts if count).most_common(1)
    if not usual:
        return None
    filled = [i for i, row in enumerate(rows) if any(row)]
    starts = [
        i for at, i in enumerate(filled) if _goes_on([counts[j] for j in filled[at + 1 : at + 5]])
    ]
    first = next((i for i in starts if counts[i] >= usual[0][0]), counts.index(usual[0][0]))
    while (
        first and len(rows[first - 1]) == len(rows[first]) and 2 * counts[first - 1] > usual[0][0]
    ):
        first -= 1  # A sample with a bad cell.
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
    names = [_with_unit(name, sample, i) for i, name in enumerate([*names, *[""] * width][:width])]
    return Layout(separator, first, names, above, sample)


def is_value(cell: str) -> bool:
    return any(kind.fullmatch(cell) for kind in (NUMBER, CLOCK, MISSING, _SWITCH))


def _with_unit(name: str, sample: list[list[str]], index: int) -> str:
    """A unit that stands in a column's cells belongs in its heading."""
    numbers = [NUMBER.fullmatch(row[index]) for row in sample if len(row) > index]
    units = {number["unit"] for number in numbers if number}
    if len(units) == 1 and (unit := units.pop()) and not name.endswith((")", "]")):
        return f"{name or f'column {index + 1}'} ({unit})"
    return name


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


def _is_one_column(rows: list[list[str]]) -> bool:
    """Decimal commas under one heading, or among whole numbers, are no second column."""
    widths = [len(row) for row in rows if any(row)]
    whole = all(re.fullmatch(r"-?\d+", cell) for row in rows[1:] for cell in row)
    return whole and set(widths) == {1, 2} and (widths[0] == 1 or widths.count(1) > 2)


def _merit(rows: list[list[str]]) -> tuple[float, int]:
    """The share of cells that are single values, over rows of two or more cells."""
    rows = [[cell for cell in row if cell] for row in rows[len(rows) // 2 :] if any(row)]
    cells = [cell for row in rows if len(row) > 1 for cell in row]
    values = sum(
        1.0 if _PLAIN.fullmatch(c) or CLOCK.fullmatch(c) else is_value(c) / 2 for c in cells
    )
    split = sum(len(row) > 1 for row in rows) / max(len(rows), 1)
    return round(values / max(len(cells), 1) * split, 1), -len(cells)


def _goes_on(after: list[int]) -> bool:
    """A number in a title is followed by the headings, and a sample by more samples."""
    return all(after[:1]) and 4 * sum(map(bool, after)) >= 3 * len(after)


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
