"""From a rig of several channels to a controller that the plant has proved."""

from dataclasses import asdict, dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np

from plantfit.arrays import Floats
from plantfit.blocks.excitations import Excitation
from plantfit.control.multivariable.controller import MultivariableController
from plantfit.control.multivariable.plant import held
from plantfit.control.multivariable.ranges import accepted
from plantfit.control.specification import widened
from plantfit.device.board import Board
from plantfit.errors import DesignError, FitError, RigError
from plantfit.identify.fitting import fit
from plantfit.identify.holdout import cut
from plantfit.models.equilibria import equilibrium
from plantfit.models.model import Model
from plantfit.records.record import Record
from plantfit.report.judging import Verdict, judge
from plantfit.report.page import write_report
from plantfit.rigs.experiments import is_held
from plantfit.storage import PathLike, unused
from plantfit.tables.checked import compile_table
from plantfit.workflow.channels.checking import ChannelCheckup, check_channels
from plantfit.workflow.channels.designing import design_channels
from plantfit.workflow.channels.recording import moves, record_under
from plantfit.workflow.pipeline import Files, Progress
from plantfit.workflow.recording import levels, record
from plantfit.workflow.running import run
from plantfit.workflow.session import FaultError, Watch
from plantfit.workflow.transfers import upload

_EXPLORING = 2.0  # The caution of the controller that an experiment runs under
_CAUTIONS = 1.0, 2.0, 4.0
_START = 0.1  # The share of a record in which a plant may still lie on a stop, or be empty
_EXPLORED = 0.8  # Of the range
_INSIDE = 0.06  # Of a state's bounds, at each end, while only the first model keeps them
_DITHER = 0.5  # Of the first experiment's amplitude
_JOLT = 0.05  # Of half of a drive's span
_NEAR = 0.03  # Of a step, for most of the trial
_RETRIED = ("ringing", "model_mismatch", "no_response")


@dataclass(frozen=True)
class ChannelTuning:
    """`verified` says that each output's trial steps went as designed, or near it."""

    checkup: ChannelCheckup
    record: Record
    controller: MultivariableController
    run: Record
    verdict: Verdict
    verified: bool
    files: dict[str, Path]

    def summary(self) -> dict[str, Any]:
        fit_percent = self.controller.model.evidence.fit_percent
        outcome = {"verified": self.verified, "fit_percent": fit_percent, "files": self.files}
        return outcome | asdict(self.verdict)

    def __str__(self) -> str:
        ending = "The controller is on the board: `plantfit run --setpoint` starts it."
        if not self.verified:
            ending = "The trial did not pass, so the board keeps what it had."
        ending += f" See {self.files['report']}."
        return f"{self.controller.model}\n\n{self.controller}\n\n{self.verdict}\n\n{ending}"


def tune_channels(
    board: Board,
    out: PathLike | None,
    auto: bool,
    progress: Progress,
    watch: Watch | None,
    specification: dict[str, Any],
) -> ChannelTuning:
    """Check, record, fit and design; record again under control if need be; then try steps."""
    if auto:
        raise RigError("--auto is for one plain loop. Give this rig an [experiment].")
    progress("Checking the wiring ...")
    checkup = check_channels(board, watch)
    if not checkup.ok:
        raise RigError(f"The rig is not ready.\n{checkup}")
    files = Files(Path(out or unused("plantfit-tune")))
    progress("Recording ...")
    first = record(board, out=files.path("record", "record.csv"), watch=watch)
    model = _fitted([first], progress)
    model.save(files.path("model", "model.json"))
    if is_held(board.rig()) or first.info["signal_share"] < 1 or _misses_range(first):
        progress("Recording over the range, under a gentle controller ...")
        second = _explored(board, first, model, files.path("session", "session.csv"), watch)
        model = _fitted([first, second], progress)
        model.save(files.made["model"])
    attempts = []
    for caution in _CAUTIONS:
        progress("Designing ..." if caution == 1 else "Designing with wider margins ...")
        controller = design_channels(model, caution, **specification)
        progress("Trying steps on the plant ...")
        try:
            trial = _trial(board, controller, watch)
        except FaultError as error:
            if error.fault not in _RETRIED or caution == _CAUTIONS[-1]:
                error.record.save(files.path("run", "run.csv"))
                raise
            board.stop()
            continue
        verdict = judge(trial)
        if verified := _passes(controller, trial, verdict):
            break
        attempts.append((controller, trial, verdict))
    else:
        controller, trial, verdict = min(attempts, key=lambda each: _distance(*each[:2]))
    controller.save(files.path("controller", "controller.json"))
    compile_table(controller).save(files.path("table", "controller.table"))
    trial.save(files.path("run", "run.csv"))
    if verified:
        upload(board, files.made["table"])
    write_report([first, controller, trial], files.path("report", "report.html"))
    return ChannelTuning(checkup, first, controller, trial, verdict, verified, files.made)


def _trial(board: Board, controller: MultivariableController, watch: Watch | None) -> Record:
    """Every output's checked step backwards at once, and then forwards for one after another."""
    steps = controller.predicted
    now = {name: step.start for name, step in steps.items()}
    course = [{name: step.target for name, step in steps.items()}, now]
    for name, step in steps.items():
        course.append(course[-1] | {name: step.target})
    longest = max(step.settling or 0 for step in (*steps.values(), *controller.full_moves.values()))
    seconds = max(3 * longest, 8 / controller.margins.bandwidth)
    hold, whole = round(seconds / controller.period) + 10, course + _parking(board, controller)
    setpoints = {name: [each[name] for each in whole] for name in now}
    trial = run(board, controller, setpoint=setpoints, every=hold * controller.period, watch=watch)
    # The plant may still be moving from the last experiment, so the first hold proves nothing.
    return cut(trial, len(trial) // len(whole), len(trial) * len(course) // len(whole))


def _passes(controller: MultivariableController, trial: Record, verdict: Verdict) -> bool:
    """Under a disturbance that never rests nothing settles, so staying near will do."""
    if verdict.passed or verdict.level == "bad":
        return verdict.passed
    rings = any(finding.code == "ringing" for finding in verdict.findings)
    return not rings and _distance(controller, trial) < _NEAR


def following(trial: Record, name: str) -> tuple[Floats, Floats]:
    """An output's readings, and its reference."""
    names = [channel.name for channel in trial.outputs]
    return trial.Y[:, names.index(name)], trial.extras["reference" + f" {name}" * (len(names) > 1)]


def _distance(controller: MultivariableController, trial: Record) -> float:
    """The share of its step within which each output keeps to its reference, most of the time."""
    steps = controller.predicted
    stepping, shares = slice(len(trial) // (len(steps) + 1), None), []
    for name, step in steps.items():
        error = abs(np.subtract(*following(trial, name)))[stepping]
        shares.append(np.nanquantile(error, 0.7) / abs(step.target - step.start))
    return float(max(shares))


def _parking(board: Board, controller: MultivariableController) -> list[dict[str, float]]:
    """The setpoints at which a run can end, if letting go elsewhere might jolt a kept state.

    A motor that is let go at speed brakes with far more current than it ran on.
    """
    model, asked = controller.model, controller.specification
    rests = {drive.name: drive.rest for drive in board.rig().drives}
    idle = np.array([rests.get(channel.name, np.nan) for channel in model.inputs])
    corners = np.transpose(list(asked.setpoints.values()))
    apart = [abs(held(model, asked, ends).input - idle) for ends in corners]
    if set(asked.keep) <= set(asked.setpoints) or (
        np.nanmax(apart / controller.law.plant.input_scale) < _JOLT
    ):
        return []
    outputs = np.atleast_1d(equilibrium(model, input=idle).output)
    return [
        {
            channel.name: float(np.clip(value, *accepted(model, asked, channel.name)))
            for channel, value in zip(model.outputs, outputs, strict=True)
            if channel.name in asked.setpoints
        }
    ]


def _fitted(records: list[Record], progress: Progress) -> Model:
    progress("Fitting ...")
    for channel, column in zip(records[0].inputs, records[0].U.T, strict=True):
        if channel.disturbance and np.nanstd(column) <= np.nanstd(np.diff(column)):
            raise FitError(
                f"{channel.name} did not change during the experiment, so its effect is unknown. "
                "Make it change several times while `tune` records, or take it out of the rig."
            )
    settled = [cut(each, round(_START * len(each)), len(each)) for each in records]
    # The law is linear, so regions are sought only where no linear model will do.
    linear = fit(settled, "linear")
    return fit(settled, progress=progress) if linear.evidence.poor else linear


def _misses_range(first: Record) -> bool:
    """Whether the middle of an output's range lies outside the data."""
    settled = first.Y[round(_START * len(first)) :]
    return any(
        channel.setpoints and not np.nanmin(y) < np.mean(channel.setpoints) < np.nanmax(y)
        for channel, y in zip(first.outputs, settled.T, strict=True)
    )


def _explored(board: Board, first: Record, model: Model, out: Path, watch: Watch | None) -> Record:
    """The model now holds the bounds, so the experiment can use all that they allow."""
    narrower = {c.name: widened(c.keep, -_INSIDE) for c in model.outputs if c.keep and c.state}
    try:
        gentle = design_channels(model, _EXPLORING, keep=narrower)
    except DesignError as error:
        raise DesignError(f"The first model cannot carry an experiment. {error}") from None
    rig, signal = board.rig(), first.info["excitation"]
    longest = max(step.settling or 0 for step in gentle.full_moves.values())
    samples = max(len(first), round(14 * longest / first.period))
    usual = Excitation("prbs", 0.0, 0.0, samples, signal["hold"], seed=signal["seed"] + 10)
    sizes = [levels(rig.loop(0, j), None, None)[1] for j in range(len(rig.drives))]
    dithers = [replace(usual, amplitude=_DITHER * first.info["signal_share"] * s) for s in sizes]
    ranges = {name: (step.start, step.target) for name, step in gentle.full_moves.items()}
    setpoints = moves(ranges, samples, _EXPLORED, usual.seed, *_parking(board, gentle))
    return record_under(board, compile_table(gentle), dithers, setpoints, out, watch)
