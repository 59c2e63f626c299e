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
from plantfit.tables.compiler import compile_program
from plantfit.tables.linking import Plan, link, open_loop
from plantfit.viper import Firmware, Memory
from support.programs import random_program
from support.rigs import heater_controller, rc_controller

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
    scope, jobs, expected = {}, [], []
    exec(DRIVER, scope)
    for seed in range(40):
        table = compile_program(random_program(seed), precise=seed % 3 == 0)
        table.save(f"{seed}.table")
        jobs.append(
            [[table.ports[name].place, table.ports[name].span] for name in ("measured", "setpoint")]
        )
        run = Firmware().load("plantfit_board.kernel").run
        expected.append(scope["checksums"](run, Memory(table.content), jobs[-1]))
    found = on_micropython(f"""{DRIVER}
from plantfit_board.kernel import run
tables = [bytearray(open("%d.table" % seed, "rb").read()) for seed in range(40)]
print([checksums(run, table, ports) for table, ports in zip(tables, {jobs})])
""")
    assert found == expected and len(set(found)) == 40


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
from plantfit_board.loop import Loop
from plantfit_wire import layout

table = bytearray(open("linked.table", "rb").read())
plan = layout.describe(table)["plan"]
plan["period_us"] = 50000
loop = Loop(json.loads({rig.stored()!r})["board"])
loop.start(table, plan)
DUE = 3
tick, spare = loop.tick, bytearray(table)
micropython.heap_lock()
for count in range(60):
    if count == 20:
        loop.swap(spare)
    tick(loop)
    loop._store(DUE, time.ticks_us() & 0x3FFFFFFF)  # No timer here: each tick is on time.
micropython.heap_unlock()
print(json.dumps([loop.count(), loop.guard.fault, loop.guard.armed]))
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
