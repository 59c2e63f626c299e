import subprocess
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

from port_mocks import Port

PWM = {"kind": "pwm", "pin": 0, "frequency": 20000, "safe": 0}
BRIDGE = {"kind": "bridge", "pin_a": 0, "pin_b": 1, "frequency": 20000, "safe": 65535}
DIRECTED = {"kind": "bridge_dir", "pin": 0, "direction_pin": 1, "frequency": 20000, "safe": 65535}


@pytest.mark.parametrize("invert", [False, True])
@pytest.mark.parametrize("safe", [0, 13107, 65535])
def test_pwm_is_safe_from_its_first_moment_to_after_closing(invert, safe):
    port = Port()
    drive = port.load().open_drive(PWM | {"safe": safe, "invert": invert})
    expected = pytest.approx(1 - safe / 65535 if invert else safe / 65535)
    assert port.history[0] == [expected]
    for end in (drive.off, drive.close):
        drive.write(49151)
        assert port.duty[0] == pytest.approx(0.25 if invert else 0.75, abs=1e-4)
        end()
        assert port.duty[0] == expected


def test_closing_leaves_a_plain_output_that_a_soft_reset_cannot_freeze():
    port = Port()
    port.load().open_drive(PWM).close()
    assert port.modes[0][0] == port.machine.Pin.OUT


@given(st.lists(st.integers(0, 131070), min_size=1, max_size=6))
def test_bridge_follows_the_level_and_never_drives_both_ways(levels):
    port = Port()
    drive, put = port.load().open_drive(BRIDGE), port.put

    def watched(pin, duty):
        put(pin, duty)
        assert port.duty[0] * port.duty[1] == 0

    port.put = watched
    for level in levels:
        drive.write(level)
        assert port.duty[0] - port.duty[1] == pytest.approx(level / 65535 - 1)
    drive.off()
    assert port.duty == {0: 0, 1: 0}


@given(st.integers(0, 131070))
def test_bridge_with_a_direction_pin(level):
    port = Port()
    drive = port.load().open_drive(DIRECTED)
    drive.write(level)
    assert port.duty[0] * (2 * port.duty[1] - 1) == pytest.approx(level / 65535 - 1)
    drive.close()
    assert port.duty[0] == 0


def test_oversampling_adds_separate_readings():
    port = Port()
    port.analogue = iter(range(100, 200))
    sensor = port.load().open_sensor({"kind": "adc", "pin": 26, "oversample": 4})
    assert (sensor.read(), sensor.read(), sensor.register) == (406, 422, 0)


@given(st.integers(-(2**40), 2**40))
def test_encoder_counts_every_edge_from_zero_modulo_65536(count):
    port = Port()
    port.count = 77
    sensor = port.load().open_sensor({"kind": "encoder", "pin_a": 2, "pin_b": 3})
    assert sensor.read() == 0
    port.count = count
    assert sensor.read() == count % 65536


def test_an_unknown_port_gets_a_hard_timer():
    port = Port()
    timer = port.load(".clock").start(250, print)
    assert (timer.hard, timer.period / timer.tick_hz, timer.callback) == (True, 250e-6, print)


def test_what_a_chip_lacks_is_named():
    port = Port()
    del port.machine.DAC, port.machine.Encoder
    drivers = port.load()
    with pytest.raises(ValueError, match="no DAC"):
        drivers.open_drive({"kind": "dac", "pin": 1, "safe": 0})
    with pytest.raises(ValueError, match="pulse counter"):
        drivers.open_sensor({"kind": "encoder", "pin_a": 2, "pin_b": 3})
    with pytest.raises(ValueError, match="no such drive: 'stepper'"):
        drivers.open_drive({"kind": "stepper"})


def test_nothing_in_a_tick_allocates_on_micropython(micropython):
    drives = [PWM, PWM | {"invert": True}, BRIDGE, DIRECTED, {"kind": "dac", "pin": 0, "safe": 0}]
    drives.append({"kind": "relay", "pin": 0, "window": 2, "safe": 0})
    sensors = [{"kind": "adc", "pin": 26, "oversample": n} for n in (1, 16)]
    sensors.append({"kind": "encoder", "pin_a": 2, "pin_b": 3})
    root = Path(__file__).parents[3]
    script = f"""
import sys, micropython
sys.path[:0] = [{str(root / "tests/unix_port")!r}, {str(root / "firmware")!r}]
import plantfit_board.drivers.opening as drivers
def tick(sensor, drive):
    micropython.heap_lock()
    reading = sensor.read()
    drive.write(40000)
    drive.off()
    micropython.heap_unlock()
    return reading
for drive in {drives!r}:
    print([tick(drivers.open_sensor(sensor), drivers.open_drive(drive)) for sensor in {sensors!r}])
"""
    done = subprocess.run([micropython, "-c", script], capture_output=True, text=True, timeout=30)
    assert done.stdout.splitlines() == ["[30000, 480000, 65531]"] * len(drives), done.stderr
