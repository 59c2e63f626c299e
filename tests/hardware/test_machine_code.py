"""The tick as an RP2040's own interrupt handler: its drivers, and every way out of it."""

from functools import cache

import pytest
from pico import rig

import plantfit
from plantfit.device.preparing import send
from plantfit.errors import BoardError
from plantfit.flashing.repl import raw_repl
from plantfit.rigs.templates import template
from plantfit.tables.linking import Plan, link
from plantfit_wire import messages
from support.rigs import varied

pytestmark = pytest.mark.skipif(not rig.is_configured(), reason="see docs/pico-rig.md")

HANDLER_GONE = (
    "machine.mem32[0x40004000] == 0 and machine.mem32[machine.mem32[0xE000ED08] + 8] >> 28 == 1"
)


@pytest.fixture(scope="module")
def pico():
    with rig.pico("rc", tau=0.01) as started:
        plantfit.flash(started.port)
        yield started


@pytest.fixture
def board(pico):
    with plantfit.connect(pico.port, template("rc")) as reached:
        reached.may_rewire = True
        reached.stop()
        yield reached


@cache
def controller(period=100e-6, settling=0.03):
    ranges = {"input_range": (0, 3.3), "output_range": (0, 3.3)}
    model = plantfit.from_continuous([1], [0.01, 1], period, **ranges)
    return plantfit.compile_table(plantfit.design(model, settling=settling))


def test_a_quick_loop_takes_a_new_controller_and_setpoint_without_a_bump(pico, board):
    swaps = [controller(settling=0.05)]

    def watch(session):
        if swaps and session.count * session.period > 0.15:
            session.swap(swaps.pop())
            session.set(2.0)
        elif not swaps and session.recent(1000)[0, 2] > 1.5 and not session.finished:
            session.stop()

    pico.timing()
    record = plantfit.run(board, controller(), setpoint=1.0, watch=watch)
    timing, holding = pico.timing(), record.y[record.extras["setpoint"] < 1.5]
    assert board.status().machine_code == "tick" and pico.state()["input"] == 0
    assert timing["period_us"] == 100 and timing["period_error_us"]["max"] < 2
    assert record.info["samples_lost"] == 0
    assert holding[round(0.1 / record.period) :] == pytest.approx(1, abs=0.02)
    assert record.y[-50:] == pytest.approx(2, abs=0.02)


def test_a_burst_holds_every_sample(board):
    record = plantfit.record(board, period="10us", samples=15_000, hold="2ms")
    assert (len(record), record.info["burst"], record.info["samples_lost"]) == (15_000, True, 0)
    assert plantfit.fit(record, "linear").gain() == pytest.approx(1, abs=0.02)


def test_a_limit_makes_the_output_safe_and_is_latched(pico, board):
    with pytest.raises(plantfit.FaultError, match="'limit'") as raised:
        plantfit.record(
            board, rig=varied("rc", limits={"max": 1}), period="100us", values=[3] * 500
        )
    assert raised.value.record.y.max() == pytest.approx(1, abs=0.03)
    assert (pico.state()["input"], board.status().fault) == (0, "limit")


def test_a_silent_host_ends_the_loop(pico, board):
    send(board, messages.START, link(controller(1e-3), board.rig(), Plan(setpoint=1.0)))
    pico.wait(0.3)
    assert pico.state()["input"] > 0.5
    pico.wait(0.7)
    assert (pico.state()["input"], board.status().fault) == (0, "host_silent")


def test_a_tick_longer_than_its_period_is_an_overrun_and_the_board_lives(pico, board, monkeypatch):
    monkeypatch.setattr("plantfit.device.capacity._CONVERSION", 0)
    slow = varied("rc", sensor={"oversample": 16})
    with pytest.raises(plantfit.FaultError, match="'overrun'"):
        plantfit.record(board, rig=slow, period="20us", values=[3] * 500)
    assert pico.state()["input"] == 0


def test_ctrl_c_and_a_soft_reset_leave_no_handler_and_a_safe_output(pico, board):
    plantfit.launch(board, controller(), setpoint=1.0)
    pico.wait(0.1)
    assert pico.state()["input"] > 0.5
    board.close()
    with raw_repl(pico.port) as repl:
        repl.enter_raw_repl(soft_reset=True)
        repl.exec("import machine; junk = [bytearray(b'\\xff' * 1000) for _ in range(150)]")
        pico.wait(0.1)
        assert repl.eval(HANDLER_GONE)
        repl.exec("del junk")
    assert pico.state()["input"] == 0


def test_a_stored_loop_starts_as_machine_code_at_power_up(pico, board):
    plantfit.upload(board, controller(), standalone=True, setpoint=1.5)
    board.close()
    pico.reset()
    pico.wait(1.5)
    assert pico.state()["output"] == pytest.approx(1.5, abs=0.02)
    assert plantfit.status(pico.port).machine_code == "tick"
    plantfit.stop(pico.port, for_good=True)


@pytest.mark.parametrize("period", [40e-6, 1e-3])
def test_code_for_other_wiring_never_runs(board, period):
    words, code, description = (
        sent := plantfit.upload(board, controller(period), setpoint=1)
    ).parts()
    machine = sent.description["machine"] | {"built_in": 0}
    other = plantfit.Table.assemble(words, code, description, machine)
    if period < 1e-3:
        with pytest.raises(BoardError, match="for another board"):
            board.upload(messages.START, other.content)
    else:
        board.upload(messages.START, other.content)
    status = board.stop()
    assert (status.running, status.machine_code if status.running else "") == (period == 1e-3, "")


@pytest.mark.parametrize(
    ("changes", "machine_code"),
    [
        ({"sensor": {"oversample": 16}}, "tick"),
        ({"drive": {"kind": "bridge_dir", "pin": 0, "direction_pin": 1}}, "tick"),
        ({"drive": {"kind": "bridge", "pin_a": 0, "pin_b": 5}}, "tick"),
        ({"drive": {"kind": "bridge", "pin_a": 0, "pin_b": 1}}, "tick"),
        ({"drive": {"frequency": 10}}, "kernel"),
    ],
)
def test_each_driver_gives_its_volts(pico, board, changes, machine_code):
    """GP0 alone charges the capacitor, so a bridge going back gives nothing unless GP0 pulses."""
    if "kind" in changes.get("drive", {}):
        changes = {"drive": changes["drive"] | {"range": [-1, 1]}}
    wired = varied("rc", **changes)
    low, high = wired.drive.range
    values = [0.5 * high] * 100 + [0.25 * low] * 100 + [0.75 * high] * 100
    record = plantfit.record(board, rig=wired, period="1ms", values=values, centre=0.5)
    back = 0.25 * (changes.get("drive", {}).get("kind") == "bridge_dir")
    assert record.y[99::100] / 3.3 == pytest.approx([0.5, back, 0.75], abs=0.01)
    assert (board.status().machine_code, pico.state()["input"]) == (machine_code, 0)


def test_a_controllers_floats_in_machine_code_are_those_of_python(pico):
    with raw_repl(pico.port) as repl:
        repl.enter_raw_repl(soft_reset=True)
        for chip in ("rp2040", "rv32"):
            content = plantfit.compile_table(controller(1e-3), chip).content
            repl.exec(f"file = open('{chip}.table', 'wb')")
            for at in range(0, len(content), 1024):
                repl.exec(f"file.write({content[at : at + 1024]!r})")
            repl.exec("file.close()")
        repl.exec("""
from plantfit_board import Controller

def drives(path):
    control, y, seen = Controller(path, safe=0.125, limits=(-1, 3)), 0, []
    for k in range(90):
        seen.append(control.step((2, -1e9, 0.5)[k // 30], y))
        y += 0.0952 * (seen[-1] - y)
    for bad in ((1, None), (1, 3.1), (1, float("nan")), (float("inf"), 1)):
        control.reset()
        seen += [control.step(*bad), control.step(1, 1), control.fault_code]
    return control.machine_code, seen
""")
        own, other = (repl.eval(f"drives('{chip}.table')") for chip in ("rp2040", "rv32"))
    assert (own[0], other[0]) == (True, False) and own[1] == pytest.approx(other[1], abs=1e-4)
    assert own[1][-12:] == [v for code in (1, 2, 1, 10) for v in (0.125, 0.125, code)]
    assert len(set(own[1])) > 30
