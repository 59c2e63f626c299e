"""From any log file to a record."""

import os
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, Protocol

import numpy as np

from plantfit.arrays import Floats
from plantfit.errors import DataError
from plantfit.records.channels import Channel, Finding
from plantfit.records.columns import (
    NO_OUTPUT,
    Column,
    Columns,
    Roles,
    chosen,
    found,
    listed,
    rises,
    signals_of,
)
from plantfit.records.events import on_one_grid
from plantfit.records.file_reader import is_recording, recorded, with_columns
from plantfit.records.joining import joined
from plantfit.records.opening import naming, opened
from plantfit.records.record import Record
from plantfit.records.settings import stated_period
from plantfit.records.sheet import Sheet
from plantfit.records.timing import Gridded, Hints, gridded
from plantfit.records.wrapping import unwrapped
from plantfit.storage import PathLike
from plantfit.units import rows_text, seconds, time_text, time_unit_named

_SAME_PERIOD = 0.02


class Known(Protocol):
    @property
    def inputs(self) -> tuple[Channel, ...]: ...
    @property
    def outputs(self) -> tuple[Channel, ...]: ...
    @property
    def period(self) -> float: ...


@dataclass(frozen=True)
class _Request:
    """The arguments of `read`."""

    input: Columns | None = None
    output: Columns | None = None
    time: Column | None = None
    period: float | str | None = None
    disturbance: Columns | None = None
    time_unit: str | None = None
    like: Known | None = None
    needs_output: bool = True


def read(
    path: PathLike | Sequence[PathLike],
    input: Columns | None = None,
    output: Columns | None = None,
    time: Column | None = None,
    period: float | str | None = None,
    *,
    disturbance: Columns | None = None,
    time_unit: str | None = None,
    sheet: str | None = None,
    like: Known | None = None,
    needs_output: bool = True,
) -> Record:
    """Read a recording, delimited text, a serial monitor's capture, xlsx, .mat, .npz or .npy.

    A column is a name, in any case, or a number from 1. Several are a list, or names joined by
    commas. A single input or output that is not given is inferred where that is unambiguous.

    Args:
        path: The file, or several that each hold some channels of one experiment.
        input: The drives' columns.
        output: The outputs' columns.
        time: The time column.
        period: Seconds between samples, or text such as "10ms" or "2kHz".
        disturbance: The columns of inputs that are measured but cannot be driven.
        time_unit: "s", "ms", "us", "min" or "h", for a time column whose heading names none.
        sheet: The sheet of a workbook.
        like: A model or a record, which lends its channels' names and its period where the file
            leaves them open.
        needs_output: If False, a file that holds only inputs gives outputs of NaN.

    Returns:
        A `Record`, with the disturbances after the drives in `u`. Its `findings` say what was
        repaired or assumed.

    >>> _ = Path("log.csv").write_text("time_ms,Q,fan,T\\n0,0,0,20\\n500,1,0,20\\n1000,1,1,21\\n")
    >>> record = plantfit.read("log.csv", input="Q", output="T", disturbance="fan")
    >>> record.period, record.u.shape, record.inputs[1].disturbance
    (0.5, (3, 2), True)
    """
    paths = [path] if isinstance(path, str | os.PathLike) else list(path)
    request = _Request(input, output, time, period, disturbance, time_unit, like, needs_output)
    return _record(paths, [opened(each, sheet) for each in paths], request)


def read_logs(paths: Sequence[PathLike], sheet: str | None = None, **options: Any) -> list[Record]:
    """A record for each file; or one for them all, if each holds only a part of the channels."""
    sheets, request = [opened(path, sheet) for path in paths], _Request(**options)
    try:
        return [
            _record([path], [table], request) for path, table in zip(paths, sheets, strict=True)
        ]
    except DataError:
        names = [[table.names[i] for i in signals_of(table)] for table in sheets]
        every = [name for own in names for name in own]
        distinct = all(every) and len(set(every)) == len(every)
        if len(sheets) < 2 or not (distinct or min(map(len, names)) == 1):
            raise
    return [_record(paths, sheets, request)]


def read_values(path: PathLike) -> list[float]:
    """The one column of numbers in a file, not counting one of times."""
    table = opened(path, None)
    with naming(path):
        filled = [i for i, column in enumerate(table.columns) if np.isfinite(column).any()]
        if len(filled) == 2 and (filled[0] in table.clocks or rises(table, filled[0], True)):
            del filled[0]
        if len(filled) != 1 or table.ambiguities:
            raise DataError(
                f"Give one column of plain numbers, or times and one. {table.listing()}"
            )
        values = table.columns[filled[0]]
        if not np.isfinite(values).all():
            where = rows_text(np.asarray(table.rows)[: len(values)][~np.isfinite(values)])
            raise DataError(f"A number is missing in {where}. Fill it in.")
        return [float(value) for value in values]


def _record(paths: Sequence[PathLike], sheets: Sequence[Sheet], request: _Request) -> Record:
    with naming(*paths):
        if len(sheets) == 1:
            table = sheets[0]
        else:
            table = joined([Path(path).stem for path in paths], sheets, request.time)
            request = replace(request, time=None)
        if request.like:
            request = _with_known_names(table, request, request.like)
        return _from_recording(table, request) if is_recording(table) else _from_log(table, request)


def _with_known_names(sheet: Sheet, request: _Request, like: Known) -> _Request:
    """Columns that are not given are those called as the channels of `like` are, if all are."""
    drives, loads = ([c for c in like.inputs if c.disturbance is kind] for kind in (False, True))
    known: dict[str, Any] = {}
    for role, channels in (("input", drives), ("disturbance", loads), ("output", like.outputs)):
        places = [found(sheet, channel.label) or found(sheet, channel.name) for channel in channels]
        if getattr(request, role) is not None or not channels:
            continue
        # A lone input or output can be inferred instead, and a recording knows its own.
        inferable = len(channels) == 1 and role != "disturbance"
        needless = is_recording(sheet) or (role == "output" and not request.needs_output)
        if all(len(at) == 1 for at in places):
            known[role] = [at[0] + 1 for at in places]
        elif not (inferable or needless):
            names = ", ".join(channel.name for channel in channels)
            raise DataError(f"Say which columns are {names}, with --{role}. {sheet.listing()}")
    return replace(request, **known)


def _from_recording(sheet: Sheet, request: _Request) -> Record:
    record = recorded(sheet)
    if request.period and abs(seconds(request.period) / record.period - 1) > _SAME_PERIOD:
        raise DataError(f"It was recorded at {time_text(record.period)}. Leave out --period.")
    asked = (listed(sheet, names) for names in (request.input, request.disturbance, request.output))
    return with_columns(record, sheet, *asked)


def _from_log(sheet: Sheet, request: _Request) -> Record:
    asked = None if request.period is None else seconds(request.period)
    hints = Hints(
        period=asked or stated_period(sheet), usual=request.like.period if request.like else None
    )
    sheet, roles = _roles(sheet, request, hints)
    columns, findings = list(sheet.columns), []
    for i in roles.outputs:
        rows = sheet.rows[: len(columns[i])]
        columns[i], wraps = unwrapped(columns[i], sheet.channel(i).name, rows)
        findings += wraps
    grid = _on_a_grid(
        replace(sheet, columns=columns), roles, _with_unit(sheet, roles, request, hints)
    )
    if asked and abs(grid.period / asked - 1) > _SAME_PERIOD:
        message = (
            f"The file's times give a period of {time_text(grid.period)}, but "
            f"{time_text(asked)} was asked for, and is used."
        )
        findings.append(Finding("period", message, "Leave out --period to trust the times."))
        if request.time is None and not sheet.times:  # That column was not the samples' clock.
            grid = _on_a_grid(replace(sheet, columns=columns), roles._replace(time=None), hints)
    findings = [*grid.findings, *findings]
    channels = roles.channels(sheet)
    # A time since 1970 would only make an axis hard to read.
    info = {"start_s": float(f"{grid.start:.12g}")} if 0 < abs(grid.start) < 1e8 else {}
    return Record(grid.u, grid.y, asked or grid.period, *channels, {}, info, tuple(findings))


def _roles(sheet: Sheet, request: _Request, hints: Hints) -> tuple[Sheet, Roles]:
    """The columns' roles. A sheet that has no output, and needs none, gains outputs of NaN."""
    given = request.input, request.disturbance
    timed, count = (
        bool(hints.period or hints.usual),
        len(request.like.outputs) if request.like else 1,
    )
    try:
        roles = chosen(sheet, *given, request.output, request.time, timed)
        if request.needs_output or request.output is not None or len(roles.outputs) == count:
            return sheet, roles
    except DataError:
        if request.needs_output or request.output is not None:
            raise
    empty, first = [np.full(len(sheet.columns[0]), np.nan)] * count, len(sheet.names) + 1
    sheet = replace(
        sheet,
        names=[*sheet.names, *[NO_OUTPUT] * count],
        columns=[*sheet.columns, *empty],
        times=sheet.times + sheet.times[:1] * count,
    )
    return sheet, chosen(sheet, *given, range(first, first + count), request.time, timed)


def _with_unit(sheet: Sheet, roles: Roles, request: _Request, hints: Hints) -> Hints:
    if request.time_unit and time_unit_named(request.time_unit) is None:
        raise DataError(
            f"{request.time_unit!r} is not a unit of time. Give s, ms, us, ns, min or h."
        )
    if roles.time in sheet.clocks:
        return replace(hints, unit=1.0)
    heading = sheet.time_heading if roles.time is None else sheet.names[roles.time]
    return replace(hints, unit=time_unit_named(request.time_unit or heading))


def _on_a_grid(sheet: Sheet, roles: Roles, hints: Hints) -> Gridded:
    used, period = [*roles.inputs, *roles.outputs], hints.period or hints.usual
    time = None if roles.time is None else sheet.columns[roles.time]
    if time is None and not sheet.times and not period:
        raise DataError(
            "The sample period is unknown. Give --period, such as 10ms, or name a column with "
            f"--time. {sheet.listing()}"
        )
    # An input that is blank in about every other row, or more, is logged only when it changes.
    if sheet.times or any(np.isnan(sheet.columns[i]).mean() > 0.45 for i in roles.inputs):
        if time is None and not sheet.times:
            time, hints = np.arange(float(len(sheet.columns[used[0]]))), Hints(unit=period)
        times = [sheet.times[i] if time is None else time for i in used]
        signals = [
            (sheet.channel(i).name, t, sheet.columns[i]) for i, t in zip(used, times, strict=True)
        ]
        return on_one_grid(signals[: len(roles.inputs)], signals[len(roles.inputs) :], hints)
    u, y = (_stacked(sheet, side) for side in (roles.inputs, roles.outputs))
    if time is None:
        assert period
        grid = Gridded(u, y, period, [])
    else:
        grid = gridded(time, u, y, sheet.rows, hints)
    missing = np.flatnonzero(~(np.isfinite(u).all(axis=1) & np.isfinite(y).all(axis=1)))
    if len(missing):
        where = rows_text(np.asarray(sheet.rows)[missing])
        message = f"A value is missing or NaN in {where}. No fit uses it."
        grid.findings.append(Finding("missing", message))
    return grid


def _stacked(sheet: Sheet, indices: list[int]) -> Floats:
    columns = [sheet.columns[i] for i in indices]
    return columns[0][:, None] if len(columns) == 1 else np.column_stack(columns)
