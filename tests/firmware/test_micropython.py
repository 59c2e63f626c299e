"""The firmware's own files on real MicroPython: the unix port."""

import json
import os
import platform
import subprocess
from importlib.resources import files
from pathlib import Path

import pytest

import plantfit
from plantfit.blocks.excitations import Excitation
from plantfit.rigs.templates import template
from plantfit.tables.compiler import compile_program
from plantfit.tables.linking import Plan, link, open_loop
from plantfit.tables.native import carrying
from support.parity import DRIVER, checksums, parity_jobs, random_table, stirred, viper_kernel
from support.rigs import heater_controller, rc_controller

on_x64 = pytest.mark.skipif(platform.machine() != "x86_64", reason="the code is for x64")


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


@on_x64
def test_machine_code_loads_and_is_bit_identical(on_micropython):
    table = carrying.with_kernel(random_table(1), "x64")
    found = on_micropython(f"""{DRIVER}
from plantfit_board import loader, native
from plantfit_wire import layout
table = bytearray({table.content})
run = loader.load(table, native.usable(layout.describe(table)))()
print(checksums(run, table, {stirred(table)}))
""")
    assert found == checksums(viper_kernel(), table.content, stirred(table))


@pytest.mark.parametrize(
    ("name", "chip"),
    [("rc", None), ("heater", None), ("arm", "rv32"), pytest.param("rc", "x64", marks=on_x64)],
)
def test_the_tick_runs_with_the_heap_locked(on_micropython, name, chip):
    rig = template(name)
    signal = Excitation("prbs", 0.1, 0.05, 50)
    if name == "arm":
        table = link(open_loop(rig, 0.01), rig, Plan(50, dither=signal, timed=True))
    else:
        controller, setpoint = (rc_controller(), 1) if name == "rc" else (heater_controller(), 40)
        law = compile_program(controller.program())  # Its guards would find the reading frozen.
        table = link(law, rig, Plan(50, setpoint, dither=signal))
    (carrying.with_kernel(table, chip) if chip else table).save("linked.table")
    found = on_micropython(f"""
import json, micropython, time
from plantfit_board import shared, starting, tick, wiring
from plantfit_board.loop import Loop
from plantfit_wire import layout

table = bytearray(open("linked.table", "rb").read())
description = layout.describe(table)
description["plan"]["period_us"] = 50000
loop = Loop()
wiring.rewire(loop, json.loads({rig.stored()!r})["board"])
starting.prepared(loop, table, description)()
spare, count = bytearray(table), 0
micropython.heap_lock()
for count in range(60):
    if count == 20:
        micropython.heap_unlock()
        loop.timer.swap(spare, tick.run)
        micropython.heap_lock()
    tick.tick(loop)
    shared.expect(time.ticks_us())  # No timer here, so never late
micropython.heap_unlock()
print(json.dumps([shared.count(), loop.guard.fault, loop.guard.armed, loop.machine_code]))
""")
    assert found == [50, 0, False, "kernel" if chip == "x64" else ""]


@on_x64
def test_a_controller_in_machine_code_gives_the_vipers_drives_and_faults(on_micropython):
    for chip in ("x64", "rp2040"):
        plantfit.compile_table(rc_controller(), chip).save(f"{chip}.table")
    own, other, wrong = on_micropython("""
import json
from plantfit_board import Controller

def drives(path):
    control, seen, reading = Controller(path), [], 0
    control.use_counts((3.3 / 65535, 0), (3.3 / 65535, 0))
    for k in range(200):
        seen.append(control.step_counts((40000, -10**7, 10**7, 20000)[k // 50], reading))
        reading += (seen[-1] - reading) // 20
    return control.machine_code, seen, control.step_counts(0, 10**8), control.fault

control, wrong = Controller("x64.table"), []
control.use_counts((3.3 / 65535, 0), (3.3 / 65535, 0))
for arguments in ((1000.0, 0), (1000, None), (1000,), (1000, 2**70)):
    control.reset()
    wrong.append([control.step_counts(*arguments), control.fault])
print(json.dumps([drives("x64.table"), drives("rp2040.table"), wrong]))
""")
    assert (own[0], other[0]) == (True, False)
    assert own[1:] == other[1:] and len(set(own[1])) > 50 and own[2:] == [0, "sensor"]
    assert wrong == [[0, "setpoint"], *[[0, "sensor"]] * 3]


@on_x64
def test_machine_code_takes_floats_itself_and_leaves_the_unusual_to_python(on_micropython):
    plantfit.compile_table(rc_controller(), "x64").save("rc.table")
    own, python, passed_on = on_micropython("""
import array, json, struct
from plantfit_board import Controller
from plantfit_wire import conversion

def drives(step):
    control.reset()
    seen, y = [], 0
    for k in range(90):
        seen.append(step((2, 1.25, 0.5)[k // 30], y))
        y += 0.05 * (seen[-1] - y)
    return seen + [step(1e9, y), step(1, measured=y), step(1, None), step(1, y)]

def in_python(*values, **named):
    passed_on.append([values[0], list(named)])
    return control.step(*values, **named)

# This port's floats are double, so `Controller` would not bind them.
control, passed_on = Controller("rc.table", safe=0.125), []
words = conversion.for_floats(control._ports, control._limits)
floats = array.array("f", struct.pack("<" + "i" * len(words), *words))
own = drives(control._bind(floats, control._table, in_python))
print(json.dumps([own, drives(control.step), passed_on]))
""")
    assert own == pytest.approx(python, abs=1e-4) and len(set(own)) > 50 and own[-1] == 0.125
    assert passed_on == [[1e9, []], [1, ["measured"]], [1, []], [1, []]]


@pytest.mark.parametrize("chip", [None, pytest.param("x64", marks=on_x64)])
def test_a_controller_works_in_floats_and_without_the_heap_in_counts(on_micropython, chip):
    plantfit.compile_table(rc_controller(), chip).save("rc.table")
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
