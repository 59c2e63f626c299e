"""The kernel as machine code for this computer."""

import ctypes
from collections.abc import Callable, Sequence
from functools import cache, lru_cache
from typing import Any

import llvmlite.binding as binding
import numpy as np
from numpy.typing import NDArray

from plantfit.tables.native import form, llvm
from plantfit.tables.native.memories import Memory, table_memory
from plantfit.tables.native.source import functions, kernel
from plantfit.tables.native.specialiser import Pointer, specialise

Words = NDArray[np.int32]

# Specialising a table of any size takes about as long as this many of its ticks without.
WORTH_SPECIALISING = 500_000
_SMALL_BYTES = 2500  # Such a table takes too little to notice, and its code serves later runs.
_SOONER = 25


def _loaded(function: form.Function) -> Any:
    machine = llvm.target_machine(binding.get_process_triple(), jit=True)
    engine = binding.create_mcjit_compiler(llvm.optimised(llvm.text(function), machine), machine)
    engine.finalize_object()
    types = [ctypes.c_void_p] * len(function.memories) + [ctypes.c_int32] * len(function.integers)
    call: Any = ctypes.PYFUNCTYPE(ctypes.c_int32, *types)(engine.get_function_address(llvm.NAME))
    call.engine = engine  # It owns the code.
    return call


@cache
def _general_kernel() -> Any:
    return _loaded(specialise(kernel(), {"table": Memory()}, [Pointer("table")]))


def kernel_address() -> int:
    return ctypes.cast(_general_kernel(), ctypes.c_void_p).value or 0


def address(table: bytearray) -> int:
    return ctypes.addressof(ctypes.c_char.from_buffer(table))


def run(table: bytearray) -> int:
    """The firmware's `kernel.run`, for a table that has passed `layout.describe`."""
    fault: int = _general_kernel()(address(table))
    return fault


def stepper(table: bytearray) -> Callable[[], int]:
    """`run`, bound to a table whose size will not change."""
    call, first = _general_kernel(), ctypes.byref(ctypes.c_char.from_buffer(table))
    return lambda: call(first)


@lru_cache(maxsize=8)
def _player(content: bytes | None, signals: int, places: tuple[int, ...]) -> Any:
    """With no `content`, one that serves any table and any places."""
    table = Memory() if content is None else table_memory(content, signals)
    memories = {"table": table, "places": Memory(places), "given": Memory(), "taken": Memory()}
    source = functions(__package__, "batch.py")["play"]
    arguments: list[Pointer | str] = [*map(Pointer, memories), "ticks"]
    return _loaded(specialise(source, memories, arguments, {"run": kernel()}))


def player(
    content: bytes, signals: int, writes: Sequence[int], reads: Sequence[int], ticks: int
) -> Callable[[bytearray, Words], tuple[Words, int]]:
    """For running copies of a table for so many ticks in all, with a row of words for each tick.

    The function gives a row of the words at `reads` for each tick completed, and the fault.
    """
    places = (len(writes), len(reads), *writes, *reads)
    worth = WORTH_SPECIALISING // (_SOONER if len(content) <= _SMALL_BYTES else 1)
    call = _player(content, signals, places) if ticks >= worth else _player(None, 0, ())
    packed = np.array(places, np.int32)

    def play(table: bytearray, given: Words) -> tuple[Words, int]:
        given = np.ascontiguousarray(given, np.int32).reshape(-1, len(writes))
        taken = np.empty((len(given), len(reads)), np.int32)
        buffers = (each.ctypes.data for each in (packed, given, taken))
        done = call(address(table), *buffers, len(given))
        return taken[:done], int(taken[done, 0]) if done < len(given) else 0

    return play
