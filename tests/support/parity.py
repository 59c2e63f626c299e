"""Random tables, and what the kernel makes of them under CPython."""

from plantfit.tables.compiler import compile_program
from plantfit.tables.table import Table
from plantfit.viper import Firmware, Memory
from plantfit_wire import faults, layout
from support.programs import random_program

# Runs on both interpreters: the checksum of the whole table after every tick.
DRIVER = """
import struct
from binascii import crc32

def checksums(run, table, ports):
    state, total = 1, 0
    for _ in range(200):
        for place, span in ports:
            state = state * 48271 % 2147483647
            struct.pack_into("<I", table, 4 * place, (0, span, state % span)[min(state % 7, 2)])
        total = crc32(table, total + run(table))
    return total
"""


def random_table(seed):
    """With every instruction, and a fault whenever the reading is at the top of its range."""
    program = random_program(seed)
    measured = program.ports["measured"]
    most = measured.low + 0.99 * (measured.high - measured.low)
    program.let("guarded", measured, (2 * measured.low - measured.high, most), faults.LIMIT)
    table = compile_program(program, precise=seed % 3 == 0)
    words, (_, body, _), description = table.parts()
    once = (layout.PLAY, table.ports["b"].place, 0, 0, 0, 0, 0, 0, 2, 12345, 678, layout.ENTER)
    return Table.assemble(words, (once, body, ()), description)


def stirred(table):
    return [[slot.place, slot.span] for slot in map(table.ports.get, ("measured", "setpoint"))]


def checksums(run, content, ports):
    scope = {}
    exec(DRIVER, scope)
    return scope["checksums"](run, Memory(content), ports)


def viper_kernel():
    return Firmware().load("plantfit_board.kernel").run


def parity_jobs(count):
    """For each table: its bytes, the ports to stir, and the checksum expected."""
    for table in map(random_table, range(count)):
        yield (
            table.content,
            stirred(table),
            checksums(viper_kernel(), table.content, stirred(table)),
        )
