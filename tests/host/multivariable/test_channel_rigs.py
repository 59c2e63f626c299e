import pytest

from plantfit.errors import RigError
from plantfit.rigs.rig import parse_rig
from plantfit.rigs.templates import template, template_text


@pytest.mark.parametrize(
    ("old", "new", "named"),
    [
        ('name = "T2"', 'name = "T1"', "two sensors or drives are called 'T1'"),
        ('name = "T2"', 'name = "T,2"', "comma"),
        ("pin = 27", "pin = 0", "used twice"),
        ("pin = 27", "pin = 27\nbata = 1", "sensor 2: .*bata"),
        ("pin = 1\n", "pin = 1\nsafe = 200\n", "drive 2: safe"),
        ("max = 90.0\n", "", "sensor T2: max: a heater needs"),
        ("keep = [0.0, 70.0]\n", "keep = [0.0, 95.0]\n", "sensor T2: keep and range must lie"),
        ("keep = [0.0, 70.0]\n", "keep = [0.0, 50.0]\n", "range must lie within keep"),
        ("pin = 27", 'pin = 27\nrole = "State"', "only an output takes setpoints"),
        ("pin = 27", 'pin = 27\ndrive = "Q3"', "no drive 'Q3'"),
    ],
)
def test_a_mistake_is_named_with_its_channel(old, new, named):
    with pytest.raises(RigError, match=named):
        parse_rig(template_text("two-heaters").replace(old, new))


def test_one_sensor_and_one_drive_in_lists_are_the_plain_rig():
    text = template_text("heater").replace("[sensor]", "[[sensor]]").replace("[drive]", "[[drive]]")
    assert (
        parse_rig(text.replace("version = 1", "version = 2")).stored()
        == template("heater").stored()
    )
    assert not parse_rig(text.replace("[[sensor]]", "[[sensor]]\nkeep = [0, 60]")).siso


def test_shared_limits_are_each_outputs_default():
    text = template_text("two-heaters").replace("max = 90.0\n", "") + "[limits]\nmax = 75.0"
    assert [loop.limits.max for loop in parse_rig(text).loops] == [90, 75]


def test_rough_gains_get_a_small_signal_by_default():
    text = template_text("pendulum").replace("amplitude = 0.3", "")
    assert parse_rig(text).loop(0).experiment.amplitude == pytest.approx(1.2)


def test_another_pin_on_any_channel_is_a_rewiring():
    moved = parse_rig(template_text("two-heaters").replace("pin = 1\n", "pin = 7\n"))
    assert "pin 7" in moved.rewiring(template("two-heaters"))[0]
