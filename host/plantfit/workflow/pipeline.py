"""The steps that `demo` and `tune` share."""

import math
from collections.abc import Callable
from pathlib import Path
from typing import Any

from plantfit.control.controller import Controller
from plantfit.control.specification import span
from plantfit.device.board import Board
from plantfit.identify.fitting import fit
from plantfit.records.record import Record
from plantfit.storage import unused, unused_together
from plantfit.tables.checked import compile_table
from plantfit.workflow.designing import design
from plantfit.workflow.recording import record
from plantfit.workflow.running import SETTLING_TIMES_A_STEP

Progress = Callable[[str], None]
FIT_SHARE = 0.35  # Of the period, for the model; the rest is for control, guards and streaming.
SHOWN_STEP = 0.15  # Of the outputs
_USUAL_FILES = "record.csv", "model.json", "controller.json", "controller.table", "run.csv"


class Files:
    """A folder of results, which remembers what was put in it, and keeps what it held."""

    def __init__(self, folder: Path) -> None:
        folder.mkdir(parents=True, exist_ok=True)
        self.folder = folder
        first = unused_together(folder / name for name in _USUAL_FILES)[0]
        self._number = first.stem.removeprefix("record")
        self.made: dict[str, Path] = {}

    def path(self, role: str, name: str) -> Path:
        self.made[role] = unused(self.folder / name.replace(".", f"{self._number}.", 1))
        return self.made[role]

    def another_record(self) -> Path:
        """The first is the record; later ones lie beside it."""
        if "record" in self.made:
            return unused(self.folder / f"session{self._number}.csv")
        return self.path("record", "record.csv")


def identify_and_design(
    board: Board, files: Files, specification: dict[str, Any] | None, progress: Progress
) -> tuple[Record, Controller]:
    """Record, fit and design. With no specification, for a good step that saturates nothing."""
    progress("Recording ...")
    recorded = record(board, out=files.path("record", "record.csv"))
    progress("Fitting ...")
    model = fit(recorded, progress=progress, tick_budget=FIT_SHARE * recorded.period)
    model.save(files.path("model", "model.json"))
    progress("Designing ...")
    if specification is None:
        assert model.output_range
        wanders = recorded.info["motion"] == "position"
        specification = {"step": SHOWN_STEP * span(model.output_range) / (4 if wanders else 1)}
    controller = design(model, **specification)
    controller.save(files.path("controller", "controller.json"))
    compile_table(controller).save(files.path("table", "controller.table"))
    return recorded, controller


def trial_steps(controller: Controller, recorded: Record) -> dict[str, Any]:
    """The step that the design was checked on, after a move to its start."""
    start, target = controller.predicted.start, controller.predicted.target
    low, high = controller.specification.setpoints
    if controller.extent.reach is None and low <= (origin := float(recorded.y[0])) <= high:
        # An integrating plant's step response is the same anywhere, so start where it stands.
        start, target = origin, origin + math.copysign(target - start, start - origin)
    setpoints = [start, target, (start + target) / 2]
    every = SETTLING_TIMES_A_STEP * controller.specification.settling
    return {"setpoint": setpoints, "every": every}
