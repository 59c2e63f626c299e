import random
import struct
from binascii import crc32
from contextlib import suppress

import pytest

from plantfit.tables.compiler import compile_program
from plantfit.tables.native.source import functions
from plantfit.viper import Firmware, Memory
from plantfit_wire import layout
from support.programs import random_program


def resealed(table):
    return bytes(table[:-4]) + struct.pack("<I", crc32(table[:-4]))


class Words:
    """A pointer that wraps its stores as a board does, and fails outside the table."""

    def __init__(self, memory, address, steps):
        self.memory, self.address, self.steps = memory, address, steps

    def offset(self, index):
        self.steps[0] -= 1
        assert self.steps[0] > 0, "the kernel does not end"
        at = self.address + 4 * index
        assert 0 <= at <= len(self.memory) - 4 and at % 4 == 0, "outside the table"
        return at

    def __getitem__(self, index):
        return struct.unpack_from("<i", self.memory, self.offset(index))[0]

    def __setitem__(self, index, value):
        struct.pack_into("<I", self.memory, self.offset(index), value & 0xFFFFFFFF)


def run_watched(table, ticks):
    memory, steps = Memory(table), [ticks * len(table) * 4]
    names = {
        "ptr32": lambda at: Words(memory, at if isinstance(at, int) else 0, steps),
        "uint": lambda words: words.address,
    }
    kernel = Firmware(names=names).load("plantfit_board.kernel")
    for _ in range(ticks):
        kernel.run(memory)


def test_a_fuzzed_table_is_refused_or_runs_inside_its_memory_and_ends():
    draw, accepted = random.Random(1), 0
    tables = [compile_program(random_program(seed)).content for seed in range(4)]
    for _ in range(1500):
        table = bytearray(draw.choice(tables))
        words = struct.unpack_from("<I", table, 4 * layout.DESCRIPTION)[0] // 4
        for _ in range(draw.randint(1, 3)):
            at = 4 * draw.randrange(1, words if draw.random() < 0.3 else min(words, 200))
            old = struct.unpack_from("<I", table, at)[0]
            new = draw.choice(
                [0, old + 4, old - 4, old + 1, draw.randrange(64), draw.getrandbits(32)]
            )
            struct.pack_into("<I", table, at, new & 0xFFFFFFFF)
        try:
            layout.describe(resealed(table))
        except ValueError:
            continue
        accepted += 1
        run_watched(resealed(table), 3)
    assert 100 < accepted < 1400


def test_cut_tables_and_damaged_descriptions_raise_only_value_errors():
    draw, table = random.Random(2), compile_program(random_program(0)).content
    for size in range(0, len(table), 7):
        with pytest.raises(ValueError, match=r"table|checksum"):
            layout.describe(table[:size])
    for _ in range(300):
        damaged = bytearray(table)
        damaged[-draw.randrange(5, 400)] = draw.randrange(256)
        with suppress(ValueError):
            assert "body" in layout.describe(resealed(damaged))


def test_a_later_version_is_named():
    table = bytearray(compile_program(random_program(0)).content)
    table[4] = 2
    with pytest.raises(ValueError, match="version is 2"):
        layout.describe(resealed(table))


@pytest.mark.parametrize("module", ["kernel", "tick", "counts"])
def test_the_firmwares_folded_constants_are_the_layouts(module):
    import plantfit

    with plantfit.emulate("rc") as port:
        own = vars(port.emulator.firmware().load(f"plantfit_board.{module}"))
    shared = {
        name: value
        for name, value in own.items()
        if name[1:].isupper() and hasattr(layout, name[1:])
    }
    assert shared and shared == {name: getattr(layout, name[1:]) for name in shared}


def test_the_main_loop_and_the_tick_agree_on_their_shared_words():
    tick = functions("plantfit_board", "tick.py")["tick"].constants
    shared = functions("plantfit_board", "shared.py")["store"].constants
    del shared["_POSITION_ZERO"]
    assert shared and shared == {name: tick["_" + name] for name in shared}
