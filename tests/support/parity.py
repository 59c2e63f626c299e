"""Random tables, and what the kernel makes of them under CPython."""

from plantfit.tables.compiler import compile_program
from plantfit.viper import Firmware, Memory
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


def parity_jobs(count):
    """For each table: its bytes, the ports to stir, and the checksum expected."""
    scope = {}
    exec(DRIVER, scope)
    for seed in range(count):
        table = compile_program(random_program(seed), precise=seed % 3 == 0)
        ports = [[slot.place, slot.span] for slot in map(table.ports.get, ("measured", "setpoint"))]
        run = Firmware().load("plantfit_board.kernel").run
        yield table.content, ports, scope["checksums"](run, Memory(table.content), ports)
