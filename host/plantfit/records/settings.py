"""The named numbers that a file holds beside its samples, and the period among them."""

import re

import numpy as np

from plantfit.records.sheet import Sheet
from plantfit.units import time_unit_named, words

_PERIOD = re.compile(
    r"ts|dt|period|(x ?)?incr(ement)?|delta ?[xt]|time ?(step|increment|interval)"
    r"|(sampl(e|ing)|log(ging)?|scan) ?(period|interval|time)"
)
_RATE = re.compile(r"fs|(sampl(e|ing)|log(ging)?|scan) ?(rate|freq(uency)?)")
_RATE_UNIT = re.compile(r"(?<![a-z])([kmg]?)(?:hz|sa?/s|sps)\b", re.IGNORECASE)
_NUMBER = r"[-+]?(?:\d+(?:\.\d*|,\d+)?|\.\d+)(?:[eE][-+]?\d+)?"
_VALUE = re.compile(rf"({_NUMBER})\s*([^\W\d][\w/]*)?")
_SETTING = re.compile(
    rf"([^\W\d][\w ()\[\]/]{{0,60}}?)(?:\s*[:=\t]\s*|\s+)({_NUMBER})"
    r"(?:\s*([^\W\d][\w/]*)(?![\w/]|\s*[:=]))?"
)


def settings_of(sheet: Sheet) -> dict[str, float]:
    """Each name, followed by any unit that its value had.

    A value is a variable, stands in the header beside or under its name, or fills its own column.
    """
    found = {}
    for above, row in zip([[], *sheet.preamble], sheet.preamble, strict=False):
        for name, cell in zip(above, row, strict=False):
            if value := _VALUE.fullmatch(cell):
                found[f"{name} {value[2] or ''}"] = value[1]
        for name, number, unit in _SETTING.findall(
            sheet.separator.replace(",", "\t").replace(";", "\t").join(row)[:2000]
        ):
            found[f"{name} {unit}"] = number
    lone = {name: float(number.replace(",", ".")) for name, number in found.items()} | sheet.scalars
    for name, column in zip(sheet.names, sheet.columns, strict=True):
        if name and len(column) and (np.isnan(column[1:]).all() or (column == column[0]).all()):
            lone[name] = float(column[0])
    return lone


def stated_period(sheet: Sheet) -> float | None:
    """In seconds, from a setting such as Ts, Increment, Delta_X, "Sample interval" or fs."""
    for name, value in settings_of(sheet).items():
        last = name.rpartition(".")[2]  # Of a field in a struct
        rate, own = _RATE_UNIT.search(last), words(_RATE_UNIT.sub("", last))
        unit = time_unit_named(own[-1]) if own else None
        key = " ".join(own[:-1] if unit else own).removesuffix(" in")
        if not 0 < value < np.inf:
            continue
        # Loggers also say "sample rate: 10 ms".
        if _PERIOD.fullmatch(key) or (_RATE.fullmatch(key) and unit):
            return value * (unit or 1.0)
        if _RATE.fullmatch(key):
            return (
                1 / value / {"": 1, "k": 1e3, "m": 1e6, "g": 1e9}[rate[1].lower() if rate else ""]
            )
    return None
