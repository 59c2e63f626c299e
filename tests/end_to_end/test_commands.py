"""The commands, one after another as a user gives them."""

import json
import re
import subprocess
import sys
from pathlib import Path

import pytest
from click.testing import CliRunner

from plantfit import read
from plantfit.cli import main


def plantfit(line, status=0, typed=None):
    result = CliRunner().invoke(main, [*line.split(), "--json"], typed, catch_exceptions=False)
    assert result.exit_code == status, result.output
    return json.loads(result.stdout)


def test_from_a_rig_file_to_a_running_loop(monkeypatch):
    monkeypatch.setenv("PLANTFIT_PORT", "emulator:rc")
    assert plantfit("init rc")["file"] == "rig.toml"
    assert plantfit("check")["ok"]
    assert plantfit("record --period 2ms --duration 4s")["samples"] == 2000
    assert plantfit("record --signal step")["file"] == "record-2.csv"
    assert plantfit("fit record.csv -o model.json")["gain"] == pytest.approx(1, abs=0.002)
    assert plantfit("design model.json --settling 300ms -o rc.json")["table"] == "rc.table"
    assert plantfit("upload rc.table")["kind"] == "controller"
    assert plantfit("status")["has_table"]
    assert plantfit("download -o back.table")["bytes"] == Path("back.table").stat().st_size
    run = plantfit("run --steps 1,1.5 --plot run.png")
    assert run["tracking_rmse"] < 0.005 and run["steps"][1]["settling"] == pytest.approx(
        0.3, rel=0.1
    )
    assert Path("run.png").read_bytes().startswith(b"\x89PNG")
    Path("profile.csv").write_text("volts\n1\n1.2\n1.4\n")
    assert plantfit("run back.table --profile profile.csv --every 100ms")["samples"] == 150
    assert plantfit("record --sequence profile.csv --hold 10ms")["samples"] == 6
    assert plantfit("run model.json --track --duration 1s")["residual_rmse"] < 0.005
    plantfit("upload rc.json --standalone --setpoint 1")
    assert plantfit("status")["standalone"]
    assert plantfit("stop --for-good")["was_running"]
    assert not plantfit("status")["running"]


@pytest.mark.parametrize("plant", ["arm", "motor", "heater", "rc", "msd", "mystery-1"])
def test_the_demo_fits_tracks_and_leaves_its_files(plant):
    result = plantfit(f"demo {plant} --out out")
    assert result["fit_percent"] >= 95 and result["samples_lost"] == 0
    assert result["tracking_rmse"] < result["pid_tracking_rmse"] / (20 if plant == "arm" else 2)
    assert all(Path(file).stat().st_size for file in result["files"].values())


def test_tune_asks_first_and_then_keeps_every_file():
    refused = CliRunner().invoke(main, ["tune", "--port", "emulator:rc"], "n\n")
    assert refused.exit_code == 1 and not Path("plantfit-tune").exists()
    result = plantfit("tune --port emulator:rc --settling 250ms --yes")
    assert result["verified"]
    assert set(result["files"]) == {"record", "model", "controller", "table", "run", "report"}


def test_tune_steps_a_motor_where_it_stands():
    result = plantfit("tune --port emulator:motor --settling 400ms --yes")
    resting = read("plantfit-tune/session.csv").y[40]  # It has coasted from the recording.
    assert result["verified"] and abs(result["range"][0] - resting) < 0.1


def test_a_fault_exits_non_zero_and_keeps_the_samples():
    result = plantfit("record --port emulator:heater?break=open@30", status=1)
    assert result["fault"] == "sensor" and "open or shorted" in result["error"]
    assert result["samples"] == pytest.approx(60, abs=2) and Path(result["file"]).exists()


def test_a_sweep_draws_its_coefficients():
    result = plantfit("sweep --port emulator:msd --periods 0.5s,1s -o sweep.svg")
    assert result["points"][0]["a"] == pytest.approx([1, -1.413844, 0.606531], abs=0.014)
    assert "analytic" in Path("sweep.svg").read_text()


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("record --port emulator:rc --amplitude 9", "drive limits"),
        ("record --port emulator:rc --amplitude nan", "finite"),
        ("record --port emulator:rc --duration 9999h", "1 to 10,000,000"),
        ("record --port emulator:rc -o nowhere/r.csv", "nowhere"),
        ("record --port emulator:rc --rig nothing.toml", "nothing.toml"),
        ("run --port emulator:rc --setpoint 1", "plantfit upload"),
        ("upload nothing.table --port emulator:rc", "nothing.table"),
        ("download --log --port emulator:rc", "nothing has run"),
        ("demo toaster", "no plant"),
        ("sweep --port emulator:rc", "--periods"),
    ],
)
def test_a_mistake_gets_its_cause_in_words(line, message):
    assert re.search(message, plantfit(line, status=1)["error"])


@pytest.mark.parametrize(
    ("line", "package"),
    [
        ("--help", "numpy"),
        ("status --port missing", "numpy"),
        ("check -p emulator:rc", "scipy"),
    ],
)
def test_a_command_imports_no_slow_package_that_it_does_without(line, package):
    code = (
        f"import sys, atexit; atexit.register(lambda: print({package!r} in sys.modules)); "
        f"sys.argv[1:] = {line.split()}; import plantfit.__main__"
    )
    done = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True)
    assert done.stdout.splitlines()[-1] == "False"
