import os
import shutil
from pathlib import Path

import pytest
from hypothesis import settings

settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=50, database=None)
settings.load_profile("seeded")


@pytest.fixture(scope="session")
def data():
    """The folder of real measurements, which are not ours to ship."""
    folder = os.environ.get("PLANTFIT_DATA")
    if not folder:
        pytest.skip("set PLANTFIT_DATA to the folder of real measurements")
    return Path(folder)


@pytest.fixture(scope="session")
def micropython():
    """The unix port. CI sets PLANTFIT_MICROPYTHON, so that a missing one fails there."""
    program = os.environ.get("PLANTFIT_MICROPYTHON") or shutil.which("micropython")
    if not program:
        pytest.skip("install the MicroPython unix port, or set PLANTFIT_MICROPYTHON")
    return program


@pytest.fixture(autouse=True)
def own_folders(tmp_path, monkeypatch):
    """No test sees the user's rig.toml or the emulated boards' stored files."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("PLANTFIT_EMULATOR_HOME", str(tmp_path / "emulator-home"))
