"""Library calls on the emulated board."""

import numpy as np
import pytest

import hand_models
import plantfit
from plantfit.errors import RigError
from plantfit.models.building import mass_spring_damper
from support.rigs import board_with, rc_controller, varied


def test_a_setpoint_changes_live_and_a_swap_leaves_no_bump():
    slower, done = rc_controller(0.6, limits=(0, 3)), []

    def watch(session):
        if session.count > 300 and not done:
            session.swap(slower)
            done.append(session.count)
        elif session.count > 500 and len(done) == 1:
            session.set(2.0)
            done.append(session.count)

    run = plantfit.run(
        "emulator:rc?noise=0", rc_controller(), setpoint=1.0, duration=5, watch=watch
    )
    assert run.info["samples_lost"] == 0
    assert np.abs(run.u[250:500] - 1).max() < 0.02 and np.abs(run.y[250:500] - 1).max() < 0.002
    assert [step.settling for step in plantfit.judge(run).steps] == pytest.approx(
        [0.3, 0.6], rel=0.15
    )


def test_a_swap_keeps_an_encoders_place_and_the_guards_memory():

    controller = plantfit.design(hand_models.motor())
    swaps = [600, 400]

    def watch(session):
        if swaps and session.count > swaps[-1]:
            swaps.pop()
            session.swap(controller)

    board, _ = board_with("motor", varied("motor", limits={"max_speed": 30}))
    with board:
        run = plantfit.run(
            board, controller, setpoint=2.0, duration=800 * controller.period, watch=watch
        )
    assert not swaps and np.abs(run.y[350:] - 2).max() < 0.02


def test_a_recording_under_control_has_its_dither_and_gives_the_plant():
    record = plantfit.record("emulator:rc", under=rc_controller(), setpoint=1.5)
    assert record.info["closed_loop"] and set(np.round(record.extras["dither"], 3)) == {-0.5, 0.5}
    assert plantfit.fit(record, "linear").physical()["time_constant"].value == pytest.approx(
        0.1, rel=0.01
    )


def test_the_board_can_be_the_plant():
    model = plantfit.from_continuous([-0.5], [0.05, 1], 0.005, input_range=(0, 3.3))
    source = plantfit.Plant(lambda x, u: [1.0], (0.0,), rig="msd")  # A ramp at the sensor's pin
    run = plantfit.run_model(source, model, duration=2)
    assert run.u == pytest.approx(model.simulate(run.y), abs=1e-4) and run.u[-1] < -0.9


def test_ctrl_c_keeps_every_sample_and_stops_the_board():
    board, emulator = board_with("rc")

    def interrupt(session):
        if session.count > 500:
            raise KeyboardInterrupt

    with board, pytest.raises(KeyboardInterrupt) as caught:
        try:
            plantfit.record(board, out="partial.csv", watch=interrupt)
        finally:
            assert emulator.wiring.input == 0
    assert len(caught.value.record) > 500
    assert plantfit.read("partial.csv").y == pytest.approx(caught.value.record.y, abs=1e-6)


@pytest.mark.parametrize("tau", [0.004, 0.1, 8])
def test_a_probe_finds_an_experiment_that_identifies_the_plant(tau):
    with plantfit.connect(f"emulator:rc?tau={tau}") as board:
        plan = plantfit.plan_recording(board)
        record = plantfit.record(board, **plan.settings)
    assert tau / 60 < record.period < tau / 2
    assert len(record) * record.period == pytest.approx(plan.duration, rel=0.01)
    assert plantfit.fit(record, "linear").physical()["time_constant"].value == pytest.approx(
        tau, rel=0.01
    )


@pytest.mark.parametrize("plant", ["rc", "msd", "motor", "heater", "arm"])
def test_check_passes_sound_wiring_and_names_a_dead_drive(plant):
    sound = plantfit.check(f"emulator:{plant}")
    assert sound.ok and sound.sign == 1
    assert [
        problem.code for problem in plantfit.check(f"emulator:{plant}?break=dead").problems
    ] == ["no_response"]


def test_check_names_a_reversed_motor_and_an_open_thermistor():
    assert "sensor.reverse = true" in str(plantfit.check("emulator:motor?break=reversed"))
    assert plantfit.check("emulator:heater?break=open").problems[0].code == "sensor"


def test_a_sweep_and_a_stepped_sine_match_the_analytic_plant():
    with plantfit.connect("emulator:msd") as board:
        points = plantfit.sweep(board, ["500ms", 1], [0.5, 1])
        sines = plantfit.stepped_sine(board, [0.05, 0.16, 0.4])
    for point in points:
        exact = mass_spring_damper(1, 1, 1, point.period)
        assert [*point.a, *point.b] == pytest.approx([*exact.a, *exact.b], abs=0.01)
    exact = mass_spring_damper(1, 1, 1, 0.083).frequency_response([hertz for hertz, _ in sines])
    assert [gain for _, gain in sines] == pytest.approx(exact, rel=0.01)


def test_a_model_is_not_run_as_a_controller():
    with pytest.raises(RigError, match="plantfit design"):
        plantfit.run("emulator:rc", rc_controller().model, setpoint=1)
