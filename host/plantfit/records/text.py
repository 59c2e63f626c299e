"""Reading delimited text and serial monitors' captures."""

import io
import warnings
from dataclasses import replace
from itertools import islice
from pathlib import Path
from typing import TextIO

import numpy as np

from plantfit.errors import DataError
from plantfit.records.labelled import STAMP, is_labelled, read_events, read_labelled, stamp_seconds
from plantfit.records.layout import Layout, layout_of
from plantfit.records.long_tables import long_form
from plantfit.records.sheet import MOST_SAMPLES, Sheet, check_size
from plantfit.records.timing import across_midnight

_HEAD = 400
_LONGEST_LINE = 100_000
_ROWS_AT_ONCE = 200_000


def read_text(path: Path) -> Sheet:
    with path.open(encoding="utf-8-sig", errors="replace") as file:
        head = _head(file)
        if any("\0" in line for line in head[1:20]) and "".join(head).count("\0") > len(head):
            raise DataError("This is not UTF-8 text. Save it as CSV (UTF-8), xlsx, .mat or .npz.")
        late = [line for line in head[len(head) // 2 :] if line.strip()]
        stamped = 2 * sum(bool(STAMP.match(line)) for line in late) > len(late)
        file.seek(0)
        if events := read_events(file, head):
            return events
        file.seek(0)
        # A program may first print pages of its settings.
        middle = _middle(path) or late
        if 2 * sum(map(is_labelled, middle)) > len(middle):
            return read_labelled(file)
        sheet = _stamped(file) if stamped else _delimited(file)
    with path.open("rb") as raw:
        raw.seek(-1, io.SEEK_END)
        return replace(sheet, open_ended=raw.read() not in b"\r\n")


def _head(file: TextIO) -> list[str]:
    file.seek(0)
    return list(islice(iter(lambda: file.readline(_LONGEST_LINE), ""), _HEAD))


def _middle(path: Path) -> list[str]:
    """Some lines from two thirds of the way through a file that is longer than its head."""
    with path.open("rb") as raw:
        raw.seek(path.stat().st_size * 2 // 3)
        lines = raw.read(_LONGEST_LINE).decode(errors="replace").splitlines()[1:-1]
    return [line for line in lines[: _HEAD // 2] if line.strip()] * (len(lines) > _HEAD // 4)


def _delimited(file: TextIO) -> Sheet:
    layout = layout_of(_head(file))
    if layout is None:
        raise DataError(
            f"There is no table of numbers in the first {_HEAD} lines. A log has one row a sample, "
            "with a column for the input and one for the output."
        )
    try:
        return _mixed(file, layout) if long_form(layout) else _clean(file, layout)
    except ValueError:
        return _mixed(file, layout)


def _at_first_sample(file: TextIO, layout: Layout) -> TextIO:
    file.seek(0)
    for _ in range(layout.first):
        file.readline()
    return file


def _clean(file: TextIO, layout: Layout) -> Sheet:
    """A table of nothing but numbers needs no pandas, which takes longer to import than to run."""
    delimiter = None if layout.separator == " " else layout.separator
    with warnings.catch_warnings(action="ignore"):
        source = _at_first_sample(file, layout)
        table = np.loadtxt(
            source, delimiter=delimiter, comments=None, ndmin=2, max_rows=MOST_SAMPLES + 1
        )
    check_size(len(table))
    source = _at_first_sample(file, layout)
    lines = sum(block.count("\n") for block in iter(lambda: source.read(1 << 20), ""))
    if lines > len(table) or table.shape[1] != len(layout.names):
        raise ValueError("empty lines would upset the rows' numbers")
    rows = range(layout.first + 1, layout.first + 1 + len(table))
    return Sheet(
        layout.names, list(table.T), rows, preamble=layout.preamble, separator=layout.separator
    )


def _mixed(file: TextIO, layout: Layout) -> Sheet:
    import pandas as pd

    from plantfit.records.cells import decimal_mark, sheet_of

    decimal, columns = decimal_mark(layout), range(len(layout.names))
    try:
        frames = pd.read_csv(
            _at_first_sample(file, layout),
            header=None,
            sep=r"\s+" if layout.separator == " " else layout.separator,
            decimal="." if decimal == layout.separator else decimal,
            dtype=str
            if decimal == "," and any("." in c for r in layout.sample for c in r)
            else None,
            names=columns,
            usecols=columns,
            index_col=False,
            skip_blank_lines=False,
            skipinitialspace=True,
            keep_default_na=False,
            na_values=[""],
            low_memory=False,
            chunksize=_ROWS_AT_ONCE,
        )
        return sheet_of(frames, layout, decimal)
    except pd.errors.ParserError as error:
        raise DataError(f"The table is malformed ({error}). Mend that row, or delete it.") from None


def _stamped(file: TextIO) -> Sheet:
    """A serial monitor's clock goes last, so that columns keep the numbers that the board gave."""
    stamps, lines = [], io.StringIO()
    for line in file:
        stamp = STAMP.match(line)
        stamps.append(stamp_seconds(stamp))
        lines.write(line[stamp.end() if stamp else 0 :])
    check_size(len(stamps))
    sheet = _delimited(lines)
    if sheet.times:
        return sheet
    times = across_midnight(np.array(stamps)[np.asarray(sheet.rows) - 1])
    clocks = sheet.clocks | {len(sheet.names)}
    return replace(
        sheet, names=[*sheet.names, "received"], columns=[*sheet.columns, times], clocks=clocks
    )
