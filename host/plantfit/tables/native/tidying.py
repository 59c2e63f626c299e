"""Takes out of a specialised function whatever has no effect on its result or its memories."""

from collections.abc import Iterable
from dataclasses import replace

from plantfit.tables.native import form
from plantfit.tables.native.form import Assign, Goto, If, Label, Return, Statement, Value, Word

_Live = frozenset[str | Word]


def tidied(function: form.Function) -> form.Function:
    """For a function without loops."""
    body = _Liveness().sweep(function.body, frozenset())[0]
    body = _without_needless_jumps(body, set())
    wanted = {each.number for each in form.statements(body) if isinstance(each, Goto)}
    return replace(function, body=_with_labels(body, wanted))


def read_before_written(function: form.Function) -> set[Word]:
    """The words with a fixed place whose value at the call matters."""
    live = _Liveness().sweep(function.body, frozenset())[1]
    return {each for each in live if isinstance(each, Word)}


class _Liveness:
    """Goes backward, with the variables and words that may yet be read."""

    def __init__(self) -> None:
        self._at_label: dict[int, _Live] = {}

    def sweep(self, body: list[Statement], live: _Live) -> tuple[list[Statement], _Live]:
        kept: list[Statement] = []
        for statement in reversed(body):
            match statement:
                case Label(number):
                    self._at_label[number] = live
                case Goto(number):
                    live = self._at_label[number]
                case Return(value):
                    live = _read([value])
                case Assign(str(variable), value) if variable not in live or value == variable:
                    continue
                case Assign(target, value):
                    address = target.beyond if isinstance(target, Word) else 0
                    live = live - {target} | _read([value, address])
                case If(test, yes, no):
                    (no, if_no), (yes, if_yes) = self.sweep(no, live), self.sweep(yes, live)
                    if not yes and not no:
                        continue
                    statement, live = If(test, yes, no), if_yes | if_no | _read([test])
            kept.append(statement)
        return kept[::-1], live


def _read(values: Iterable[Value]) -> _Live:
    return frozenset(
        part
        for value in values
        for part in form.parts(value)
        if isinstance(part, str) or (isinstance(part, Word) and part.beyond == 0)
    )


def _without_needless_jumps(body: list[Statement], next_labels: set[int]) -> list[Statement]:
    """`next_labels` are where control arrives anyway from the end of `body`."""
    kept: list[Statement] = []
    for statement in reversed(body):
        match statement:
            case Label(number):
                next_labels = next_labels | {number}
            case Goto(number) if number in next_labels:
                continue
            case If(test, yes, no):
                statement = If(
                    test, *(_without_needless_jumps(way, next_labels) for way in (yes, no))
                )
                if not statement.yes and not statement.no:
                    continue
                next_labels = set()
            case _:
                next_labels = set()
        kept.append(statement)
    return kept[::-1]


def _with_labels(body: list[Statement], wanted: set[int]) -> list[Statement]:
    return [
        If(each.test, _with_labels(each.yes, wanted), _with_labels(each.no, wanted))
        if isinstance(each, If)
        else each
        for each in body
        if not isinstance(each, Label) or each.number in wanted
    ]
