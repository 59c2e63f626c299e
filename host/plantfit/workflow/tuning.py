"""From a rig file to a verified controller, in one go."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any

from plantfit.control.controller import Controller
from plantfit.errors import RigError
from plantfit.records.record import Record
from plantfit.report.judging import Verdict, judge
from plantfit.report.page import write_report
from plantfit.storage import PathLike, unused
from plantfit.workflow.checking import Checkup, check
from plantfit.workflow.connecting import RigLike, Where, opened
from plantfit.workflow.pipeline import Files, Progress, identify_and_design, trial_steps
from plantfit.workflow.planning import plan_recording
from plantfit.workflow.running import run
from plantfit.workflow.session import Watch
from plantfit.workflow.transfers import upload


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
    out: PathLike | None = None,
    *,
    rig: RigLike = None,
    auto: bool = False,
    progress: Progress = lambda _: None,
    watch: Watch | None = None,
    **specification: Any,
) -> Tuning:
    """Check, record, fit, design, upload and try one step. This moves the plant.

    `specification` goes to `design`. With `auto` a probe chooses the experiment in place of the
    rig file. Each step writes its file to `out`, so a failure keeps the earlier ones.
    That is by default a new folder, plantfit-tune.
    """
    with opened(board, rig) as reached:
        progress("Checking the wiring ...")
        checkup = check(reached)
        if not checkup.ok:
            raise RigError(f"The rig is not ready.\n{checkup}")
        files, signal = Files(Path(out or unused("plantfit-tune"))), {}
        if auto:
            plan = plan_recording(reached)
            progress(str(plan))
            signal = plan.settings
        recorded, controller = identify_and_design(
            reached, files, signal | {"watch": watch}, specification, progress
        )
        progress("Trying a step on the plant ...")
        steps = trial_steps(controller, recorded, returns=False)
        trial = run(reached, controller, out=files.path("run", "run.csv"), watch=watch, **steps)
        verdict = judge(trial)
        if verdict.passed:
            upload(reached, files.made["table"])
    write_report([recorded, controller, trial], files.path("report", "report.html"))
    return Tuning(checkup, controller, trial, verdict, verdict.passed, files.made)
