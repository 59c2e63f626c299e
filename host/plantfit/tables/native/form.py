"""The specialised form: statements over 32-bit integers, for any back end to print.

Arithmetic is two's complement, `>>` keeps the sign, and a test is true unless it is zero.
"""

import operator
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from typing import NamedTuple

BUS = "bus"  # The memory that holds the chip's registers, which must be read and written in order


class Word(NamedTuple):
    """The word at `place` in a memory, and `beyond` bytes further."""

    memory: str
    place: int
    beyond: Value = 0


class Operation(NamedTuple):
    """`symbol` is one of Python's, or "outside": left < 0 or left > right, for right >= 0."""

    symbol: str
    left: Value
    right: Value


class Choice(NamedTuple):
    test: Value
    yes: Value
    no: Value


class Call(NamedTuple):
    """The result of another function, of one memory."""

    function: str
    memory: str


type Value = int | str | Word | Operation | Choice | Call  # A string names a variable.


@dataclass
class Assign:
    target: str | Word
    value: Value


@dataclass
class If:
    test: Value
    yes: list[Statement] = field(default_factory=list)
    no: list[Statement] = field(default_factory=list)


@dataclass
class Label:
    number: int


@dataclass
class Goto:
    number: int


@dataclass
class Return:
    value: Value


type Statement = Assign | If | Label | Goto | Return


@dataclass
class Function:
    """It takes the address of each of `memories`, and then `integers`, and returns an integer.

    `touched` holds every word that was named by a fixed place, whether or not it is still read.
    """

    memories: tuple[str, ...]
    integers: tuple[str, ...]
    body: list[Statement]
    touched: set[Word]


_FOLDS: dict[str, Callable[[int, int], int]] = {
    "+": operator.add,
    "-": operator.sub,
    "*": operator.mul,
    "<<": operator.lshift,
    ">>": operator.rshift,
    "&": operator.and_,
    "|": operator.or_,
    "^": operator.xor,
    "<": operator.lt,
    ">": operator.gt,
    "==": operator.eq,
    "outside": lambda value, top: not 0 <= value <= top,
}


def wrapped(value: int) -> int:
    return (value + (1 << 31)) % (1 << 32) - (1 << 31)


def operation(symbol: str, left: Value, right: Value) -> Value:
    """The operation, or something simpler that always has the same value."""
    if isinstance(left, int) and isinstance(right, int):
        return wrapped(_FOLDS[symbol](left, right))
    if right == 0 and symbol in ("+", "-", "<<", ">>", "|", "^"):
        return left
    if left == 0 and symbol in ("+", "|", "^"):
        return right
    if symbol in ("*", "&") and 0 in (left, right):
        return 0
    result = Operation(symbol, left, right)
    match half_products(result):
        case whole, 32768:
            return whole
        case whole, -32768:
            return Operation("-", 0, whole)
    return result


def half_products(value: Value) -> tuple[Value, Value] | None:
    """The two factors, if this is the kernel's way of forming their product over 2^15."""
    match value:
        case Operation(
            "+",
            Operation("*", Operation(">>", whole, 15), factor),
            Operation(">>", Operation("*", Operation("&", again, 0x7FFF), same), 15),
        ) if (whole, factor) == (again, same):
            return whole, factor
    return None


def as_test(value: Value) -> Value:
    """Viper compares by subtracting and shifting. Other compilers do better with a comparison."""
    match value:
        case Operation(">>", Operation("|", Operation("-", int(top), one), other), 31) if (
            one == other and top >= 0
        ):
            return Operation("outside", one, top)
        case Operation(">>", signed, 31):
            return Operation("<", signed, 0)
    return value


def parts(value: Value) -> Iterator[Value]:
    """The value and all that it is made of."""
    yield value
    if isinstance(value, Word):
        yield from parts(value.beyond)
    elif isinstance(value, Operation):
        yield from parts(value.left)
        yield from parts(value.right)
    elif isinstance(value, Choice):
        for part in value:
            yield from parts(part)


def statements(body: list[Statement]) -> Iterator[Statement]:
    """Every statement, nested ones included."""
    for statement in body:
        yield statement
        if isinstance(statement, If):
            yield from statements(statement.yes)
            yield from statements(statement.no)
