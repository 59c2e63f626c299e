"""Deciding which column is the time, the input and the output."""

import re
from typing import TypeAlias

import numpy as np

from plantfit.errors import DataError
from plantfit.records.sheet import Sheet

Column: TypeAlias = str | int
NO_OUTPUT = "(no output)"

_WORDS = {
    "time": "t time times timestamp stamp millis micros ms us sec secs seconds elapsed clock "
    "datetime zeit tiempo temps tempo",
    "input": "u in input pwm duty heater drive command cmd force torque throttle valve mv op",
    "output": "y out output rpm speed velocity position pos angle encoder temperature temp level "
    "measured measurement response displacement pv",
    "other": "setpoint set sp target reference ref error index sample n k i fs ts dt",
}


def words(name: str) -> list[str]:
    """ "MotorPWM_2 (%)" is motor, pwm."""
    spaced = re.sub(r"(?<=[a-z])(?=[A-Z])", " ", name)
    return re.findall(r"[^\W\d_]+", spaced.casefold())


def named(sheet: Sheet, column: Column) -> int:
    """The column with this name, in any case and with or without its unit, or this number."""
    wanted, each = str(column).strip(), range(len(sheet.names))
    for spelling in (str, lambda text: "".join(text.casefold().split())):
        for names in (sheet.names, [sheet.channel(i).name for i in each]):
            found = [i for i in each if spelling(names[i]) == spelling(wanted)]
            if len(found) == 1:
                return found[0]
            if found:
                raise DataError(
                    f"Several columns are called {wanted!r}: give a number. {sheet.listing()}"
                )
    if wanted.isdecimal() and int(wanted) - 1 in each:
        return int(wanted) - 1
    raise DataError(
        f"There is no column {wanted!r}; give a name, or a number from 1. {sheet.listing()}"
    )


def chosen(
    sheet: Sheet, input: Column | None, output: Column | None, time: Column | None, timed: bool
) -> tuple[int, int, int | None]:
    """(input, output, time). `timed` says that the period is known without a column."""
    u, y, t = (None if column is None else named(sheet, column) for column in (input, output, time))
    given = [index for index in (u, y, t) if index is not None]
    if len(set(given)) < len(given):
        raise DataError(
            f"The time, the input and the output must be different columns. {sheet.listing()}"
        )
    free = [i for i, c in enumerate(sheet.columns) if i not in given and np.isfinite(c).sum() > 1]
    if t is None:
        t = _time_among(sheet, free, timed)
    free = [i for i in free if i != t and i not in sheet.clocks and _role(sheet, i) != "time"]
    if u is None:
        u = _only([i for i in free if _role(sheet, i) == "input"])
    if y is None:
        y = _only([i for i in free if _role(sheet, i) == "output"])
    free = [
        i for i in free if i not in (u, y) and _role(sheet, i) != "other" and not _counts(sheet, i)
    ]
    if u is None and y is None and len(free) == 2 and not any(_role(sheet, i) for i in free):
        u, y = _by_their_steps(sheet, *free)
    elif u is None and y is not None:
        u = _only([i for i in free if _role(sheet, i) != "output"]) if len(free) == 1 else None
    elif y is None and u is not None:
        y = _only([i for i in free if _role(sheet, i) != "input"]) if len(free) == 1 else None
    if u is None or y is None:
        missing = [role for role, index in (("input", u), ("output", y)) if index is None]
        raise DataError(
            f"Cannot tell which column is the {' and which the '.join(missing)}. Give "
            f"{' and '.join(f'--{role}' for role in missing)}, as a name or a number. "
            f"{sheet.listing()}"
        )
    for index in (u, y, t):
        _check(sheet, index, u)
    return u, y, t


def _check(sheet: Sheet, index: int | None, u: int) -> None:
    if index is None or sheet.names[index] == NO_OUTPUT:
        return
    name = sheet.channel(index).name
    if index in sheet.doubts:
        raise DataError(
            f"In {name}, {sheet.doubts[index]}. Save it as plain numbers, with decimal points."
        )
    if (
        len(sheet.columns[index]) != len(sheet.columns[u])
        or np.isfinite(sheet.columns[index]).sum() < 2
    ):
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


def _time_among(sheet: Sheet, free: list[int], timed: bool) -> int | None:
    by_name = [i for i in free if _role(sheet, i) == "time"]
    clocks = [i for i in free if i in sheet.clocks]
    if by_name or clocks:
        # A board's own counter is steadier than the clock of the computer that received it.
        return next(iter([i for i in by_name if i not in clocks] or clocks))
    rising = [i for i in free if not sheet.names[i] and rises(sheet, i, steadily=True)]
    return (
        _only(rising)
        if len(sheet.columns) > 2 and not (timed and rising and _counts(sheet, rising[0]))
        else None
    )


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
    return bool(np.all(np.diff(sheet.columns[index]) == 1))


def _by_their_steps(sheet: Sheet, one: int, other: int) -> tuple[int | None, int | None]:
    """Of two signals, one that takes a few levels and one that takes many are input and output."""
    levels = [len(np.unique(sheet.columns[i][:20_000])) for i in (one, other)]
    if 4 * min(levels) > max(levels):
        return None, None
    return (one, other) if levels[0] < levels[1] else (other, one)


def _only(indices: list[int]) -> int | None:
    return indices[0] if len(indices) == 1 else None
