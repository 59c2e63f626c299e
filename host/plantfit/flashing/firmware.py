"""The firmware's files, compiled for a board. The compilers on boards get some viper wrong."""

import ast
import shutil
import subprocess
import tempfile
from collections.abc import Iterator
from importlib.resources import files
from importlib.resources.abc import Traversable
from pathlib import Path
from typing import Any

from plantfit.errors import BoardError
from plantfit.flashing.folding import folded
from plantfit.flashing.shortening import shorten

PACKAGES = ("plantfit_wire", "plantfit_board")

_PORT_SUFFIXES = {"rp2": "_rp2.py", "pyboard": "_stm32.py"}


def sources(platform: str | None = None) -> dict[str, bytes]:
    """Each source by its path under lib/. With a `sys.platform`, less other ports' drivers."""
    foreign = tuple(end for port, end in _PORT_SUFFIXES.items() if platform not in (None, port))
    return {
        name: content
        for package in PACKAGES
        for name, content in _walk(files(package), package)
        if not name.endswith(foreign)
    }


def _walk(folder: Traversable, prefix: str) -> Iterator[tuple[str, bytes]]:
    for entry in sorted(folder.iterdir(), key=lambda entry: entry.name):
        if entry.is_dir():
            yield from _walk(entry, f"{prefix}/{entry.name}")
        elif entry.name.endswith(".py"):
            yield f"{prefix}/{entry.name}", entry.read_bytes()


def compacted(platform: str | None = None) -> dict[str, str]:
    """The same sources, as they take least of a board's RAM."""
    trees = folded(sources(platform), platform)
    shorten(trees)
    return {name: ast.unparse(tree) for name, tree in trees.items()}


def compiled(architecture: str, platform: str | None = None) -> dict[str, bytes]:
    """Each .mpy file by its path under lib/, for one of mpy-cross's architectures."""
    made = {}
    with tempfile.TemporaryDirectory() as folder:
        source, target = Path(folder, "module.py"), Path(folder, "module.mpy")
        for name, content in compacted(platform).items():
            source.write_text(content, encoding="utf-8")
            # -O3 leaves out line numbers, which would take RAM.
            options = ["-O3", f"-march={architecture}", "-s", Path(name).stem]
            options += ["-o", str(target), str(source)]
            compiler = _mpy_cross(*options, stdout=subprocess.PIPE, stderr=subprocess.STDOUT)
            complaint = compiler.communicate()[0].decode(errors="replace")
            if compiler.returncode:
                raise BoardError(f"mpy-cross cannot compile {name} for {architecture}: {complaint}")
            made[name.removesuffix(".py") + ".mpy"] = target.read_bytes()
    return made


def _mpy_cross(*options: str, **pipes: Any) -> Any:
    try:
        import mpy_cross
    except ImportError:  # It has no wheel for Windows on ARM.
        if program := shutil.which("mpy-cross"):
            return subprocess.Popen([program, *options], **pipes)
        raise BoardError(
            "Flashing takes mpy-cross 1.29, which pip cannot install on this computer. Put one on "
            "the PATH, or flash once from an x64 Python, which Windows on ARM also runs."
        ) from None
    return mpy_cross.run(*options, **pipes)
