"""Reading the record file."""

import msgspec
import numpy as np

from plantfit.errors import DataError
from plantfit.records.channels import each
from plantfit.records.columns import Roles
from plantfit.records.file_writer import FORMAT, VERSION, About
from plantfit.records.record import Record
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


def with_columns(
    record: Record, sheet: Sheet, drives: list[int], disturbances: list[int], outputs: list[int]
) -> Record:
    """The record with other columns of its sheet in these roles. An empty list keeps its own."""
    kinds = [channel.disturbance for channel in record.inputs] + [None] * len(record.outputs)
    own = [[i for i, kind in enumerate(kinds, 1) if kind is role] for role in (False, True, None)]
    taken = drives + disturbances + outputs
    left = [[i for i in indices if i not in taken] for indices in own]
    # Naming other drives also leaves out the disturbances, unless those are named too.
    loads = disturbances or (left[1] if drives in ([], own[0]) else [])
    roles = Roles(drives or left[0], loads, outputs or left[2], None)
    if list(roles[:3]) == own:
        return record
    columns = [record.time, *record.U.T, *record.Y.T, *record.extras.values()]
    used = roles.inputs + roles.outputs
    if (
        not (roles.drives and roles.outputs)
        or len(set(used)) < len(used)
        or max(used) >= len(columns)
    ):
        raise DataError(f"Give different columns of the recording for each role. {sheet.listing()}")
    u, y = (np.transpose([columns[i] for i in side]) for side in (roles.inputs, roles.outputs))
    return Record(u, y, record.period, *roles.channels(sheet))
