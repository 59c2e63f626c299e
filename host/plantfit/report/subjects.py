"""What a plot or a page is about: records, models and controllers, given or read from files."""

import os
import re
from collections.abc import Callable, Iterable, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from functools import cached_property
from itertools import chain
from pathlib import Path
from typing import Any

import numpy as np

from plantfit.arrays import Floats, by_channel
from plantfit.control.controller import Controller
from plantfit.control.files import load_model_or_controller
from plantfit.control.multivariable.controller import MultivariableController
from plantfit.errors import DataError, FitError, PlantfitError
from plantfit.identify.holdout import score_of
from plantfit.identify.runs import horizon_for
from plantfit.identify.screening import matched
from plantfit.identify.validation import Validation, free_run, validate
from plantfit.models.model import Model
from plantfit.records.reading import read_logs
from plantfit.records.record import Record
from plantfit.storage import PathLike

AnyController = Controller | MultivariableController  # A union, for `isinstance`
type Thing = Record | Model | AnyController | PathLike
type Reader = Callable[..., list[Record]]

# How a model or a controller begins, and a table of boxes.
_STORED = re.compile(rb'\{\s*"format": "plantfit |period \d')


@dataclass(frozen=True, eq=False)
class Log:
    """An experiment, and the models to hold against it."""

    record: Record
    models: dict[str, Model]

    @cached_property
    def free_runs(self) -> dict[str, Floats]:
        return {name: free_run(model, self.record) for name, model in self.models.items()}

    @property
    def predicts(self) -> bool:
        """Whether a model is unstable, so that its entry in `free_runs` holds predictions."""
        return any(horizon_for(model, len(self.record)) for model in self.models.values())

    @cached_property
    def scores(self) -> dict[str, Validation | FitError]:
        found: dict[str, Validation | FitError] = {}
        for name, model in self.models.items():
            try:
                with np.errstate(all="ignore"):  # An unstable model overflows.
                    found[name] = validate(model, self.record)
            except FitError as error:
                found[name] = error
        return found

    def fit(self, name: str) -> float:
        """In percent, with or without the warm-up, within which a lone step may be over."""
        score, wholes = (
            self.scores[name],
            map(score_of, self.record.Y.T, by_channel(self.free_runs[name]).T, strict=True),
        )
        whole = float(np.mean([each.fit_percent for each in wholes]))
        return max(score.fit_percent, whole) if isinstance(score, Validation) else whole


@dataclass
class Subjects:
    """Each kind by name, in the order given. `runs` are the records that a table of ours made."""

    logs: dict[str, Log] = field(default_factory=dict)
    models: dict[str, Model] = field(default_factory=dict)
    controllers: dict[str, AnyController] = field(default_factory=dict)
    runs: dict[str, Record] = field(default_factory=dict)

    def record_for(self, model: Model) -> Record | None:
        return next(
            (log.record for log in self.logs.values() if model in log.models.values()), None
        )


def gather(things: Iterable[Thing | Sequence[Thing]], reader: Reader = read_logs) -> Subjects:
    """Sort things by kind. Each record meets every model of its period and channels."""
    found, records = Subjects(), dict[str, Record]()
    # Logs are read last, since a model can name their columns.
    listed: list[Any] = [t if isinstance(t, list | tuple) else [t] for t in things]
    logs = [thing for thing in chain(*listed) if _is_log(thing)]
    given: list[tuple[str, Any]] = [
        (Path(thing).name, _loaded(Path(thing)))
        if isinstance(thing, str | os.PathLike)
        else ("", thing)
        for thing in chain(*listed)
        if not _is_log(thing)
    ]
    known = [
        t.model if isinstance(t, AnyController) else t
        for _, t in given
        if isinstance(t, Model | AnyController)
    ]
    read = reader(logs, like=next(iter(known), None)) if logs else []
    names = [Path(log).name for log in logs]
    given += zip(names if len(read) == len(logs) else [" + ".join(names)], read, strict=True)
    for name, thing in given:
        if isinstance(thing, Model):
            _add(found.models, name or "model", thing)
        elif isinstance(thing, AnyController):
            _add(found.controllers, name or "controller", thing)
        elif not isinstance(thing, Record):
            raise DataError(
                f"Cannot draw a {type(thing).__name__}. "
                "Give records, models, controllers, or the paths of their files."
            )
        elif not len(thing):
            raise DataError(f"{name or 'The record'} has no samples, so there is nothing to draw.")
        elif _is_run(thing):
            _add(found.runs, name or "run", thing)
        else:
            _add(records, name or "record", thing)
    if not (records or found.models or found.controllers or found.runs):
        raise DataError("There is nothing to draw. Give a record, a model or a controller.")
    if records and not found.models:
        for controller in found.controllers.values():
            _add(found.models, "model", controller.model)
    for name, record in records.items():
        models = _suiting(found.models, record)
        found.logs[name] = Log(
            matched(record, next(iter(models.values()))) if models else record, models
        )
    return found


def _add(named: dict[str, Any], name: str, thing: object) -> None:
    unique, count = name, 1
    while unique in named:
        count += 1
        unique = f"{name} ({count})"
    named[unique] = thing


def _is_run(record: Record) -> bool:
    """An experiment under a controller, with dither, is data to fit and no run."""
    extras = {name.split(" ")[0] for name in record.extras}  # Of several outputs: "setpoint T1"
    dithered = any(name.startswith("dither") and row.any() for name, row in record.extras.items())
    experiment = dithered and "setpoint" in extras
    return bool({"reference", "prediction"} & extras) and not experiment


def _suiting(models: dict[str, Model], record: Record) -> dict[str, Model]:
    matching, refusal = {}, None
    for name, model in models.items():
        try:
            matched(record, model)
            matching[name] = model
        except PlantfitError as error:
            refusal = error
    if refusal and not matching:
        raise refusal
    return matching


def _is_log(thing: Thing) -> bool:
    if not isinstance(thing, str | os.PathLike) or Path(thing).suffix.lower() in (
        ".json",
        ".table",
    ):
        return False
    with suppress(OSError), open(thing, "rb") as file:
        return not _STORED.match(file.read(40))
    return True


def _loaded(path: Path) -> Model | Controller:
    if path.suffix.lower() == ".table":
        raise DataError(f"{path} is a compiled table. Give the JSON file that it was made from.")
    return load_model_or_controller(path)
