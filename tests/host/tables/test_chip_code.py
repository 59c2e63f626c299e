"""Each chip's machine code, run on unicorn, against the kernel's own Python."""

import struct
from binascii import crc32

import numpy as np
import pytest
import unicorn
from hypothesis import given
from hypothesis import strategies as st
from unicorn import arm_const, riscv_const

import plantfit
from plantfit.blocks.affine import Signal
from plantfit.tables.native import carrying, chips, floats, mpy
from plantfit.tables.native.source import functions
from plantfit.tables.scaling import Slot
from plantfit_wire import conversion, layout
from support.parity import checksums, random_table, stirred, viper_kernel
from support.rigs import rc_controller

CODE, TABLE, OBJECT, STACK, BACK = 0x10004, 0x30000, 0x50000, 0x60000, 0x70000
THUMB_CORES = {
    "rp2040": arm_const.UC_CPU_ARM_CORTEX_M0,
    "rp2350": arm_const.UC_CPU_ARM_CORTEX_M33,
    "cortex-m4": arm_const.UC_CPU_ARM_CORTEX_M4,
    "cortex-m7": arm_const.UC_CPU_ARM_CORTEX_M7,
}


def on_unicorn(code, chip):
    """Calls the code as MicroPython would call `run(table)`."""
    thumb = chip in THUMB_CORES
    if thumb:
        core = unicorn.Uc(unicorn.UC_ARCH_ARM, unicorn.UC_MODE_THUMB)
        core.ctl_set_cpu_model(THUMB_CORES[chip])
        names = [f"UC_ARM_REG_{name}" for name in ("R0", "R1", "R3", "SP", "LR")]
    else:
        core = unicorn.Uc(unicorn.UC_ARCH_RISCV, unicorn.UC_MODE_RISCV32)
        names = [f"UC_RISCV_REG_{name}" for name in ("A0", "A1", "A3", "SP", "RA")]
    registers = [getattr(arm_const if thumb else riscv_const, name) for name in names]
    core.mem_map(0x10000, 0x70000)
    core.mem_write(CODE, code)
    core.mem_write(OBJECT, struct.pack("<5I", 0, 0, 0, TABLE, OBJECT))

    def run(table):
        core.mem_write(TABLE, bytes(table))
        for register, value in zip(
            registers, (0, 1, OBJECT + 16, STACK, BACK + thumb), strict=True
        ):
            core.reg_write(register, value)
        core.emu_start(CODE + thumb, BACK)
        table[:] = core.mem_read(TABLE, len(table))
        return core.reg_read(registers[0]) >> 1

    return run


@pytest.mark.parametrize("chip", [*THUMB_CORES, "rv32"])
@pytest.mark.parametrize("seed", [1, 2, 3])
def test_a_random_table_gives_the_same_bits(chip, seed):
    table = random_table(seed + 3 * list(chips.CHIPS).index(chip))
    run = on_unicorn(mpy.function_code(carrying.kernel_form(table), chip), chip)
    expected = checksums(viper_kernel(), table.content, stirred(table))
    assert checksums(run, table.content, stirred(table)) == expected


@given(st.floats(width=32), st.sampled_from([(-3.0, 3.0), (0.0, 1e-4), (-40.0, 5e4)]))
def test_floats_become_words_and_words_floats_by_their_bits(value, ends):
    slot = Slot.of(Signal("x", *ends), 5)
    port = conversion.Port(*slot)
    words = conversion.for_floats(dict.fromkeys(("setpoint", "measured", "drive"), port), ends)
    word = floats.word(words, struct.unpack("<i", struct.pack("<f", value))[0], floats._MEASURED)
    if not ends[0] <= value <= ends[1]:
        assert word == -1
    elif np.float32(ends[0]) < value < np.float32(ends[1]):
        assert word == int(value / slot.scale) + port.zero
        bits = floats.bits(word + 1 - port.zero, words[floats._DRIVE]) & 0xFFFFFFFF
        back = struct.unpack("<f", struct.pack("<I", bits))[0]
        assert back == pytest.approx(slot.value(word + 1), rel=2**-24, abs=0)


def test_machine_code_comes_off_without_a_trace():
    plain = plantfit.compile_table(rc_controller())
    carrier = plantfit.compile_table(plain, "rv32")
    assert carrier.description["machine"]["chip"] == "rv32" and carrier.size > plain.size
    assert plantfit.Table.assemble(*carrier.parts()) == plain
    assert plantfit.compile_table(carrier, "rp2040") == plantfit.compile_table(plain, "rp2040")


def test_the_words_shared_with_machine_code_move_only_with_its_version():
    """Stored tables have these places built in."""
    tick, step = functions("plantfit_board", "tick.py"), functions("plantfit_board", "counts.py")
    constants = tick["tick"].constants | step["step"].constants
    places = sorted(item for item in constants.items() if item[0].startswith(("_S_", "_C_")))
    assert (layout.MACHINE_VERSION, crc32(repr(places).encode())) == (2, 3826016715)
