"""The model file: versioned JSON, in physical units."""

import json
from collections.abc import Mapping
from dataclasses import asdict
from pathlib import Path
from typing import Annotated, Any

import msgspec
import numpy as np

from plantfit.errors import DataError
from plantfit.models.evidence import Evidence
from plantfit.models.model import Model, Region, RegionTree
from plantfit.models.tree import Split
from plantfit.plain import plain
from plantfit.records.record import Channel
from plantfit.records.recording import FORMAT as RECORD
from plantfit.storage import PathLike, require_version, write_whole

FORMAT, VERSION = "plantfit model", 1
LONGEST_LAG = 10_000_000


class _Region(msgspec.Struct, tag="region", tag_field="kind"):
    A: list[list[float]]
    B: list[float]
    b: list[float]
    error: float | None = None


class _Split(msgspec.Struct, tag="split", tag_field="kind"):
    on: list[float]
    threshold: float
    width: Annotated[float, msgspec.Meta(ge=0)]
    below: "_Split | _Region"
    above: "_Split | _Region"


class _Model(msgspec.Struct):
    period_s: Annotated[float, msgspec.Meta(gt=0)]
    tree: _Split | _Region
    C: Annotated[list[float], msgspec.Meta(min_length=1)]
    D: float = 0.0
    d: float = 0.0
    input_lag: Annotated[int, msgspec.Meta(ge=0, le=LONGEST_LAG)] = 0
    input: Channel = Channel("u")
    output: Channel = Channel("y")
    input_range: tuple[float, float] = (-1.0, 1.0)
    output_range: tuple[float, float] | None = None
    state_range: list[tuple[float, float]] | None = None
    state_limits: list[tuple[float | None, float | None]] | None = None
    evidence: Evidence = msgspec.field(default_factory=Evidence)


def save(model: Model, path: PathLike) -> None:
    write_whole(path, (json.dumps(to_dict(model), indent=1) + "\n").encode())


def load(path: PathLike, period: float | str | None = None) -> Model:
    """Open a model file, or a typed table of boxes. `period` is for a table that states none."""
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


def to_dict(model: Model) -> dict[str, Any]:
    """The model as plain JSON values. An infinite state limit becomes None."""
    kept = (
        "C",
        "D",
        "d",
        "input_lag",
        "input_range",
        "output_range",
        "state_range",
        "state_limits",
    )
    evidence = {**vars(model.evidence), "findings": [asdict(f) for f in model.evidence.findings]}
    content: dict[str, Any] = plain(
        {"format": FORMAT, "version": VERSION, "period_s": model.period}
        | {"input": asdict(model.input), "output": asdict(model.output)}
        | {name: getattr(model, name) for name in kept}
        | {"tree": _tree_to_dict(model.tree), "evidence": evidence}
    )
    return content


def from_dict(content: Any) -> Model:
    """The model that `to_dict` described. Raises DataError, naming the entry that is wrong."""
    kind = content.get("format") if isinstance(content, Mapping) else None
    if kind != FORMAT:
        found = f"a {kind} file, " if isinstance(kind, str) else ""
        raise DataError(f"This is {found}not a model. Make one with `plantfit fit LOG -o FILE`.")
    require_version("The model", content.get("version"), VERSION)
    try:
        stored = msgspec.convert(content, _Model)
        n = len(stored.C)
        fields = msgspec.structs.asdict(stored)
        del fields["period_s"]
        for name in ("C", "D", "d", "input_range", "output_range", "period_s"):
            if (value := getattr(stored, name)) is not None:
                _array(value, np.shape(value), name)
        fields["tree"] = _tree(stored.tree, n)
        if stored.state_range is not None:
            fields["state_range"] = _array(stored.state_range, (n, 2), "state_range")
        if stored.state_limits is not None:
            limits = np.array(stored.state_limits, dtype=float)
            _array(np.nan_to_num(limits), (n, 2), "state_limits")
            fields["state_limits"] = np.where(np.isnan(limits), [-np.inf, np.inf], limits)
        return Model(stored.period_s, **fields)
    except (ValueError, RecursionError) as error:
        raise DataError(f"The model is damaged: {error}. Mend that entry, or fit again.") from None


def _tree_to_dict(tree: RegionTree) -> dict[str, Any]:
    if isinstance(tree, Region):
        return {"kind": "region", "A": tree.A, "B": tree.B, "b": tree.b, "error": tree.error}
    sides = {"below": _tree_to_dict(tree.below), "above": _tree_to_dict(tree.above)}
    return {
        "kind": "split",
        "on": tree.on,
        "threshold": tree.threshold,
        "width": tree.width,
    } | sides


def _tree(node: _Split | _Region, n: int) -> RegionTree:
    if isinstance(node, _Region):
        A, B, b = _array(node.A, (n, n), "A"), _array(node.B, (n,), "B"), _array(node.b, (n,), "b")
        return Region(A, B, b, node.error)
    _array(node.on, (n + 1,), "on")
    _array([node.threshold, node.width], (2,), "threshold and width")
    below, above = _tree(node.below, n), _tree(node.above, n)
    return Split(tuple(node.on), node.threshold, node.width, below, above)


def _array(values: Any, shape: tuple[int, ...], name: str) -> Any:
    array = np.array(values, dtype=float)
    if array.shape != shape or not np.isfinite(array).all():
        raise ValueError(f"`{name}` must hold {' by '.join(map(str, shape)) or 1} finite numbers")
    return array
