"""Counts the cycles of tables' machine code on a Cortex-M0+, beside gcc's for the same arithmetic.

    python tools/benchmarks/code_speed.py

Needs arm-none-eabi-gcc, and `npm install` in tools/pico.
"""

import json
import struct
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from functools import partial
from pathlib import Path
from time import process_time
from timeit import Timer
from typing import Any

import numpy as np

sys.path.insert(0, str(Path(__file__).parent))

from board_speed import arm_model, boxed_model

import plantfit
from plantfit.control.simulation import simulate_loop
from plantfit.tables.native import c_function, llvm
from plantfit.tables.native.carrying import kernel_form
from plantfit.tables.native.chips import machine_code
from plantfit.tables.native.packing import packed
from plantfit.workflow.demonstration import REFERENCE_DESIGN, REFERENCE_STEPS
from plantfit_wire import layout

MHZ = 125
GCC = ["arm-none-eabi-gcc", "-mcpu=cortex-m0plus", "-O2", "-nostdlib", "-Wl,-Ttext=0x20000000"]
CALLERS = """
static void begin(arm_state *s) { if (s->fault < 0) arm_init_words(s, ARM_DRIVE_WORD(0.0f)); }
int32_t words(arm_state *s, int32_t a, int32_t b) { begin(s); return arm_step_words(s, a, b); }
float floats(arm_state *s, float a, float b) { begin(s); return arm_step(s, a, b); }
"""


def counted(code: bytes, entry: int = 0, **job: Any) -> dict[str, Any]:
    script = Path(__file__).parents[1] / "pico" / "cycles.mjs"
    given = json.dumps({"code": list(code), "entry": entry, **job})
    done = subprocess.run(["node", script], input=given, capture_output=True, text=True, check=True)
    return dict(json.loads(done.stdout))


def built(source: Path, function: str) -> tuple[bytes, int]:
    """The code with all that it calls, and the function's offset in it."""
    elf, raw = source.with_suffix(".elf"), source.with_suffix(".bin")
    unused = ["-ffunction-sections", "-Wl,--gc-sections"]
    subprocess.run([*GCC, *unused, "-e", function, source, "-lgcc", "-o", elf], check=True)
    subprocess.run(["arm-none-eabi-objcopy", "-O", "binary", elf, raw], check=True)
    return raw.read_bytes(), struct.unpack_from("<I", elf.read_bytes(), 24)[0] & 0xFFFFFE


def closed_loop(controller: plantfit.Controller, table: plantfit.Table) -> dict[str, Any]:
    setpoints = np.repeat(REFERENCE_STEPS["setpoint"], 1000)
    record = simulate_loop(table.start(), controller.model, setpoints)
    return {"setpoint": setpoints, "measured": record.y}


def tables() -> Iterator[tuple[str, plantfit.Table, dict[str, Any]]]:
    steps = np.repeat(np.random.default_rng(0).uniform(-0.1, 0.1, 300), 20)
    arx = plantfit.from_continuous([1], [1, 1, 1], 0.5)
    for title, model in (("ARX(2,2)", arx), ("21 blended regions", boxed_model(21))):
        yield title, plantfit.compile_table(model), {"measured": steps}
    for title, adapt in (("The arm's controller", False), ("The same with --adapt", True)):
        controller = plantfit.design(arm_model(0.001), **REFERENCE_DESIGN, adapt=adapt)
        table = plantfit.compile_table(controller)
        yield title, table, closed_loop(controller, table)


def compare(title: str, table: plantfit.Table, inputs: dict[str, Any], folder: Path) -> None:
    words = list(struct.unpack_from(f"<{table.size // 4}i", table.content))
    if table.kind == "controller":
        words[layout.DRIVE] = table.ports["drive"].word(0.0)
    kernel = packed(kernel_form(table), words, range(layout.FIRST_FREE))
    source = folder / "run.c"
    body = "\n".join(c_function.body(kernel))
    source.write_text(
        f"#include <stdint.h>\n{c_function.TIMES}int32_t run(int32_t *w) {{\n{body}\n}}\n"
    )
    rows = np.column_stack([table.ports[name].words(values) for name, values in inputs.items()])
    places = [table.ports[name].place for name in inputs]
    job: dict[str, Any] = {"words": kernel.words, "places": places, "rows": rows.tolist()}
    code = machine_code(llvm.text(kernel.function), "rp2040")
    ours, theirs = counted(code, **job), counted(*built(source, "run"), **job)
    assert ours["words"] == theirs["words"]
    worst, peer = max(ours["cycles"]), max(theirs["cycles"])
    print(
        f"{title:24} {worst / MHZ:5.2f} us, predicted "
        f"{table.machine_seconds * 1e6:5.2f}, in {len(code):,} bytes; "
        f"gcc -O2 {peer / MHZ:5.2f} us: {worst / peer:.2f} of its time"
    )


def exported(table: plantfit.Table, inputs: dict[str, Any], folder: Path) -> None:
    """The first call also starts the state, and is not counted."""
    header, source = plantfit.export_c(table, folder, name="arm")
    source.write_text(source.read_text() + CALLERS)
    size = 1 + int(header.read_text().split("int32_t word[")[1].split("]")[0])
    forms = {
        "words": [table.ports[name].words(values) for name, values in inputs.items()],
        "floats": [values.astype(np.float32).view(np.int32) for values in inputs.values()],
    }
    for function, columns in forms.items():
        code, entry = built(source, function)
        rows = np.column_stack(columns).tolist()
        run = counted(code, entry, words=[-1] * size, rows=rows, arguments=True)
        assert run["words"][-1] == 0
        print(
            f"Exported C, in {function:9} {max(run['cycles'][1:]):,} cycles, {len(code):,} bytes "
            f"of flash, {4 * size} of RAM"
        )


def on_the_host() -> None:
    arx = plantfit.from_continuous([1], [1, 1, 1], 0.5)
    for title, model in (("ARX(2,2)", arx), ("The arm's model", arm_model(0.001))):
        table, ratios = plantfit.compile_table(model), []
        for samples in (1000, 100_000, 1_000_000):
            u = np.repeat(np.random.default_rng(0).uniform(-0.1, 0.1, samples // 20), 20)
            fixed, exact = (
                min(Timer(partial(each.simulate, u), timer=process_time).repeat(5, 1))
                for each in (table, model)
            )
            ratios.append(f"{fixed / exact:.1f} at {samples:,} samples")
        print(f"{title:24} its table's free run over the floats': {', '.join(ratios)}")


def main() -> None:
    print(f"Worst steps on an emulated Cortex-M0+ at {MHZ} MHz")
    with tempfile.TemporaryDirectory() as folder:
        cases = list(tables())
        for title, table, inputs in cases:
            compare(title, table, inputs, Path(folder))
        exported(*cases[2][1:], Path(folder))
    print("On this computer")
    on_the_host()


if __name__ == "__main__":
    main()
