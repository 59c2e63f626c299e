"""Tables that carry machine code: the kernel, a Controller's step, or an RP2040's whole tick."""

import struct
from binascii import crc32
from collections.abc import Sequence
from typing import Any

from plantfit.errors import TableError
from plantfit.tables.native import form, llvm, mpy
from plantfit.tables.native.chips import CHIPS, machine_code
from plantfit.tables.native.memories import Memory, table_memory
from plantfit.tables.native.packing import packed
from plantfit.tables.native.source import Source, functions, kernel
from plantfit.tables.native.specialiser import Pointer, specialise
from plantfit.tables.table import Table
from plantfit_wire import faults, layout, messages

# adr r3, words; ldmia r3!, {r0-r2}; b past them; nop; then three words, which the board fills in
_LOAD_ADDRESSES = struct.pack("<4H", 0xA301, 0xCB07, 0xE006, 0xBF00) + bytes(12)
_RP2040_ADC = 0x4004C000
_TICK = functions("plantfit_board", "tick.py")["tick"]
_STATE = {name[3:]: at for name, at in _TICK.constants.items() if name.startswith("_S_")}


def kernel_form(table: Table) -> form.Function:
    return specialise(kernel(), {"table": _memory(table)}, [Pointer("table")])


def with_kernel(table: Table, chip: str) -> Table:
    """For the viper tick to call in place of the viper kernel."""
    return _carrying(table, mpy.module(kernel_form(table), chip), chip=chip, holds="kernel")


def with_step(table: Table, chip: str) -> Table:
    """For `Controller` to call in place of `counts.step`."""
    if chip not in CHIPS:
        raise TableError(f"There is no chip {chip!r}. Choose from {', '.join(CHIPS)}.")
    if table.kind != "controller":
        raise TableError("Only a controller's table is made for a chip.")
    if "drives" in table.description:  # With several channels, it calls the kernel itself.
        body = specialise(kernel(), {"table": _memory(table, body_only=True)}, [Pointer("table")])
        return _carrying(table, mpy.module(body, chip), chip=chip, holds="step")
    memories = {"counts": Memory(), "table": _memory(table, body_only=True)}
    arguments: list[Pointer | str] = [*map(Pointer, memories), "setpoint", "measured"]
    floats, counts = functions(__package__, "floats.py"), functions("plantfit_board", "counts.py")
    names: dict[str, Any] = {**floats, **_faults(), "in_counts": counts["step"], "run": kernel()}
    step = specialise(floats["step"], memories, arguments, names)
    return _carrying(table, mpy.module(step, chip), chip=chip, holds="step")


def takes_whole_tick(wiring: Sequence[int]) -> bool:
    """Whether a board that reports these words reaches its clock and its rig by register."""
    state = [0] * _STATE["CLOCK"] + list(wiring)
    drives = _STATE["PARTS"] + _STATE["R_WORDS"] * state[_STATE["SENSORS"]]
    reads = (
        state[at + _STATE["R_BY_REGISTER"]] or state[at + _STATE["R_CONVERSIONS"]]
        for at in range(_STATE["PARTS"], drives, _STATE["R_WORDS"])
    )
    writes = state[drives + _STATE["D_TOP"] :: _STATE["D_WORDS"]]
    return all([state[_STATE["CLOCK"]], *reads, *writes])


def with_tick(linked: Table, wiring: Sequence[int]) -> Table:
    """With the handler of an RP2040's alarm, for a board that reports this wiring."""
    words = [form.wrapped(w) for w in (*messages.run_words(linked.description["plan"]), *wiring)]
    changing = range(_STATE["TIMER_US"])
    state = Memory([*changing, *words], changing)
    chip = functions(__package__, "rp2040.py")
    memories = {"state": state, "table": Memory(), "ring": Memory()}
    names: dict[str, Source | Pointer | form.Call | int] = {
        **{name: Pointer(name) for name in memories},
        **{f"S.{name}": at for name, at in _STATE.items()},
        **_faults(),
        "incoming": Pointer(form.BUS, form.Word("state", _STATE["INCOMING"])),
        "tick": _TICK,
        "run": form.Call("kernel", "table"),
        "guard.shut_down": chip["shut_down"],
        "_give_way": chip["give_way"],
        "_read": chip["read"],
        "convert": functions("plantfit_board", "drivers/adc_rp2.py")["_convert"],
        "_BASE": _RP2040_ADC,
    }
    run, own = kernel_form(linked), b""
    logged = state.words[_STATE["LOGGED"]] + state.words[_STATE["CHANNELS"]]
    small = packed(run, _memory(linked).words, range(max(logged, layout.FIRST_FREE)))
    # With words of its own, the board can free the instructions. A long sequence is not copied.
    if 8 * len(small.words) < linked.size:
        run, own = small.function, struct.pack(f"<{len(small.words)}i", *small.words)
    text = llvm.text(specialise(chip["handler"], memories, [], names))
    code = machine_code(text + llvm.text(run, "kernel", inlined=True), "rp2040")
    about = {"built_in": crc32(struct.pack(f"<{len(words)}i", *words)), "own_bytes": len(own)}
    return _carrying(linked, own + _LOAD_ADDRESSES + code, chip="rp2040", holds="tick", **about)


def _faults() -> dict[str, int]:
    return {f"faults.{name.upper()}": code for code, name in enumerate(faults.NAMES)}


def _memory(table: Table, body_only: bool = False) -> Memory:
    content = bytearray(table.content)
    if body_only:
        layout.isolate_body(content, table.description["body"])
    return table_memory(bytes(content), table.words(0, 4 * layout.ZERO)[layout.ENTRY] // 4)


def _carrying(table: Table, code: bytes, **about: Any) -> Table:
    """The code lies past END as the line of a DELAY, which readers that know of none pass over."""
    words, (before, body, after), description = table.parts()
    line = struct.unpack(f"<{(len(code) + 3) // 4}I", code + bytes(-len(code) % 4))
    after = (*after, layout.END, layout.DELAY, layout.RAW, layout.ZERO, 0, len(line))
    start = 4 * (len(words) + len(before) + len(body) + len(after))
    machine = {"version": layout.MACHINE_VERSION, **about, "at": [start, start + len(code)]}
    return Table.assemble(words, (before, body, (*after, *line)), description, machine)
