"""Reading Excel workbooks, MATLAB files and numpy archives."""

import zipfile
import zlib
from collections import Counter
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np

from plantfit.errors import DataError
from plantfit.records.layout import layout_in
from plantfit.records.sheet import Sheet, check_size

_DAMAGED = (
    ValueError,
    KeyError,
    IndexError,
    TypeError,
    EOFError,
    OSError,
    zipfile.BadZipFile,
    zlib.error,
)


def read_workbook(path: Path, sheet: str | None = None) -> Sheet:
    """The named sheet, or the only one that holds a table of numbers."""
    import pandas as pd

    from plantfit.records.cells import decimal_mark, sheet_of

    try:
        frames = pd.read_excel(
            path,
            sheet_name=None,
            header=None,
            engine="openpyxl",
            keep_default_na=False,
            na_values=[""],
        )
    except (*_DAMAGED, SyntaxError) as error:
        raise DataError(
            f"This is not a readable workbook ({error}). Save it again as xlsx or CSV."
        ) from None
    tables = {}
    for name, frame in frames.items():
        head = [
            ["" if pd.isna(c) else str(c).strip() for c in row]
            for row in frame.head(400).to_numpy(dtype=object)
        ]
        layout = layout_in(head)
        if layout and len(layout.sample) > 2 and (sheet or name).casefold() == name.casefold():
            tables[name] = layout
    if len(tables) != 1:
        found = ", ".join(map(repr, tables or frames))
        raise DataError(
            f"Say which sheet holds the table of samples, with --sheet. There are: {found}."
        )
    ((name, layout),) = tables.items()
    body = frames[name].iloc[layout.first :].reset_index(drop=True).infer_objects()
    return sheet_of([body], layout, decimal_mark(layout))


def read_matlab(path: Path) -> Sheet:
    from scipy.io import loadmat
    from scipy.io.matlab import MatReadError

    try:
        return _of_arrays(loadmat(path, simplify_cells=True))
    except NotImplementedError:
        raise DataError("This is a version 7.3 file. In MATLAB, save it again with -v7.") from None
    except (*_DAMAGED, MatReadError) as error:
        raise DataError(f"This is not a readable MATLAB file ({error}). Save it again.") from None


def read_numpy(path: Path) -> Sheet:
    try:
        loaded = np.load(path, allow_pickle=False)
        if isinstance(loaded, np.ndarray):
            return _of_arrays({"": loaded})
        with loaded:
            return _of_arrays(loaded)
    except _DAMAGED as error:
        raise DataError(
            f"This is not an archive of plain arrays ({error}). Use numpy.savez."
        ) from None


def _of_arrays(arrays: Mapping[str, Any]) -> Sheet:
    """A column for each vector and each column of a tall matrix, and the lone numbers."""
    vectors, scalars = [], {}
    for name, array in _flattened(arrays):
        check_size(max(array.shape, default=0))
        if array.size == 1:
            scalars[name] = float(array.item())
        elif array.ndim == 1:
            vectors.append((name, array))
        elif array.ndim == 2 and array.size:
            wide = array if len(array) < array.shape[1] else array.T
            vectors += [(name and f"{name}{i + 1}", row) for i, row in enumerate(wide[:100])]
    if not vectors:
        raise DataError(
            "The file holds no vector of real numbers. Save the input and the output as such."
        )
    lengths = Counter(len(vector) for _, vector in vectors)
    longest = max(lengths, key=lambda length: (lengths[length] > 1, length))
    vectors = [
        (name, np.asarray(v, dtype=float)) for name, v in vectors if len(v) > min(8, longest - 1)
    ]
    names, columns = [name for name, _ in vectors], [vector for _, vector in vectors]
    return Sheet(names, columns, range(1, max(lengths) + 1), scalars=scalars)


def _flattened(arrays: Mapping[str, Any], prefix: str = "") -> list[tuple[str, Any]]:
    found = []
    for name, value in arrays.items():
        if isinstance(value, Mapping):
            found += _flattened(value, f"{prefix}{name}.")
        elif (
            isinstance(value, np.ndarray | float | int)
            and (array := np.squeeze(value)).dtype.kind in "biuf"
        ):
            found.append((prefix + name, array))
    return found
