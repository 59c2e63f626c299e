"""From any log file to a record."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path
from typing import Protocol

import numpy as np

from plantfit.errors import DataError
from plantfit.records import binary
from plantfit.records.columns import NO_OUTPUT, Column, chosen, named, rises, words
from plantfit.records.record import Channel, Finding, Record
from plantfit.records.recorded import is_recording, recorded
from plantfit.records.sheet import Sheet
from plantfit.records.text import read_text
from plantfit.records.timing import Gridded, gridded, unit_named
from plantfit.records.wrapping import unwrapped
from plantfit.storage import PathLike
from plantfit.units import rows_text, seconds, time_text

_LARGEST_FILE = 8 << 30


class Known(Protocol):
    @property
    def input(self) -> Channel: ...
    @property
    def output(self) -> Channel: ...
    @property
    def period(self) -> float: ...


def read(
    path: PathLike,
    input: Column | None = None,
    output: Column | None = None,
    time: Column | None = None,
    period: float | str | None = None,
    *,
    time_unit: str | None = None,
    sheet: str | None = None,
    like: Known | None = None,
    needs_output: bool = True,
) -> Record:
    """Read a recording, delimited text, a serial monitor's capture, xlsx, .mat, .npz or .npy.

    A column is a name, in any case, or a number from 1; one that is not given is inferred where
    that is unambiguous. `period` is seconds, or text such as "10ms" or "2kHz". `time_unit` ("s",
    "ms", "us", "min", ...) is for a time column whose heading names none. `sheet` picks one of a
    workbook's sheets. What was repaired or assumed is in the record's `findings`.

    `like`, a model or a record, lends its columns' names and its period where the file leaves them
    open. Without `needs_output`, a file that holds only an input gives an output of NaN.
    """
    step = None if period is None else seconds(period)
    with _naming(path):
        table = _opened(Path(path), sheet)
        if is_recording(table):
            record = _from_recording(table, input, output)
            if step and abs(step / record.period - 1) > 0.02:
                raise DataError(
                    f"It was recorded at {time_text(record.period)}. Leave out --period."
                )
            return record
        if like:
            input, output = input or _same(table, like.input), output or _same(table, like.output)
        if not needs_output and output is None:
            table, output = _with_an_output(table, input, time)
        return _from_log(table, input, output, time, step, time_unit, like.period if like else None)


def read_values(path: PathLike) -> list[float]:
    """The one column of numbers in a file, not counting one of times."""
    with _naming(path):
        table = _opened(Path(path), None)
        filled = [i for i, column in enumerate(table.columns) if np.isfinite(column).any()]
        if len(filled) == 2 and (filled[0] in table.clocks or rises(table, filled[0], True)):
            del filled[0]
        if len(filled) != 1 or table.doubts:
            raise DataError(
                f"Give one column of plain numbers, or times and one. {table.listing()}"
            )
        values = table.columns[filled[0]]
        if not np.isfinite(values).all():
            where = rows_text(np.asarray(table.rows)[~np.isfinite(values)])
            raise DataError(f"A number is missing in {where}. Fill it in.")
        return [float(value) for value in values]


@contextmanager
def _naming(path: PathLike) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise DataError(f"Cannot open {path}: {error.strerror}.") from None
    except DataError as error:
        raise DataError(f"{path}: {error}") from None


def _opened(path: Path, sheet: str | None) -> Sheet:
    if path.stat().st_size > _LARGEST_FILE:
        raise DataError(
            f"The file is past the limit of {_LARGEST_FILE >> 30} GB. Cut it into parts."
        )
    kind = path.suffix.lower()
    if kind in (".xls", ".ods", ".numbers"):
        raise DataError(f"plantfit does not read {kind} files. Save it as xlsx or CSV.")
    if kind in (".xlsx", ".xlsm"):
        return binary.read_workbook(path, sheet)
    readers = {".mat": binary.read_matlab, ".npz": binary.read_numpy, ".npy": binary.read_numpy}
    return readers.get(kind, read_text)(path)


def _same(sheet: Sheet, channel: Channel) -> int | None:
    """The number of the column that is called as the channel is."""
    return next((i + 1 for i in range(len(sheet.names)) if sheet.channel(i) == channel), None)


def _with_an_output(
    sheet: Sheet, input: Column | None, time: Column | None
) -> tuple[Sheet, Column | None]:
    """The sheet as it is, if it has an output, or else with one of NaN."""
    try:
        chosen(sheet, input, None, time, timed=True)
    except DataError:
        empty = np.full(len(sheet.columns[0]), np.nan)
        sheet = replace(sheet, names=[*sheet.names, NO_OUTPUT], columns=[*sheet.columns, empty])
        return sheet, len(sheet.names)
    return sheet, None


def _from_recording(sheet: Sheet, input: Column | None, output: Column | None) -> Record:
    """A recording knows its columns, but another of them may be asked for."""
    record = recorded(sheet)
    u, y = (
        (1 if input is None else named(sheet, input)),
        (2 if output is None else named(sheet, output)),
    )
    if (u, y) == (1, 2):
        return record
    columns = [record.time, record.u, record.y, *record.extras.values()]
    if u == y or max(u, y) >= len(columns):
        raise DataError(f"Give two different columns of the recording. {sheet.listing()}")
    return Record(columns[u], columns[y], record.period, sheet.channel(u), sheet.channel(y))


def _from_log(
    sheet: Sheet,
    input: Column | None,
    output: Column | None,
    time: Column | None,
    period: float | None,
    time_unit: str | None,
    usual_period: float | None,
) -> Record:
    stated = period or _stated_period(sheet) or usual_period
    u_at, y_at, time_at = chosen(sheet, input, output, time, timed=stated is not None)
    u, findings = sheet.columns[u_at], []
    missing = np.flatnonzero(~(np.isfinite(u) & np.isfinite(sheet.columns[y_at])))
    if len(missing):
        where = rows_text(np.asarray(sheet.rows)[missing])
        findings.append(
            Finding("missing", f"A value is missing or NaN in {where}. No fit uses it.")
        )
    y, wraps = unwrapped(sheet.columns[y_at], sheet.channel(y_at).name, sheet.rows)
    findings += wraps
    if time_at is not None:
        unit = 1.0 if time_at in sheet.clocks else unit_named(time_unit or sheet.names[time_at])
        if time_unit and unit is None:
            raise DataError(f"{time_unit!r} is not a unit of time. Give s, ms, us, ns, min or h.")
        grid = gridded(sheet.columns[time_at], u, y, sheet.rows, unit, stated)
        if period and abs(grid.period / period - 1) > 0.02:
            message = (
                f"The time column gives a period of {time_text(grid.period)}, but "
                f"{time_text(period)} was asked for, and is used."
            )
            findings.append(Finding("period", message, "Leave out --period to trust the column."))
        grid = replace(grid, period=period or grid.period)
    elif stated:
        grid = Gridded(u, y, stated, [])
    else:
        raise DataError(
            "The sample period is unknown. Give --period, such as 10ms, or name a column with "
            f"--time. {sheet.listing()}"
        )
    channels = sheet.channel(u_at), sheet.channel(y_at)
    return Record(grid.u, grid.y, grid.period, *channels, findings=(*grid.findings, *findings))


def _stated_period(sheet: Sheet) -> float | None:
    """A lone number called Ts, dt, period or fs, whether a variable or atop its own column."""
    lone = dict(sheet.scalars)
    for name, column in zip(sheet.names, sheet.columns, strict=True):
        if name and (np.isnan(column[1:]).all() or (column == column[0]).all()):
            lone[name] = float(column[0])
    for name, value in lone.items():
        own = words(name)
        if own and 0 < value < np.inf:
            if own[0] in ("ts", "dt", "period"):
                return value * (unit_named(name) or 1.0)
            if own[0] == "fs":
                return 1 / value / (1000 if "khz" in name.lower() else 1)
    return None
