"""Tables with one value a row, and a column that says which signal it belongs to."""

from typing import Any

import numpy as np

from plantfit.errors import DataError
from plantfit.records.layout import Layout, is_value
from plantfit.records.sheet import Sheet, sheet_of_series
from plantfit.units import time_unit_named, words

_VALUE_WORDS = {"value", "val", "state", "reading"}
_NAME_WORDS = {"channel", "sensor", "id", "tag", "name", "signal", "entity", "topic", "variable"}
_NAME_WORDS |= {"field", "measurement", "quantity"}
_TIME_WORDS = {"t", "time", "timestamp", "date", "datetime"}
_BOOKKEEPING = _NAME_WORDS | {"table", "index", "quality", "status"}
_MOST_SIGNALS = 10_000


def long_form(layout: Layout) -> tuple[list[int], int, int] | None:
    """The columns of (names, times, values), or None for a table with a column a signal."""
    headings = [set(words(name)) for name in layout.names]
    texts, numbers, clocks = list[int](), list[int](), list[int]()
    for i, heading in enumerate(headings):
        cells = [row[i] for row in layout.sample if len(row) > i and row[i]]
        values = sum(map(is_value, cells))
        if 2 * len(cells) <= len(layout.sample):
            continue
        if heading & _TIME_WORDS or 2 * sum(":" in c and is_value(c) for c in cells) > len(cells):
            clocks.append(i)
        else:
            (numbers if 2 * values > len(cells) else texts).append(i)
    called_value = [i for i in numbers if headings[i] & _VALUE_WORDS]
    if len(called_value) == 1 and not texts:  # Numbered channels
        texts = [i for i in numbers if headings[i] & _NAME_WORDS and i not in called_value]
        numbers = [i for i in numbers if i not in texts]
    if not clocks and len(numbers) == 2:
        # With no heading to go by, the time comes first; `split_by_name` checks that it rises.
        clocks = [next((i for i in numbers if time_unit_named(layout.names[i])), numbers[0])]
        numbers.remove(clocks[0])
    if len(called_value) == 1:
        numbers = [i for i in numbers if i in called_value or not headings[i] <= _BOOKKEEPING]
    if not (texts and clocks and len(numbers) == 1):
        return None
    return texts, next((i for i in clocks if headings[i] & _TIME_WORDS), clocks[0]), numbers[0]


def split_by_name(sheet: Sheet, labels: Any, time: int, value: int) -> Sheet:
    """`labels` is a pandas frame of the text columns, with a row for each of the sheet's."""
    labels = labels.astype(str).fillna("").apply(lambda column: column.str.strip())
    names = labels[labels.nunique().idxmax()]
    for column in labels:  # A second column may be needed too, as a room and a quantity are.
        both = names + "." + labels[column]
        names = both if names.nunique() < both.nunique() < len(both) / 10 else names
    if not 1 < names.nunique() <= len(names) / 2:
        return sheet
    if names.nunique() > _MOST_SIGNALS:
        raise DataError(
            f"The table names over {_MOST_SIGNALS:,} signals. Export only those needed."
        )
    times = sheet.columns[time] + sheet.origins.get(time, 0.0)
    groups = names.reset_index(drop=True).groupby(names.to_numpy(), sort=False).indices
    series = [(name, times[rows], sheet.columns[value][rows]) for name, rows in groups.items()]
    steps = np.diff(max(series, key=lambda signal: len(signal[1]))[1])
    if max(np.mean(steps > 0), np.mean(steps < 0)) < 0.9:
        return sheet
    if ambiguity := sheet.ambiguities.get(value) or sheet.ambiguities.get(time):
        raise DataError(
            f"In the table, {ambiguity}. Save it as plain numbers, with decimal points."
        )
    heading = "seconds" if time in sheet.clocks else sheet.names[time]
    return sheet_of_series(
        [signal for signal in series if np.isfinite(signal[1] + signal[2]).any()], heading
    )
