"""`plantfit_board.Controller`, in a user's own program."""

import math

import pytest

import plantfit
from plantfit.tables.linking import Plan, link
from support.rigs import rc_controller, varied

POLE = math.exp(-0.05)


@pytest.fixture
def board():
    with plantfit.emulate("rc") as port:
        port.emulator.flash.put("rc.table", plantfit.compile_table(rc_controller()).content)
        yield port.emulator


@pytest.fixture
def Controller(board):
    return board.firmware().load().Controller


def settle(step, y=0.0, ticks=300):
    for _ in range(ticks):
        y = POLE * y + (1 - POLE) * step(y)
    return y


def test_two_instances_hold_their_own_setpoints(Controller):
    one, other, y = Controller("rc.table"), Controller("rc.table"), [0.0, 0.0]
    assert one.period == 0.005
    for _ in range(300):
        y = [
            settle(lambda v: one.step(1.0, v), y[0], 1),
            settle(lambda v: other.step(2.5, v), y[1], 1),
        ]
    assert y == pytest.approx([1.0, 2.5], abs=1e-4)
    assert one.read("reference") == pytest.approx(1.0, abs=1e-4)


@pytest.mark.parametrize(
    ("setpoint", "measured", "fault"),
    [
        (2, math.nan, "sensor"),
        (2, math.inf, "sensor"),
        (2, None, "sensor"),
        (2, -1e9, "sensor"),
        (2, 3.1, "limit"),
        (math.nan, 1, "setpoint"),
    ],
)
def test_one_bad_value_gives_the_safe_output_a_fault_and_a_clean_restart(
    Controller, setpoint, measured, fault
):
    controller, fresh = (Controller("rc.table", limits=(-1, 3)) for _ in range(2))
    settle(lambda y: controller.step(2, y))
    assert (controller.step(setpoint, measured), controller.fault) == (0, fault)
    assert controller.step(2, 1) == 0
    controller.reset()
    assert controller.fault is None
    assert [controller.step(2, 1) for _ in range(20)] == [fresh.step(2, 1) for _ in range(20)]


def test_a_table_from_a_board_brings_its_rigs_limits(board, Controller):
    linked = link(plantfit.compile_table(rc_controller()), varied("rc", limits={"max": 2}), Plan())
    board.flash.put("linked.table", linked.content)
    controller = Controller("linked.table")
    assert settle(lambda y: controller.step(1.5, y)) == pytest.approx(1.5, abs=1e-4)
    assert (controller.step(1.5, 2.1), controller.fault) == (0, "limit")


def test_the_integer_form_gives_the_float_forms_drive(Controller):
    counts, floats, per_count = Controller("rc.table"), Controller("rc.table"), 3.3 / 65535
    counts.use_counts(sensor=(per_count, -0.25), actuator=(3.3 / 1000, 0))

    def step(y):
        reading = round((y + 0.25) / per_count)
        drive = floats.step(40000 * per_count - 0.25, reading * per_count - 0.25)
        assert counts.step_counts(40000, reading) == pytest.approx(drive / 3.3 * 1000, abs=0.6)
        return drive

    settle(step)
    assert (counts.step_counts(40000, 10**8), counts.fault) == (0, "sensor")


def test_a_models_table_is_refused(board, Controller):
    board.flash.put("model.table", plantfit.compile_table(rc_controller().model).content)
    with pytest.raises(ValueError, match="plantfit design"):
        Controller("model.table")


@pytest.mark.parametrize("trouble", ["exception", "sensor", "overrun", None])
def test_the_background_loop_holds_a_setpoint_and_ends_safe(board, Controller, trouble):
    chip, wiring, readings = board.chip, board.wiring, [lambda: wiring.output(board.time)]

    def actuator(volts):
        wiring.set_pin(0, volts / 3.3, board.time)

    with Controller("rc.table").start(lambda: readings[-1](), actuator, 1.0) as loop:
        chip.pass_time(1_000_000)
        loop.setpoint = 2.0
        chip.pass_time(2_000_000)
        assert wiring.output(board.time) == pytest.approx(2, abs=0.001)
        if trouble == "overrun":
            for _ in range(20):  # Scheduled work is held up while the timer goes on.
                chip.timers[0].callback(None)
        elif trouble:
            readings.append(lambda: 1 / 0 if trouble == "exception" else math.nan)
        chip.pass_time(2_006_000)
        assert (loop.fault, wiring.input == 0) == (trouble, bool(trouble))
    assert wiring.input == 0 and not chip.timers
