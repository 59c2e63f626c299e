"""The emulated board's file system."""

import io
from collections.abc import Callable, MutableMapping
from pathlib import Path
from types import SimpleNamespace
from typing import Any

from plantfit.storage import write_whole


class Flash:
    """Files in memory, mirrored to `folder` if there is one. `powered` raises after a reset."""

    def __init__(self, folder: Path | None = None) -> None:
        self._folder = folder
        self.files: MutableMapping[str, bytes] = {}
        self.powered: Callable[[], None] = lambda: None
        if folder:
            folder.mkdir(parents=True, exist_ok=True)
            self.files = {path.name: path.read_bytes() for path in folder.glob("plantfit.*")}

    def get(self, name: str) -> bytes:
        if name not in self.files:
            raise FileNotFoundError(2, "ENOENT")
        return self.files[name]

    def put(self, name: str, content: bytes) -> None:
        self.powered()
        self.files[name] = content
        if self._folder:
            write_whole(self._folder / name, content)

    def remove(self, name: str) -> None:
        self.powered()
        self.get(name)
        del self.files[name]
        if self._folder:
            (self._folder / name).unlink(missing_ok=True)

    def rename(self, old: str, new: str) -> None:
        """In steps, as FAT does it: the harder case for surviving a power cut."""
        content = self.get(old)
        if new in self.files:
            self.remove(new)
        self.put(new, content)
        self.remove(old)

    def open(self, name: str, mode: str) -> io.BytesIO:
        if mode == "rb":
            return io.BytesIO(self.get(name))
        self.put(name, b"")
        flash = self

        class Written(io.BytesIO):
            def write(self, data: Any) -> int:
                count = super().write(data)
                flash.put(name, self.getvalue())
                return count

        return Written()

    def os_module(self) -> SimpleNamespace:
        return SimpleNamespace(
            stat=lambda name: (0,) * 6 + (len(self.get(name)),),
            rename=self.rename,
            remove=self.remove,
        )
