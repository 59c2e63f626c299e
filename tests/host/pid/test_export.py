"""Exported gains, held against other implementations of the loop and of the libraries' laws."""

import json
from dataclasses import replace
from functools import cache

import control
import numpy as np
import pytest
import simple_pid
from click.testing import CliRunner

import hand_models
import plantfit
from plantfit.cli import main
from plantfit.control import survey
from plantfit.control.simulation import simulate_loop
from plantfit.errors import DesignError
from plantfit.models.uncertainty import Uncertainty
from plantfit.pid.law import Form, Gains, RunningPid
from plantfit.pid.plants import local_plants, motor_constants
from plantfit.pid.search import Search


def searched(model, peak=2.0):
    return Search(model, local_plants(model), model.input_range).best(Form(), peak)


def feedback(gains):
    z, kept = control.tf([1, 0], [1], gains.period), gains.filter / (gains.filter + gains.period)
    slope = (1 - kept) * (z - 1) / (z - kept) / gains.period
    return gains.kp + gains.ki * gains.period * z / (z - 1) + gains.kd * slope


def peak_of(loop):
    return abs(1 / (1 + loop(np.exp(1j * np.geomspace(1e-3, np.pi, 5000))))).max()


PLANTS = {
    "lag": ([2], [1, 1], 0),
    "reversed": ([-3], [2, 3, 1], 0),
    "delay": ([1], [0.2, 1], 30),
    "integrator": ([4], [0.5, 1, 0], 1),
    "double integrator": ([1], [1, 0, 0], 0),
    "resonant": ([25], [1, 0.5, 25], 0),
    "inverse response": ([-1, 1], [1, 3, 3, 1], 0),
    "unstable": ([1], [1, 0, -1], 0),
}


@pytest.mark.parametrize("name", PLANTS)
def test_the_loop_is_stable_and_as_robust_as_stated(name):
    *transfer, lag = PLANTS[name]
    model = hand_models.sampled(*transfer, 0.05, input_lag=lag)
    found = searched(model, 1.6)
    loop = feedback(found.gains) * model.to_control()
    assert abs(control.feedback(control.ss(loop)).poles()).max() < 1
    assert peak_of(loop) <= 1.02 * found.sensitivity_peak
    assert found.sensitivity_peak <= 1.6


def test_it_beats_a_good_tuning_rule_at_that_rules_own_robustness():
    """Astrom and Hagglund's AMIGO rule, for e^-s / (s + 1)."""
    model = hand_models.sampled([1], [1, 1], 0.02, input_lag=50)
    kp, ti, td = 0.2 + 0.45, (0.4 + 0.8) / (1 + 0.1), 0.5 / (0.3 + 1)
    rule = Gains(kp, kp / ti, kp * td, td / 20, 0, 0.02)
    peak = peak_of(feedback(rule) * model.to_control())

    def errors(gains):
        """After a step of the setpoint, times after one of the load."""
        pid, k = RunningPid(gains, (-100, 100)), np.arange(3000)
        run = simulate_loop(pid, model, np.ones(len(k)), start=0, load=1.0 * (k >= 1500))
        return abs(run.y - 1).reshape(2, -1).sum(axis=1).prod()

    assert errors(searched(model, peak).gains) < 0.8 * errors(rule)


def test_what_the_data_leave_unknown_is_not_relied_on():
    model = hand_models.sampled([2], [1, 1], 0.01)
    unknown = Uncertainty([0.5, 2], np.reshape([0.001, 0.3], (1, 2, 1, 1)))
    wary = searched(replace(model, uncertainty=unknown))
    assert wary.gains.kp < searched(model).gains.kp / 3 and 0.5 < wary.known_to_hertz < 2


def test_an_unstable_plant_gets_room_above_the_least_peak_that_it_allows():
    levitated = hand_models.sampled([-2000], np.polymul([1, 0, -2000], [0.004, 1]), 0.001)
    search = Search(levitated, local_plants(levitated), levitated.input_range)
    usual, tight = (search.best(Form(), peak) for peak in (search.usual_peak(), 2.0))
    assert 2.5 < usual.sensitivity_peak < 3.2 and usual.gains.ki / tight.gains.ki > 4
    heater = hand_models.heater()
    assert Search(heater, local_plants(heater), (0, 100)).usual_peak() == 2


def test_a_plant_that_no_pid_can_hold_is_refused():
    with pytest.raises(DesignError, match="No PID"):
        searched(hand_models.sampled([1, -1], [1, -2, 0], 0.05))


def test_a_motors_constants_come_from_its_model():
    model = hand_models.motor()
    motor = motor_constants(model, local_plants(model)[0])
    assert [motor.ks, motor.kv, motor.ka, motor.kg] == pytest.approx([1.2, 0.5, 0.04, 0], rel=0.01)
    assert motor_constants(hand_models.heater(), local_plants(hand_models.heater())[0]) is None


def test_speeds_that_the_data_never_reached_do_not_bend_a_motors_constants():
    model = hand_models.sampled([8], [0.5, 1, 0], 0.005)
    visited = np.tile([-0.25, 0.25], (2, 1)) * abs(survey.settled(model, [1.0])[0, :2, None])
    motor = motor_constants(replace(model, state_range=visited / 4), local_plants(model)[0])
    assert [motor.ks, motor.kv, motor.ka] == pytest.approx([0, 1 / 8, 1 / 16], abs=0.005)


@cache
def heater_pid():
    named = {"input": plantfit.Channel("power", "%"), "output": plantfit.Channel("block", "degC")}
    replace(hand_models.heater(), **named).save("heater.json")
    line = ["export", "heater.json", "--to", "pid", "--json"]
    return json.loads(CliRunner().invoke(main, line, catch_exceptions=False).stdout)


def with_simple_pid(settings):
    pid = simple_pid.PID(*map(settings.get, ("Kp", "Ki", "Kd")), 40, None, (0, 100))
    return settings["sample_time"], lambda y: pid(y, dt=settings["sample_time"])


def with_arduino(settings):
    """Its gains are per second, and with P_ON_M the proportional term joins the clamped sum."""
    period, state = settings["sample_time_ms"] / 1000, {"sum": 0.0, "last": 22.0}

    def compute(y):
        moved, on_error = y - state["last"], settings["POn"] == "P_ON_E"
        more = settings["Ki"] * period * (40 - y) - settings["Kp"] * moved * (not on_error)
        state.update(sum=np.clip(state["sum"] + more, 0, 100), last=y)
        u = settings["Kp"] * (40 - y) * on_error + state["sum"] - settings["Kd"] / period * moved
        return np.clip(u, 0, 100)

    return period, compute


def with_klipper(settings):
    """Its gains are in 255ths of full power, and its derivative is smoothed over a second."""
    state = {"sum": 0.0, "slope": 0.0, "last": 22.0}

    def update(y):
        total = np.clip(state["sum"] + 0.3 * (40 - y), 0, 255 / settings["Ki"])
        state.update(slope=0.7 * state["slope"] + y - state["last"], last=y)
        terms = settings["Kp"] * (40 - y), settings["Ki"] * total, -settings["Kd"] * state["slope"]
        if 0 <= (power := sum(terms) / 255) <= 1:
            state["sum"] = total
        return 100 * np.clip(power, 0, 1)

    return 0.3, update


@pytest.mark.parametrize("library", [with_simple_pid, with_arduino, with_klipper])
def test_each_librarys_numbers_hold_the_heater_under_its_own_law(library):
    period, law = library(heater_pid()[library.__name__.removeprefix("with_")])
    sensor, block, seen = 22.0, 22.0, []
    on_the_way = [0.0] * round(4 / period)
    for _ in range(round(300 / period)):
        on_the_way.append(law(sensor))
        block += period * (22 + 0.9 * on_the_way.pop(0) - block) / 60
        sensor += period * (block - sensor) / 6
        seen.append(sensor)
    assert max(seen) < 40 + 0.35 * 18
    assert np.array(seen[round(150 / period) :]) == pytest.approx(40, abs=0.3)


def test_the_forms_agree():
    said = heater_pid()
    isa = said["isa"]
    parallel = isa["K"], isa["K"] / isa["Ti"], isa["K"] * isa["Td"], isa["Td"] / isa["N"]
    assert parallel == pytest.approx([said[key] for key in ("kp", "ki", "kd", "filter_s")])
    assert said["error_ratios"].keys() == {"step", "load"} and said["motor"] is None


def test_a_poor_model_and_a_senseless_peak_are_refused():
    model = hand_models.heater()
    with pytest.raises(DesignError, match="too poor"):
        plantfit.design_pid(replace(model, evidence=replace(model.evidence, poor=True)))
    with pytest.raises(DesignError, match=r"from 1\.1 to 4"):
        plantfit.design_pid(model, peak=1)
