"""Each fault, seen from the plant's input."""

from dataclasses import replace

import pytest

import plantfit
from plantfit.emulator.plants import PLANTS
from plantfit.errors import BoardError, RigError
from plantfit.tables.linking import Plan
from plantfit.workflow.session import start
from support.rigs import board_with, heater_controller, rc_controller, varied, watch_input


def at(emulator, time, action):
    emulator.events.append((emulator.time + time, action))


def breaks(emulator, time, kind):
    at(emulator, time, lambda: setattr(emulator.wiring, "broken", kind))


def last_driven(seen):
    assert seen[-1][1] == 0
    return max(time for time, u in seen if u)


def faulted(board, emulator, period, job):
    """The fault's name, the record until then, and when the plant was last driven."""
    with board:
        seen = watch_input(emulator, period / 4)
        with pytest.raises(plantfit.FaultError) as caught:
            job()
        emulator.run(2)
        assert board.status().fault == caught.value.fault
    return caught.value.fault, caught.value.record, last_driven(seen)


@pytest.mark.parametrize("kind", ["open", "short"])
def test_an_open_or_shorted_thermistor(kind):
    board, emulator = board_with("heater")
    breaks(emulator, 10.1, kind)
    fault, _, end = faulted(
        board, emulator, 0.5, lambda: plantfit.record(board, values=[60], duration=60)
    )
    assert fault == "sensor" and 10 < end < 10.1 + 3 * 0.5


def test_the_maximum_temperature():
    board, emulator = board_with("heater", varied("heater", limits={"max": 40}))
    fault, record, end = faulted(
        board, emulator, 0.5, lambda: plantfit.record(board, values=[80], duration=200)
    )
    assert fault == "limit" and 39 < record.y.max() <= 40
    assert end < (len(record) + 3) * 0.5


@pytest.mark.parametrize("drive", [6, -6])
def test_a_travel_limit(drive):
    board, emulator = board_with("motor", varied("motor", limits={"min": -2, "max": 2}))
    fault, record, end = faulted(
        board, emulator, 0.005, lambda: plantfit.record(board, values=[drive], duration=5)
    )
    assert fault == "limit" and 1.9 < abs(record.y[-1]) <= 2
    assert end < (len(record) + 3) * 0.005


@pytest.mark.parametrize("unit", ["rad", "rad/s"])
def test_a_speed_limit(unit):
    board, emulator = board_with(
        "motor", varied("motor", limits={"max_speed": 10}, sensor={"unit": unit})
    )
    fault, _, end = faulted(
        board, emulator, 0.005, lambda: plantfit.record(board, values=[12], duration=5)
    )
    crossed = (PLANTS["motor"]().states([12] * 100, 0.005)[:, 1] > 10).argmax() * 0.005
    assert fault == "speed" and crossed - 0.005 < end < crossed + 4 * 0.005  # It starts a tick in.


@pytest.mark.parametrize("unit", ["rad", "rpm"])
def test_a_jammed_motor(unit):
    board, emulator = board_with("motor", varied("motor", sensor={"unit": unit}))
    breaks(emulator, 2, "stuck")
    fault, _, end = faulted(
        board, emulator, 0.005, lambda: plantfit.record(board, values=[-9], duration=9)
    )
    assert fault == "no_response" and end == pytest.approx(3, abs=0.02)


def test_a_heater_that_does_not_heat_in_an_experiment():
    board, emulator = board_with("heater?break=dead")
    fault, _, end = faulted(
        board, emulator, 0.5, lambda: plantfit.record(board, values=[50], duration=600)
    )
    assert fault == "no_response" and end == pytest.approx(120, abs=2)


def test_a_sensor_that_falls_off_a_controlled_heater():
    controller = heater_controller()
    board, emulator = board_with("heater")
    motion = emulator.wiring.motion
    at(
        emulator,
        200,
        lambda: setattr(motion, "plant", replace(motion.plant, output=lambda x: 25.0)),
    )
    fault, _, end = faulted(
        board, emulator, 1, lambda: plantfit.run(board, controller, setpoint=50, duration=900)
    )
    assert fault == "sensor" and 200 - 1 < end < 200 + 1


def test_a_plant_that_stops_behaving_like_its_model():
    board, emulator = board_with("rc")
    breaks(emulator, 1, "dead")
    model = rc_controller().model
    fault, record, end = faulted(
        board, emulator, 0.005, lambda: plantfit.track(board, model, trip=0.2)
    )
    assert fault == "model_mismatch" and 1 < end < 1.1
    assert abs(record.y - record.extras["prediction"])[:190].max() < 0.02


def test_a_late_tick():
    board, emulator = board_with("rc")
    at(emulator, 1, lambda: setattr(emulator.chip, "now_us", emulator.chip.now_us + 12_000))
    fault, _, end = faulted(board, emulator, 0.005, lambda: plantfit.record(board))
    assert fault == "overrun" and end < 1.012 + 3 * 0.005


def test_a_timer_that_dies():
    board, emulator = board_with("rc")
    at(emulator, 1, lambda: emulator.chip.timers.clear())
    fault, _, end = faulted(board, emulator, 0.005, lambda: plantfit.record(board))
    assert fault == "overrun" and end < 1.15


def test_an_exception_in_the_tick():
    board, emulator = board_with("rc")
    at(emulator, 1, lambda: setattr(emulator.wiring, "read_adc", lambda *_: 1 // 0))
    fault, _, end = faulted(board, emulator, 0.005, lambda: plantfit.record(board))
    assert fault == "exception" and end < 1 + 3 * 0.005


def test_an_exception_in_the_main_loop():
    board, emulator = board_with("rc")
    with board:
        seen = watch_input(emulator, 0.001)
        plantfit.launch(board, rc_controller(), setpoint=1)
        at(emulator, 1, lambda: 1 // 0)  # Events run in the firmware's wait.
        emulator.run(2)
        assert 0.99 < last_driven(seen) < 1.01
        assert board.status().fault == "exception"


@pytest.mark.parametrize("period", [0.001, 0.005, 1.0])
@pytest.mark.parametrize("hung", [False, True])
def test_a_killed_host(period, hung):
    class Killed(Exception):
        pass

    def kill(session):
        if emulator.time > 1.3:
            board.link.port.write = len  # Not even a STOP gets out.
            emulator.hung = hung
            raise Killed(emulator.time)

    board, emulator = board_with("rc")
    with board:
        seen = watch_input(emulator, 0.01)
        with pytest.raises(Killed) as killed:
            plantfit.record(board, period=period, samples=100_000, watch=kill)
        emulator.run(3)
    assert last_driven(seen) < killed.value.args[0] + 1


def test_a_fault_is_latched_until_it_is_cleared():
    board, emulator = board_with("rc", varied("rc", limits={"max": 1}))
    with board:
        with pytest.raises(plantfit.FaultError):
            plantfit.record(board, values=[2], duration=1)
        emulator.run(1)
        with pytest.raises(BoardError, match="latched"):
            plantfit.record(board, values=[0.5], duration=1)
        assert emulator.wiring.input == 0
        assert plantfit.stop(board).fault == "limit"
        assert len(plantfit.record(board, values=[0.5], duration=1)) == 200


def test_the_output_is_safe_from_power_up():
    board, emulator = board_with("msd")
    with board:
        emulator.power_cycle()
        emulator.run(0.001)
        assert emulator.wiring.input == pytest.approx(0, abs=1e-4)  # Half duty, on this rig


def test_requests_past_the_rigs_limits_move_nothing():
    board, emulator = board_with("rc", varied("rc", limits={"max": 2}, drive={"max": 3}))
    with board:
        seen = watch_input(emulator, 0.001)
        with pytest.raises(RigError, match="drive limits"):
            plantfit.record(board, centre=2, amplitude=1.2)
        with pytest.raises(RigError, match="--limits 0 3"):
            plantfit.run(board, rc_controller(), setpoint=1)
        with pytest.raises(RigError, match="rig's limits"):
            plantfit.run(board, rc_controller(limits=(0, 3)), setpoint=2.5)
        with pytest.raises(RigError, match="at least"):
            plantfit.record(board, period="5us", signal="multisine", samples=10)
        emulator.run(0.1)
    assert not any(u for _, u in seen)


def test_ctrl_c_reaches_the_repl_with_the_output_safe_and_the_host_gets_back_in():
    board, emulator = board_with("rc")
    with board:
        start(board, plantfit.compile_table(rc_controller()), Plan(setpoint=2))
        emulator.run(0.5)
        assert emulator.wiring.input > 1
        board.link.write(b"\r\x03")
        emulator.run(0.01)
        assert emulator.wiring.input == 0
        emulator.run(0.1)
        assert emulator.outgoing.endswith(b">>> ")
        assert not plantfit.connect(board.link.port).status().running
