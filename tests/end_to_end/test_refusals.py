"""A refusal leaves the board as it was."""

from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest

import hand_models
import plantfit
from plantfit.control.simulation import simulate_loop
from plantfit.errors import BoardError, DesignError, RigError
from plantfit.rigs.templates import template
from support.rigs import board_with, heater_controller, rc_controller, varied, watch_input


def test_a_heaters_table_beside_the_generic_rig_never_switches_the_heater_on():
    board, emulator = board_with("heater")
    with board:
        seen, before = watch_input(emulator, 0.01), emulator.flash.get("plantfit.rig")
        with pytest.raises(RigError, match="the rig allows"):
            plantfit.run(board, heater_controller(), setpoint=5, rig=template("generic"))
        with pytest.raises(RigError, match="safe output from 0% to 50%"):
            plantfit.record(board)
        plantfit.stop(board)
        emulator.power_cycle()
        emulator.run(1)
        assert emulator.flash.get("plantfit.rig") == before
    assert not any(u for _, u in seen)


@pytest.mark.parametrize(
    ("change", "said"),
    [
        ({"drive": {"pin": 5}}, "drive from pwm on pin 0 to pwm on pin 5"),
        ({"drive": {"invert": True}}, "to inverted pwm"),
        ({"drive": {"safe": 1.0}}, "safe output"),
        ({"sensor": {"pin": 27}}, "sensor from adc on pin 26"),
    ],
)
def test_other_wiring_is_stored_only_when_the_user_agrees(change, said):
    board, _ = board_with("rc")
    with board:
        with pytest.raises(RigError, match=f"{said}.*--rewire"):
            plantfit.upload(board, rc_controller(), rig=varied("rc", **change))
        assert board.stored_rig() == template("rc") and not board.status().has_table
        plantfit.upload(plantfit.connect(board, rewire=True), rc_controller())
        assert board.stored_rig() == varied("rc", **change)


def test_other_limits_need_no_agreement_but_wait_for_a_job_that_goes_ahead():
    board, _ = board_with("rc", varied("rc", limits={"max": 1}))
    wider = varied("rc", limits={"max": 3}, sensor={"oversample": 4}, drive={"frequency": 5000})
    with board:
        with pytest.raises(plantfit.FaultError):
            plantfit.record(board, values=[2], duration=1)
        with pytest.raises(BoardError, match="latched"):
            plantfit.record(board, values=[2], duration=1, rig=wider)
        assert board.stored_rig().limits.max == 1
        plantfit.stop(board)
        plantfit.record(board, values=[2], duration=1)
        assert board.stored_rig() == wider


def test_a_failed_trial_leaves_the_stored_controller():
    board, emulator = board_with("rc")
    motion = emulator.wiring.motion

    def change_the_plant(message):
        if message.startswith("Designing"):
            motion.plant = replace(motion.plant, derivative=lambda x, u: [(0.3 * u - x[0]) / 2])

    with board:
        kept = plantfit.upload(board, rc_controller(), setpoint=1)
        try:
            assert not plantfit.tune(board, "out", progress=change_the_plant).verified
        except plantfit.PlantfitError:
            assert Path("out/model.json").exists()
        assert plantfit.download(board) == kept


def test_no_setpoint_is_taken_from_which_an_unstable_plant_cannot_return():
    model = hand_models.sampled([1], [1, 0, -1], 0.02)
    controller = plantfit.design(model)
    low, high = controller.specification.setpoints
    assert -1 < low < -0.5 and 0.5 < high < 1
    with pytest.raises(RigError, match="outside"):
        plantfit.run("emulator:msd", controller, setpoint=1.05, duration=1)
    with pytest.raises(DesignError, match="bring it back"):
        plantfit.design(model, setpoints=(0.95, 4))
    # A program of one's own may ask for anything.
    asked = np.repeat([0, 1.05, -4, 4, 0], 1000)
    run = simulate_loop(plantfit.compile_table(controller).start(), model, asked)
    assert run.y[999::1000] == pytest.approx([0, high, low, high, 0], abs=0.01)
