"""Choosing the reader for a file."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from plantfit.errors import DataError
from plantfit.records import binary
from plantfit.records.sheet import Sheet
from plantfit.records.text import read_text
from plantfit.storage import PathLike

_LARGEST_FILE = 8 << 30


def opened(path: PathLike, sheet: str | None) -> Sheet:
    with naming(path):
        file = Path(path)
        if file.stat().st_size > _LARGEST_FILE:
            raise DataError(
                f"The file is past the limit of {_LARGEST_FILE >> 30} GB. Cut it into parts."
            )
        kind = file.suffix.lower()
        if kind in (".xls", ".ods", ".numbers"):
            raise DataError(f"plantfit does not read {kind} files. Save it as xlsx or CSV.")
        if kind in (".xlsx", ".xlsm"):
            return binary.read_workbook(file, sheet)
        readers = {".mat": binary.read_matlab, ".npz": binary.read_numpy, ".npy": binary.read_numpy}
        return readers.get(kind, read_text)(file)


@contextmanager
def naming(*paths: PathLike) -> Iterator[None]:
    """Put the files' names before any complaint about them."""
    names = ", ".join(map(str, paths))
    try:
        yield
    except OSError as error:
        raise DataError(f"Cannot open {names}: {error.strerror}.") from None
    except DataError as error:
        raise DataError(f"{names}: {error}") from None
