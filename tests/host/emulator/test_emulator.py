import sys
import threading
import time
from pathlib import Path
from queue import Queue

import numpy as np
import pytest
from scipy.signal import cont2discrete, lfilter

import plantfit
from plantfit.emulator.plants import PLANTS
from plantfit.emulator.port import serve


def recorded(plant, **settings):
    return plantfit.record(f"emulator:{plant}", **{"samples": 300, **settings})


def test_the_mass_spring_damper_is_its_exact_sampled_form_behind_12_bits():
    record = recorded("msd?noise=0", period=0.5)
    b, a, _ = cont2discrete(([1], [1, 1, 1]), 0.5)
    lsb = 5 / 4095
    assert np.abs(record.y - lfilter(b[0], a, record.u)).max() < 0.6 * lsb
    assert np.diff(np.unique(record.y)).min() == pytest.approx(lsb, rel=0.07)


def test_dead_time_need_not_be_whole_samples():
    plant = plantfit.Plant(lambda x, u: [u], (0.0,), dead_time=0.25)
    assert plant.respond([1] * 5, 0.1) == pytest.approx([0, 0, 0, 0.05, 0.15])


def test_noise_follows_the_seed_and_the_converter_clips():
    one, same, other = (recorded(f"rc?seed={seed}").y for seed in (1, 1, 2))
    assert (one == same).all() and (one != other).any()
    assert recorded("msd?k=0.1", values=[2]).y.max() == pytest.approx(2.5, abs=1e-3)


def test_boards_share_nothing_and_leave_no_module_behind():
    with plantfit.connect("emulator:rc") as one, plantfit.connect("emulator:msd") as other:
        assert plantfit.record(one, samples=9).output.name == "capacitor"
        assert other.status().samples == 0
    assert not {"machine", "micropython", "plantfit_board.loop"} & set(sys.modules)


@pytest.mark.parametrize(
    "source",
    [
        "def plant(x, u):\n    y, v = x\n    return [v, 20 * (2 * u - y) - 9 * v]",
        "import plantfit\ndef plant(gain=2):\n"
        "    return plantfit.Plant(lambda x, u: [5 * (gain * u - x[0])], (0.0,))",
    ],
)
def test_a_users_own_function_is_a_plant(source):
    Path("mine.py").write_text(source)
    assert recorded("mine.py", values=[1]).y[-1] == pytest.approx(2, abs=0.01)


@pytest.mark.parametrize(
    ("plant", "message"),
    [
        ("toaster", "Choose from arm"),
        ("rc?tua=1", "no option 'tua'.*tau"),
        ("rc?tau=big", "needs a number"),
        ("rc?tau=0", "plant"),
        ("rc?tau=-1", "plant"),
        ("missing.py", "Cannot run"),
        ("bad.py:tank", "equations failed: expected a nonnegative"),
        ("bad.py:other", "no function 'other'"),
    ],
)
def test_a_wrong_plant_is_named(plant, message):
    Path("bad.py").write_text("import math\ndef tank(x, u):\n    return [u - math.sqrt(x[0])]")
    with pytest.raises(plantfit.PlantfitError, match=message):
        recorded(plant)


@pytest.mark.parametrize("number", range(6))
def test_a_mystery_plant_has_the_gain_that_it_reveals(number):
    truth = plantfit.reveal(f"mystery-{number}").parameters
    final = recorded(f"mystery-{number}", values=[2], duration=12, samples=None).y[-50:].mean()
    assert final == pytest.approx(truth["gain"] * (2 - truth.get("dead_zone", 0)), abs=0.01)


def test_the_arm_stops_by_friction_where_its_linear_form_coasts():
    u = [0.2] * 100 + [0] * 400
    speeds = [PLANTS[name]().states(u, 0.001)[-1, 1] for name in ("arm", "arm-linear")]
    assert abs(speeds[0]) < 1e-3 and speeds[1] > 2


def test_a_served_board_keeps_to_real_time_and_outlives_its_clients():
    urls, done = Queue(), threading.Event()
    with plantfit.emulate("rc") as port:
        server = threading.Thread(
            target=serve, args=(port.emulator, 0, False, urls.put, done.is_set)
        )
        server.start()
        try:
            url, began = urls.get(timeout=10), time.monotonic()
            assert plantfit.record(url, duration=0.5).info["samples_lost"] == 0
            assert time.monotonic() - began > 0.45
            assert plantfit.status(url).samples == 100
        finally:
            done.set()
            server.join()
