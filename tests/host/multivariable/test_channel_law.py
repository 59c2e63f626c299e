import json
from dataclasses import replace
from functools import cache
from pathlib import Path

import numpy as np
import pytest

import hand_models
import plantfit
from plantfit.blocks.floating import FloatRun
from plantfit.control.multivariable.plant import linearised
from plantfit.control.multivariable.simulation import Simulation
from plantfit.control.multivariable.specification import specified
from plantfit.errors import DataError, DesignError
from plantfit.models.equilibria import linearise
from plantfit.models.evidence import Evidence
from plantfit.models.model import Model, Region
from plantfit.models.tree import Split
from plantfit.tables.compiler import compile_program

RANGES = {"T1": (40, 55), "T2": (40, 50)}


@cache
def heaters(bent):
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
        simulation = loop(heaters(False), [46, 45])
        simulation.run(5, [46, 45])
        peaks.append(abs(simulation.run(300, [46, 45], loads=loads)[1][:, 0] - 46).max())
    assert peaks[0] < peaks[1] / 3


def test_nothing_winds_up_while_a_setpoint_is_out_of_reach():
    returns = []
    for stay in (400, 4000):
        simulation = loop(heaters(False), [46, 45])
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
    controller, random = heaters(False), np.random.default_rng(0)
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
    model = heaters(False).model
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
    heaters(False).save("c.json")
    loaded = plantfit.load_controller("c.json")
    assert plantfit.compile_table(loaded) == plantfit.compile_table(heaters(False))
    assert str(loaded) == str(heaters(False))
    content = json.loads(Path("c.json").read_text())
    content["law"]["gain"][1].pop()
    Path("c.json").write_text(json.dumps(content))
    with pytest.raises(DataError, match="damaged"):
        plantfit.load_controller("c.json")


@cache
def kept_servo():
    servo = Region([[0, 0.02], [0, -0.5]], [0, 5.0], [0, 0])
    model = Model(0.01, servo, np.eye(2), output=["place", "speed"], output_range=(-1, 1))
    return plantfit.design(model, states=["speed"], keep={"speed": (-1, 1)})


@pytest.mark.parametrize("share", [0, 0.5])
def test_a_kept_sensor_that_reads_low_trips_before_the_bound_is_far_passed(share):
    controller = kept_servo()
    simulation = loop(controller, [-1], replace(controller.model, C=np.diag([1, share])))
    place = simulation.run(100, [1])[1][:, 0]
    assert simulation.fault and np.diff(place).max() / 0.02 < 1.25


@pytest.mark.parametrize(("drive", "travel"), [(0.6, 1), (1.4, 1), (1, 0.5), (1, 1.6)])
def test_a_sound_kept_sensor_is_believed_whichever_side_of_it_the_plant_changes(drive, travel):
    controller = kept_servo()
    changed = Region([[0, 0.02 * travel], [0, -0.5]], [0, 5.0 * drive], [0, 0])
    simulation = loop(controller, [-1], replace(controller.model, tree=changed))
    y = simulation.run(400, [1])[1]
    assert not simulation.fault and y[-1, 0] == pytest.approx(1, abs=0.01)
    assert np.median(y[20:50, 1]) == pytest.approx(1, abs=0.05)


def test_nested_curves_are_taken_apart_and_add_up_to_the_model():
    def region(first, second):
        A = [[-0.1 - 0.1 * first, 0.02], [0.03 * first, -0.2]]
        return Region(A, [[0.1, 0], [0, 0.1 + 0.2 * second]], [0, 0.02 * second])

    def inner(first):
        return Split((0, 0, 0, 1), 0.1, 0.4, region(first, 0), region(first, 1))

    tree = Split((1, 0, 0, 0), 0, 0, inner(0), inner(1))
    model = Model(1, tree, np.eye(2), output_range=(-1, 1), state_range=[(-1, 1)] * 2)
    plant = linearised(model, specified(model), mean=True)
    assert [bend.entry.shape[1] for bend in plant.bends] == [1, 1]
    for point in np.random.default_rng(0).uniform(-1, 1, (20, 4)):
        x, v = np.split(point, 2)
        change = plant.A @ x + plant.B @ v
        for bend in plant.bends:
            rows = bend.blended(bend.rows, point)
            change += bend.entry @ rows @ np.append(bend.signals @ point, 1)
        state, inputs = plant.origin + plant.C @ x * plant.scale, plant.input_origin + v
        assert plant.C @ change * plant.scale == pytest.approx(linearise(model, state, inputs)[0])


@pytest.mark.parametrize("lag", [0, 2])
def test_the_law_follows_a_valve_that_is_five_times_steeper_at_one_end(lag):
    valve = Split((0, 1), 0, 0, Region([[-0.2]], [0.2], [0]), Region([[-0.2]], [1.0], [0]))
    model = Model(1, valve, [1], input_lag=lag, input_range=(-2, 2), output_range=(-1, 1))
    controller = plantfit.design(model, keep=(-9, 9))
    steps = []
    for start in (-0.7, 0.6):
        simulation = loop(controller, [start])
        simulation.run(50, [start])
        steps.append((simulation.run(60, [start + 0.05])[1][:, 0] - start) / 0.05)
    assert controller.law.plant.bends and controller.margins.sensitivity_peak < 1.65
    # Inputs that are still on their way are taken at the mean slope.
    assert steps[0] == pytest.approx(steps[1], abs=0.2 if lag else 0.1)
    assert steps[0][-1] == pytest.approx(1, 0.01)
