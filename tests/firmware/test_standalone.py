from contextlib import suppress

import pytest

import plantfit
from plantfit.emulator.chip import Reset
from plantfit.errors import BoardError, RigError
from support.rigs import board_with, rc_controller, varied


@pytest.fixture
def stored():
    board, emulator = board_with("rc", varied("rc", sensor={"valid": [-0.1, 3.2]}))
    with board:
        plantfit.upload(board, rc_controller(), standalone=True, setpoint=1.5)
        assert emulator.wiring.input == 0
        emulator.power_cycle()
        emulator.run(5)
        yield board, emulator


def output(emulator):
    return emulator.wiring.output(emulator.time)


def test_a_stored_controller_starts_at_power_up_and_needs_no_host(stored):
    board, emulator = stored
    assert output(emulator) == pytest.approx(1.5, abs=0.01)
    assert board.status().standalone
    assert plantfit.download_log(board).y == pytest.approx(1.5, abs=0.02)
    assert board.status().running


def test_flash_is_not_written_while_it_runs(stored):
    board, emulator = stored
    before = dict(emulator.flash.files)
    with pytest.raises(BoardError, match="a loop is running"):
        plantfit.upload(board, rc_controller(0.5))
    assert emulator.flash.files == before


def test_stop_lasts_until_power_up_unless_it_is_for_good(stored):
    board, emulator = stored
    for for_good in (False, True):
        plantfit.stop(board, for_good)
        assert emulator.wiring.input == 0
        emulator.power_cycle()
        assert board.status().running != for_good
    assert plantfit.run(board, duration=2).y[-1] == pytest.approx(1.5, abs=0.02)


def test_its_fault_outlasts_a_power_cut(stored):
    board, emulator = stored
    emulator.wiring.broken = "open"
    emulator.run(0.2)
    emulator.wiring.broken = None
    emulator.power_cycle()
    emulator.run(1)
    assert (board.status().fault, emulator.wiring.input) == ("sensor", 0)
    plantfit.stop(board)
    emulator.power_cycle()
    assert board.status().running


def test_the_watchdog_ends_a_hung_loop_and_it_stays_off(stored):
    board, emulator = stored
    emulator.hung = True
    emulator.run(3.2)
    assert emulator.wiring.input == 0
    emulator.run(5)
    assert (board.status().fault, emulator.wiring.input) == ("watchdog", 0)


def test_ctrl_c_gets_past_a_watchdog_that_cannot_be_stopped(stored):
    board, emulator = stored
    board.link.write(b"\r\x03")
    emulator.run(10)
    status = board.status()
    assert (status.running, status.fault, emulator.wiring.input) == (False, None, 0)


def test_a_controller_for_another_rig_does_not_start(stored):
    board, emulator = stored
    plantfit.stop(board)
    plantfit.connect(board, varied("rc", limits={"max": 1})).store_rig()
    emulator.power_cycle()
    status = board.status()
    assert not status.running and "another rig" in status.problem


def test_it_needs_a_setpoint():
    with pytest.raises(RigError, match="--setpoint"):
        plantfit.upload("emulator:rc", rc_controller(), standalone=True)


def test_a_cut_at_each_byte_of_a_store_leaves_the_old_file_or_the_new():
    old, new = b"old table", b"the new table"
    with plantfit.emulate("rc") as port:
        flash = port.emulator.flash
        store, put = port.emulator.firmware().load("plantfit_board.store"), flash.put

        def bytewise(name, content):
            # Only the file being written grows by bytes; a rename moves a whole one.
            for size in range(len(content) + 1) if name.endswith(".part") else [len(content)]:
                put(name, content[:size])

        def cut_after(steps):
            left = [steps]

            def powered():
                left[0] -= 1
                if left[0] < 0:
                    raise Reset

            flash.powered = powered
            with suppress(Reset):
                store.write("table", new)
            flash.powered = lambda: None
            return bytes(store.read("table"))

        flash.put, found = bytewise, set()
        for first in range(25):
            for second in range(25):  # A second cut, during the store that follows the first
                flash.files = {"table": old}
                found |= {cut_after(first), cut_after(second)}
    assert found == {old, new}
