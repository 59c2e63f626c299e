"""The one rule for writing a user's files, and the check that we can read them back.

- A file that the user named is replaced, once its new content is whole.
- It is refused if the same job reads it, or if it is read-only.
- A link, a pipe or a device is written through.
- A name that plantfit chose is numbered, so that it replaces nothing.
"""

import os
import re
import shutil
import stat
import tempfile
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from itertools import count
from pathlib import Path
from typing import IO
from uuid import uuid4

from plantfit.errors import DataError, WriteError

type PathLike = str | os.PathLike[str]
_ENDING = re.compile(r"(?<=.)(\.[A-Za-z]+)*$")  # Such as .model.json


def unused(name: PathLike) -> Path:
    """A default name, numbered if it is taken."""
    return unused_together([name])[0]


def unused_together(names: Iterable[PathLike]) -> list[Path]:
    """Default names of files that belong together: if one is taken, all get the same number."""
    paths = wanted = [Path(name) for name in names]
    numbers = count(2)
    while any(map(os.path.lexists, paths)):
        mark = rf"-{next(numbers)}\g<0>"
        paths = [path.with_name(_ENDING.sub(mark, path.name, count=1)) for path in wanted]
    return paths


def require_writable(path: PathLike | None, reading: Iterable[object] = ()) -> None:
    """Refuse now, before any work is done or any plant moves, what could not be saved later.

    `reading` holds the job's inputs, of which only paths and lists of paths count.
    """
    if path is None:
        return
    for source in reading:
        for each in source if isinstance(source, list | tuple) else [source]:
            if isinstance(each, str | os.PathLike) and is_same_file(path, each):
                raise WriteError(f"{path} is one of the files being read. Give -o another name.")
    with _named(path):
        status = _status(path)
        if status and not status.st_mode & 0o222:  # By its mode, which root would ignore
            raise WriteError(f"{path} is read-only. Give -o another name.")
        if status and not stat.S_ISFIFO(status.st_mode):  # Closing a pipe would end its reader.
            os.close(os.open(path, os.O_WRONLY))
        if _can_be_renamed_over(status):
            tempfile.TemporaryFile(dir=Path(os.path.realpath(path)).parent).close()


def is_same_file(first: PathLike, second: PathLike) -> bool:
    """Under any of a file's names, and whether or not it exists yet."""
    with suppress(OSError):
        return os.path.samefile(first, second)
    return os.path.realpath(first) == os.path.realpath(second)


@contextmanager
def replacing(path: PathLike) -> Iterator[IO[bytes]]:
    """A file to write, which takes the old one's place only once it is complete."""
    require_writable(path)
    with _named(path):
        status = _status(path)
        if not _can_be_renamed_over(status):
            with tempfile.TemporaryFile() as whole:
                yield whole
                whole.seek(0)
                with open(path, "wb") as through:
                    shutil.copyfileobj(whole, through)
            return
        target = Path(os.path.realpath(path))
        partial = target.with_name(f".{uuid4().hex}.partial")
        try:
            with partial.open("wb") as file:
                yield file
            if status:
                with suppress(OSError):  # FAT has no modes.
                    shutil.copymode(target, partial)
            partial.replace(target)
        finally:
            partial.unlink(missing_ok=True)


def write_whole(path: PathLike, content: bytes) -> None:
    with replacing(path) as file:
        file.write(content)


def streaming(path: PathLike) -> IO[bytes]:
    """A file for data that must survive a crash half written. Open it only once there are some."""
    require_writable(path)
    with _named(path):
        return open(path, "wb")


def _status(path: PathLike) -> os.stat_result | None:
    try:
        return os.stat(path)
    except FileNotFoundError:
        return None


def _can_be_renamed_over(status: os.stat_result | None) -> bool:
    return status is None or (stat.S_ISREG(status.st_mode) and status.st_nlink == 1)


@contextmanager
def _named(path: PathLike) -> Iterator[None]:
    try:
        yield
    except WriteError:
        raise
    except OSError as error:
        remedy = "Close any program that has it open, or give" if os.path.isfile(path) else "Give"
        raise WriteError(
            f"Cannot write {path}: {error.strerror}. {remedy} -o another name."
        ) from None


def require_version(subject: str, version: object, newest: int) -> None:
    if str(version) not in map(str, range(1, newest + 1)):
        raise DataError(
            f"{subject} has format version {version}, and this plantfit reads up to {newest}. "
            "Upgrade plantfit."
        )
