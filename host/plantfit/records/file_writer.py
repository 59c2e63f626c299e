"""Writing the record file: a CSV table under three rows that say what it holds."""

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
from plantfit.json_values import to_json_values
from plantfit.records.channels import Channel, Finding, Several, as_data, each
from plantfit.storage import PathLike, replacing, streaming

FORMAT, VERSION = "plantfit record", 2
_ROWS_AT_ONCE = 50_000
_ROOM_FOR_NOTES = 120  # Bytes


@dataclass(frozen=True)
class About:
    """The file's second row."""

    period_s: Annotated[float, msgspec.Meta(gt=0)]
    input: Channel | Annotated[tuple[Channel, ...], msgspec.Meta(min_length=1)]
    output: Channel | Annotated[tuple[Channel, ...], msgspec.Meta(min_length=1)]
    extras: tuple[str, ...] = ()
    info: dict[str, Any] = field(default_factory=dict)
    findings: tuple[Finding, ...] = ()

    @property
    def channels(self) -> tuple[Channel, ...]:
        return each(self.input) + each(self.output)

    def header(self, spaces: int = 0) -> bytes:
        names = ["time (s)", *(channel.label for channel in self.channels), *self.extras]
        content = asdict(self) | {"input": as_data(self.input), "output": as_data(self.output)}
        version = 1 if len(self.channels) == 2 else VERSION
        text = io.StringIO()
        about = json.dumps(to_json_values(content)) + " " * spaces
        rows = [FORMAT, version], ["about", about], map(_as_text, names)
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
        input: Channel | Several,
        output: Channel | Several,
        extras: Sequence[str] = (),
        info: Mapping[str, Any] | None = None,
    ) -> None:
        self._path = path
        self._about = About(period, input, output, tuple(extras), dict(info or {}))
        self._header_size = len(self._about.header()) + _ROOM_FOR_NOTES
        self._file: IO[bytes] | None = None

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        if self._file:
            self._file.close()

    def append(self, first_index: int, columns: ArrayLike) -> None:
        """Add rows of the inputs, outputs and extras. A jump in `first_index` leaves a gap."""
        width = len(self._about.channels) + len(self._about.extras)
        rows = np.asarray(columns, dtype=float).reshape(-1, width)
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


def save(about: About, columns: Sequence[Floats], path: PathLike) -> None:
    with replacing(path) as file:
        file.write(about.header())
        for first in range(0, len(columns[0]), _ROWS_AT_ONCE):
            rows = np.column_stack([c[first : first + _ROWS_AT_ONCE] for c in columns])
            file.write(_lines(first, about.period_s, rows, "%r"))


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
