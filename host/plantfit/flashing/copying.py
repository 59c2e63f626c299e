"""Brings the firmware on a board up to date, and leaves every other file alone."""

import ast
from binascii import crc32
from collections.abc import Callable, Mapping
from pathlib import PurePosixPath

from mpremote.transport import TransportExecError

from plantfit.errors import BoardError
from plantfit.flashing.firmware import PACKAGES
from plantfit.flashing.repl import Repl
from plantfit.flashing.room import require_room

START_LINE = "import plantfit_board.boot"

_KEYSTONE = "plantfit_board/__init__.mpy"  # Without this file, none of the firmware runs.
_FACTORY_MAIN = b"# main.py -- put your code here!"  # What an STM32 starts with
_STORED = "plantfit.rig", "plantfit.table"
_CHUNK_BYTES = 1024
_SURVEY = """
import binascii, os
def survey(folder):
    try:
        entries = list(os.ilistdir(folder))
    except OSError:
        return
    for entry in entries:
        path = folder + "/" + entry[0]
        if entry[1] != 0x4000:
            crc = 0
            with open(path, "rb") as file:
                while chunk := file.read(512):
                    crc = binascii.crc32(chunk, crc)
            print(repr(path), ":", (crc, os.stat(path)[6]), ",")
        elif entry[0] not in (".", ".."):
            survey(path)
"""


def _survey(repl: Repl, library: str) -> dict[str, tuple[int, int]]:
    """The checksum and size of each of our modules on the board, by its path in the library."""
    calls = "".join(f"survey({library + '/' + package!r})\n" for package in PACKAGES)
    found = ast.literal_eval("{" + repl.exec(_SURVEY + calls).decode() + "}")
    return {
        path.removeprefix(library + "/"): facts
        for path, facts in found.items()
        if path.endswith((".py", ".mpy"))
    }


def copy_firmware(
    repl: Repl, library: str, files: Mapping[str, bytes], progress: Callable[[str], None]
) -> int:
    """Returns how many files it wrote. Cut short, it leaves no mixture of versions that runs."""
    wanted = {name: (crc32(content), len(content)) for name, content in files.items()}
    present = _survey(repl, library)
    if present == wanted:
        return 0
    stored = [repl.fs_stat(name).st_size for name in _STORED if repl.fs_exists(name)]
    ours = [size for _, size in present.values()] + stored
    require_room(repl, library, map(len, files.values()), ours)
    # Sources that mip installed would be imported in place of the compiled files.
    stale = [name for name in present if name not in wanted or name == _KEYSTONE]
    for name in sorted(stale, key=lambda name: not name.startswith(_KEYSTONE.removesuffix("mpy"))):
        repl.fs_rmfile(f"{library}/{name}")
    changed = [name for name in files if present.get(name) != wanted[name] and name != _KEYSTONE]
    progress(f"Copying {len(changed) + 1} files to {library}")
    for folder in sorted({parent for name in files for parent in PurePosixPath(name).parents}):
        if not repl.fs_exists(path := str(library / folder)):
            repl.fs_mkdir(path)
    for name in changed:
        _write(repl, f"{library}/{name}", files[name])
    if _survey(repl, library) | {_KEYSTONE: wanted[_KEYSTONE]} != wanted:
        raise BoardError("The firmware arrived damaged. Check the cable, and flash again.")
    _write(repl, f"{library}/{_KEYSTONE}", files[_KEYSTONE])
    return len(changed) + 1


def _write(repl: Repl, path: str, content: bytes) -> None:
    try:
        repl.fs_writefile(path, content, chunk_size=_CHUNK_BYTES)
    except (OSError, TransportExecError) as error:
        if isinstance(error, OSError) and error.strerror != path:
            raise  # The port's error: mpremote marks the board's own with the path.
        raise BoardError(
            f"The board cannot store {path} ({error}). If its flash is full, remove some files "
            "with mpremote, and flash again."
        ) from None


def start_at_power_up(repl: Repl) -> bool:
    """Write a main.py unless the user has one. Returns whether main.py starts the firmware."""
    main = bytes(repl.fs_readfile("main.py", _CHUNK_BYTES)) if repl.fs_exists("main.py") else b""
    if main.strip() in (b"", _FACTORY_MAIN):
        _write(repl, "main.py", f"{START_LINE}\n".encode())
        return True
    return any(line.split(b"#")[0].strip() == START_LINE.encode() for line in main.splitlines())
