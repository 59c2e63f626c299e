"""Models and records of several channels, through the commands and into pictures."""

import json
from pathlib import Path

import numpy as np
import pytest
from click.testing import CliRunner

import plantfit
from hand_models import two_heaters
from plantfit.cli import main


def run(line):
    result = CliRunner().invoke(main, line + " --json")
    assert result.exception is None or isinstance(result.exception, SystemExit)
    return json.loads(result.stdout)


@pytest.fixture(params=[False, True], ids=["linear", "polytopic"])
def model(request):
    model, random = two_heaters(request.param), np.random.default_rng(0)
    u = np.repeat(random.uniform(0, 100, (40, 3)), 30, axis=0)
    y = model.simulate(u) + random.normal(0, 0.05, (1200, 2))
    table = np.column_stack([np.arange(1200), y[:, ::-1], u])
    np.savetxt("log.csv", table, "%.6g", ",", header="time_s,T2,T1,Q1,Q2,fan", comments="")
    np.savetxt("inputs.csv", u, "%.6g", ",", header="Q1,Q2,fan", comments="")
    model.save("model.json")
    return model


def test_validate_finds_the_models_columns(model):
    found = run("validate model.json log.csv")
    assert found["rmse"] == pytest.approx([0.05, 0.05], rel=0.15)
    assert (
        run("validate model.json log.csv --input Q2,Q1 --disturbance fan")["rmse"] == found["rmse"]
    )
    assert "3 inputs and 2 outputs" in run("validate model.json log.csv --output T1")["error"]


def test_simulate(model):
    assert run("simulate model.json log.csv -o a.csv")["fit_percent"] > 98
    run("simulate model.json inputs.csv -o b.csv")
    measured, simulated = plantfit.read("a.csv").extras["measured T2"], plantfit.read("b.csv")
    assert simulated.y[:, 1] == pytest.approx(measured, abs=0.25)
    held = model.simulate(np.tile([50, 0, 10], (3000, 1)))[-1]
    assert run("simulate model.json --step 50,0,10")["final"] == pytest.approx(held, rel=2e-3)
    assert "each of Q1" in run("simulate model.json --step 1,2")["error"]


def test_report(model):
    sections = run("report model.json log.csv -o page.html")["sections"]
    assert [section["kind"] for section in sections] == ["record", "model"]
    assert "T2 (degC)" in Path("page.html").read_text()
    figure = plantfit.plot(model, "log.csv", chart=["step", "bode"])
    assert [len(axes.lines) for axes in figure.axes] == [3] * 4


@pytest.mark.parametrize("command", ["upload", "run --track", "run --as-plant"])
def test_a_single_loop_is_asked_for(model, command):
    assert (
        "3 inputs and 2 outputs, but"
        in run(f"{command} model.json --port emulator:heater")["error"]
    )


def test_a_controller_has_its_steps_and_the_sensitivity_that_its_margins_state():
    controller = plantfit.design(two_heaters(), setpoints=(40, 50))
    figure = plantfit.plot(controller)
    curves = {line.get_label(): line.get_ydata() for axes in figure.axes for line in axes.lines}
    assert curves["predicted"][-1] == pytest.approx(controller.predicted["T2"].target, abs=0.05)
    assert curves["sensitivity"].max() == pytest.approx(
        controller.margins.sensitivity_peak, rel=0.05
    )
    assert curves["closed loop"][0] == pytest.approx(1, abs=0.05)
