"""Files that a release wrote open whole and behave the same. Never edit or rewrite them."""

import json
from pathlib import Path

import numpy as np
import pytest

import plantfit
from plantfit.json_values import to_json_values
from released.behaviour import behaviour, closed_loop

FOLDER = Path(__file__).with_name("0.1.0")
COMPUTED = json.loads((FOLDER / "computed.json").read_text())
OPENERS = {".csv": plantfit.read, ".model.json": plantfit.load, ".table": plantfit.load_table}
OPENERS[".controller.json"] = plantfit.load_controller
# RMS, as shares of a run's range. What is compiled anew may round in other places.
TOLERANCES = {"kernel run": 1e-3, "drive": 5e-3, "output": 1e-3, "free run from y0": 1e-4}


def assert_same(now, then, key="", tolerances=TOLERANCES):
    """A later release may add keys, but must keep each old one."""
    if isinstance(then, dict):
        for name, value in then.items():
            assert name in now, f"{key} has lost {name}"
            assert_same(now[name], value, name, tolerances)
    elif key in tolerances and isinstance(then, list):
        assert np.sqrt(np.mean(np.subtract(now, then) ** 2)) <= tolerances[key] * np.ptp(then), key
    elif isinstance(then, list):
        assert len(now) == len(then), key
        for pair in zip(now, then, strict=True):
            assert_same(*pair, key, tolerances)
    else:
        assert now == (pytest.approx(then, 1e-6, 1e-9) if isinstance(then, float) else then), key


@pytest.mark.parametrize("name", COMPUTED)
def test_it_behaves_the_same(name):
    tolerances = {} if name.endswith(".table") else TOLERANCES
    assert_same(to_json_values(behaviour(FOLDER / name)), COMPUTED[name], name, tolerances)


@pytest.mark.parametrize("name", [name for name in COMPUTED if name.endswith((".csv", ".json"))])
def test_saving_it_again_loses_nothing(name):
    OPENERS["".join(Path(name).suffixes)](FOLDER / name).save(name)
    assert_same(to_json_values(behaviour(Path(name))), COMPUTED[name], name)


@pytest.mark.parametrize(
    ("plant", "setpoint", "seconds"), [("rc", 1.5, 4), ("heater", 45, 300), ("motor", 2, 5)]
)
def test_a_board_keeps_running_what_it_stored(plant, setpoint, seconds):
    rig = plantfit.load_rig(FOLDER / f"{plant}.toml")
    with plantfit.emulate(plant, rig) as port:
        emulator = port.emulator
        emulator.flash.put("plantfit.rig", (FOLDER / f"{plant}.rig").read_bytes())
        emulator.flash.put("plantfit.table", (FOLDER / f"{plant}-linked.table").read_bytes())
        emulator.run(seconds)
        board = plantfit.connect(port)
        assert board.status().running
        assert board.stored_rig() == rig
        assert plantfit.download_log(board).y[-1] == pytest.approx(setpoint, rel=0.02)


@pytest.mark.parametrize("name", ["rc-plain.table", "rc-linked.table", "rc-plain.controller.json"])
def test_it_runs_from_the_host(name):
    run = plantfit.run("emulator:rc", FOLDER / name, setpoint=[1, 2], every=0.6)
    assert run.y == pytest.approx(plantfit.read(FOLDER / "rc-run.csv").y, abs=0.02)


@pytest.mark.parametrize("name", ["rc-plain.table", "heater-linked.table", "motor-adapt.table"])
def test_a_table_runs_in_a_users_program(name):
    with plantfit.emulate("rc") as port:
        port.emulator.flash.put(name, (FOLDER / name).read_bytes())
        controller = port.emulator.firmware().load().Controller(name)
        loop = closed_loop(controller.step, controller.period, name.split("-")[0])
    assert_same(loop, {key: COMPUTED[name][key] for key in loop})


def test_a_stored_record_fits_and_a_stored_model_designs():
    model = plantfit.fit(plantfit.read(FOLDER / "rc-recorded.csv"), "linear")
    assert model.gain() == pytest.approx(COMPUTED["rc-linear.model.json"]["gain"], rel=0.01)
    # The drive's limits come from the model's file, and are wider than the recorded input.
    controller = plantfit.design(plantfit.load(FOLDER / "heater-delay.model.json"))
    assert list(controller.specification.limits) == [0, 100]
