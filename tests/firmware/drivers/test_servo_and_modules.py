"""Servo pulses, and sensors and drives that are the user's own functions, in whole runs."""

import os
import runpy
import struct
import sys
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pytest

import plantfit
from plantfit.emulator.board import Emulator
from plantfit.emulator.choosing import find_plant
from plantfit.emulator.port import EmulatedPort
from plantfit.errors import RigError
from port_mocks import Port
from support.rigs import board_with, heater_controller, varied

THERMOMETER = {"kind": "module", "module": "parts", "unit": "degC", "valid": [-20, 125]}
DIMMER = {"kind": "module", "module": "parts", "unit": "%", "range": [0, 100]}


@pytest.mark.parametrize("pulse", [(1000, 2000), (2400, 500)])
def test_a_servos_pulse_runs_between_its_two_widths(pulse):
    port = Port()
    config = {"kind": "servo", "pin": 0, "frequency": 50, "pulse_us": pulse, "safe": 32768}
    servo = port.load().open_drive(config)
    for level in (0, 65535):
        servo.write(level)
    servo.close()
    widths = 20_000 * np.array(port.history[0])
    assert widths == pytest.approx([np.mean(pulse), *pulse, np.mean(pulse)], abs=1)


def test_a_servo_drives_a_plant():
    rig = varied("rc", drive={"kind": "servo", "pin": 0, "range": [0, 3.3]})
    board, emulator = board_with("rc", rig)
    with board:
        assert plantfit.record(board, values=[2.0], duration=1).y[-1] == pytest.approx(2, abs=0.01)
        assert emulator.wiring.input == pytest.approx(0, abs=0.002)


def test_a_heater_behind_two_functions_is_tuned():
    rig = varied("heater", sensor=THERMOMETER | {"resolution": 0.0625}, drive=DIMMER)
    tuning = plantfit.tune(plantfit.emulate("heater", rig), "out")
    assert tuning.verified and tuning.controller.model.evidence.fit_percent > 97


class Bench(Emulator):
    """The functions fail while they are named in `failing`."""

    failing = ()
    reads = 0

    def _add_users_modules(self, modules):
        super()._add_users_modules(modules)
        real = modules["parts"]

        def call(name, *value):
            self.reads += name == "read"
            if name in self.failing:
                raise OSError(5, "EIO")
            return getattr(real, name)(*value)

        modules["parts"] = SimpleNamespace(
            read=lambda: call("read"), write=lambda v: call("write", v)
        )


@pytest.fixture
def heating():
    emulator = Bench(find_plant("heater"), varied("heater", sensor=THERMOMETER, drive=DIMMER))
    with plantfit.connect(EmulatedPort(emulator)) as board:
        plantfit.launch(board, heater_controller(), setpoint=45)
        emulator.run(20.1)
        assert emulator.wiring.input > 10
        yield board, emulator


def test_a_reading_is_taken_once_a_period_and_a_few_missed_ones_are_bridged(heating):
    board, emulator = heating
    before, emulator.failing = emulator.reads, ["read"]
    emulator.run(1.5)
    emulator.failing = []
    emulator.run(8.5)
    assert board.status().running and emulator.reads - before == 20


@pytest.mark.parametrize(("part", "fault"), [("read", "sensor"), ("write", "exception")])
def test_one_more_is_a_fault_and_the_safe_level_is_sent_until_it_arrives(heating, part, fault):
    board, emulator = heating
    emulator.failing = [part]
    emulator.run(2.6)
    emulator.failing = []
    emulator.run(0.1)
    assert (board.status().fault, emulator.wiring.input) == (fault, 0)


def test_a_period_that_the_main_loop_cannot_keep_is_refused(heating):
    board, _ = heating
    plantfit.stop(board)
    with pytest.raises(RigError, match="at least 20 ms"):
        plantfit.record(board, period="5ms", samples=10)


def test_a_missing_module_is_named_and_a_name_is_never_code():
    config = {"kind": "module", "module": "absent_part", "function": "read"}
    with pytest.raises(ValueError, match=r"cannot load absent_part\.read.*mpremote"):
        Port().load().open_sensor(config)
    with pytest.raises(Exception, match="module"):
        varied("heater", sensor=THERMOMETER | {"module": "os; import x"})


def test_micropython_libs_hs3003_driver_on_a_mock_bus(monkeypatch):
    library = os.environ.get("PLANTFIT_MICROPYTHON_LIB")
    if not library:
        pytest.skip("set PLANTFIT_MICROPYTHON_LIB to a checkout of micropython-lib")
    monkeypatch.syspath_prepend(Path(library, "micropython/drivers/sensor/hs3003"))

    class OnTheBus(Emulator):
        def _add_users_modules(self, modules):
            def readfrom(address, count):
                code = round((self.wiring.output(self.time) + 40) / 165 * 16383)
                return struct.pack(">HH", 0, code << 2)

            bus = SimpleNamespace(writeto=lambda *_: None, readfrom=readfrom)
            machine = SimpleNamespace(I2C=lambda *_, **__: bus, Pin=int)
            monkeypatch.setitem(sys.modules, "machine", machine)
            example = Path(__file__).parents[3] / "examples/hs3003_part.py"
            modules["parts"] = SimpleNamespace(read=runpy.run_path(str(example))["read"])

    emulator = OnTheBus(find_plant("heater"), varied("heater", sensor=THERMOMETER))
    run = plantfit.run(EmulatedPort(emulator), heater_controller(), setpoint=[40])
    assert plantfit.judge(run).level == "good"
