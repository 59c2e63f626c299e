"""Reading delimited text and serial monitors' captures."""

import io
import re
import warnings
from dataclasses import replace
from itertools import islice
from pathlib import Path
from typing import TextIO

import numpy as np

from plantfit.errors import DataError
from plantfit.records.layout import CLOCK, Layout, layout_of
from plantfit.records.sheet import MOST_SAMPLES, Sheet, check_size

_HEAD = 400
_LONGEST_LINE = 100_000
_ROWS_AT_ONCE = 200_000
_STAMP = re.compile(r"^\[?(\d\d:\d\d:\d\d\.\d+)\]? ?(?:->|>|\]) ?")
_LABELLED = re.compile(
    r"([^\W\d][\w ()\[\]%/]*?)\s*[:=]\s*([-+]?(?:\d+\.?\d*(?:e[-+]?\d+)?|nan|inf))", re.I
)


def read_text(path: Path) -> Sheet:
    with path.open(encoding="utf-8-sig", errors="replace") as file:
        head = _head(file)
        if any("\0" in line for line in head[1:20]) and "".join(head).count("\0") > len(head):
            raise DataError("This is not UTF-8 text. Save it as CSV (UTF-8), xlsx, .mat or .npz.")
        late = [line for line in head[len(head) // 2 :] if line.strip()]
        labelled = 2 * sum(
            bool(_LABELLED.search(CLOCK.sub("", line[:2000]))) for line in late
        ) > len(late)
        stamped = 2 * sum(bool(_STAMP.match(line)) for line in late) > len(late)
        file.seek(0)
        if labelled:
            return _labelled(file)
        sheet = _stamped(file) if stamped else _delimited(file)
    with path.open("rb") as raw:
        raw.seek(-1, io.SEEK_END)
        return replace(sheet, open_ended=raw.read() not in b"\r\n")


def _head(file: TextIO) -> list[str]:
    file.seek(0)
    return list(islice(iter(lambda: file.readline(_LONGEST_LINE), ""), _HEAD))


def _delimited(file: TextIO) -> Sheet:
    layout = layout_of(_head(file))
    if layout is None:
        raise DataError(
            f"There is no table of numbers in the first {_HEAD} lines. A log has one row a sample, "
            "with a column for the input and one for the output."
        )
    try:
        return _clean(file, layout)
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
    return Sheet(layout.names, list(table.T), rows, preamble=layout.preamble)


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
        stamp = _STAMP.match(line)
        stamps.append(_clock(stamp))
        lines.write(line[stamp.end() if stamp else 0 :])
    check_size(len(stamps))
    sheet = _delimited(lines)
    times = np.array(stamps)[np.asarray(sheet.rows) - 1]
    clocks = sheet.clocks | {len(sheet.names)}
    return replace(
        sheet, names=[*sheet.names, "received"], columns=[*sheet.columns, times], clocks=clocks
    )


def _labelled(file: TextIO) -> Sheet:
    """Lines such as "pwm:120, rpm:933.5". A label that comes again starts the next sample."""
    samples: list[dict[str, float]] = []
    rows = []
    for row, line in enumerate(file, 1):
        stamp = _STAMP.match(line)
        values = {
            name: float(v)
            for name, v in _LABELLED.findall(line[stamp.end() if stamp else 0 :][:2000])
        }
        if values and (not samples or len(values) > 1 or values.keys() & samples[-1].keys()):
            samples.append({"received": _clock(stamp)} if stamp else {})
            rows.append(row)
            check_size(len(rows))
        if values:
            samples[-1] |= values
    typical = max(samples[len(samples) // 2 :][:20], key=len)
    names = sorted(typical, key=lambda name: name == "received")
    kept = [i for i, sample in enumerate(samples) if sample.keys() & typical.keys() - {"received"}]
    columns = [np.array([samples[i].get(name, np.nan) for i in kept]) for name in names]
    clocks = frozenset([len(names) - 1] if "received" in names else [])
    return Sheet(names, columns, np.array(rows)[kept], clocks)


def _clock(stamp: re.Match[str] | None) -> float:
    if not stamp:
        return np.nan
    hours, minutes, seconds = map(float, stamp[1].split(":"))
    return 3600 * hours + 60 * minutes + seconds
