"""Deciding which columns are the time, the inputs and the outputs."""

import re
from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from plantfit.errors import DataError
from plantfit.records.channels import Channel
from plantfit.records.sheet import Sheet
from plantfit.units import words

type Column = str | int
type Columns = Column | Sequence[Column]
NO_OUTPUT = "(no output)"

_WORDS = {
    "time": "t time times timestamp stamp millis micros ms us sec secs seconds elapsed clock "
    "datetime zeit tiempo temps tempo",
    "input": "u in input pwm duty heater drive command cmd force torque throttle valve mv op",
    "output": "y out output rpm speed velocity position pos angle encoder temperature temp level "
    "measured measurement response displacement pv",
    "other": "setpoint set sp target reference ref error index sample n k i fs ts dt",
}
_RAMPED = {"volts", "voltage", "current", "power", "pressure", "flow"}  # Inputs, or outputs


class Roles(NamedTuple):
    """Indices of columns."""

    drives: list[int]
    disturbances: list[int]
    outputs: list[int]
    time: int | None

    @property
    def inputs(self) -> list[int]:
        return self.drives + self.disturbances

    def channels(self, sheet: Sheet) -> tuple[list[Channel], list[Channel]]:
        inputs = [
            replace(sheet.channel(i), disturbance=i in self.disturbances) for i in self.inputs
        ]
        return inputs, [sheet.channel(i) for i in self.outputs]


def found(sheet: Sheet, name: str) -> list[int]:
    """The columns that have this name: exactly, or else in any case, with or without their unit,
    their punctuation or what comes before their last part."""
    each = range(len(sheet.names))
    plain = [sheet.channel(i).name for i in each]
    spellings: list[Callable[[str], str]] = [
        str,
        lambda text: "".join(text.casefold().split()),
        lambda text: re.sub(r"[\s_.:]", "", text.casefold()),
    ]
    for spelling in spellings:
        for names in (sheet.names, plain):
            if places := [i for i in each if spelling(names[i]) == spelling(name)]:
                return places
    endings = tuple(mark + name.casefold() for mark in "./ ")
    return [i for i in each if plain[i].casefold().endswith(endings) and not name.isdecimal()]


def named(sheet: Sheet, column: Column) -> int:
    """The column with this name, or this number from 1."""
    wanted = str(column).strip()
    places = found(sheet, wanted) if isinstance(column, str) else []
    if len(places) > 1:
        raise DataError(f"Several columns are called {wanted!r}: give a number. {sheet.listing()}")
    if places:
        return places[0]
    if wanted.isdecimal() and 1 <= int(wanted) <= len(sheet.names):
        return int(wanted) - 1
    raise DataError(
        f"There is no column {wanted!r}; give a name, or a number from 1. {sheet.listing()}"
    )


def listed(sheet: Sheet, columns: Columns | None) -> list[int]:
    """One column, a list of them, or several joined by commas."""
    if isinstance(columns, str) and not found(sheet, columns.strip()):
        columns = columns.split(",")
    several = [columns] if isinstance(columns, str | int | np.integer) else columns
    return [] if several is None else [named(sheet, column) for column in several]


def chosen(
    sheet: Sheet,
    input: Columns | None,
    disturbance: Columns | None,
    output: Columns | None,
    time: Column | None,
    timed: bool,
) -> Roles:
    """`timed` says that the period is known without a column."""
    u, loads, y = (listed(sheet, columns) for columns in (input, disturbance, output))
    t = None if time is None or sheet.times else named(sheet, time)
    given = [*u, *loads, *y, *([] if t is None else [t])]
    if len(set(given)) < len(given):
        raise DataError(
            f"The time, the inputs and the outputs must be different columns. {sheet.listing()}"
        )
    if t is None:
        t = time_among(sheet, given, timed)
    free = [i for i in signals_of(sheet) if i not in given and i != t]
    u = u or _only([i for i in free if _role(sheet, i) == "input"])
    y = y or _only([i for i in free if _role(sheet, i) == "output"])
    free = [i for i in free if i not in u + y and _role(sheet, i) != "other"]
    if not u and not y and len(free) == 2 and not any(_role(sheet, i) for i in free):
        u, y = _by_their_steps(sheet, *free)
    elif (
        len(free) == 1
        and bool(u) != bool(y)
        and _role(sheet, free[0]) != ("input" if u else "output")
    ):
        u, y = u or free, y or free
    if not u or not y:
        missing = [role for role, own in (("input", u), ("output", y)) if not own]
        if len(signals_of(sheet)) == 1 and t is not None:
            raise DataError(
                "It holds a clock and one signal. If the other signal has a file of its own, give "
                f"both files; if that is no clock, give --input and --output. {sheet.listing()}"
            )
        raise DataError(
            f"Cannot tell which column is the {' and which the '.join(missing)}. Give "
            f"{' and '.join(f'--{role}' for role in missing)}, as names or numbers. "
            f"{sheet.listing()}"
        )
    for index in (*u, *loads, *y, t):
        _check(sheet, index, u[0])
    return Roles(u, loads, y, t)


def signals_of(sheet: Sheet) -> list[int]:
    """The columns that could be an input or an output: no clock, and no counter of rows."""
    if sheet.times:
        return _filled(sheet)
    clocks = {*sheet.clocks, time_among(sheet)}
    return [
        i
        for i in _filled(sheet)
        if i not in clocks and _role(sheet, i) != "time" and not _counts(sheet, i)
    ]


def _filled(sheet: Sheet) -> list[int]:
    """Not the few settings that an oscilloscope writes beside its samples, with no heading."""
    return [
        i
        for i, (name, column) in enumerate(zip(sheet.names, sheet.columns, strict=True))
        if np.isfinite(column).sum()
        > (0 if sheet.times else 1 if name else max(1, len(column) / 20))
    ]


def _check(sheet: Sheet, index: int | None, u: int) -> None:
    if index is None or sheet.names[index] == NO_OUTPUT:
        return
    name, column = sheet.channel(index).name, sheet.columns[index]
    if index in sheet.ambiguities:
        raise DataError(
            f"In {name}, {sheet.ambiguities[index]}. Save it as plain numbers, with decimal points."
        )
    if not sheet.times and (len(column) != len(sheet.columns[u]) or np.isfinite(column).sum() < 2):
        raise DataError(f"{name!r} does not hold one number for each sample. {sheet.listing()}")


def _role(sheet: Sheet, index: int) -> str:
    """The one role that a column's name points to, or ""."""
    own = words(sheet.channel(index).name) if sheet.names[index] else []
    roles = [role for role, known in _WORDS.items() if set(own) & set(known.split())]
    if "other" in roles and (
        len(own) == 1 or set(own) & {"setpoint", "set", "sp", "target", "ref", "reference", "error"}
    ):
        return "other"
    roles = [role for role in roles if role != "other" and (role != "time" or rises(sheet, index))]
    return "time" if "time" in roles else roles[0] if len(roles) == 1 else ""


def time_among(sheet: Sheet, taken: Sequence[int] = (), timed: bool = False) -> int | None:
    """The samples' clock, among the columns that are not `taken`."""
    free = [] if sheet.times else [i for i in _filled(sheet) if i not in taken]
    by_name = [i for i in free if _role(sheet, i) == "time" and i not in sheet.clocks]
    clocks = [i for i in free if i in sheet.clocks]
    placed = [i for i in free if i == sheet.leading or "x" in words(sheet.names[i] or "x")]
    ticking = [i for i in placed if i not in clocks and _ticks(sheet, i)]
    # A file may also hold the time of a job or of a lap, which stands still or starts again.
    steady = [i for i in by_name if rises(sheet, i, steadily=True)]
    if by_name and not steady and sheet.leading in ticking and not _is_row_number(sheet):
        return sheet.leading
    if by_name or clocks:
        # A board's own counter is steadier than the clock of the computer that received it.
        return next(iter(steady or by_name or clocks))
    ticking = [i for i in ticking if not (_counts(sheet, i) and (timed or _is_row_number(sheet)))]
    return ticking[0] if len(ticking) == 1 or sheet.leading in ticking[:1] else None


def _is_row_number(sheet: Sheet) -> bool:
    """Whether the first column of a table counts its rows under a heading, or beside a clock."""
    named = any(name and i != sheet.leading for i, name in enumerate(sheet.names))
    return sheet.leading == 0 and named and _counts(sheet, 0)


def _ticks(sheet: Sheet, index: int) -> bool:
    """Whether a column of no known name rises steadily from its first row on, as no plant does."""
    rampable = _RAMPED & set(words(sheet.names[index]))
    if _role(sheet, index) or rampable or not rises(sheet, index, steadily=True):
        return False
    steps = np.diff(sheet.columns[index][:5000])
    return bool(np.nansum(steps[:3]) > 1.5 * np.nanmedian(steps))


def rises(sheet: Sheet, index: int, steadily: bool = False) -> bool:
    steps = np.diff(sheet.columns[index][:5000])
    steps = steps[np.isfinite(steps)]
    if steadily:
        usual = np.median(steps) if len(steps) else 0
        return bool(
            usual > 0
            and np.mean(np.abs(steps - usual) < usual / 2) > 0.9
            and np.mean(steps < 0) < 0.01
            and (np.sum(steps < 0) < 4)
        )
    return bool(
        steps.any() and min(np.mean(steps < 0), np.mean(steps > 0)) <= 0.05 * np.mean(steps != 0)
    )


def _counts(sheet: Sheet, index: int) -> bool:
    named_signal = _role(sheet, index) in ("input", "output")
    return not named_signal and bool(np.all(np.diff(sheet.columns[index]) == 1))


def _by_their_steps(sheet: Sheet, one: int, other: int) -> tuple[list[int], list[int]]:
    """Of two signals, one that takes a few levels and one that takes many are input and output."""
    levels = [len(np.unique(sheet.columns[i][:20_000])) for i in (one, other)]
    if 4 * min(levels) > max(levels):
        return [], []
    return ([one], [other]) if levels[0] < levels[1] else ([other], [one])


def _only(indices: list[int]) -> list[int]:
    return indices if len(indices) == 1 else []
