"""What only the rig can judge, since it sees the plant: the rp2 drivers on a real image."""

import math
import subprocess
import sys
from pathlib import Path

import pytest
from pico import rig

import plantfit
from plantfit.emulator.plants import PLANTS
from plantfit.flashing.repl import raw_repl
from plantfit.rigs.templates import template
from support.parity import DRIVER, parity_jobs

pytestmark = pytest.mark.skipif(not rig.is_configured(), reason="see docs/pico-rig.md")

OPEN = "import machine; from plantfit_board.drivers.opening import open_drive, open_sensor\n"


def flashed(plant):
    @pytest.fixture(scope="module")
    def started():
        with rig.pico(plant) as pico:
            plantfit.flash(pico.port)
            yield pico

    return started


arm, rc = flashed("arm"), flashed("rc")


def test_the_encoder_keeps_every_count_both_ways_and_through_a_wrap(arm):
    drive = {"kind": "bridge", "pin_a": 0, "pin_b": "GP1", "frequency": 1000, "safe": 65535}
    sensor = {"kind": "encoder", "pin_a": 2, "pin_b": 3}
    with raw_repl(arm.port) as repl:
        repl.exec(f"{OPEN}d = open_drive({drive}); open_sensor({sensor}).close()")
        repl.exec(f"s = open_sensor({sensor})")
        start = round(arm.state()["output"] / math.tau * 8192)
        for level in (100_000, 0):
            repl.exec(f"d.write({level})")
            arm.wait(0.6)
            assert arm.state()["input"] == pytest.approx(level / 65535 - 1, abs=1e-4)
            repl.exec("d.off()")
            arm.wait(1)
            count = round(arm.state()["output"] / math.tau * 8192) - start
            assert abs(count) > 4096  # More than one DMA channel's turn
            assert repl.eval("(s.read(), machine.mem16[s.register])") == (count % 65536,) * 2
        assert count < 0
        repl.exec("s.close(); d.close()")


def test_a_recording_of_the_arm_matches_its_equations(arm):
    record = plantfit.record(arm.port, rig=template("arm"), duration=1)
    assert abs(record.y).max() > 0.1
    assert record.y == pytest.approx(PLANTS["arm"]().respond(record.u, 0.001), abs=0.01)


@pytest.mark.parametrize("oversample", [1, 16])
@pytest.mark.parametrize("invert", [False, True])
def test_pwm_and_adc_agree_and_a_soft_reset_leaves_the_output_safe(rc, oversample, invert):
    drive = {"kind": "pwm", "pin": 0, "frequency": 100, "safe": 0, "invert": invert}
    sensor = {"kind": "adc", "pin": 26, "oversample": oversample}
    volts = 3.3 * (0.75 if invert else 0.25)
    with raw_repl(rc.port) as repl:
        repl.exec(f"{OPEN}d = open_drive({drive}); s = open_sensor({sensor})")
        repl.exec("machine.mem32[d.stores[0]] = (16384 * d.top >> 16) << d.stores[1]")
        rc.wait(0.8)
        assert repl.eval("s.read()") / oversample / 65535 * 3.3 == pytest.approx(volts, abs=0.01)
        repl.exec("d.close()")
        repl.enter_raw_repl(soft_reset=True)
    assert rc.state()["input"] == (3.3 if invert else 0)


def test_the_kernel_is_bit_identical_on_a_32_bit_chip(rc):
    with raw_repl(rc.port) as repl:
        repl.exec(f"{DRIVER}\nfrom plantfit_board.kernel import run")
        for table, ports, expected in parity_jobs(6):
            repl.exec("table = bytearray()")
            for at in range(0, len(table), 512):
                repl.exec(f"table.extend({table[at : at + 512]!r})")
            assert repl.eval(f"checksums(run, table, {ports})") == expected


def test_the_sources_that_mip_installs_run_as_the_board_compiles_them():
    manifest = str(Path(__file__).parents[2] / "package.json")
    with rig.pico("rc") as pico:
        install = ["connect", pico.port, "mip", "install", manifest]
        subprocess.run([sys.executable, "-m", "mpremote", *install], check=True, timeout=300)
        with raw_repl(pico.port) as repl:
            repl.exec_raw("import plantfit_board.server", timeout=120)
        record = plantfit.record(pico.port, rig=template("rc"), duration=1)
    assert record.y.max() > 1
