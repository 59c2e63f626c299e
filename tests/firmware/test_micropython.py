"""The firmware's own files on real MicroPython: the unix port."""

import json
import os
import subprocess
from importlib.resources import files
from pathlib import Path

import pytest

import plantfit
from plantfit.blocks.excitations import Excitation
from plantfit.rigs.templates import template
from plantfit.tables.linking import Plan, link, open_loop
from support.parity import DRIVER, parity_jobs
from support.rigs import heater_controller, rc_controller


@pytest.fixture
def on_micropython(micropython, tmp_path):
    for package in ("plantfit_board", "plantfit_wire"):
        (tmp_path / package).symlink_to(str(files(package)))
    path = f"{tmp_path}:{Path(__file__).parents[1] / 'unix_port'}"

    def execute(script):
        (tmp_path / "script.py").write_text(script)
        environment = os.environ | {"MICROPYPATH": path}
        done = subprocess.run(
            [micropython, "script.py"], capture_output=True, text=True, env=environment
        )
        assert done.returncode == 0, done.stdout + done.stderr
        return json.loads(done.stdout)

    return execute


def test_the_kernel_is_bit_identical_over_random_tables(on_micropython):
    jobs = list(parity_jobs(40))
    found = on_micropython(f"""{DRIVER}
from plantfit_board.kernel import run
print([checksums(run, bytearray(table), ports) for table, ports, _ in {jobs}])
""")
    assert found == [expected for _, _, expected in jobs] and len(set(found)) == 40


@pytest.mark.parametrize("name", ["rc", "heater", "arm"])
def test_the_tick_runs_with_the_heap_locked(on_micropython, name):
    rig = template(name)
    signal = Excitation("prbs", 0.1, 0.05, 50)
    if name == "arm":
        table = link(open_loop(rig, 0.01), rig, Plan(50, dither=signal, timed=True))
    else:
        controller, setpoint = (rc_controller(), 1) if name == "rc" else (heater_controller(), 40)
        table = link(plantfit.compile_table(controller), rig, Plan(50, setpoint, dither=signal))
    table.save("linked.table")
    found = on_micropython(f"""
import json, micropython, time
from plantfit_board import tick
from plantfit_board.loop import Loop
from plantfit_wire import layout

table = bytearray(open("linked.table", "rb").read())
plan = layout.describe(table)["plan"]
plan["period_us"] = 50000
loop = Loop(json.loads({rig.stored()!r})["board"])
loop.start(table, plan)
spare, count, DUE = bytearray(table), 0, 3
micropython.heap_lock()
for count in range(60):
    if count == 20:
        tick.swap(spare)
    tick.tick(loop)
    tick._store(DUE, time.ticks_us() & 0x3FFFFFFF)  # No timer here, so never late
micropython.heap_unlock()
print(json.dumps([tick.count(), loop.guard.fault, loop.guard.armed]))
""")
    assert found == [50, 0, False]


def test_a_controller_works_in_floats_and_without_the_heap_in_counts(on_micropython):
    plantfit.compile_table(rc_controller()).save("rc.table")
    found = on_micropython("""
import json, micropython
from plantfit_board import Controller

floats, counts, y, reading, safe = Controller("rc.table"), Controller("rc.table"), 0.0, 0, None
for _ in range(300):
    y += 0.05 * (floats.step(2.0, y) - y)
counts.use_counts((3.3 / 65535, 0), (3.3 / 65535, 0))
micropython.heap_lock()
for _ in range(300):
    reading += (counts.step_counts(40000, reading) - reading) // 20
safe = counts.step_counts(40000, -100000000)
micropython.heap_unlock()
print(json.dumps([y, reading, safe, counts.fault, floats.step(2.0, float("nan")), floats.fault]))
""")
    assert found == [
        pytest.approx(2, abs=1e-3),
        pytest.approx(40000, abs=30),
        0,
        "sensor",
        0,
        "sensor",
    ]
