"""The ordinary commands, on a board with an RC network. docs/boards.md says how to run this.

It takes the board at PLANTFIT_PORT, or else the Pico rig, and is skipped without either.
"""

import json
import os
import re
import subprocess
import sys
import time
from contextlib import nullcontext
from types import SimpleNamespace

import numpy as np
import pytest
from pico import rig

import plantfit

PORT = os.environ.get("PLANTFIT_PORT")
pytestmark = pytest.mark.skipif(
    not PORT and not rig.is_configured(), reason="set PLANTFIT_PORT, or configure the Pico rig"
)


class Bench:
    def __init__(self, board, folder):
        self.port, self.wait, self.folder = board.port, board.wait, folder

    def program(self, *arguments):
        command = [sys.executable, "-m", *arguments]
        done = subprocess.run(
            command, cwd=self.folder, input="", capture_output=True, text=True, timeout=300
        )
        assert done.returncode == 0, done.stdout + done.stderr
        return done.stdout

    def host(self, line):
        return json.loads(self.program("plantfit", *line.split(), "--json"))

    def board(self, line):
        return self.host(f"{line} --port {self.port}")

    def mpremote(self, *arguments):
        return self.program("mpremote", "connect", self.port, *arguments)


@pytest.fixture(scope="module")
def bench(tmp_path_factory):
    physical = nullcontext(SimpleNamespace(port=PORT, wait=time.sleep))
    with physical if PORT else rig.pico("rc") as board:
        bench = Bench(board, tmp_path_factory.mktemp("bench"))
        bench.flashed = bench.board("flash")
        machine = bench.flashed["machine"].lower()
        kind = next((name for name in ("esp32", "stm32") if name in machine), "pico")
        bench.period = 0.01 if kind == "esp32" else 0.001
        if chip := re.search(r"with esp32-?([sc]\d)", machine):
            kind = f"esp32-{chip[1]}"
        bench.host(f"init rc --board {kind}")
        bench.board("stop")
        yield bench


@pytest.fixture(scope="module")
def recorded(bench):
    # Within the volts that an ESP32's ADC measures well
    signal = "--centre 1.3 --amplitude 0.8 --duration 4s"
    return bench.board(f"record --period {bench.period}s {signal} -o record.csv")


@pytest.fixture(scope="module")
def model(bench, recorded):
    return bench.host("fit record.csv --method linear -o model.json")


@pytest.fixture(scope="module")
def controller(bench, model):
    bench.host("design model.json --settling 400ms -o controller.json")
    return "controller.json"


@pytest.fixture
def stored(bench, controller):
    bench.board(f"upload {controller} --standalone --setpoint 1.5")
    yield
    bench.board("stop")
    bench.board(f"upload {controller}")  # Leaves nothing that starts by itself.


def settled_output(path):
    output = plantfit.read(path).y
    return np.mean(output[-len(output) // 5 :])


def test_flashing_again_writes_nothing(bench):
    assert bench.flashed["firmware"] == plantfit.__version__
    assert bench.board("flash")["files_written"] == 0


def test_check_finds_the_wiring_good(bench):
    report = bench.board("check")
    assert (report["problems"], report["sign"]) == ([], 1)
    assert 0 < report["tick_cost_us"] < 0.5e6 * bench.period


def test_a_recording_at_full_rate_loses_nothing_and_shows_the_network(bench, recorded, model):
    assert (recorded["samples"], recorded["samples_lost"]) == (round(4 / bench.period), 0)
    assert model["gain"] == pytest.approx(1, abs=0.15)
    assert model["fit_percent"] > 85


def test_a_controller_reaches_its_setpoint(bench, controller):
    report = bench.board(f"run {controller} --setpoint 2 --duration 2s -o run.csv")
    assert report["samples_lost"] == 0
    assert settled_output(bench.folder / "run.csv") == pytest.approx(2, abs=0.02)


def test_a_downloaded_table_comes_back_unchanged_from_another_upload(bench, controller):
    bench.board(f"upload {controller}")
    bench.board("download -o first.table")
    bench.board("upload first.table")
    bench.board("download -o second.table")
    first, second = (bench.folder / f"{name}.table" for name in ("first", "second"))
    assert first.read_bytes() == second.read_bytes() != b""


def test_a_stored_controller_starts_after_a_reset_and_mpremote_still_gets_in(bench, stored):
    assert not bench.board("status")["running"]
    bench.mpremote("reset")
    bench.wait(5)  # Longer than the watchdog's patience
    status = bench.board("status")
    assert (status["standalone"], status["fault"]) == (True, None)
    bench.board("download --log -o log.csv")
    assert settled_output(bench.folder / "log.csv") == pytest.approx(1.5, abs=0.02)

    assert "42" in bench.mpremote("exec", "print(6 * 7)")
    bench.wait(4)
    assert "42" in bench.mpremote("resume", "exec", "print(6 * 7)")
