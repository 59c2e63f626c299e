"""Reading lines that name their own values: "pwm:120 rpm:933", or events among plain samples."""

import re
from collections import Counter, defaultdict
from contextlib import suppress
from datetime import date
from typing import TextIO

import numpy as np

from plantfit.records.layout import CLOCK
from plantfit.records.sheet import Sheet, check_size, sheet_of_series
from plantfit.records.timing import across_midnight

STAMP = re.compile(r"^\[?(\d\d:\d\d:\d\d\.\d+)\]? ?(?:->|>|\]) ?")

# A labelled line needs no arrow after its time, and a program's log gives the date too.
_LOGGED = re.compile(r"\[?(?:(\d{4}-\d\d-\d\d)[ T])?(\d\d:\d\d:\d\d(?:[.,]\d+)?)Z?\]?")
_LONGEST_LINE = 4000
_NUMBER = r"[-+]?(?:\d+\.?\d*(?:e[-+]?\d+)?|nan\b|inf\b)"
_LABEL = r"(?:[^\W\d]|@)[\w ()\[\]%/@]{0,60}?"
_LABELLED = re.compile(rf"({_LABEL})[\"']?\s*[:=]\s*({_NUMBER})", re.IGNORECASE)
# A word and a colon with no number head the values after them.
_FIELD = re.compile(rf"{_LABELLED.pattern}|([^\W\d][\w ]{{0,60}}):", re.IGNORECASE)
_LEADING = re.compile(
    r"\[?\s*([^\W\d]+ )?(\d+(?:\.\d+)?)(?:\]|:(?!\s*[-+\d])|[,;]?\s(?=\s*[^\W\d]))"
)
_EVENT = re.compile(
    rf"^[ \t]*(?:([^\W\d][\w.]*)[:=,;\t ]+)?({_NUMBER})[,;\t ]+({_NUMBER})[ \t]*$", re.I | re.M
)
_NAMED_EVENT = re.compile(_EVENT.pattern.replace(r"]+)?(", "]+)(", 1), re.I | re.M)

type _Key = tuple[str, str, int]  # The section, the label, and how often the two came before
_RECEIVED: _Key = "", "received", -1


def is_labelled(line: str) -> bool:
    return bool(_LABELLED.search(CLOCK.sub("", line[:_LONGEST_LINE])))


def stamp_seconds(stamp: re.Match[str] | None) -> float:
    if not stamp:
        return np.nan
    *day, clock = stamp.groups()
    hours, minutes, seconds = map(float, clock.replace(",", ".").split(":"))
    with suppress(ValueError):
        hours += 24 * (date.fromisoformat(day[0]) - date(1970, 1, 1)).days if any(day) else 0
    return 3600 * hours + 60 * minutes + seconds


def read_labelled(file: TextIO) -> Sheet:
    """A line of several values is a sample. Lone values gather until a label comes again."""
    samples: list[dict[_Key, float]] = []
    rows = []
    for row, line in enumerate(file, 1):
        stamp = _LOGGED.match(line)
        values = _fields(line[stamp.end() if stamp else 0 :][:_LONGEST_LINE])
        if values and (not samples or len(values) > 1 or values.keys() & samples[-1].keys()):
            samples.append({_RECEIVED: stamp_seconds(stamp)} if stamp else {})
            rows.append(row)
            check_size(len(rows))
        if values:
            samples[-1] |= values
    lines = {tuple(sample) for sample in samples}
    # A section tells apart labels that one line repeats. Otherwise it is a word such as "INFO:".
    repeated = {
        label
        for keys in lines
        for label, times in Counter(key[1] for key in keys).items()
        if times > 1
    }
    names = {key: _name(key, repeated) for keys in lines for key in keys}
    return _sheet([{names[key]: v for key, v in sample.items()} for sample in samples], rows, names)


def _sheet(samples: list[dict[str, float]], rows: list[int], names: dict[_Key, str]) -> Sheet:
    """The labels of a typical line are the columns; other lines are the logger's messages."""
    times = {name for key, name in names.items() if key[2] < 0}
    typical = max(samples[len(samples) // 2 :][:20], key=len)
    order = list(typical)
    if len(set(order) - times) < 2:  # Then the other signals come as events.
        counts = Counter(name for sample in samples for name in sample)
        order += [
            name for name, count in counts.most_common(100) if count > 1 and name not in order
        ]
    # Columns keep the numbers of their labels, so times that have none go last.
    order.sort(key=lambda name: (name in times, name == _RECEIVED[1]))
    signals = set(order) - times
    kept = [i for i, sample in enumerate(samples) if sample.keys() & signals]
    columns = [np.array([samples[i].get(name, np.nan) for i in kept]) for name in order]
    clocks = frozenset(i for i, name in enumerate(order) if name == names.get(_RECEIVED))
    for i in clocks:
        columns[i] = across_midnight(columns[i])
    leading = next((i for i, name in enumerate(order) if name in times and i not in clocks), 0)
    return Sheet(order, columns, np.array(rows)[kept], clocks, leading=leading)


def _fields(line: str) -> dict[_Key, float]:
    values: dict[_Key, float] = {}
    leading, section = _LEADING.match(line), ""
    for label, number, heading in _FIELD.findall(line, leading.end() if leading else 0):
        if heading:
            section = heading.strip()
            continue
        key = section, label, 0
        while key in values:
            key = section, label, key[2] + 1
        values[key] = float(number)
    if leading and values:
        values["", (leading[1] or "line start").strip(), -1] = float(leading[2])
    return values


def _name(key: _Key, repeated: set[str]) -> str:
    section, label, before = key
    if label not in repeated or before < 0:
        return label
    return f"{section}.{label}".lstrip(".") + f" {before + 1}" * (before > 0 or not section)


def read_events(file: TextIO, head: list[str]) -> Sheet | None:
    """Lines of a time and a reading, among which others give a name, a time and a value."""
    lines = [line for line in head if line.strip()]
    if sum(bool(_EVENT.match(line[:_LONGEST_LINE])) for line in lines) < 0.9 * len(lines) - 2:
        return None
    blocks = iter(lambda: "".join(file.readlines(1 << 22)), "")
    if not any(_NAMED_EVENT.search(block) for block in blocks):
        return None
    file.seek(0)
    series: defaultdict[str, list[tuple[float, float]]] = defaultdict(list)
    for row, line in enumerate(file):
        check_size(row)
        if event := _EVENT.match(line[:_LONGEST_LINE].rstrip()):
            series[event[1] or ""].append((float(event[2]), float(event[3])))
    plain = np.array(series.get("", [(0, 0)]))[:, 0]
    if len(plain) < 3 or np.mean(np.diff(plain) > 0) < 0.99:
        return None
    arrays = {name or "reading": np.array(pairs) for name, pairs in series.items()}
    return sheet_of_series([(name, pairs[:, 0], pairs[:, 1]) for name, pairs in arrays.items()])
