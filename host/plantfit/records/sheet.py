"""The columns of a file, before anything is known of what they mean."""

import re
from collections.abc import Sequence
from dataclasses import dataclass, field

import numpy as np
from numpy.typing import NDArray

from plantfit.arrays import Floats
from plantfit.errors import DataError
from plantfit.records.channels import Channel

MOST_SAMPLES = 50_000_000
_UNIT_IN_BRACKETS = re.compile(r"(.+?)\s*[(\[]\s*([^()\[\]]*?)\s*[)\]]")


@dataclass(frozen=True, eq=False)
class Sheet:
    """`names` has "" for a column with no heading, and NaN marks a cell with no number.

    Attributes:
        rows: The samples' numbers, as an editor counts them.
        clocks: The columns that held clock times, now in seconds from their `origins`.
        scalars: Lone named numbers.
        preamble: The rows above the samples, which `separator` cut into cells.
        open_ended: The last line has no line end.
        ambiguities: By column, why its numbers could be read in two ways.
        times: Each column's own times, where they share no rows, under `time_heading`.
        leading: The column that stands first in the file.
    """

    names: list[str]
    columns: list[Floats]
    rows: NDArray[np.int64] | range
    clocks: frozenset[int] = frozenset()
    scalars: dict[str, float] = field(default_factory=dict)
    preamble: list[list[str]] = field(default_factory=list)
    open_ended: bool = False
    ambiguities: dict[int, str] = field(default_factory=dict)
    origins: dict[int, float] = field(default_factory=dict)
    separator: str = "\t"
    times: list[Floats] = field(default_factory=list)
    time_heading: str = ""
    leading: int = 0

    def channel(self, index: int) -> Channel:
        name = self.names[index] or f"column {index + 1}"
        match = _UNIT_IN_BRACKETS.fullmatch(name)
        return Channel(match[1], match[2]) if match else Channel(name)

    def listing(self) -> str:
        shown = list(zip(self.names, self.columns, strict=True))[:40]
        return "Its columns are:" + "".join(
            f"\n  {i + 1}  {name or '(no name)'}: {_summary(column)}"
            for i, (name, column) in enumerate(shown)
        )


def sheet_of_series(series: Sequence[tuple[str, Floats, Floats]], time_heading: str = "") -> Sheet:
    """The sheet of signals that are each a name, times and values."""
    if not series:
        raise DataError("The file holds no numbers.")
    names, times, columns = map(list, zip(*series, strict=True))
    rows = range(1, max(map(len, columns)) + 1)
    return Sheet(names, columns, rows, times=times, time_heading=time_heading)


def check_size(samples: int) -> None:
    if samples > MOST_SAMPLES:
        raise DataError(
            f"The file is past the limit of {MOST_SAMPLES:,} samples. Cut it into parts."
        )


def _summary(column: Floats) -> str:
    known = column[np.isfinite(column)]
    return (
        f"{len(known)} values, {known.min():g} to {known.max():g}" if len(known) else "no numbers"
    )
