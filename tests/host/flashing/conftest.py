import os
import pty
import subprocess
import tty
from pathlib import Path
from types import SimpleNamespace

import pytest

from plantfit.flashing import dfu, images, interpreter, uf2


@pytest.fixture(autouse=True)
def usb(monkeypatch, tmp_path):
    """The serial ports that seem plugged in. No test sees a real board, or the real downloads."""
    listed = []
    monkeypatch.setattr("serial.tools.list_ports.comports", lambda: listed)
    monkeypatch.setattr(interpreter, "comports", lambda: listed)
    monkeypatch.setattr(interpreter, "_APPEAR_SECONDS", 0.5)
    monkeypatch.setattr(interpreter, "_SETTLE_SECONDS", 0)
    monkeypatch.setattr(uf2, "_MOUNTS", [str(tmp_path / "media" / "*")])
    monkeypatch.setattr(dfu, "shutil", SimpleNamespace(which=lambda name: None))
    monkeypatch.setattr(images, "_DOWNLOADS", (tmp_path / "downloads").as_uri())
    monkeypatch.setattr(images.platformdirs, "user_cache_path", lambda *_, **__: tmp_path)
    return listed


@pytest.fixture
def unix_board(micropython, tmp_path):
    """The unix port's REPL on a pseudo-terminal, with the folder `files` for its flash."""
    files = tmp_path / "board"
    files.mkdir()
    board_end, host_end = pty.openpty()
    tty.setraw(host_end)
    stand_ins = Path(__file__).parents[2] / "unix_port"
    with subprocess.Popen(
        [micropython],
        stdin=board_end,
        stdout=board_end,
        stderr=board_end,
        cwd=files,
        env={"MICROPYPATH": f"{files}/lib:{stand_ins}"},
    ) as process:
        yield SimpleNamespace(port=os.ttyname(host_end), files=files)
        process.kill()
    os.close(board_end)
    os.close(host_end)
