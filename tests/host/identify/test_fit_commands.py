import json

import numpy as np
import pytest
from click.testing import CliRunner
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import signal

import plantfit
from plantfit.cli import main


def log(path, seed=0, gain=5):
    random = np.random.default_rng(seed)
    u = np.repeat(random.choice([0, 1], 100), 4)
    y = signal.lfilter([0, gain / 10], [1, -0.9], u) + 22 + random.normal(0, 0.01, 400)
    np.savetxt(path, np.column_stack([u, y]), delimiter=",", header="a,b", comments="")


def run(line, status=0):
    result = CliRunner().invoke(main, [*line.split(), "--json"], catch_exceptions=False)
    assert result.exit_code == status
    return json.loads(result.stdout)


def test_fit_validate_simulate(tmp_path):
    log("one.csv"), log("two.csv", 1), log("other.csv", 1, gain=3)
    fitted = run("fit one.csv --input a --output b --period 10ms")
    assert [fitted[key] for key in ("period_s", "states", "regions", "delay")] == [0.01, 1, 1, 1]
    assert fitted["gain"] == pytest.approx(5, rel=0.01)
    assert run("validate one.model.json two.csv")["fit_percent"] > 98
    assert run("validate one.model.json other.csv")["fit_percent"] < 50
    assert run("simulate one.model.json two.csv -o run.csv")["rmse"] < 0.012
    assert set(plantfit.read("run.csv").extras) == {"measured"}
    assert run("simulate one.model.json --step 2")["final"] == pytest.approx(32, abs=0.05)
    (tmp_path / "input.csv").write_text("1\n" * 100)
    assert run("simulate one.model.json input.csv")["final"] == pytest.approx(27, abs=0.05)


@pytest.mark.parametrize(
    ("line", "cause"),
    [
        ("fit none.csv", "Cannot open none.csv"),
        ("fit one.csv --period 1 -o one.csv", "being read"),
        ("fit one.csv --period 1 --na 3", "belongs to arx"),
        ("fit one.csv --period 1 --order 33", "order from 1"),
        ("fit one.csv --period 1 --method arx --na 200 --nb 200", "equations"),
        ("validate one.csv one.csv", "one.csv"),
    ],
)
def test_mistakes_name_their_cause(line, cause):
    log("one.csv")
    assert cause in run(line, 1)["error"]


def test_a_log_is_safe_under_another_name_for_it(tmp_path):
    log("one.csv")
    (tmp_path / "same.csv").hardlink_to("one.csv")
    assert "being read" in run("fit one.csv --period 1 -o same.csv", 1)["error"]


@pytest.mark.filterwarnings("error")
def test_a_diverging_model_is_scored_without_warnings():
    log("one.csv")
    found = plantfit.validate(
        plantfit.from_discrete([0, 1], [1, -9], 1), plantfit.read("one.csv", period=1)
    )
    assert found.fit_percent < 0
    assert [finding.code for finding in found.findings] == ["diverges"]


def test_options_fix_the_structure():
    log("one.csv")
    fitted = run("fit one.csv --period 1 --method linear --order 2 --delay 3 --integrator")
    assert (fitted["delay"], fitted["poles"][0], fitted["gain"]) == (3, 1, None)


@settings(max_examples=40)
@given(
    st.integers(1, 60), st.integers(0, 10**6), st.sampled_from(["auto", "arx"]), st.integers(-9, 9)
)
def test_any_short_record_gives_a_stable_model_or_a_message(samples, seed, method, power):
    random = np.random.default_rng(seed)
    u, y = (np.round(random.normal(size=samples) * random.choice([0, 0.4, 9])) for _ in "uy")
    y[random.random(samples) < random.choice([0, 0.2])] = np.nan
    try:
        model = plantfit.fit(plantfit.Record(u, y * 10.0**power, 1), method)
    except plantfit.PlantfitError as error:
        assert len(str(error)) > 30
        return
    model.save("model.json")
    assert str(plantfit.load("model.json")) == str(model)
    assert method == "arx" or len(model.regions) > 1 or np.abs(model.poles()).max() <= 1 + 1e-7
