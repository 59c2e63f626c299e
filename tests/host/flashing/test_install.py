"""Installation through the real mpremote, against the unix port."""

import json
import subprocess
import sys
from pathlib import Path

import pytest
from click.testing import CliRunner
from mpremote.transport_serial import SerialTransport

import plantfit
from plantfit.cli import main
from plantfit.errors import BoardError, RigError
from plantfit.flashing import firmware
from plantfit.rigs.templates import init

ROOT = Path(__file__).parents[3]


def modules_on(board):
    library = board.files / "lib"
    return {path.relative_to(library).as_posix() for path in library.rglob("*.*py")}


def compiled_names():
    return {name.replace(".py", ".mpy") for name in firmware.sources("linux")}


def test_a_fresh_board_gets_the_firmware_a_main_and_the_rig(unix_board):
    arguments = ["flash", "--port", unix_board.port, "--rig", str(init("rc")), "--json"]
    result = CliRunner().invoke(main, arguments)
    assert result.exit_code == 0, result.output
    report = json.loads(result.stdout)
    assert (report["firmware"], report["micropython_installed"]) == (plantfit.__version__, False)
    assert modules_on(unix_board) == compiled_names()
    assert (unix_board.files / "main.py").read_text() == "import plantfit_board.boot\n"
    assert (unix_board.files / "plantfit.rig").exists()
    again = plantfit.flash(unix_board.port)  # This time the firmware is serving the port.
    assert (again.files_written, again.starts_at_power_up) == (0, True)


def test_mip_installs_the_repository_and_flash_replaces_only_its_sources(unix_board):
    mpremote = [sys.executable, "-m", "mpremote", "connect", unix_board.port, "resume"]
    show = "import plantfit_board.server as server; print('version', server.VERSION)"
    install = ["mip", "install", str(ROOT / "package.json"), "+", "exec", show]
    done = subprocess.run([*mpremote, *install], capture_output=True, text=True, timeout=120)
    assert f"version {plantfit.__version__}" in done.stdout, done.stdout + done.stderr

    own = {"main.py": "print('mine')\n", "lib/mine.py": "x = 1", "lib/plantfit_board/a.txt": "b"}
    for name, text in own.items():
        (unix_board.files / name).write_text(text)
    flashed = plantfit.flash(unix_board.port)
    assert modules_on(unix_board) == compiled_names() | {"mine.py"}
    assert {name: (unix_board.files / name).read_text() for name in own} == own
    assert not flashed.starts_at_power_up
    assert "import plantfit_board.boot" in str(flashed)


def test_a_cut_leaves_nothing_that_runs_and_a_repeat_finishes(unix_board, monkeypatch):
    package = unix_board.files / "lib/plantfit_board"
    package.mkdir(parents=True)
    (package / "__init__.mpy").write_bytes(b"an older release")
    write, written = SerialTransport.fs_writefile, []

    def cut_in_the_fifth(transport, path, content, **options):
        written.append(path)
        write(transport, path, content[:10] if len(written) == 5 else content, **options)
        if len(written) == 5:
            raise OSError(5, "Input/output error")

    monkeypatch.setattr(SerialTransport, "fs_writefile", cut_in_the_fifth)
    with pytest.raises(BoardError, match=r"Lost the board.*again"):
        plantfit.flash(unix_board.port)
    assert not (package / "__init__.mpy").exists()
    assert plantfit.flash(unix_board.port).files_written == len(compiled_names()) - 4


def test_mistakes_are_named_before_any_board_is_touched(tmp_path):
    with pytest.raises(BoardError, match=r"(?s)No board found.*BOOTSEL"):
        plantfit.flash()
    with pytest.raises(BoardError, match="Cannot open the port"):
        plantfit.flash(str(tmp_path / "ttyACM9"))
    with pytest.raises(BoardError, match="needs no flashing"):
        plantfit.flash("emulator:rc")
    Path("rig.toml").write_text("period = ")
    with pytest.raises(RigError):
        plantfit.flash(rig="rig.toml")


def test_the_mip_manifest_lists_every_file():
    manifest = json.loads((ROOT / "package.json").read_text())
    homes = {"plantfit_wire": "shared", "plantfit_board": "firmware"}
    wanted = [[name, f"{homes[name.partition('/')[0]]}/{name}"] for name in firmware.sources()]
    assert sorted(manifest["urls"]) == sorted(wanted)
    assert manifest["version"] == plantfit.__version__


def test_a_board_gets_only_its_own_ports_drivers():
    for platform, own, other in (("rp2", "_rp2", "_stm32"), ("pyboard", "_stm32", "_rp2")):
        names = " ".join(firmware.sources(platform))
        assert own in names
        assert other not in names
