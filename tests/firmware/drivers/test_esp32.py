import pytest

from port_mocks import Esp32


def test_the_timer_is_soft():
    clock = Esp32().load(".clock")
    timer = clock.start(10_000, print)
    assert (clock.HARD_TIMER, timer.period / timer.tick_hz) == (False, 0.01)


@pytest.mark.parametrize("volts", [0.15, 1.0, 2.4, 3.0])
@pytest.mark.parametrize("oversample", [1, 8])
def test_the_adc_is_calibrated(volts, oversample):
    port = Esp32()
    port.volts = volts
    sensor = port.load().open_sensor({"kind": "adc", "pin": 34, "oversample": oversample})
    assert sensor.read() / oversample / 65535 * 3.3 == pytest.approx(volts, abs=0.001)


@pytest.mark.parametrize(("volts", "reading"), [(0.0, 0), (3.3, 65535)])
def test_a_shorted_or_open_sensor_reads_as_the_rail(volts, reading):
    port = Esp32()
    port.volts = volts
    assert port.load().open_sensor({"kind": "adc", "pin": 34}).read() == reading


def test_the_dac_has_eight_bits_and_can_be_opened_again():
    port = Esp32()
    drivers, config = port.load(), {"kind": "dac", "pin": 25, "safe": 32768}
    drivers.open_drive(config).close()
    assert port.dac[25] == 128
    drivers.open_drive(config).write(65535)
    assert port.dac[25] == 255
