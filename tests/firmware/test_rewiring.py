"""What storing another rig leaves alone: the zero of travel, the drive, and a rig that works."""

import json

import pytest

import plantfit
from plantfit.errors import BoardError
from plantfit_wire import messages
from support.rigs import varied


def travelling(duration):
    return varied("arm", limits={"min": -3, "max": 3}, experiment={"duration": duration})


@pytest.fixture
def arm():
    with plantfit.emulate("arm", travelling("1s")) as port, plantfit.connect(port) as board:
        yield board, port.emulator


def angle(emulator):
    return emulator.wiring.output(emulator.time)


def test_the_zero_of_travel_moves_only_when_asked(arm):
    board, emulator = arm
    model = plantfit.fit(plantfit.record("emulator:arm", duration=4), "linear")
    controller = plantfit.design(model, settling=0.5, limits=(-1, 1), setpoints=(-3, 3))
    for duration in ("1s", "2s", "3s"):
        plantfit.run(board, controller, setpoint=2.5, duration=1.5, rig=travelling(duration))
        assert angle(emulator) == pytest.approx(2.5, abs=0.05)
    plantfit.zero(board)
    plantfit.run(board, controller, setpoint=1, duration=1.5)
    assert angle(emulator) == pytest.approx(3.5, abs=0.1)
    plantfit.launch(board, controller, setpoint=1)
    with pytest.raises(BoardError, match="a loop is running"):
        plantfit.zero(board)


def test_a_drive_whose_settings_stay_is_not_touched(arm, monkeypatch):
    board, _ = arm
    released = []
    monkeypatch.setattr("plantfit.emulator.chip.PWM.deinit", lambda pwm: released.append(pwm.id))
    board.upload(messages.STORE, travelling("2s").stored(), messages.RIG)
    assert board.stored_rig() == travelling("2s") and not released


def test_a_rig_that_cannot_be_opened_leaves_the_old_one_working(arm):
    board, emulator = arm
    plantfit.record(board, values=[0.1] * 100 + [0] * 900, period=0.001)
    broken = json.loads(travelling("1s").stored())
    broken["board"]["sensor"]["kind"] = "sonar"
    broken["board"]["drive"]["frequency"] = 1000
    with pytest.raises(BoardError, match="no such sensor"):
        board.upload(messages.STORE, json.dumps(broken).encode(), messages.RIG)
    assert board.stored_rig() == travelling("1s") and angle(emulator) > 0.05
    reading = plantfit.record(board, values=[0] * 10, period=0.001).y[-1]
    assert reading == pytest.approx(angle(emulator), abs=0.002)
