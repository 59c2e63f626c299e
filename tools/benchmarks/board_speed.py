"""Times the shipped firmware on the emulated Pico, beside float code on the same chip.

    python tools/benchmarks/board_speed.py [--pid PID.py] [--seconds 10]

Needs the Pico rig (docs/pico-rig.md). PID.py is the module of micropython-simple-pid.
"""

import argparse
import itertools
import json
import subprocess
import sys
import tempfile
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

sys.path.insert(0, str(Path(__file__).parents[1]))

from pico.rig import Pico, pico

import plantfit
from plantfit.device.capacity import tick_seconds
from plantfit.flashing.repl import raw_repl
from plantfit.models.model import Model, Region
from plantfit.models.tree import Split, splits
from plantfit.rigs.templates import template
from plantfit.tables.linking import Plan, link
from plantfit.workflow.demonstration import REFERENCE_DESIGN, REFERENCE_STEPS
from plantfit.workflow.session import Session

Row = tuple[str, str, str]


def boxed_model(regions: int) -> tuple[Model, list[list[float]]]:
    """An arm-like model of seeded boxes with blended edges, and those boxes as a flat list."""
    random, boxes = np.random.default_rng(1), []

    def grow(box: list[float], count: int, axis: int) -> Any:
        if count == 1:
            a1, a2, b, c = random.uniform([-25, -10, 300, -20], [-10, -1, 450, 20])
            boxes.append([*box, a1, a2, b, c])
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
    return Model(
        0.001, tree, np.array([1.0, 0.0]), input_range=(-0.1, 0.1), state_range=ranges
    ), boxes


def step_rows(rig: Pico, controller: plantfit.Controller, pid: Path | None) -> list[Row]:
    model, boxes = boxed_model(21)
    tables = {
        "arx": plantfit.compile_table(plantfit.from_continuous([1], [1, 1, 1], 0.5)),
        "regions": plantfit.compile_table(model),
        "control": plantfit.compile_table(controller),
    }
    # The dearest ticks are where ramps cross.
    x1, x2 = (tables["regions"].ports[name] for name in ("x1", "x2"))
    edges = [[s.threshold for s in splits(model.tree) if s.on[axis]] for axis in (0, 1)]
    starts = [
        [4 * x1.place, x1.word(a), 4 * x2.place, x2.word(b)] for a, b in itertools.product(*edges)
    ]
    with tempfile.TemporaryDirectory() as folder:
        for name, table in tables.items():
            table.save(Path(folder, f"{name}.table"))
        Path(folder, "job.json").write_text(
            json.dumps({"boxes": boxes, "starts": starts, "pid": bool(pid)})
        )
        if pid:
            Path(folder, "PID.py").write_bytes(pid.read_bytes())
        script = Path(__file__).parent / "on_board" / "steps.py"
        command = ["connect", rig.port, "cp", *Path(folder).iterdir(), ":", "+", "run", script]
        output = subprocess.run(
            [sys.executable, "-m", "mpremote", *map(str, command)], capture_output=True, text=True
        )
    if output.returncode:
        raise SystemExit(output.stdout + output.stderr)
    found = json.loads(output.stdout.splitlines()[-1])

    def row(title: str, ours: str, peer: str) -> Row:
        (us, heap), other = found[ours], found.get(peer)
        predicted = f", predicted {tables[ours].step_seconds * 1e6:.1f}" if ours in tables else ""
        beside = f"{other[0]:.0f} us, {other[1]:.0f} B: {other[0] / us:.1f} times" if other else ""
        return title, f"{us:.1f} us{predicted}, {heap:.0f} B", beside

    return [
        row("ARX(2,2) step", "arx", "arx peer"),
        row("21 blended regions, worst step", "regions", "regions peer"),
        row("Controller.step, the arm", "step", "pid peer"),
        row("Controller.step_counts, the arm", "step_counts", "pid peer"),
    ]


def held(rig: Pico, job: Callable[..., plantfit.Record], seconds: float) -> str:
    """Runs a little longer than it measures, since the last tick also shuts the loop down."""
    timings: list[dict[str, Any]] = []

    def watch(session: Session) -> None:
        if not timings and session.count * session.period >= seconds:
            timings.append(rig.timing())

    rig.timing()
    try:
        record = job(duration=seconds + 0.5, watch=watch)
    except plantfit.PlantfitError as error:
        return f"not held: {str(error)[:70]}"
    timing = timings[0]
    jitter = timing["period_error_us"]["max"]
    return (
        f"{len(record):,} samples, {record.info['samples_lost']} lost; tick "
        f"{timing['duration_us']['mean']:.1f} us, at most {timing['duration_us']['max']:.1f}; "
        f"period error at most {jitter:.1f} us"
    )


def arm_controller(period: float) -> plantfit.Controller:
    with plantfit.connect(plantfit.emulate("arm")) as board:
        model = plantfit.fit(plantfit.record(board, period=period))
    return plantfit.design(model, **REFERENCE_DESIGN)


def control_rows(
    rig: Pico, controller: plantfit.Controller, seconds: float, rates: list[float]
) -> list[Row]:
    arm = template("arm")
    rows: list[Row] = []
    with raw_repl(rig.port) as repl:
        repl.exec("import gc")
        heap = repl.eval("gc.mem_free() + gc.mem_alloc()")
    with plantfit.connect(rig.port, arm) as board:
        for rate in [1 / controller.period, *rates]:
            board.stop()
            own = controller if not rows else arm_controller(1 / rate)
            linked = link(plantfit.compile_table(own), arm, Plan(setpoint=0.0))
            predicted = f"predicted {tick_seconds(board.identity, arm, linked) * 1e6:.1f} us"
            job = partial(plantfit.run, board, own, setpoint=REFERENCE_STEPS["setpoint"])
            rows.append((f"The arm at {rate / 1000:g} kHz", held(rig, job, seconds), predicted))
        used = heap - board.status().free_bytes
    return [*rows, ("RAM, with the table loaded", f"{used / 1024:.0f} KB", "")]


def record_rows(rig: Pico, seconds: float, rates: list[float]) -> list[Row]:
    rows = []
    with plantfit.connect(rig.port, template("rc")) as board:
        for rate in rates:
            board.stop()
            result = held(
                rig, partial(plantfit.record, board, period=1 / rate, hold=1 / rate), seconds
            )
            rows.append((f"PRBS recording at {rate / 1000:g} kHz", result, ""))
    return rows


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--pid", type=Path)
    parser.add_argument("--seconds", type=float, default=10)
    parser.add_argument("--control-khz", type=float, nargs="*", default=[10, 12.5])
    parser.add_argument("--record-khz", type=float, nargs="*", default=[20, 25, 31.25])
    options = parser.parse_args()
    controller = arm_controller(0.001)
    print(
        f"Emulated RP2040 at 125 MHz. The arm's model has {len(controller.model.regions)} regions."
    )

    def show(rows: list[Row]) -> None:
        for title, ours, beside in rows:
            print(f"{title:33} {ours}" + f" ({beside})" * bool(beside), flush=True)

    with pico("arm") as rig:
        plantfit.flash(rig.port)
        show(
            control_rows(rig, controller, options.seconds, [1000 * k for k in options.control_khz])
        )
        show(step_rows(rig, controller, options.pid))
    with pico("rc") as rig:
        plantfit.flash(rig.port)
        show(record_rows(rig, options.seconds, [1000 * k for k in options.record_khz]))


if __name__ == "__main__":
    main()
