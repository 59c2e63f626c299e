"""Wraps a specialised function as a MicroPython module, in .mpy format 6.3.

The module has one function, `bind`. Given the first arguments, it returns a function of the rest.
"""

from plantfit.tables.native import entry, form, llvm
from plantfit.tables.native.chips import CHIPS, machine_code

_BYTECODE, _VIPER, _HAS_CHILDREN = 0, 2, 4
_LOAD_ARGUMENT, _MAKE_CLOSURE, _MAKE_FUNCTION = 0xB0, 0x20, 0x32
_STORE_NAME, _LOAD_NONE, _RETURN = 0x16, 0x51, 0x63
_RUNTIME = 0  # The kind of constant that stands for MicroPython's table of helpers


def module(function: form.Function, chip: str) -> bytes:
    """For a kernel or a step, whose arguments `entry` describes."""
    code, bound = function_code(function, chip), entry.BOUND if function.integers else 0
    native = _number(len(code) << 3 | _VIPER) + code + _number(0)
    make = [*range(_LOAD_ARGUMENT, _LOAD_ARGUMENT + bound), _MAKE_CLOSURE, 0, bound]
    bind = _function(bound, [*(make if bound else [_MAKE_FUNCTION, 0]), _RETURN], native)
    top = _function(0, [_MAKE_FUNCTION, 0, _STORE_NAME, 0, _LOAD_NONE, _RETURN], bind)
    header = bytes([ord("M"), 6, CHIPS[chip].architecture << 2 | 3, 31])
    names, constants = _number(len(b"bind") << 1) + b"bind\0", bytes([_RUNTIME])
    return header + _number(1) + _number(1) + names + constants + top


def function_code(function: form.Function, chip: str) -> bytes:
    wrapper = entry.step if function.integers else entry.kernel
    text = llvm.text(function, inlined=True) + wrapper(CHIPS[chip].pointer_bits)
    return machine_code(text, chip)


def _function(arguments: int, code: list[int], child: bytes) -> bytes:
    """It and its arguments all take the module's one name."""
    stack, names = 2 * arguments + 1, [0] * (1 + arguments)
    content = bytes([(stack - 1) << 3 | arguments, len(names) << 1, *names, *code])
    return _number(len(content) << 3 | _HAS_CHILDREN | _BYTECODE) + content + _number(1) + child


def _number(value: int) -> bytes:
    """Seven bits a byte, highest first, with the top bit set on all but the last."""
    shifts = range(7 * ((value.bit_length() - 1) // 7), 0, -7)
    return bytes([*(value >> shift & 0x7F | 0x80 for shift in shifts), value & 0x7F])
