"""Reading Excel workbooks, MATLAB files and numpy archives."""

import warnings
import zipfile
import zlib
from collections import Counter
from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from plantfit.arrays import Floats
from plantfit.errors import DataError
from plantfit.records.layout import layout_in
from plantfit.records.sheet import Sheet, check_size, sheet_of_series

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
    from scipy.io.matlab import MatReadError, matfile_version

    try:
        if matfile_version(str(path))[0] < 2:
            return _of_arrays(loadmat(path, simplify_cells=True))
        from pymatreader import read_mat

        with warnings.catch_warnings(action="ignore"):  # About MATLAB's objects, which it skips
            return _of_arrays(read_mat(path))
    except (*_DAMAGED, MatReadError, NotImplementedError, RecursionError) as error:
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
            "The file holds no vector of real numbers. Save the input and the output as such: "
            "only MATLAB can open its objects, such as a timeseries or a table."
        )
    if series := _with_own_times(vectors):
        return replace(sheet_of_series(series), scalars=scalars)
    lengths = Counter(len(vector) for _, vector in vectors)
    longest = max(lengths, key=lambda length: (lengths[length] > 1, length))
    vectors = [
        (name, np.asarray(v, dtype=float)) for name, v in vectors if len(v) > min(8, longest - 1)
    ]
    names, columns = [name for name, _ in vectors], [vector for _, vector in vectors]
    return Sheet(names, columns, range(1, max(lengths) + 1), scalars=scalars)


def _with_own_times(vectors: list[tuple[str, Any]]) -> list[tuple[str, Floats, Floats]]:
    """If several structs each hold a time, the vectors beside each, as a name, times and values."""
    places = [(name.rpartition(".")[0], name.rpartition(".")[2].lower(), v) for name, v in vectors]
    clocks = {struct: v for struct, field, v in places if struct and field in ("t", "time")}
    series = [
        (name, np.asarray(time, dtype=float), np.asarray(v, dtype=float))
        for struct, time in clocks.items()
        for name, v in vectors
        if f"{name}.".startswith(f"{struct}.") and v is not time and len(v) == len(time)
    ]
    return series if len(clocks) > 1 else []


def _flattened(value: Any, name: str = "") -> list[tuple[str, Any]]:
    """Each array of numbers under its path, through structs, arrays of structs and cells."""
    if isinstance(value, Mapping):
        fields = {key.lower(): item for key, item in value.items()}
        label = next((fields[key] for key in ("name", "label") if key in fields), None)
        if isinstance(label, list) and all(
            len(item) == len(label) for item in value.values() if isinstance(item, list)
        ):
            # Version 7.3 keeps an array of structs as one list a field.
            lists = {key: item for key, item in value.items() if isinstance(item, list)}
            return _flattened(
                [dict(zip(lists, row, strict=True)) for row in zip(*lists.values(), strict=True)],
                name,
            )
        if isinstance(label, str) and label and name:
            name = label
        found = []
        for key, item in value.items():
            # The samples of a named signal need no further name.
            own = name if key.lower() in ("data", "values") and name == label else f"{name}.{key}"
            found += [] if key.startswith("__") else _flattened(item, own.lstrip("."))
        return found
    if isinstance(value, list) or (isinstance(value, np.ndarray) and value.dtype == object):
        items = list(value if isinstance(value, list) else value.ravel())
        if items and all(isinstance(item, float | int) for item in items):
            return [(name, np.array(items))]
        return [
            pair
            for i, item in enumerate(items[:1000], 1)
            for pair in _flattened(item, f"{name}{i}")
        ]
    if type(value).__name__ == "mat_struct":  # SciPy leaves these inside cells.
        return _flattened({key: getattr(value, key) for key in value._fieldnames}, name)
    if isinstance(value, np.ndarray) and value.dtype.names and value.size:
        return _flattened({key: np.squeeze(value[key])[()] for key in value.dtype.names}, name)
    numeric = isinstance(value, np.ndarray | np.number | float | int)
    return [(name, np.squeeze(value))] if numeric and np.asarray(value).dtype.kind in "biuf" else []
