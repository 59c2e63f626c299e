"""The record file: a CSV table under three rows that say what it holds."""

import csv
import io
import json
from collections.abc import Mapping, Sequence
from dataclasses import asdict, dataclass, field, replace
from typing import IO, Annotated, Any, Self

import msgspec
import numpy as np
from numpy.typing import ArrayLike

from plantfit.arrays import Floats
from plantfit.errors import DataError
from plantfit.plain import plain
from plantfit.records.record import Channel, Finding, Record
from plantfit.records.sheet import MOST_SAMPLES, Sheet
from plantfit.storage import PathLike, replacing, require_version, streaming

FORMAT, VERSION = "plantfit record", 1
_ROWS_AT_ONCE = 50_000
_ROOM_FOR_NOTES = 120  # Bytes


@dataclass(frozen=True)
class _About:
    period_s: Annotated[float, msgspec.Meta(gt=0)]
    input: Channel
    output: Channel
    extras: tuple[str, ...] = ()
    info: dict[str, Any] = field(default_factory=dict)
    findings: tuple[Finding, ...] = ()

    def header(self, spaces: int = 0) -> bytes:
        names = ["time (s)", self.input.label, self.output.label, *self.extras]
        text = io.StringIO()
        about = json.dumps(plain(asdict(self))) + " " * spaces
        rows = [FORMAT, VERSION], ["about", about], map(_as_text, names)
        csv.writer(text, lineterminator="\n").writerows(rows)
        return text.getvalue().encode()


class RecordWriter:
    """Writes a record as it arrives, so that a crash keeps every sample given so far.

    Until the first sample, an older file of that name stays as it is.
    """

    def __init__(
        self,
        path: PathLike,
        period: float,
        input: Channel,
        output: Channel,
        extras: Sequence[str] = (),
        info: Mapping[str, Any] | None = None,
    ) -> None:
        self._path = path
        self._about = _About(period, input, output, tuple(extras), dict(info or {}))
        self._header_size = len(self._about.header()) + _ROOM_FOR_NOTES
        self._file: IO[bytes] | None = None

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        if self._file:
            self._file.close()

    def append(self, first_index: int, columns: ArrayLike) -> None:
        """Add rows of u, y and the extras. A jump in `first_index` leaves a gap."""
        rows = np.asarray(columns, dtype=float).reshape(-1, 2 + len(self._about.extras))
        if not self._file:
            self._file = streaming(self._path)
            self._file.write(self._header())
        self._file.write(_lines(first_index, self._about.period_s, rows, "%.12g"))
        self._file.flush()

    def note(self, info_updates: Mapping[str, Any]) -> None:
        """Add a few facts to the record's info, before closing it.

        They go into room left in the header: Windows cannot replace a file that a viewer has open.
        """
        self._about = replace(self._about, info={**self._about.info, **info_updates})
        header = self._header()
        if self._file and self._file.seekable():
            self._file.seek(0)
            self._file.write(header)
            self._file.seek(0, io.SEEK_END)

    def _header(self) -> bytes:
        spare = self._header_size - len(self._about.header())
        if spare < 0:
            raise ValueError("the notes do not fit the record's header")
        return self._about.header(spare)


def save(record: Record, path: PathLike) -> None:
    extras, info = tuple(record.extras), dict(record.info)
    about = _About(record.period, record.input, record.output, extras, info, record.findings)
    columns = record.u, record.y, *record.extras.values()
    with replacing(path) as file:
        file.write(about.header())
        for first in range(0, len(record), _ROWS_AT_ONCE):
            rows = np.column_stack([c[first : first + _ROWS_AT_ONCE] for c in columns])
            file.write(_lines(first, record.period, rows, "%r"))


def is_recording(sheet: Sheet) -> bool:
    return bool(sheet.preamble) and sheet.preamble[0][0] == FORMAT


def recorded(sheet: Sheet) -> Record:
    """The record in a sheet for which `is_recording` holds."""
    require_version("The record", [*sheet.preamble[0], ""][1], VERSION)
    try:
        about = msgspec.json.decode(sheet.preamble[1][1], type=_About)
    except (IndexError, msgspec.DecodeError) as error:
        raise DataError(
            f'The record\'s "about" row is damaged ({error}). Delete the first two rows, and read '
            "it as an ordinary log."
        ) from None
    width = 3 + len(about.extras)
    if len(sheet.columns) < width:
        raise DataError(f"The record has no samples, or has lost some of its {width} columns.")
    # A spreadsheet pads the first row; without that, an open last line was cut by a crash.
    cut = sheet.open_ended and len(sheet.preamble[0]) == 2
    time, *columns = (column[: -1 if cut else None] for column in sheet.columns[:width])
    timed = np.isfinite(time)
    index = np.rint(time[timed] / about.period_s)
    index -= index[:1]
    if not len(index) or np.any(np.diff(index) < 1) or index[-1] >= MOST_SAMPLES:
        raise DataError(
            "The record's times do not rise by whole periods. If a spreadsheet rounded or sorted "
            "them, use the original file."
        )
    if index[-1] + 1 != len(time):
        spread = np.full((len(columns), int(index[-1]) + 1), np.nan)
        for whole, column in zip(spread, columns, strict=True):
            whole[index.astype(int)] = column[timed]
        columns = list(spread)
    u, y, *more = columns
    extras = dict(zip(about.extras, more, strict=True))
    channels = about.input, about.output
    return Record(u, y, about.period_s, *channels, extras, about.info, about.findings)


def _lines(first_index: int, period: float, rows: Floats, number: str) -> bytes:
    time = np.arange(first_index, first_index + len(rows)) * period
    line = "%.12g" + f",{number}" * rows.shape[1] + "\n"
    values = np.column_stack([time, rows]).ravel().tolist()
    text: str = line * len(rows) % tuple(values)
    return text.replace("nan", "").encode()


def _as_text(name: str) -> str:
    """A spreadsheet would run a cell that starts like a formula."""
    name = " ".join(name.split())
    return f"'{name}" if not name[:1].isalpha() else name
