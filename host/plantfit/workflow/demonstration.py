"""The whole flow on an emulated board, with a PID beside it."""

from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from plantfit.control.controller import Controller
from plantfit.control.metrics import tracking_rmse
from plantfit.control.multivariable.controller import MultivariableController
from plantfit.control.pid import pid_program
from plantfit.control.specification import Range, span
from plantfit.device.board import Board
from plantfit.emulator.choosing import emulate
from plantfit.errors import DesignError
from plantfit.identify.holdout import cut
from plantfit.records.record import Record
from plantfit.report.drawing import save_figure
from plantfit.report.figures import demo_figure
from plantfit.storage import PathLike, unused
from plantfit.workflow.channels.trial import following
from plantfit.workflow.channels.tuning import ChannelTuning, tune_channels
from plantfit.workflow.connecting import connect
from plantfit.workflow.pipeline import SHOWN_STEP, Files, Progress, identify_and_design, trial_steps
from plantfit.workflow.running import run
from plantfit.workflow.transfers import upload
from plantfit.workflow.tuning.procedure import tune

# The reference task: a critically damped reference of 18 rad/s, and a triple pole at 20 rad/s.
REFERENCE_DESIGN: dict[str, Any] = {"reference": ([324], [1, 36, 324]), "feedback": 20}
REFERENCE_STEPS: dict[str, Any] = {"setpoint": [0, 0.5, -0.4, 0.1, 0.12, 0.6], "every": 1.0}


@dataclass(frozen=True)
class Demo:
    """A tracking error is the RMS of the measurement less the reference."""

    record: Record
    controller: Controller | MultivariableController
    run: Record
    tracking_rmse: float
    pid_tracking_rmse: float | None
    samples_lost: int
    files: dict[str, Path]
    tuning: ChannelTuning | None = None


def demo(
    plant: str = "arm",
    out: PathLike | None = None,
    progress: Callable[[str], None] = lambda _: None,
) -> Demo:
    """Record, fit, design, upload and run on an emulated plant, with a PID for comparison.

    Args:
        plant: The emulated plant's name, as for `emulate`.
        out: The folder for every stage's file. By default a new one, plantfit-demo.
        progress: Called with a few words at each stage.

    Returns:
        A `Demo`, with the `record`, `controller`, `run` and `files`. Its `tracking_rmse` and
        `pid_tracking_rmse` are of the reading less the reference, in the sensor's unit; the latter
        is None if no PID holds the plant. A plant of several channels is tuned, and meets no PID:
        the error is its first output's, and `tuning` is what `tune` gave.

    >>> shown = plantfit.demo("rc")
    >>> shown.tracking_rmse < shown.pid_tracking_rmse
    True
    """
    port = emulate(plant)
    with connect(port) as board:
        files = Files(Path(out or unused("plantfit-demo")))
        if not board.rig().siso:
            return _of_channels(tune_channels(board, files.folder, False, progress, None, {}))
        is_arm = plant.lower().startswith("arm")
        if is_arm or not (outputs := board.rig().experiment.range):
            recorded, controller = identify_and_design(
                board, files, REFERENCE_DESIGN if is_arm else None, progress
            )
            upload(board, files.made["table"])
        else:
            recorded, controller = _tuned(board, files, outputs, progress)
        steps = REFERENCE_STEPS if is_arm else trial_steps(controller, recorded)
        progress("Closing the loop on the board ...")
        # Both controllers meet the plant as it was at power-up.
        port.emulator.wiring.motion.restart()
        ours = run(board, out=files.path("run", "run.csv"), **steps)
        runs = [ours]
        with suppress(DesignError):  # No PID holds some resonant plants.
            rival = pid_program(controller)
            progress("Running a PID with the same feedback ...")
            port.emulator.wiring.motion.restart()
            runs.append(run(board, rival, out=files.path("pid_run", "pid-run.csv"), **steps))
    lost = sum(each.info["samples_lost"] for each in (recorded, *runs))
    # The first setpoint only brings the plant from rest to where the trial starts.
    scored = [
        cut(each, 0 if is_arm else round(steps["every"] / each.period), len(each)) for each in runs
    ]
    pid = scored[1] if len(scored) > 1 else None
    figure = demo_figure(recorded, controller.model, scored[0], pid, f"plantfit demo: {plant}")
    save_figure(figure, files.path("plot", "demo.png"))
    errors = [tracking_rmse(each.y, each.extras["reference"]) for each in scored]
    return Demo(recorded, controller, ours, errors[0], errors[1] if pid else None, lost, files.made)


def _of_channels(tuning: ChannelTuning) -> Demo:
    error = tracking_rmse(*following(tuning.run, next(iter(tuning.controller.predicted))))
    lost = sum(each.info["samples_lost"] for each in (tuning.record, tuning.run))
    return Demo(
        tuning.record, tuning.controller, tuning.run, error, None, lost, tuning.files, tuning
    )


def _tuned(
    board: Board, files: Files, outputs: Range, progress: Progress
) -> tuple[Record, Controller]:
    """For a plant that an open-loop experiment does not suit."""
    tuning = tune(board, files.folder, progress=progress, step=SHOWN_STEP * span(outputs))
    if not (tuning.verified and tuning.record):
        raise DesignError(tuning.problem)
    files.made |= tuning.files
    return tuning.record, tuning.controller
