"""Times the shipped firmware on the emulated Pico, beside float code on the same chip.

    python tools/benchmarks/board_speed.py [--pid PID.py] [--seconds 10]

Needs the Pico rig (docs/pico-rig.md). PID.py is the module of micropython-simple-pid.
"""

import argparse
import json
import subprocess
import sys
import tempfile
from collections.abc import Callable, Iterable, Iterator
from functools import cache, partial
from pathlib import Path
from typing import Any

import numpy as np

sys.path.insert(0, str(Path(__file__).parents[1]))

from pico.rig import Pico, pico

import plantfit
from plantfit.control.simulation import simulate_loop
from plantfit.device.board import Board
from plantfit.device.preparing import capacity, send
from plantfit.flashing.repl import raw_repl
from plantfit.models.model import Model, Region
from plantfit.models.tree import Split
from plantfit.rigs.rig import parse_rig
from plantfit.rigs.templates import template
from plantfit.tables.linking import Plan, link
from plantfit.workflow.demonstration import REFERENCE_DESIGN, REFERENCE_STEPS
from plantfit_wire import messages

Row = tuple[str, str, str]
BURST_KHZ = 60  # From here on, a recording is as long as the RAM allows.
# The firmware collects no garbage for a status while its loop runs.
COLLECT_FOR_STATUS = """
import plantfit_board.server
class Collecting:
    collect = gc.collect
    def mem_free():
        gc.collect()
        return gc.mem_free()
plantfit_board.server.gc = Collecting
"""
BUCK = """
period = "50us"
sensor = {kind = "adc", pin = 26, unit = "V", calibration = [[0, 0], [3.3, 19.8]]}
drive = {kind = "pwm", pin = 0, frequency = 100000, unit = "%", range = [0, 100]}
experiment = {signal = "multilevel", centre = 45, amplitude = 35, hold = "2ms"}
"""


def boxed_model(regions: int) -> Model:
    """An arm-like model of seeded boxes with blended edges."""
    random = np.random.default_rng(1)

    def grow(box: list[float], count: int, axis: int) -> Any:
        if count == 1:
            a1, a2, b, c = random.uniform([-25, -10, 300, -20], [-10, -1, 450, 20])
            return Region(
                np.array([[0, 1], [a1, a2]]) / 1000,
                np.array([0, b]) / 1000,
                np.array([0, c]) / 1000,
            )
        low, high = box[2 * axis : 2 * axis + 2]
        middle = low + (high - low) * random.uniform(0.4, 0.6)
        below, above = list(box), list(box)
        below[2 * axis + 1] = above[2 * axis] = middle
        halves = grow(below, count // 2, 1 - axis), grow(above, count - count // 2, 1 - axis)
        return Split((1.0 - axis, float(axis), 0.0), middle, (high - low) / 10, *halves)

    ranges = np.array([[-0.5, 0.5], [-5.0, 5.0]])
    tree = grow(ranges.ravel().tolist(), regions, 1)
    return Model(0.001, tree, np.array([1.0, 0.0]), input_range=(-0.1, 0.1), state_range=ranges)


def step_rows(rig: Pico, controller: plantfit.Controller, pid: Path | None) -> list[Row]:
    tables = {
        "machine": plantfit.compile_table(controller, "rp2040"),
        "viper": plantfit.compile_table(controller),
    }
    # The guards trip unless the readings answer the drive, so they come from a closed loop.
    setpoints = np.repeat([0.0, 0.5], [20, 230])
    readings = simulate_loop(tables["viper"].start(), controller.model, setpoints).y
    job = {"samples": np.column_stack([setpoints, readings]).round(6).tolist(), "pid": bool(pid)}
    with tempfile.TemporaryDirectory() as folder:
        for name, table in tables.items():
            table.save(Path(folder, f"{name}.table"))
        Path(folder, "job.json").write_text(json.dumps(job))
        if pid:
            Path(folder, "PID.py").write_bytes(pid.read_bytes())
        script = Path(__file__).parent / "on_board" / "steps.py"
        command = ["connect", rig.port, "cp", *Path(folder).iterdir(), ":", "+", "run", script]
        output = subprocess.run(
            [sys.executable, "-m", "mpremote", *map(str, command)], capture_output=True, text=True
        )
    if output.returncode:
        raise SystemExit(output.stdout + output.stderr)
    return [
        (title, f"{mean:.1f} us, at most {worst:.1f}; {heap:.0f} B of heap", "")
        for title, mean, worst, heap in json.loads(output.stdout.splitlines()[-1])
    ]


def held(rig: Pico, job: Callable[..., plantfit.Record], seconds: float) -> str:
    rig.timing()
    try:
        record = job(duration=seconds)
    except plantfit.PlantfitError as error:
        return f"not held: {error}"
    timing, info = rig.timing(), record.info
    how = "a burst" if "burst" in info else f"1 in {info.get('logged_every', 1)}"
    return (
        f"{timing['duration_us']['count']:,} ticks, {how} logged, {info['samples_lost']} lost; "
        f"tick {timing['duration_us']['mean']:.1f} us, at most {timing['duration_us']['max']:.1f}; "
        f"period error at most {timing['period_error_us']['max']:.2f} us"
    )


@cache
def arm_model(period: float) -> Model:
    with plantfit.connect(plantfit.emulate("arm")) as board:
        # A multisine costs a board too much to stream at the shortest periods.
        signal = "multisine" if period >= 50e-6 else "multilevel"
        model: Model = plantfit.fit(plantfit.record(board, period=period, signal=signal))
    return model


def predicted(board: Board, controller: plantfit.Controller, setpoint: float) -> str:
    linked = link(plantfit.compile_table(controller), board.rig(), Plan(setpoint=setpoint))
    return f"predicted {capacity(board, linked).tick_seconds() * 1e6:.1f} us"


def arm_rows(rig: Pico, seconds: float, rates: list[float], adapt: bool) -> Iterator[Row]:
    with plantfit.connect(rig.port, template("arm")) as board:
        for khz in rates:
            board.stop()
            controller = plantfit.design(arm_model(0.001 / khz), **REFERENCE_DESIGN, adapt=adapt)
            job = partial(plantfit.run, board, controller, setpoint=REFERENCE_STEPS["setpoint"])
            title = f"The arm at {khz:g} kHz" + ", --adapt" * adapt
            yield title, held(rig, job, seconds), predicted(board, controller, 0.0)


def memory_row(rig: Pico, controller: plantfit.Controller) -> Row:
    with raw_repl(rig.port) as repl:
        repl.enter_raw_repl(soft_reset=True)
        repl.exec("import gc; gc.collect()")
        free = repl.eval("gc.mem_free()")
        repl.exec(COLLECT_FOR_STATUS)
    with plantfit.connect(rig.port, template("arm")) as board:
        linked = link(plantfit.compile_table(controller), board.rig(), Plan(setpoint=0.1))
        send(board, messages.START, linked)
        status = board.status()
        board.stop()
    assert status.running
    used = free - status.free_bytes
    return "RAM, with the arm streaming", f"{used / 1024:.1f} KB more than at the bare REPL", ""


def buck_rows(rig: Pico, seconds: float, rates: list[float]) -> Iterator[Row]:
    """Recorded as a burst, fitted, and controlled, all at each rate."""
    with plantfit.connect(rig.port, parse_rig(BUCK)) as board:
        for khz in rates:
            board.stop()
            record = plantfit.record(board, period=0.001 / khz, samples=12_000)
            controller = plantfit.design(plantfit.fit(record, "linear"))
            job = partial(plantfit.run, board, controller, setpoint=[5, 9, 8.8, 3.3, 1.2, 5])
            yield (
                f"The buck at {khz:.3g} kHz",
                held(rig, job, seconds),
                predicted(board, controller, 5),
            )


def record_rows(rig: Pico, seconds: float, rates: list[float]) -> Iterator[Row]:
    with plantfit.connect(rig.port, template("rc")) as board:
        for khz in rates:
            board.stop()
            job = partial(plantfit.record, board, period=0.001 / khz, hold=0.001 / khz)
            length = seconds if khz < BURST_KHZ else 16 / khz
            yield f"PRBS recording at {khz:g} kHz", held(rig, job, length), ""


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--pid", type=Path)
    parser.add_argument("--seconds", type=float, default=10)
    parser.add_argument("--arm-khz", type=float, nargs="*", default=[1, 10, 40])
    parser.add_argument("--adapt-khz", type=float, nargs="*", default=[20])
    parser.add_argument("--buck-khz", type=float, nargs="*", default=[1000 / 12])
    parser.add_argument("--record-khz", type=float, nargs="*", default=[40, 100])
    options = parser.parse_args()
    print("Emulated RP2040 at 125 MHz, with its flash cache and a limit on USB")

    def show(rows: Iterable[Row]) -> None:
        for title, ours, beside in rows:
            print(f"{title:36} {ours}" + f" ({beside})" * bool(beside), flush=True)

    if options.arm_khz or options.adapt_khz:
        with pico("arm") as rig:
            plantfit.flash(rig.port)
            controller = plantfit.design(arm_model(0.001), **REFERENCE_DESIGN)
            show([memory_row(rig, controller)])
            show(arm_rows(rig, options.seconds, options.arm_khz, adapt=False))
            show(arm_rows(rig, options.seconds, options.adapt_khz, adapt=True))
            show(step_rows(rig, controller, options.pid))
    for plant, rows, rates in (
        ("buck", buck_rows, options.buck_khz),
        ("rc", record_rows, options.record_khz),
    ):
        if rates:
            with pico(plant) as rig:
                plantfit.flash(rig.port)
                show(rows(rig, options.seconds, rates))


if __name__ == "__main__":
    main()
