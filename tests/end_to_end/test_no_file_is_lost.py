"""The one rule for writing, through every command and call that writes."""

import json
import os
import shutil
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest
from click.testing import CliRunner

import plantfit
from plantfit.cli import main
from plantfit.workflow.pipeline import Files

RELEASED = Path(__file__).parents[1] / "released/0.1.0"
MINE = b"the user's own work\n"


@pytest.fixture(autouse=True)
def folder(monkeypatch):
    monkeypatch.setenv("PLANTFIT_PORT", "emulator:rc")
    for name, source in {
        "log.csv": "rc-recorded.csv",
        "m.json": "rc-linear.model.json",
        "c.json": "rc-plain.controller.json",
        "rig.toml": "rc.toml",
    }.items():
        shutil.copyfile(RELEASED / source, name)
    Path("s.csv").write_text("1\n2\n")


def command(line):
    result = CliRunner().invoke(main, [*line.split(), "--json"], catch_exceptions=False)
    return json.loads(result.stdout)


def contents():
    return {path: path.read_bytes() for path in Path().glob("*.*") if path.is_file()}


def test_a_fault_before_the_first_sample_keeps_the_old_file():
    Path("rig.toml").unlink()
    Path("old.csv").write_bytes(MINE)
    printed = command("record -p emulator:heater?break=open@0 -o old.csv")
    assert (printed["fault"], printed["samples"], printed["file"]) == ("sensor", 0, None)
    assert Path("old.csv").read_bytes() == MINE


@pytest.mark.parametrize(
    "line",
    [
        "run c.json --setpoint 1 --duration 1 -o c.json",
        "run c.json --profile s.csv -o ./s.csv",
        "run m.json --track -o link",
        "record --sequence s.csv -o s.csv",
        "record --under c.json --setpoint 1 -o c.json",
        "record -o rig.toml",
        "download -o rig.toml",
        "sweep --periods 0.01 --model m.json -o m.json",
        "fit s.csv log.csv -o log.csv",
        "design m.json -o link",
        "simulate m.json log.csv -o log.csv",
        "report log.csv m.json -o m.json",
    ],
)
def test_a_command_refuses_to_replace_what_it_reads(line):
    os.symlink("m.json", "link")
    before = contents()
    assert "being read" in command(line)["error"]
    assert contents() == before


@pytest.mark.parametrize(
    "call",
    [
        lambda: plantfit.run("emulator:rc", "c.json", setpoint=1, duration=1, out="c.json"),
        lambda: plantfit.track("emulator:rc", "m.json", out="m.json"),
        lambda: plantfit.run_model("emulator:rc", "m.json", duration=1, out="m.json"),
        lambda: plantfit.record("emulator:rc", out="rig.toml"),
        lambda: plantfit.write_report(["log.csv"], "log.html"),
    ],
)
def test_the_library_refuses_too(call):
    os.link("log.csv", "log.html")
    with pytest.raises(plantfit.PlantfitError, match="being read"):
        call()


@pytest.mark.parametrize(
    ("line", "cause"),
    [
        ("run c.json --steps 1,2 -o a.html --plot a.html", "its own file"),
        ("run c.json --steps 1,2 --plot a.txt", "End its name in"),
        ("sweep --periods 0.01 -o a.txt", "End its name in"),
        ("record -o missing/a.csv", "Cannot write missing/a.csv"),
        ("record -o log.csv", "read-only"),
    ],
)
def test_what_cannot_be_saved_is_refused_before_the_board_is_reached(line, cause):
    Path("log.csv").chmod(0o444)
    assert cause in command(line)["error"]
    assert not Path("emulator-home").exists()


@pytest.mark.parametrize(
    ("line", "taken", "written"),
    [
        ("fit log.csv --method arx", "log.model.json", "log-2.model.json"),
        ("simulate m.json", "m.simulation.csv", "m-2.simulation.csv"),
        ("report m.json --chart step", "m.html", "m-2.html"),
        ("design m.json", "m-controller.table", "m-controller-2.json"),
        ("design m.json -o mine.table", "mine.json", "mine-2.json"),
        ("design m.json -o mine.json", "mine.table", "mine.json"),
        ("record --samples 20", "record.csv", "record-2.csv"),
    ],
)
def test_a_file_that_was_not_named_is_kept(line, taken, written):
    Path(taken).write_bytes(MINE)
    assert command(line)["file"] == written
    assert Path(taken).read_bytes() == MINE
    assert Path(written).stat().st_size > 100


def test_a_new_design_replaces_its_own_table():
    for settling in (0.3, 0.5):
        assert command(f"design m.json --settling {settling} -o a.json")["table"] == "a.table"
    assert plantfit.load_table("a.table") == plantfit.compile_table("a.json", "rp2040")


def test_a_folder_of_results_keeps_what_it_held():
    Path("model.json").write_bytes(MINE)
    files = Files(Path())
    names = [files.path(name, name).name for name in ("record.csv", "model.json", "report.html")]
    assert names == ["record-2.csv", "model-2.json", "report-2.html"]


WRITERS = ["record --samples 20", "fit log.csv --method arx", "simulate m.json"]


@pytest.mark.parametrize("line", WRITERS)
@pytest.mark.parametrize("link", [os.symlink, os.link])
def test_a_link_is_written_through(line, link):
    Path("real").write_bytes(MINE)
    Path("real").chmod(0o600)
    link("real", "link")
    command(f"{line} -o link")
    assert os.path.samefile("real", "link")
    assert b"plantfit" in Path("real").read_bytes()
    assert Path("real").stat().st_mode & 0o777 == 0o600


@pytest.mark.parametrize("line", WRITERS)
def test_a_pipe_is_written_through(line):
    os.mkfifo("pipe")
    with ThreadPoolExecutor() as pool:
        received = pool.submit(Path("pipe").read_bytes)
        assert "error" not in command(f"{line} -o pipe")
        assert b"plantfit" in received.result(10)
    assert Path("pipe").is_fifo()


def test_a_record_that_a_viewer_opens_during_the_run_is_finished(monkeypatch):
    def in_use(*_):  # What Windows does when a file that is open elsewhere is to be replaced
        raise PermissionError(13, "Access is denied")

    monkeypatch.setattr(Path, "replace", in_use)
    plantfit.record(plantfit.emulate("rc"), samples=20, out="a.csv")
    assert plantfit.read("a.csv").info["samples_lost"] == 0
