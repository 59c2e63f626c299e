"""From a rig file to a verified controller, in one go."""

from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from plantfit.control.controller import Controller
from plantfit.device.board import Board
from plantfit.errors import RigError
from plantfit.identify.fitting import fit
from plantfit.records.record import Record
from plantfit.report.page import write_report
from plantfit.storage import PathLike
from plantfit.tables.checked import compile_table
from plantfit.workflow.checking import Checkup, check
from plantfit.workflow.connecting import RigLike, Where, opened
from plantfit.workflow.designing import design
from plantfit.workflow.judging import Verdict, judge
from plantfit.workflow.planning import plan_recording
from plantfit.workflow.recording import record
from plantfit.workflow.running import run
from plantfit.workflow.session import Watch
from plantfit.workflow.transfers import upload

Progress = Callable[[str], None]
_SETTLING_TIMES = 3
_FIT_SHARE = 0.35  # Of the period, for the model; the rest is for control, guards and streaming.


class Files:
    """A folder of results, which remembers what was put in it."""

    def __init__(self, folder: Path) -> None:
        folder.mkdir(parents=True, exist_ok=True)
        self._folder = folder
        self.made: dict[str, Path] = {}

    def path(self, role: str, name: str) -> Path:
        self.made[role] = self._folder / name
        return self.made[role]


@dataclass(frozen=True)
class Tuning:
    """`verified` says that the trial step on the plant settled about as the design promised."""

    checkup: Checkup
    controller: Controller
    run: Record
    verdict: Verdict
    verified: bool
    files: dict[str, Path]


def tune(
    board: Where = None,
    out: PathLike = "plantfit-tune",
    *,
    rig: RigLike = None,
    auto: bool = False,
    progress: Progress = lambda _: None,
    watch: Watch | None = None,
    **specification: Any,
) -> Tuning:
    """Check, record, fit, design, upload and try one step. This moves the plant.

    `specification` goes to `design`. With `auto` a probe chooses the experiment in place of the
    rig file. Each file is written to `out` as soon as it exists, so a failure keeps the earlier ones.
    """
    with opened(board, rig) as reached:
        progress("Checking the wiring ...")
        checkup = check(reached)
        if not checkup.ok:
            raise RigError(f"The rig is not ready.\n{checkup}")
        files, signal = Files(Path(out)), {}
        if auto:
            plan = plan_recording(reached)
            progress(str(plan))
            signal = plan.settings
        recorded, controller = identify_and_design(
            reached, files, signal | {"watch": watch}, specification, progress
        )
        progress("Trying a step on the plant ...")
        steps = trial_steps(controller, returns=False)
        trial = run(reached, controller, out=files.path("run", "run.csv"), watch=watch, **steps)
    write_report([recorded, controller, trial], files.path("report", "report.html"))
    verdict, asked = judge(trial), controller.specification
    last = verdict.steps[-1] if verdict.steps else None
    verified = bool(
        last
        and last.settling is not None
        and last.settling <= 1.5 * asked.settling
        and last.overshoot <= asked.overshoot + 5
    )
    return Tuning(checkup, controller, trial, verdict, verified, files.made)


def identify_and_design(
    board: Board,
    files: Files,
    signal: dict[str, Any],
    specification: dict[str, Any],
    progress: Progress,
) -> tuple[Record, Controller]:
    """Record, fit, design and upload."""
    progress("Recording ...")
    recorded = record(board, out=files.path("record", "record.csv"), **signal)
    progress("Fitting ...")
    model = fit(recorded, progress=progress, tick_budget=_FIT_SHARE * recorded.period)
    model.save(files.path("model", "model.json"))
    progress("Designing ...")
    controller = design(model, **specification)
    controller.save(files.path("controller", "controller.json"))
    table = compile_table(controller)
    table.save(files.path("table", "controller.table"))
    upload(board, table)
    return recorded, controller


def trial_steps(controller: Controller, returns: bool) -> dict[str, Any]:
    """The step that the design was checked on, after a move to its start."""
    start, target = controller.predicted.start, controller.predicted.target
    setpoints = [start, target] + [(start + target) / 2] * returns
    return {"setpoint": setpoints, "every": _SETTLING_TIMES * controller.specification.settling}
