"""Reading the record file."""

import msgspec
import numpy as np

from plantfit.errors import DataError
from plantfit.records.channels import each
from plantfit.records.record import Record
from plantfit.records.recording import FORMAT, VERSION, About
from plantfit.records.sheet import MOST_SAMPLES, Sheet
from plantfit.storage import require_version


def is_recording(sheet: Sheet) -> bool:
    return bool(sheet.preamble) and sheet.preamble[0][0] == FORMAT


def recorded(sheet: Sheet) -> Record:
    """The record in a sheet for which `is_recording` holds."""
    require_version("The record", [*sheet.preamble[0], ""][1], VERSION)
    try:
        about = msgspec.json.decode(sheet.preamble[1][1], type=About)
    except (IndexError, msgspec.DecodeError) as error:
        raise DataError(
            f'The record\'s "about" row is damaged ({error}). Delete the first two rows, and read '
            "it as an ordinary log."
        ) from None
    width = 1 + len(about.channels) + len(about.extras)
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
    inputs, signals = len(each(about.input)), len(about.channels)
    u, y = np.transpose(columns[:inputs]), np.transpose(columns[inputs:signals])
    extras = dict(zip(about.extras, columns[signals:], strict=True))
    channels = about.input, about.output
    return Record(u, y, about.period_s, *channels, extras, about.info, about.findings)
