import json
from pathlib import Path

import pytest
from click.testing import CliRunner

import hand_models as hand
import plantfit
from plantfit.cli import main
from plantfit.errors import DataError


@pytest.mark.parametrize("make", [hand.heater, hand.motor, hand.arm])
def test_a_saved_controller_gives_the_same_table(make):
    controller = plantfit.design(make(), adapt=True, trip=5, rate_limit=1000)
    controller.save("controller.json")
    loaded = plantfit.load_controller("controller.json")
    assert loaded.summary() == controller.summary()
    assert plantfit.compile_table(loaded) == plantfit.compile_table(controller)


def test_a_file_of_version_1_still_opens():
    controller = plantfit.load_controller(Path(__file__).with_name("controller-v1.json"))
    assert controller.measure_step().settling == pytest.approx(0.5, rel=0.02)


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        ({"version": 99}, "Upgrade"),
        ({"format": "plantfit model"}, "not a controller"),
        ({"response": {"loop": []}}, "damaged"),
        ({"longest_lead": "far"}, "damaged"),
    ],
)
def test_a_wrong_file_is_named(change, cause):
    content = json.loads(Path(__file__).with_name("controller-v1.json").read_text())
    Path("wrong.json").write_text(json.dumps(content | change))
    with pytest.raises(DataError, match=cause):
        plantfit.load_controller("wrong.json")


def design(*arguments):
    hand.heater().save("oven.json")
    return CliRunner().invoke(main, ["design", "oven.json", *arguments])


def test_the_command_writes_a_controller_and_its_table():
    printed = json.loads(design("--settling", "1.5min", "--limits", "0", "80", "--json").stdout)
    assert printed["predicted"]["settling"] == pytest.approx(90, rel=0.02)
    assert plantfit.load_controller("oven-controller.json").specification.limits == (0, 80)
    assert plantfit.compile_table("oven-controller.table").kind == "controller"
    assert "phase margin" in design("--reference", "1 / 400, 40, 1", "-o", "other.json").stdout
    assert Path("other.table").exists()


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        (["--settling", "2s"], "is reachable"),
        (["--reference", "1/(s+1)"], "coefficients"),
        (["-o", "oven.json"], "oven.json is one of the files being read"),
    ],
)
def test_the_command_refuses_and_writes_nothing(arguments, cause):
    result = design(*arguments)
    assert result.exit_code
    assert cause in result.stderr
    assert [path.name for path in Path().glob("oven*")] == ["oven.json"]
