"""Opening a model."""

import json
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from plantfit.errors import DataError
from plantfit.models.file_format import FORMAT, VERSION, model_fields, to_dict
from plantfit.models.model import Model
from plantfit.records.file_writer import FORMAT as RECORD
from plantfit.storage import PathLike, require_version

__all__ = ["from_dict", "load", "to_dict"]


def load(path: PathLike, period: float | str | None = None) -> Model:
    """Open a model file, or a typed table of regions.

    Args:
        path: The file.
        period: Seconds between samples, or text such as "10ms", for a table that states none.

    Returns:
        The `Model`.

    >>> plantfit.from_discrete([0, 0.5], [1, -0.9], 0.01).save("lag.model.json")
    >>> plantfit.load("lag.model.json").poles().round(9).tolist()
    [0.9]
    """
    try:
        text = Path(path).read_text(encoding="utf-8-sig")
        if text.lstrip().startswith("{"):
            return from_dict(json.loads(text))
        if text.startswith(RECORD):
            raise ValueError("it is a record")
        from plantfit.models.boxes_text import parse_boxes

        return parse_boxes(text, period)
    except OSError as error:
        raise DataError(f"Cannot open {path}: {error.strerror}.") from None
    except (ValueError, RecursionError) as error:
        raise DataError(
            f"{path} is not a model file ({error}). Make one with `plantfit fit LOG -o FILE`."
        ) from None
    except DataError as error:
        raise DataError(f"{path}: {error}") from None


def from_dict(content: Any) -> Model:
    """The model that `to_dict` described. Raises DataError, naming the entry that is wrong."""
    kind = content.get("format") if isinstance(content, Mapping) else None
    if kind != FORMAT:
        found = f"a {kind} file, " if isinstance(kind, str) else ""
        raise DataError(f"This is {found}not a model. Make one with `plantfit fit LOG -o FILE`.")
    require_version("The model", content.get("version"), VERSION)
    try:
        return Model(**model_fields(content))
    except (ValueError, RecursionError, DataError) as error:
        cause = str(error).rstrip(".")
        raise DataError(f"The model is damaged: {cause}. Mend that entry, or fit again.") from None
