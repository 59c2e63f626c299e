"""From a rig of several channels to a controller that the plant has proved."""

from dataclasses import asdict, dataclass, replace
from pathlib import Path
from typing import Any

from plantfit.blocks.excitations import Excitation
from plantfit.control.multivariable.controller import MultivariableController
from plantfit.control.specification import widened
from plantfit.device.board import Board
from plantfit.errors import DesignError, RigError
from plantfit.models.model import Model
from plantfit.records.record import Record
from plantfit.report.judging import Verdict
from plantfit.report.page import write_report
from plantfit.rigs.experiments import is_held
from plantfit.storage import PathLike, unused
from plantfit.tables.checked import compile_table
from plantfit.workflow.channels.checking import ChannelCheckup, check_channels
from plantfit.workflow.channels.designing import design_channels
from plantfit.workflow.channels.modelling import designed, fitted, misses_range
from plantfit.workflow.channels.recording import moves, record_under
from plantfit.workflow.channels.trial import parking, tried
from plantfit.workflow.pipeline import Files, Progress
from plantfit.workflow.recording import levels, record
from plantfit.workflow.session import FaultError, Watch
from plantfit.workflow.transfers import upload

_EXPLORING = 2.0  # The caution of the controller that an experiment runs under
_CAUTIONS = 1.0, 2.0, 4.0
_EXPLORED = 0.8  # Of the range
_INSIDE = 0.06  # Of a state's bounds, at each end, while only the first model keeps them
_DITHER = 0.5  # Of the first experiment's amplitude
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
        named = ",".join(f"{name}=VALUE" for name in self.controller.predicted)
        ending = f"The controller is on the board: `plantfit run --setpoint {named}` starts it."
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
    models, controller = _modelled(board, first, files, progress, watch, specification)
    attempts = []
    for caution in _CAUTIONS:
        if caution > 1:
            progress("Designing with wider margins ...")
            # Regions that are wrong may be what failed, so the last try goes without.
            plainer = models[-1:] if caution == _CAUTIONS[-1] else models
            controller = designed(plainer, caution, **specification)
        progress("Trying steps on the plant ...")
        try:
            attempts.append(tried(board, controller, watch, ends=not models[0].linear))
        except FaultError as error:
            if error.fault not in _RETRIED or caution == _CAUTIONS[-1]:
                error.record.save(files.path("run", "run.csv"))
                raise
            board.stop()
            continue
        if attempts[-1].passed:
            break
    best = min(attempts, key=lambda each: (not each.passed, each.distance))
    controller, trial, verdict, verified = best.controller, best.run, best.verdict, best.passed
    controller.save(files.path("controller", "controller.json"))
    compile_table(controller).save(files.path("table", "controller.table"))
    trial.save(files.path("run", "run.csv"))
    if verified:
        upload(board, files.made["table"])
    write_report([first, controller, trial], files.path("report", "report.html"))
    return ChannelTuning(checkup, first, controller, trial, verdict, verified, files.made)


def _modelled(
    board: Board,
    first: Record,
    files: Files,
    progress: Progress,
    watch: Watch | None,
    specification: dict[str, Any],
) -> tuple[list[Model], MultivariableController]:
    """The models and a controller, after a second experiment if the first is not enough."""
    path = files.path("model", "model.json")

    def fit(records: list[Record], regions: bool) -> list[Model]:
        progress("Fitting ...")
        models = fitted(records, regions)
        if not (models[0].evidence.poor and path.exists()):
            models[0].save(path)
        return models

    def design(models: list[Model]) -> MultivariableController:
        progress("Designing ...")
        return designed(models, 1.0, **specification)

    narrow = is_held(board.rig()) or first.info["signal_share"] < 1 or misses_range(first)
    models = fit([first], regions=not narrow)
    # A law that follows the regions needs more than two levels of each drive.
    try:
        if not narrow and not (controller := design(models[:1])).law.plant.bends:
            return models, controller
    except DesignError:
        if models[0].linear:
            raise
    progress("Recording over the range, under a gentle controller ...")
    second = _explored(board, first, models[-1], files.path("session", "session.csv"), watch)
    if not (both := fit([first, second], regions=True))[0].evidence.poor:
        models = both
    return models, design(models)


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
    setpoints = moves(ranges, samples, _EXPLORED, usual.seed, *parking(board, gentle))
    return record_under(board, compile_table(gentle), dithers, setpoints, out, watch)
