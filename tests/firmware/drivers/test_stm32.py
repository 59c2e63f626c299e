import pytest

from port_mocks import Stm32

ENCODER = {"kind": "encoder", "pin_a": "A0", "pin_b": "A1"}


def pwm_on(pin):
    return {"kind": "pwm", "pin": pin, "frequency": 20000, "safe": 0}


def test_the_tick_counts_whole_microseconds_on_a_timer_that_pwm_does_not_use():
    port = Stm32()
    port.load().open_drive(pwm_on("B9"))
    clock = port.load(".clock")
    clock.start(49_999, print)
    assert clock.HARD_TIMER
    assert port.running == {
        11: {"pwm": True},
        10: {"prescaler": 95, "period": 49_998, "callback": print},
    }


@pytest.mark.parametrize(("drive_pin", "timer"), [("B6", 2), ("A2", 2), ("A5", 5)])
def test_the_encoder_takes_a_free_timer_of_its_pins(drive_pin, timer):
    port = Stm32()
    drivers, pin = port.load(), port.machine.Pin
    drivers.open_drive(pwm_on(drive_pin))
    sensor = drivers.open_sensor(ENCODER)
    port.count = -3
    assert sensor.read() == 65533
    assert port.modes["A0"] == port.modes["A1"] == (pin.ALT, pin.PULL_UP, 20 + timer)
    sensor.close()
    assert list(port.running.values()) == [{"pwm": True}]


def test_encoder_pins_with_no_timer_in_common_are_refused():
    with pytest.raises(ValueError, match="channels 1 and 2 of a timer"):
        Stm32().load().open_sensor(ENCODER | {"pin_b": "B7"})


def test_the_dac_has_twelve_bits():
    port = Stm32()
    port.load().open_drive({"kind": "dac", "pin": "A5", "safe": 0}).write(65535)
    assert port.dac == {"A5": 4095}


def test_a_pin_number_is_named_in_the_refusal():
    with pytest.raises(ValueError, match="no usable pin 26"):
        Stm32().load().open_sensor({"kind": "adc", "pin": 26})


def test_the_chips_name_gets_past_a_nucleos_arduino_labels():
    port = Stm32(labels={"A4": "C1"})
    port.load().open_drive({"kind": "dac", "pin": "PA4", "safe": 0})
    assert port.dac == {"A4": 0}
    with pytest.raises(ValueError, match='"PA4" and "PA5"'):
        port.load().open_drive({"kind": "dac", "pin": "A4", "safe": 0})
