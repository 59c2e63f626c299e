"""Rigs of several channels, through the emulated board."""

from dataclasses import replace

import numpy as np
import pytest

import plantfit
from plantfit.emulator.coupled_plants import cart_and_pendulum, motor_with_current
from plantfit.errors import RigError
from plantfit.rigs.rig import parse_rig
from plantfit.rigs.templates import template_text
from plantfit.workflow.channels.modelling import fitted
from support.rigs import board_with, rc_controller

TWO_LAGS = """
period = "10ms"
[experiment]
hold = "50ms"
duration = "8s"
range = [0.8, 2.0]
""" + "".join(
    f'[[sensor]]\nname = "y{k}"\nkind = "adc"\npin = {25 + k}\nmax = 3.2\nvalid = [-0.1, 3.25]\n'
    f'[[drive]]\nname = "u{k}"\nkind = "pwm"\npin = {k}\nrange = [0, 3.3]\ncentre = 1.0\n'
    for k in (1, 2)
)


def two_lags():
    def derivative(x, u):
        return 8 * (u[0] + 0.3 * u[1] - x[0]), 5 * (u[1] + 0.4 * x[0] - x[1])

    return plantfit.Plant(derivative, (0, 0), lambda x: x, step=0.01, noise=0.002)


@pytest.fixture(scope="module")
def coupled(tmp_path_factory):
    tuning = plantfit.tune(two_lags(), tmp_path_factory.mktemp("tuned"), rig=parse_rig(TWO_LAGS))
    assert tuning.verified
    return tuning


def test_check_says_which_drive_moves_which_sensor(coupled):
    assert "y1" in coupled.checkup.moves["u1"] and "y2" in coupled.checkup.moves["u2"]
    swapped = plantfit.Plant(lambda x, u: (u[1] - x[0], u[0] - x[1]), (0, 0), lambda x: x, 0.05)
    problems = plantfit.check(swapped, rig=parse_rig(TWO_LAGS)).problems
    assert [problem.advice.split("key ")[1] for problem in problems] == [
        'drive = "u2".',
        'drive = "u1".',
    ]


def test_the_drives_move_independently(coupled):
    u = plantfit.read(coupled.files["record"]).U
    u = (u - u.mean(axis=0)) / u.std(axis=0)
    assert abs(np.correlate(u[:, 0], u[:, 1], "same")).max() < 0.3 * len(u)


def test_setpoints_go_by_name_and_can_change_in_a_run(coupled):
    def watch(session):
        if session.count > 100 and not session.finished:
            session.set({"y1": 1.6})

    steps = {"setpoint": {"y1": 1.2, "y2": 1.4}, "duration": 3, "rig": parse_rig(TWO_LAGS)}
    run = plantfit.run(two_lags(), coupled.controller, watch=watch, **steps)
    assert run.y[-20:].mean(axis=0) == pytest.approx([1.6, 1.4], abs=0.005)
    assert abs(run.y[80:, 1] - 1.4).max() < 0.03
    for wrong in (1.0, {"y1": 1.0}, {"y1": 1, "y2": 9}, {"y1": [1, 2], "y2": [1, 1, 1]}):
        with pytest.raises(RigError, match="setpoint"):
            plantfit.run(two_lags(), coupled.controller, **steps | {"setpoint": wrong})


def test_it_runs_standalone_after_a_power_cut(coupled):
    board, emulator = board_with(two_lags(), parse_rig(TWO_LAGS))
    with board:
        plantfit.upload(board, coupled.controller, standalone=True, setpoint={"y1": 1, "y2": 1.5})
        emulator.power_cycle()
        emulator.run(3)
        assert emulator.wiring.output(emulator.time) == pytest.approx([1, 1.5], abs=0.02)


@pytest.mark.parametrize(
    "broken", ["y1:open", "y2:open", "y1:stuck", "y2:stuck", "u1:dead", "u2:dead"]
)
def test_a_fault_on_any_channel_makes_every_drive_safe(coupled, broken):
    board, emulator = board_with(two_lags(), parse_rig(TWO_LAGS))
    emulator.events.append((emulator.time + 1, lambda: setattr(emulator.wiring, "broken", broken)))
    with board, pytest.raises(plantfit.FaultError):
        steps = {"y1": [1.0, 1.7], "y2": [1.0, 1.9]}
        plantfit.run(board, coupled.controller, setpoint=steps, every=2)
    assert emulator.wiring.input == [0, 0]


def test_a_controller_must_suit_the_rig(coupled):
    kept = parse_rig(TWO_LAGS.replace("pin = 26", "pin = 26\nkeep = [0, 2.5]"))
    for plant, rig, controller, named in (
        (two_lags(), kept, coupled.controller, "keeps y1 within"),
        (two_lags(), parse_rig(TWO_LAGS.replace("y2", "y3")), coupled.controller, "the rig has"),
        (two_lags(), parse_rig(TWO_LAGS), rc_controller(), "for one plain loop"),
        ("emulator:rc", None, coupled.controller, "the rig is one plain loop"),
    ):
        with pytest.raises(RigError, match=named):
            plantfit.upload(plant, controller, rig=rig)


def watched_motor(text):
    """A board, its emulator, and a list that gathers the motor's true currents."""
    motor, currents = motor_with_current(), []

    def derivative(x, u):
        currents.append(x[1])
        return motor.derivative(x, u)

    return *board_with(replace(motor, derivative=derivative), parse_rig(text)), currents


def test_a_motors_true_current_is_kept_in_tuning_on_a_full_move_and_when_let_go_at_speed():
    def interrupt(session):
        if session.count > 120:
            raise KeyboardInterrupt

    board, emulator, currents = watched_motor(template_text("motor-current").replace("10s", "4s"))
    with board:
        assert plantfit.tune(board).verified
        run = plantfit.run(board, setpoint=100, duration=1.5)
        cut_short = plantfit.run(board, setpoint=100, duration=0.25)
        with pytest.raises(KeyboardInterrupt):
            plantfit.run(board, setpoint=130, watch=interrupt)
        emulator.wiring.output(emulator.time + 0.1)
    assert len(cut_short) == 125 and np.diff(cut_short.y[-2:, 0]) / run.period > 150
    assert plantfit.judge(run).passed
    assert plantfit.judge(replace(run, y=run.y * [1, 1.2])).findings[0].code == "keep"
    assert max(map(abs, currents)) < 1.05 * 8
    assert abs(run.y[round(1.2 * 0.637 / run.period) :, 0] - 100).max() < 2


def test_harsh_rough_gains_keep_a_motors_current():
    text = template_text("motor-current").replace("10s", "1s").replace("6.0", "1.0")
    board, emulator, currents = watched_motor(text.replace("2000", "2000\npid = [3, 0, 0.05]"))
    with board:
        assert np.ptp(plantfit.record(board).y[:, 0]) > 30
        emulator.wiring.output(emulator.time + 0.1)
    assert 6 < max(map(abs, currents)) < 8


def test_a_plant_that_starts_on_a_bound_gets_its_signal():
    rig = parse_rig(TWO_LAGS.replace("max = 3.2", "max = 3.2\nkeep = [0, 3.1]"))
    assert plantfit.record(two_lags(), rig=rig, duration=0.5).info["signal_share"] == 1


def test_a_pendulum_is_tuned_from_rough_gains_and_rises_from_its_prop():
    board, emulator = board_with("pendulum")
    with board:
        assert plantfit.tune(board).verified
        emulator.run(3)
        run = plantfit.run(board, setpoint=[0, 8], every=6)
        stick = emulator.time + 5, lambda: setattr(emulator.wiring, "broken", "cart:stuck")
        emulator.events.append(stick)
        with pytest.raises(plantfit.FaultError, match="no_response"):
            plantfit.run(board, setpoint=8, duration=7)
    assert abs(run.y[0, 1]) > 0.14 and run.y[-1] == pytest.approx([8, 0], abs=0.05)


def test_a_carts_dry_friction_is_found_under_rough_gains():
    rig = parse_rig(template_text("pendulum").replace("30s", "15s").replace("= 0.3", "= 0.8"))
    (model,) = fitted([plantfit.record(cart_and_pendulum(friction=0.4), rig=rig)], regions=False)
    backwards, forwards = model.regions
    volts = np.linalg.lstsq(forwards.B[:, None], (backwards.b - forwards.b) / 2)[0]
    assert volts == pytest.approx(0.4, rel=0.2)


def test_the_boards_own_controller_takes_and_gives_lists(coupled):
    with plantfit.emulate("rc") as port:
        port.emulator.flash.put(
            "two.table", plantfit.compile_table(coupled.controller, "rv32").content
        )
        control = port.emulator.firmware().load().Controller("two.table", limits={"y2": (-1, 3)})
    x, derivative = np.zeros(2), two_lags().derivative
    assert control.channels["sensors"] == ["y1", "y2"]
    for _ in range(400):
        x += 0.01 * np.array(derivative(x, control.step([1.2, 1.4], x.tolist())))
    assert x == pytest.approx([1.2, 1.4], abs=0.005)
    assert (control.step([1.2, 1.4], [1.2, 3.1]), control.fault) == ([0, 0], "limit")
    control.reset([0.5, 0.6])
    assert (control.read("drive u2"), control.fault) == (pytest.approx(0.6), None)
