"""One sheet from several files that each hold some channels of an experiment."""

from collections.abc import Sequence

from plantfit.errors import DataError
from plantfit.records.columns import Column, named, signals_of, time_among
from plantfit.records.settings import settings_of
from plantfit.records.sheet import Sheet
from plantfit.units import time_unit_named


def joined(stems: Sequence[str], sheets: Sequence[Sheet], time: Column | None) -> Sheet:
    """A column keeps its heading if no other file has it, and is otherwise called by its file."""
    if not sheets:
        raise DataError("Give at least one file.")
    headings = [sheet.channel(i).name for sheet in sheets for i in signals_of(sheet)]
    names: list[str] = []
    columns, times, units, ambiguities = [], [], [], {}
    for stem, sheet in zip(stems, sheets, strict=True):
        clock = time_among(sheet) if time is None or sheet.times else named(sheet, time)
        signals = [i for i in signals_of(sheet) if i != clock]
        heading = sheet.time_heading if clock is None else sheet.names[clock]
        unit = 1.0 if clock in sheet.clocks else time_unit_named(heading)
        for i in signals:
            name, channel = sheet.names[i], sheet.channel(i)
            if not name or headings.count(channel.name) > 1:
                name = stem if len(signals) == 1 else f"{stem}.{name or i + 1}"
                name += f" ({channel.unit})" * (len(signals) == 1 and bool(channel.unit))
            if i in sheet.ambiguities:
                ambiguities[len(names)] = sheet.ambiguities[i]
            names.append(name)
            columns.append(sheet.columns[i])
            if sheet.times or clock is not None:
                own = (
                    sheet.times[i]
                    if clock is None
                    else sheet.columns[clock] + sheet.origins.get(clock, 0)
                )
                times.append(own * (unit or 1.0))
                units.append(unit)
    if 0 < len(times) < len(columns):
        raise DataError(
            "Only some of the files have a time column. Give each one, or name it with --time."
        )
    if any(units) and not all(units) and set(units) != {None, 1.0}:
        raise DataError("Only some of the files' time columns name a unit. Add it to each heading.")
    if not columns:
        raise DataError("These files hold times, but no signals.")
    return Sheet(
        names,
        columns,
        range(1, max(map(len, columns)) + 1),
        scalars={key: value for sheet in sheets for key, value in settings_of(sheet).items()},
        ambiguities=ambiguities,
        times=times,
        time_heading="seconds" if any(units) else "",
    )
