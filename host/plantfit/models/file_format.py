"""The model file: versioned JSON, in physical units.

Version 1 holds one input and one output. Version 2 has the same keys, with an axis for channels.
"""

import json
from dataclasses import asdict, fields
from typing import Annotated, Any

import msgspec
import numpy as np

from plantfit.json_values import to_json_values
from plantfit.models.evidence import Evidence
from plantfit.models.state_space import Region, StateSpace
from plantfit.models.tree import Split, fold
from plantfit.models.uncertainty import Uncertainty
from plantfit.records.channels import Channel, Finding, as_data
from plantfit.storage import PathLike, write_whole

FORMAT, VERSION = "plantfit model", 2
LONGEST_LAG = 10_000_000

type _Lag = Annotated[int, msgspec.Meta(ge=0, le=LONGEST_LAG)]
type _Rows = Annotated[list[float | list[float]], msgspec.Meta(min_length=1)]

# Where version 1 has always kept the fields that were once a method's own notes.
_MODEL_DETAILS = "input_limits", "resolution"
_EVIDENCE_DETAILS = "closed_loop", "short_term_fit_percent", "spread"


class _Region(msgspec.Struct, tag="region", tag_field="kind"):
    A: list[list[float]]
    B: _Rows
    b: list[float]
    error: float | None = None


class _Split(msgspec.Struct, tag="split", tag_field="kind"):
    on: list[float]
    threshold: float
    width: Annotated[float, msgspec.Meta(ge=0)]
    below: _Split | _Region
    above: _Split | _Region


class _Evidence(msgspec.Struct):
    method: str = "given"
    fit_percent: float | None = None
    rmse: float | list[float | None] | None = None
    noise: float | list[float | None] | None = None
    poor: bool = False
    findings: tuple[Finding, ...] = ()
    details: dict[str, Any] = {}
    closed_loop: bool = False
    horizon: Annotated[int, msgspec.Meta(ge=1)] | None = None
    output_fits: list[float | None] = []
    short_term_fit_percent: float | None = None
    spread: list[list[float | None]] | None = None


class _Uncertainty(msgspec.Struct):
    hertz: list[float]
    error: list[list[list[list[float]]]]
    points: list[list[float]] | None = None


class _Model(msgspec.Struct):
    period_s: Annotated[float, msgspec.Meta(gt=0)]
    tree: _Split | _Region
    C: _Rows
    D: float | _Rows = 0.0
    d: float | list[float] = 0.0
    input_lag: _Lag | list[_Lag] = 0
    input: Channel | list[Channel] = Channel("u")
    output: Channel | list[Channel] = Channel("y")
    input_range: _Rows = msgspec.field(default_factory=lambda: [-1.0, 1.0])
    output_range: _Rows | None = None
    state_range: list[tuple[float, float]] | None = None
    state_limits: list[tuple[float | None, float | None]] | None = None
    evidence: _Evidence = msgspec.field(default_factory=_Evidence)
    predictor: _Rows | None = None
    input_limits: list[float | list[float | None] | None] | None = None
    output_limits: list[float | list[float | None] | None] | None = None
    resolution: float | list[float] = 0.0
    uncertainty: _Uncertainty | None = None


def save(model: StateSpace, path: PathLike) -> None:
    write_whole(path, (json.dumps(to_dict(model), indent=1) + "\n").encode())


def to_dict(model: StateSpace) -> dict[str, Any]:
    """The model as plain JSON values. An infinite limit becomes None."""

    def leaf(region: Region) -> dict[str, Any]:
        return {"kind": "region"} | asdict(region)

    def split(node: Split[Any, Any], below: Any, above: Any) -> dict[str, Any]:
        return {"kind": "split"} | vars(node) | {"below": below, "above": above}

    content = {field.name: getattr(model, field.name) for field in fields(StateSpace)}
    content |= {"input": as_data(model.input), "output": as_data(model.output)}
    content["tree"] = fold(model.tree, leaf, split)
    content["uncertainty"] = model.uncertainty and asdict(model.uncertainty)
    evidence = dict(vars(model.evidence))
    evidence["findings"] = list(map(asdict, model.evidence.findings))
    if model.siso:
        moved = {name: content.pop(name) or None for name in _MODEL_DETAILS}
        moved |= {name: evidence.pop(name) for name in _EVIDENCE_DETAILS}
        known = {name: value for name, value in moved.items() if value is not None}
        evidence["details"] = {**evidence["details"], **known}
    head = {"format": FORMAT, "version": 1 if model.siso else 2, "period_s": content.pop("period")}
    return dict(to_json_values(head | content | {"evidence": evidence}))


def model_fields(content: Any) -> dict[str, Any]:
    """The model's fields from what `to_dict` gave. Raises ValueError, naming a wrong entry."""
    details = dict(msgspec.convert(content, _Model).evidence.details)
    own, evidence = (
        {name: value for name in names if (value := details.pop(name, None)) is not None}
        for names in (_MODEL_DETAILS, _EVIDENCE_DETAILS)
    )
    evidence = {**content.get("evidence", {}), **evidence, "details": details}
    stored = msgspec.convert({**content, **own, "evidence": evidence}, _Model)
    found, evidence = msgspec.structs.asdict(stored), msgspec.structs.asdict(stored.evidence)
    for name in ("period_s", "C", "D", "d", "input_range", "output_range", "state_range"):
        _finite(found[name], name)
    for name in ("state_limits", "input_limits", "output_limits"):
        if found[name] is not None:
            limits = np.array(found[name], dtype=float)
            found[name] = np.where(np.isnan(limits), [-np.inf, np.inf], limits)
    for name in ("rmse", "noise", "output_fits", "spread"):
        if evidence[name] is not None:
            evidence[name] = np.array(evidence[name], dtype=float)
    if stored.uncertainty:
        found["uncertainty"] = Uncertainty(*msgspec.structs.astuple(stored.uncertainty))
    found |= {"period": found.pop("period_s"), "predictor": _finite(stored.predictor, "predictor")}
    return found | {"tree": tree_from(stored.tree, _region), "evidence": Evidence(**evidence)}


def tree_from(node: Any, leaf: Any) -> Any:
    """A tree from stored nodes, of which the splits have the fields of a `Split`."""
    if not hasattr(node, "threshold"):
        return leaf(node)
    _finite(node.on, "on")
    _finite([node.threshold, node.width], "threshold and width")
    sides = (tree_from(side, leaf) for side in (node.below, node.above))
    return Split(tuple(node.on), node.threshold, node.width, *sides)


def _region(node: _Region) -> Region:
    return Region(_finite(node.A, "A"), _finite(node.B, "B"), _finite(node.b, "b"), node.error)


def _finite(values: Any, name: str) -> Any:
    try:
        if values is None or np.isfinite(np.array(values, dtype=float)).all():
            return values
    except ValueError:
        pass
    raise ValueError(f"`{name}` must hold finite numbers, in rows of one length")
