"""`tune` on rigs that it knows nothing of, scored on the true plant."""

import sys
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest

import plantfit
from plantfit.emulator import plants
from plantfit.errors import RigError
from support.rigs import board_with, varied

sys.path.append(str(Path(__file__).parents[2] / "tools" / "benchmarks"))
import random_rigs


@pytest.mark.parametrize("kind", ["beam", "ball_in_tube", "belt", "maglev", "buck"])
def test_a_random_rig_holds_and_its_reported_margin_is_true(kind):
    result = random_rigs.trial(random_rigs.drawn(kind, 0), Path("out"))
    assert result.outcome == "holds", result.text
    assert result.plant_time <= 1 and not abs(result.peak_error) > 0.25


def test_a_range_beyond_the_drive_is_refused_with_that_reason():
    rig = varied("tanks", experiment={"range": [3, 26]})
    with pytest.raises(RigError, match=r"no nearer to 24.*drive is too weak"):
        plantfit.tune(plants.two_tanks(pump=3.3), "out", rig=rig)
    assert Path("out/record.csv").exists()


def test_an_end_stop_is_recognised():
    rc = plants.rc_circuit()
    stopped = replace(rc, output=lambda x: min(x[0], 2.0))
    with pytest.raises(RigError, match="end stop"):
        plantfit.tune(stopped, "out", rig=varied("rc", experiment={"range": [0.5, 2.8]}))


@pytest.mark.parametrize(
    ("plant", "experiment", "cause"),
    [
        ("tanks?break=dead", {}, "stayed at"),
        ("tanks", {"range": [3, 30]}, "inside"),
        ("maglev", {"pid": [1.3, 5, 0.05]}, "does not hold"),
    ],
)
def test_what_stands_in_the_way_is_named_and_nothing_is_stored(plant, experiment, cause):
    board, emulator = board_with(plant, varied(plant.partition("?")[0], experiment=experiment))
    with board:
        with pytest.raises(RigError, match=cause):
            plantfit.tune(board, "out")
        assert emulator.wiring.input == 0 and not board.status().has_table


def test_a_sensor_that_freezes_during_the_walk_stops_the_heater():
    board, emulator = board_with(
        "heater?break=stuck@260", varied("heater", experiment={"range": [40, 70]})
    )
    peaks = []
    with board, pytest.raises(plantfit.PlantfitError):
        plantfit.tune(board, "out", watch=lambda _: peaks.append(max(emulator.wiring.motion.state)))
    assert emulator.time > 260 and max(peaks) < 90


def test_ctrl_c_keeps_the_data_and_stops_the_board():
    board, _ = board_with("beam")

    def interrupt(session):
        if session.count > 700:
            assert session.total > session.count  # The time left is known.
            raise KeyboardInterrupt

    with board:
        with pytest.raises(KeyboardInterrupt) as caught:
            plantfit.tune(board, "out", watch=interrupt)
        assert not board.status().running
    assert len(plantfit.read("out/record.csv")) == len(caught.value.record) > 700


def test_a_board_in_real_time_is_held_while_the_host_works():
    board, _ = board_with("rc?speed=40", varied("rc", experiment={"range": [0.5, 2.5]}))
    with board:
        tuning = plantfit.tune(board, "out")
    assert tuning.verified and "sensitivity peak" in str(tuning)
    assert np.isfinite(plantfit.read("out/record.csv").y).all()


def test_record_walks_an_unstable_plant_under_a_pid_and_run_says_what_was_not_measured():
    rig = varied("maglev", experiment={"range": None, "pid": None})
    walk = plantfit.record("emulator:maglev", rig=rig, range=(11, 13), pid=(-0.8, -3, -0.02))
    assert 10.4 < walk.y.min() < 11.2 and 12.8 < walk.y.max() < 13.6
    controller = plantfit.design(plantfit.fit(walk, max_regions=3))
    assert controller.inverse.plant.poles.real.max() > 0.02
    run = plantfit.run("emulator:maglev", controller, setpoint=[12, 14.2], every=1, rig=rig)
    assert "unmeasured" in [finding.code for finding in plantfit.judge(run).findings]


@pytest.mark.parametrize(
    ("kind", "seed"), [("motor_speed", 912), ("motor_position", 1006), ("tanks", 900)]
)
def test_play_friction_and_noise_get_a_controller_that_holds(kind, seed):
    result = random_rigs.trial(random_rigs.drawn(kind, seed), Path("out"))
    assert result.outcome == "holds" and result.plant_time <= 1, result.text
