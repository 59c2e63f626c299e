import json
from dataclasses import replace
from functools import cache
from pathlib import Path

import numpy as np
import pytest

import hand_models
import plantfit
from plantfit.blocks.floating import FloatRun
from plantfit.control.multivariable.simulation import Simulation
from plantfit.errors import DataError, DesignError
from plantfit.models.evidence import Evidence
from plantfit.models.model import Model, Region
from plantfit.tables.compiler import compile_program

RANGES = {"T1": (40, 55), "T2": (40, 50)}


@cache
def heaters(bent=False):
    model = replace(hand_models.two_heaters(bent), evidence=Evidence(noise=[0.1, 0.1]))
    return plantfit.design(model, setpoints=RANGES)


def loop(controller, start, model=None, guarded=True):
    table = compile_program(controller.program(guarded))
    return Simulation(table.start(), model or controller.model, controller.specification, start)


@pytest.mark.parametrize("bent", [False, True])
def test_a_step_leaves_the_other_output_alone_and_a_load_leaves_no_offset(bent):
    simulation = loop(heaters(bent), [46, 45], guarded=False)  # Their probe would show.
    _, y = simulation.run(400, [49, 45])
    assert abs(y[:, 1] - 45).max() < 0.3 and y[-1] == pytest.approx([49, 45], abs=0.01)
    _, y = simulation.run(600, [49, 45], loads=[-8, 5, 0])
    assert not simulation.fault and y[-1] == pytest.approx([49, 45], abs=0.01)


def test_a_measured_disturbance_does_less_than_the_same_as_a_load():
    # The fan acts on T1 as -0.002 / 0.015 of Q1 does.
    peaks = []
    for loads in ([0, 0, 40], [-40 * 2 / 15, -5, 0]):
        simulation = loop(heaters(), [46, 45])
        simulation.run(5, [46, 45])
        peaks.append(abs(simulation.run(300, [46, 45], loads=loads)[1][:, 0] - 46).max())
    assert peaks[0] < peaks[1] / 3


def test_nothing_winds_up_while_a_setpoint_is_out_of_reach():
    returns = []
    for stay in (400, 4000):
        simulation = loop(heaters(), [46, 45])
        u, _ = simulation.run(stay, [62, 35.5])
        assert u[-1, 1] < 0.1
        returns.append(simulation.run(300, [46, 45])[1])
    assert returns[0] == pytest.approx(returns[1], abs=0.05)


def test_a_spare_drive_makes_up_for_one_that_saturates():
    model = Model(0.1, Region([[-0.05]], [[0.04, 0.01]], [0]), [1], output_range=(-1, 1))
    controller = plantfit.design(model, setpoints=(-0.9, 0.9))
    u, y = loop(controller, [0]).run(300, [0.96])
    assert y[-1, 0] == pytest.approx(0.96, abs=0.005)
    assert u[-1] == pytest.approx([1, 0.8], abs=0.02)


def test_a_kept_speed_and_a_drives_rate_hold_through_a_full_move():
    servo = Region([[0, 0.02], [0, -0.1]], [0, 0.1], [0, 0])
    model = Model(0.01, servo, np.eye(2), output=["place", "speed"], output_range=(-1, 1))
    controller = plantfit.design(
        model, states=["speed"], keep={"speed": (-0.4, 0.4)}, rate_limit=30
    )
    u, y = loop(controller, [-1]).run(500, [1])
    assert 0.37 < y[:, 1].max() < 0.41 and abs(np.diff(u[:, 0])).max() < 0.301
    assert abs(y[round(1.15 * 2 / 0.4 / 0.02) :, 0] - 1).max() < 0.04


def test_the_table_follows_its_floats():
    controller, random = heaters(), np.random.default_rng(0)
    runs = FloatRun(controller.program()), plantfit.compile_table(controller).start()
    given = {"measured T1": 46, "measured T2": 45, "measured fan": 50}
    for run in runs:
        run["drive Q1"], run["drive Q2"], run["setpoint T1"], run["setpoint T2"] = 40, 35, 46, 45
    for noise in random.normal(0, 0.02, (30, 3)):
        for run in runs:
            for (name, value), more in zip(given.items(), noise, strict=True):
                run[name] = value + more
            assert not run.step()
        assert runs[0]["drive Q2"] == pytest.approx(runs[1]["drive Q2"], abs=0.2)


def test_a_settling_time_is_met_or_refused():
    model = heaters().model
    slow = plantfit.design(model, setpoints=RANGES, settling={"T1": 200})
    assert slow.predicted["T1"].settling == pytest.approx(200, rel=0.1)
    with pytest.raises(DesignError, match=r"out of reach.*T2 settles in"):
        plantfit.design(model, setpoints=RANGES, settling={"T2": 2})


@pytest.mark.parametrize(
    ("B", "options", "named"),
    [
        ([[0.1], [0.05]], {}, "1 drive cannot hold 2 outputs"),
        ([[0.1, 0.2], [0.05, 0.1]], {}, "nearly the same effect"),
        (np.eye(2), {"adapt": True}, "`adapt` is for one plain loop"),
        (np.eye(2), {"keep": {"y3": (0, 1)}}, "`keep` names 'y3'"),
        (np.eye(2), {"keep": {"y1": (1, 0)}}, "the lower first"),
    ],
)
def test_what_cannot_be_designed_is_refused_with_the_reason(B, options, named):
    model = Model(1, Region(-0.1 * np.eye(2), B, [0, 0]), np.eye(2), output_range=(-1, 1))
    with pytest.raises(DesignError, match=named):
        plantfit.design(model, **options)


def test_the_file_gives_the_same_table_and_damage_is_named():
    heaters().save("c.json")
    loaded = plantfit.load_controller("c.json")
    assert plantfit.compile_table(loaded) == plantfit.compile_table(heaters())
    assert str(loaded) == str(heaters())
    content = json.loads(Path("c.json").read_text())
    content["law"]["gain"][1].pop()
    Path("c.json").write_text(json.dumps(content))
    with pytest.raises(DataError, match="damaged"):
        plantfit.load_controller("c.json")


def test_a_frozen_state_sensor_trips_before_the_bound_is_far_passed():
    servo = Region([[0, 0.02], [0, -0.5]], [0, 5.0], [0, 0])
    model = Model(0.01, servo, np.eye(2), output=["place", "speed"], output_range=(-1, 1))
    controller = plantfit.design(model, states=["speed"], keep={"speed": (-1, 1)})
    simulation = loop(controller, [0], replace(model, C=np.diag([1, 0])))
    assert len(simulation.run(100, [1])[0]) <= 2 and simulation.fault
