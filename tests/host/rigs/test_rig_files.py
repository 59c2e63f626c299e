import numpy as np
import pytest

import plantfit
from plantfit.errors import RigError
from plantfit.rigs.choices import PINS, TEMPLATES
from plantfit.rigs.rig import parse_rig, stored_rig
from plantfit.rigs.templates import template_text
from support.rigs import board_with, varied


@pytest.mark.parametrize("board", PINS)
@pytest.mark.parametrize("name", TEMPLATES)
def test_every_template_reads_and_survives_the_board(name, board):
    if board == "esp32-c3" and name in ("motor", "arm", "belt", "motor-current", "pendulum"):
        with pytest.raises(RigError, match="cannot count an encoder"):
            template_text(name, board)
        return
    rig = parse_rig(template_text(name, board))
    assert stored_rig(rig.stored()) == rig


@pytest.mark.parametrize(
    ("old", "new", "named"),
    [
        ("max = 80.0", "", "limits.max"),
        ("max = 80.0", 'max = "hot"', "limits.max"),
        ("max = 80.0", "max = nan", "limits.max"),
        ("max = 80.0", "max = 80,5", "line"),
        ("beta =", "bata =", "sensor: .*bata"),
        ('period = "500ms"', 'period = "soon"', "period"),
        ('kind = "pwm"', 'kind = "triac"', "drive.kind"),
        ("safe = 0.0", "safe = 120.0", "drive: safe"),
        ("pin = 0", "pin = 26", "used twice"),
        ("series = 10000", "series = 10", "open or shorted"),
        ("version = 1", "version = 3", "Upgrade"),
    ],
)
def test_a_mistake_is_named_with_its_key(old, new, named):
    with pytest.raises(RigError, match=named):
        parse_rig(template_text("heater").replace(old, new))


def test_a_temperature_needs_a_maximum_even_where_the_file_does_not_say_heater():
    with pytest.raises(RigError, match=r"limits\.max"):
        parse_rig(template_text("rc").replace('unit = "V"', 'unit = "°C"', 1))


def test_keys_and_keywords_go_in_any_case():
    text = template_text("motor")
    shouted = text.replace('"bridge"', '"Bridge"').replace('"rad"', '"RAD"').replace("pin_", "PIN_")
    assert parse_rig(shouted.replace("[drive]", "[Drive]")) == parse_rig(text)


def test_a_file_from_notepad_reads_and_init_overwrites_nothing(tmp_path):
    path = plantfit.init("rc")
    rig = plantfit.load_rig(path)
    path.write_bytes(b"\xef\xbb\xbf" + path.read_bytes().replace(b"\n", b"\r\n"))
    assert plantfit.load_rig(path) == rig
    with pytest.raises(RigError, match="exists already"):
        plantfit.init("heater")


@pytest.mark.parametrize("to", ["ground", "supply"])
@pytest.mark.parametrize("degrees", [-5, 22, 61.5, 140])
def test_a_thermistor_reads_true_to_its_converter(degrees, to):
    rig = varied("heater", sensor={"to": to}, limits={"max": 149})
    board, _ = board_with(f"heater?ambient={degrees}&noise=0.2", rig)
    with board:
        assert plantfit.record(board, amplitude=0, centre=0, samples=50).y.mean() == pytest.approx(
            degrees, abs=0.06
        )


@pytest.mark.parametrize(
    "drive",
    [
        {"kind": "pwm", "pin": 0, "invert": True},
        {"kind": "dac", "pin": 0},
        {"kind": "relay", "pin": 0, "window": 0.5},
        {"kind": "bridge", "pin_a": 0, "pin_b": 1, "range": [-3.3, 3.3]},
        {"kind": "bridge_dir", "pin": 0, "direction_pin": 1, "range": [-3.3, 3.3]},
    ],
    ids=lambda drive: drive["kind"],
)
def test_each_drive_gives_what_is_asked_and_rests_safe(drive):
    board, emulator = board_with("rc?tau=1", varied("rc", drive={"range": [0, 3.3], **drive}))
    with board:
        y = plantfit.record(board, values=[2.0], period="20ms", duration=15).y
        assert y[-300:].mean() == pytest.approx(2, abs=0.03)
        assert emulator.wiring.input == pytest.approx(0, abs=1e-3)


def test_speed_keeps_single_counts_through_every_wrap():
    rig = varied("motor", sensor={"unit": "turn/s", "counts_per_turn": 1_000_000}, period="4ms")
    board, emulator = board_with("motor", rig)
    with board:
        speed = plantfit.record(board, values=[12], duration=20).y
    counts = np.cumsum(speed * 0.004 * 1e6)
    true = emulator.wiring.motion.plant.respond(np.full(len(speed), 12), 0.004) / (2 * np.pi) * 1e6
    assert true[-1] > 4 * 2**24
    assert np.abs(counts - true).max() < 1.5
