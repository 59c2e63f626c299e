"""Writing a user's files without losing any, and checking that we can read them back."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from itertools import count
from pathlib import Path
from typing import BinaryIO, TypeAlias
from uuid import uuid4

from plantfit.errors import DataError

PathLike: TypeAlias = str | os.PathLike[str]


@contextmanager
def replacing(path: PathLike) -> Iterator[BinaryIO]:
    """A file to write, which takes the old one's place only once it is complete."""
    target = Path(path)
    partial = target.with_name(f"{target.name}.{uuid4().hex}.partial")
    try:
        with partial.open("wb") as file:
            yield file
        partial.replace(target)
    except OSError as error:
        raise OSError(error.errno, error.strerror, str(target)) from None
    finally:
        if partial.is_file():
            partial.unlink()


def write_whole(path: PathLike, content: bytes) -> None:
    with replacing(path) as file:
        file.write(content)


def require_version(subject: str, version: object, newest: int) -> None:
    if str(version) not in map(str, range(1, newest + 1)):
        raise DataError(
            f"{subject} has format version {version}, and this plantfit reads up to {newest}. "
            "Upgrade plantfit."
        )


def unused(name: str) -> Path:
    """A default name for new data, numbered so that it replaces none."""
    path = Path(name)
    numbered = (path.with_stem(f"{path.stem}-{number}") for number in count(2))
    return next(each for each in numbered if not each.exists()) if path.exists() else path
