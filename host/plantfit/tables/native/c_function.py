"""A packed kernel as C statements, over an array `w` of its words."""

from collections.abc import Iterator
from itertools import groupby

from plantfit.tables.native import form
from plantfit.tables.native.form import Assign, Goto, If, Label, Return, Statement, Value, Word
from plantfit.tables.native.packing import CONSTANTS, Packed

_INDENT = "    "
# As a function, the commonest expression takes an 8-bit chip a quarter less flash.
TIMES = """#ifdef __AVR__
__attribute__((noinline, unused))
static
#else
static inline
#endif
int32_t times(int32_t word, int32_t factor)
{
    return (word >> 15) * factor + (((word & 32767) * factor) >> 15);
}
"""


def initialisation(kernel: Packed) -> Iterator[str]:
    start = 0
    for value, same in groupby(kernel.words):
        end = start + len(list(same))
        if end - start > 2:
            # Were it not volatile, gcc would make this a call of the library's memset.
            yield f"for (int32_t i = {start}; i < {end}; i++) ((volatile int32_t *)w)[i] = {value};"
        else:
            yield from (f"w[{index}] = {value};" for index in range(start, end))
        start = end


def body(kernel: Packed) -> Iterator[str]:
    if kernel.constants:
        yield f"static const int32_t {CONSTANTS}[] = {{{', '.join(map(str, kernel.constants))}}};"
    statements = form.statements(kernel.function.body)
    targets = dict.fromkeys(each.target for each in statements if isinstance(each, Assign))
    yield from (f"int32_t {name} = 0;" for name in targets if isinstance(name, str))
    yield from _lines(kernel.function.body)


def _lines(statements: list[Statement]) -> Iterator[str]:
    for statement in statements:
        match statement:
            case Assign(target, value):
                yield f"{_text(target)} = {_text(value)};"
            case If(test, yes, no):
                if not yes:
                    test, yes, no = form.Operation("==", test, 0), no, []
                yield f"if ({_text(test)}) {{"
                yield from (_INDENT + line for line in _lines(yes))
                if no:
                    yield "} else {"
                    yield from (_INDENT + line for line in _lines(no))
                yield "}"
            case Label(number):
                yield f"at{number}:;"
            case Goto(number):
                yield f"goto at{number};"
            case Return(value):
                yield f"return {_text(value)};"


def _text(value: Value) -> str:
    """Every operation has a variable in it, so it has 32 bits even where `int` has 16."""
    if factors := form.half_products(value):
        return "times({}, {})".format(*map(_text, factors))
    match value:
        case Word(_, place, 0):
            return f"w[{place}]"
        case Word(memory, place, form.Operation("<<", index, 2)):
            return f"{memory if memory == CONSTANTS else 'w'}[{place} + {_operand(index)}]"
        case form.Operation("outside", left, top):
            return f"(uint32_t){_operand(left)} > UINT32_C({top})"
        case form.Operation("==", left, 0):
            return f"!{_operand(left)}"
        case form.Operation(symbol, left, right):
            return f"{_operand(left)} {symbol} {_operand(right)}"
        case form.Choice():
            return "{} ? {} : {}".format(*map(_operand, value))
    assert isinstance(value, int | str)
    return str(value)


def _operand(value: Value) -> str:
    compound = isinstance(value, form.Operation | form.Choice) and not form.half_products(value)
    return f"({_text(value)})" if compound else _text(value)
