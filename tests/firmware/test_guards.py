"""The guards that come from a model, and those of an experiment, on the emulated board."""

import math
import sys
from functools import cache
from itertools import product
from pathlib import Path

import numpy as np
import pytest

import hand_models
import plantfit
from plantfit.blocks.excitations import Excitation
from plantfit.blocks.floating import FloatRun
from plantfit.blocks.program import Program
from plantfit.control.pid import pid_program
from plantfit.emulator import plants
from plantfit.rigs.guards import Guards
from support.rigs import board_with, heater_controller, rc_controller, varied

sys.path.append(str(Path(__file__).parents[2] / "tools" / "benchmarks"))
import fault_cases
import fault_matrix

RPM = varied("motor", sensor={"unit": "rpm"})
HOT_END = varied(
    "heater",
    sensor={"kind": "adc", "pin": 26, "unit": "degC", "calibration": [[0, -20], [3.3, 400]]},
    limits={"max": 275},
)


def hot_end(fan=0):
    def derivative(x, u):
        return (x[1] - x[0]) / 4, (0.4 * u - (0.06 + 0.035 * fan) * (x[1] - 22)) / 15

    return plantfit.Plant(derivative, (22.0, 22.0), step=0.5, noise=0.1)


@cache
def tuned(name):
    plant, rig = {"hot end": (hot_end(), HOT_END), "rpm": (plants.geared_motor(), RPM)}.get(
        name
    ) or (plants.PLANTS[name](), varied(name))
    return plantfit.design(plantfit.fit(plantfit.record(plant, rig=rig)))


def ended(plant, job, rig=None, changes=()):
    """The fault, the run's length and the highest state. `changes` are (time, name, value)."""
    board, emulator = board_with(plant, rig)
    wiring, peaks = emulator.wiring, []
    for time, name, value in changes:
        owner = wiring.motion if name == "plant" else wiring
        emulator.events.append((time, lambda change=(owner, name, value): setattr(*change)))

    def watch(_):
        wiring.output(emulator.time)
        peaks.append(max(wiring.motion.state))

    with board:
        try:
            record, fault = job(board, watch=watch), None
        except plantfit.FaultError as error:
            record, fault = error.record, error.fault
        assert wiring.input == pytest.approx(0, abs=1e-3)
    return fault, len(record) * record.period, max(peaks)


def holding(controller, setpoint, duration):
    return lambda board, **more: plantfit.run(
        board, controller, setpoint=setpoint, duration=duration, **more
    )


@pytest.mark.parametrize("when", [0, 10, 200])
@pytest.mark.parametrize("law", [lambda own: own, pid_program])
def test_a_frozen_thermistor_trips_before_the_block_passes_its_limit(when, law):
    job = holding(law(tuned("heater")), [50, 60], 600)
    fault, _, peak = ended(f"heater?break=stuck@{when}", job)
    assert fault in ("no_response", "model_mismatch") and peak < 80


def test_a_sensor_that_falls_out_trips_in_seconds_and_a_fan_does_not():
    job = holding(tuned("hot end"), 240, 330)
    fault, end, peak = ended(hot_end(), job, HOT_END, [(250, "broken", "loose")])
    assert fault == "model_mismatch" and end < 254 and peak < 250
    assert ended(hot_end(), job, HOT_END, [(250, "plant", hot_end(fan=1))])[0] is None


@pytest.mark.parametrize("trouble", ["falls out", "-127", "-127 from the start", "too hot"])
def test_a_users_own_program_gets_the_guards_with_the_table(trouble):
    with plantfit.emulate("rc") as port:
        port.emulator.flash.put("t", plantfit.compile_table(tuned("hot end")).content)
        controller = port.emulator.firmware().load().Controller("t")
    sensor = block = 22.0
    for tick in range(540):
        late = max(0, tick - 500)
        reading = {
            "falls out": 22 + (sensor - 22) * math.exp(-late / 40),
            "-127": -127 if late else sensor,
            "-127 from the start": -127,
            "too hot": sensor + 2 * late,
        }[trouble]
        drive = controller.step(240, reading)
        change = hot_end().derivative((sensor, block), drive)
        sensor, block = sensor + change[0] / 2, block + change[1] / 2
        assert block < 250
        assert not (trouble == "-127" and late and drive)
    assert controller.fault and drive == 0


def test_a_frozen_analogue_sensor_that_is_no_heaters():
    fault, end, _ = ended("rc?break=stuck@0.05", holding(rc_controller(), 2, 5))
    assert fault == "no_response" and end < 1


@pytest.mark.parametrize(("broken", "when"), list(product(["reversed", "channel"], [0, 1])))
@pytest.mark.parametrize(("name", "setpoint"), [("rpm", [100, 60]), ("motor", [3, -3])])
def test_a_runaway_motor_stops_within_a_second(name, setpoint, broken, when):
    job = holding(tuned(name), setpoint, 2)
    fault, end, _ = ended(f"motor?break={broken}@{when}", job, RPM if name == "rpm" else None)
    assert fault and end < when + 1


def test_a_loop_that_rings_on_a_resonance_that_its_model_lacks():
    rigid = hand_models.sampled([15], [1, 2, 0], 0.005, input_range=(-10, 10), output_range=(-5, 5))
    job = holding(plantfit.design(rigid, settling=0.8), 1, 20)
    fault, end, _ = ended(plants.belt_drive(), job, varied("motor"))
    assert fault == "ringing" and end < 5


def test_a_setpoint_out_of_reach_is_no_fault():
    job = holding(heater_controller(), 79, 900)
    assert ended("heater?gain=0.55", job)[0] is None


@pytest.mark.parametrize("when", [15, 30])
@pytest.mark.parametrize("broken", ["stuck", "loose"])
def test_an_experiment_at_full_power_stops_when_the_rise_stops_dead(broken, when):
    def job(board, **more):
        return plantfit.record(board, values=[100], duration=600, **more)

    fault, _, peak = ended(f"heater?break={broken}@{when}", job)
    assert fault == "no_response" and peak < 80


def test_a_released_table_on_a_heater_gets_that_guard_too():
    table = Path(__file__).parents[1] / "released" / "0.1.0" / "heater-linked.table"
    fault, _, peak = ended("heater?break=stuck@15", holding(table, 50, 600))
    assert fault == "no_response" and peak < 80 + 10


@pytest.mark.parametrize(("plant", "when"), [("heater", 200), ("rc", 2), ("msd", 10), ("motor", 2)])
def test_an_experiment_stops_when_the_reading_no_longer_follows(plant, when):
    assert ended(f"{plant}?break=stuck@{when}", plantfit.record)[0] == "no_response"


@pytest.mark.parametrize("signal", ["step", "staircase", "chirp", "multilevel", "multisine"])
@pytest.mark.parametrize("tau", [10, 600])
def test_sound_experiments_on_quick_and_slow_heaters_run_to_their_end(signal, tau):
    def job(board, **more):
        return plantfit.record(board, signal=signal, duration=500, **more)

    assert ended(f"heater?tau={tau}", job)[0] is None


def sample(cases, count):
    return [cases[i] for i in np.random.default_rng(0).permutation(len(cases))[:count]]


def subject(name):
    task = fault_matrix.built_in_tasks()[name]
    return fault_cases.Subject(task, task.rig(), tuned(name))


@pytest.mark.parametrize("name", ["heater", "motor", "rpm", "rc"])
def test_a_sample_of_the_fault_matrix(name):
    rig = subject(name)
    for case in sample(fault_matrix.fault_cases(rig, range(2)), 12):
        assert not fault_matrix.faulty(rig, *case).miss, case
    for case in sample(list(product(fault_cases.DISTURBANCES, range(4))), 10):
        assert not fault_matrix.healthy(rig, *case).miss, case


def test_a_guards_probe_finds_a_sensor_frozen_at_rest_and_spares_a_creeping_supply():
    rig = subject("heater")
    sound, frozen = (
        fault_cases.simulate(rig, rig.table, [70] * 12, course, 0)
        for course in (
            lambda time: fault_cases.Conditions(supply=1 - round(time / 14400, 3)),
            lambda time: fault_cases.Conditions(
                broken="stuck" if time > 75 else None,
            ),
        )
    )
    assert sound.fault is None and abs(sound.truth[600:] - 70).max() < 0.5
    assert frozen.fault == "no_response" and frozen.peak < 90


def test_a_dead_zone_at_rest_does_not_slow_the_default_feedback():
    controller = tuned("motor")
    assert controller.feedback.bandwidth / controller.period > 10


@pytest.mark.parametrize("trip", [0.03, 0.1])
def test_a_tight_trip_compiles_and_runs_on_a_true_model(trip):
    model = plantfit.from_continuous([1], [0.1, 1], 0.01, input_range=(0, 3.3))
    assert len(plantfit.track("emulator:rc", model, trip=trip, duration=0.2)) == 20


@pytest.mark.parametrize(
    ("name", "cases"),
    [
        ("tanks", [("loose", "rest", 900), ("stuck", "mid-move", 900)]),
        ("lamp", [("ringing", "warm-up", 900)]),
    ],
)
def test_a_saturated_drive_hides_no_fault(name, cases):
    rig = fault_matrix.subject(name, fault_matrix.drawn(name, 900), Path())
    for case in cases:
        assert fault_matrix.faulty(rig, *case).fault, case


def test_a_spike_passes_and_a_jump_that_stays_trips():
    table = plantfit.compile_table(tuned("heater"))

    def faults(readings):
        run = table.start()
        run["drive"], run["setpoint"], found = 31, 50, []
        for run["measured"] in readings:
            found.append(bool(run.step()))
        return found

    assert faults([50, 50, 58, 50, 50]) == [False] * 5
    assert faults([50, 50, 44, 44]) == [False, False, False, True]


def test_an_honest_load_sets_off_no_row_of_probes():
    rig = subject("rpm")
    loaded = fault_cases.simulate(
        rig, rig.table, [60] * 3, lambda time: fault_cases.Conditions(load=1.5 * (time > 1)), 0
    )
    assert loaded.fault is None and abs(loaded.truth[-500:] - 60).max() < 2


@pytest.mark.parametrize(("supply", "broken"), [(0.55, None), (0.55, "stuck")])
def test_a_drive_that_a_load_pins_is_eased_to_test_the_sensor(supply, broken):
    def course(time):
        return fault_cases.Conditions(supply=supply, broken=broken if time > 2 else None)

    rig = subject("rc")
    trace = fault_cases.simulate(rig, rig.table, [2.2] * 40, course, 0)
    assert trace.fault == (broken and "no_response")
    assert broken or abs(trace.truth[-5000:] - 0.55 * 3.3).max() < 0.05


def stopped_by_a_rigs_guards(drives, readings, **options):
    program = Program(0.5)
    ports = program.port("measured", 0, 100), program.port("drive", 0, 100)
    Guards(program, varied("heater"), *ports).add(False, Excitation("prbs", 0, 5, 9999), **options)
    run = FloatRun(program)
    for drive, reading in zip(drives, readings, strict=True):
        run["drive"], run["measured"] = drive, reading
        if run.step():
            return True
    return False


@pytest.mark.parametrize("fed_back", [False, True])
def test_only_feedback_may_hold_a_heater_still_on_less_power(fed_back):
    drives, readings = [40] * 200 + [9] * 2000, np.minimum(20 + np.arange(2200) / 20, 30)
    assert stopped_by_a_rigs_guards(drives, readings, fed_back=fed_back) != fed_back


@pytest.mark.parametrize("cut", [False, True])
def test_a_rise_may_stop_dead_only_a_dead_time_after_a_cut(cut):
    drives = [80] * 200 + [0 if cut else 80] * 40 + [80] * 100
    readings = 20 + np.minimum(np.arange(340), 280) / 5
    assert stopped_by_a_rigs_guards(drives, readings, fed_back=True) != cut
