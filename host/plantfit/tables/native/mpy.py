"""Wraps a specialised function as a MicroPython module, in .mpy format 6.3.

The module has one function, `bind`. Given the first arguments, it returns a function of the rest.
"""

from plantfit.tables.native import form, llvm
from plantfit.tables.native.chips import CHIPS, machine_code

_BYTECODE, _VIPER, _HAS_CHILDREN = 0, 2, 4
_LOAD_ARGUMENT, _MAKE_CLOSURE, _MAKE_FUNCTION = 0xB0, 0x20, 0x32
_STORE_NAME, _LOAD_NONE, _RETURN = 0x16, 0x51, 0x63
_NOT_AN_INTEGER = -(1 << 30)  # What stands for any other argument, or a missing one


def module(function: form.Function, chip: str, bound: int) -> bytes:
    """The function takes a bytearray for each memory, of which `bind` takes the first `bound`."""
    code = function_code(function, chip)
    native = _number(len(code) << 3 | _VIPER) + code + _number(0)
    make = [*range(_LOAD_ARGUMENT, _LOAD_ARGUMENT + bound), _MAKE_CLOSURE, 0, bound]
    bind = _function(bound, [*(make if bound else [_MAKE_FUNCTION, 0]), _RETURN], native)
    top = _function(0, [_MAKE_FUNCTION, 0, _STORE_NAME, 0, _LOAD_NONE, _RETURN], bind)
    header = bytes([ord("M"), 6, CHIPS[chip].architecture << 2 | 3, 31])
    one_name, no_constants = _number(1), _number(0)
    return header + one_name + no_constants + _number(len(b"bind") << 1) + b"bind\0" + top


def function_code(function: form.Function, chip: str) -> bytes:
    return machine_code(llvm.text(function, inlined=True) + _entry(function, chip), chip)


def _function(arguments: int, code: list[int], child: bytes) -> bytes:
    """It and its arguments all take the module's one name."""
    stack, names = 2 * arguments + 1, [0] * (1 + arguments)
    content = bytes([(stack - 1) << 3 | arguments, len(names) << 1, *names, *code])
    return _number(len(content) << 3 | _HAS_CHILDREN | _BYTECODE) + content + _number(1) + child


def _number(value: int) -> bytes:
    """Seven bits a byte, highest first, with the top bit set on all but the last."""
    shifts = range(7 * ((value.bit_length() - 1) // 7), 0, -7)
    return bytes([*(value >> shift & 0x7F | 0x80 for shift in shifts), value & 0x7F])


def _entry(function: form.Function, chip: str) -> str:
    """MicroPython's convention: a small integer is 2n + 1, and a bytearray's fourth word points to
    its bytes."""
    word = f"i{CHIPS[chip].pointer_bits}"
    lines = [f"define {word} @entry(ptr %self, {word} %count, {word} %named, ptr %given) "]
    lines += [llvm.ATTRIBUTES + " {"]
    for at, name in enumerate(function.memories):
        lines += [
            f"%{name}.at = getelementptr ptr, ptr %given, i32 {at}",
            f"%{name}.object = load ptr, ptr %{name}.at",
            f"%{name}.field = getelementptr ptr, ptr %{name}.object, i32 3",
            f"%{name} = load ptr, ptr %{name}.field",
        ]
    for at, name in enumerate(function.integers, len(function.memories)):
        lines += [
            f"%{name}.given = icmp ugt {word} %count, {at}",
            f"%{name}.index = select i1 %{name}.given, i32 {at}, i32 0",
            f"%{name}.at = getelementptr ptr, ptr %given, i32 %{name}.index",
            f"%{name}.object = load {word}, ptr %{name}.at",
            f"%{name}.small = trunc {word} %{name}.object to i1",
            f"%{name}.long = sext {word} %{name}.object to i128",
            f"%{name}.half = ashr i128 %{name}.long, 1",
            f"%{name}.value = trunc i128 %{name}.half to i32",
            f"%{name} = select i1 %{name}.small, i32 %{name}.value, i32 {_NOT_AN_INTEGER}",
        ]
    arguments = [f"ptr %{name}" for name in function.memories]
    arguments += [f"i32 %{name}" for name in function.integers]
    lines += [
        f"%result = call i32 @{llvm.NAME}({', '.join(arguments)})",
        "%result.long = sext i32 %result to i128",
        f"%result.word = trunc i128 %result.long to {word}",
        f"%result.twice = shl {word} %result.word, 1",
        f"%result.object = or {word} %result.twice, 1",
        f"ret {word} %result.object\n}}",
    ]
    return "\n".join(lines)
