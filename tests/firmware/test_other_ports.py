"""The whole firmware on boards with a slow console, a soft timer or a fragile flash."""

import pytest

import plantfit
from plantfit.errors import RigError
from support.other_ports import Esp32, Nucleo, Pyboard, board_of
from support.rigs import heater_controller


def test_a_recording_too_quick_for_the_uart_is_a_burst_or_is_refused_and_none_loses_a_sample():
    board, _ = board_of(Nucleo, "rc")
    with board:
        with pytest.raises(RigError, match=r"115,200 baud.*every 772 us.*burst of 2\d,\d+ samples"):
            plantfit.record(board, period="700us", samples=40_000)
        burst = plantfit.record(board, period="100us", samples=3000)
        streamed = plantfit.record(board, period="775us", samples=12_000)
    assert (len(burst), burst.info["burst"], burst.info["samples_lost"]) == (3000, True, 0)
    assert streamed.info["samples_lost"] == 0 and "burst" not in streamed.info


def test_a_loop_quicker_than_the_uart_streams_every_nth_sample_or_none():
    ranges = {"input_range": (0, 3.3), "output_range": (0, 3.3)}
    controller = plantfit.design(plantfit.from_continuous([1], [0.1, 1], 0.001, **ranges))
    board, _ = board_of(Nucleo, "rc")
    with board:
        run = plantfit.run(board, controller, setpoint=[1, 2], duration=12)
        assert (len(run), run.period, run.info["logged_every"]) == (6000, 0.002, 2)
        assert run.info["samples_lost"] == 0 and board.status().samples == 12_000
        assert run.y[[2990, -1]] == pytest.approx([1, 2], abs=0.02)
        log = plantfit.download_log(board)
        assert log.period == 0.002 and list(log.y[-100:]) == list(run.y[-100:])
        plantfit.launch(board, controller, setpoint=1)
        assert board.status().running


@pytest.fixture
def esp32():
    """A heater that an ESP32 runs alone."""
    board, emulator = board_of(Esp32, "heater")
    with board:
        plantfit.upload(board, heater_controller(), standalone=True, setpoint=40)
        emulator.power_cycle()
        yield board, emulator


def test_long_frames_do_not_hold_up_a_soft_timer(esp32):
    board, emulator = esp32
    emulator.run(300)
    assert len(plantfit.download_log(board)) >= 500
    assert plantfit.download(board).kind == "controller"
    assert board.status().running
    assert board.status().jitter_us < 1000


def test_only_a_watchdog_that_was_armed_is_a_fault(esp32):
    board, emulator = esp32
    emulator.run(1)
    emulator.power_cycle()
    assert board.status().running
    emulator.hung = True
    emulator.run(4)
    assert (board.status().fault, emulator.wiring.input) == ("watchdog", 0)


@pytest.fixture
def pyboard():
    board, emulator = board_of(Pyboard, "heater")
    with board:
        plantfit.upload(board, heater_controller(), standalone=True, setpoint=40)
        emulator.power_cycle()
        emulator.run(5)
        yield board, emulator


@pytest.mark.parametrize("fading_seconds", [0.6, 1.5])
def test_a_failing_supply_does_not_catch_an_stm32_storing_its_fault(pyboard, fading_seconds):
    _, emulator = pyboard
    emulator.wiring.broken = "open"
    emulator.run(fading_seconds)
    assert emulator.wiring.input == 0
    emulator.power_cycle()
    assert not emulator.volume_lost


def test_the_watchdog_does_not_cut_a_slow_store_and_a_repeat_writes_nothing(pyboard):
    board, emulator = pyboard
    emulator.wiring.broken = "open"
    emulator.run(10)
    emulator.power_cycle()
    assert (board.status().fault, emulator.volume_lost) == ("sensor", False)
    erasures = emulator.erasures
    plantfit.upload(board, heater_controller(), standalone=True, setpoint=40)
    assert emulator.erasures == erasures
