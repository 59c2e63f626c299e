"""Moves a specialised kernel off its table, and onto just the words that it needs to keep."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import TypeGuard

from plantfit.tables.native import form
from plantfit.tables.native.form import Assign, If, Return, Statement, Value, Word
from plantfit.tables.native.tidying import read_before_written, tidied

CONSTANTS = "constants"


@dataclass(frozen=True)
class Packed:
    """The function, and the first values of its own memory and of the memory CONSTANTS."""

    function: form.Function
    words: list[int]
    constants: list[int]


def packed(
    kernel: form.Function, words: Sequence[int], first: Sequence[int], apart: bool = False
) -> Packed:
    """The places in `first` come first, then all that lasts from tick to tick. The rest become
    variables. With `apart`, values that are only played go to CONSTANTS."""
    kernel = tidied(kernel)
    assignments = [s for s in form.statements(kernel.body) if isinstance(s, Assign)]
    written = {each.target.place for each in assignments if _is_in_a_line(each.target)}
    read = {w.place for s in assignments for w in form.parts(s.value) if _is_in_a_line(w)}

    def in_lines(starts: set[int]) -> list[int]:
        """A delay's or a player's values run up to the next instruction."""
        ends = {s: min(w.place for w in kernel.touched if w.place > s) for s in sorted(starts)}
        return [place for start, end in ends.items() for place in range(start, end)]

    persistent = sorted(word.place for word in read_before_written(kernel))
    kept = list(dict.fromkeys([*first, *persistent, *in_lines(written if apart else read)]))
    constant = in_lines(read - written) if apart else []
    homes = {place: (kernel.memories[0], index) for index, place in enumerate(kept)}
    homes |= {place: (CONSTANTS, index) for index, place in enumerate(constant)}
    function = tidied(replace(kernel, body=_moved(kernel.body, homes)))
    return Packed(function, [words[at] for at in kept], [words[at] for at in constant])


def _is_in_a_line(value: Value) -> TypeGuard[Word]:
    return isinstance(value, Word) and value.beyond != 0


def _moved(body: list[Statement], homes: dict[int, tuple[str, int]]) -> list[Statement]:
    def place(word: Word) -> Word | str:
        home = homes.get(word.place)
        return Word(*home, value(word.beyond)) if home else f"word{word.place}"

    def value(old: Value) -> Value:
        if isinstance(old, form.Operation):
            return form.Operation(old.symbol, value(old.left), value(old.right))
        if isinstance(old, form.Choice):
            return form.Choice(*map(value, old))
        return place(old) if isinstance(old, Word) else old

    def statement(old: Statement) -> Statement:
        match old:
            case Assign(target, given):
                return Assign(place(target) if isinstance(target, Word) else target, value(given))
            case If(test, yes, no):
                return If(value(test), _moved(yes, homes), _moved(no, homes))
            case Return(given):
                return Return(value(given))
        return old

    return [statement(each) for each in body]
