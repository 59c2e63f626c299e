"""From a rig file to a controller that the plant has proved, in one go."""

from dataclasses import replace
from pathlib import Path
from typing import Any

from plantfit.control.controller import Controller
from plantfit.control.designer import Trials
from plantfit.device.board import Board
from plantfit.errors import DesignError, RigError, TableError
from plantfit.models.model import Model
from plantfit.report.page import write_report
from plantfit.storage import PathLike, unused
from plantfit.tables.checked import compile_table
from plantfit.tables.table import Table
from plantfit.workflow.channels.tuning import tune_channels
from plantfit.workflow.checking import check
from plantfit.workflow.connecting import RigLike, Where, opened
from plantfit.workflow.designing import design
from plantfit.workflow.pipeline import Files, Progress
from plantfit.workflow.planning import plan_recording
from plantfit.workflow.recording import record
from plantfit.workflow.session import FaultError, Watch
from plantfit.workflow.transfers import upload
from plantfit.workflow.tuning.bench import Bench
from plantfit.workflow.tuning.exploration import Exploration, FirstExperiment, explore
from plantfit.workflow.tuning.modelling import candidate_models
from plantfit.workflow.tuning.outcome import Attempt, Tuning
from plantfit.workflow.tuning.proving import measured_margins, try_gently, try_steps

_FIRST_CAUTION = 3.0
_ATTEMPTS = 4


def tune(
    board: Where = None,
    out: PathLike | None = None,
    *,
    rig: RigLike = None,
    auto: bool = False,
    progress: Progress = lambda _: None,
    watch: Watch | None = None,
    **specification: Any,
) -> Tuning | Any:
    """Explore the plant, design a controller, prove it there, and store it. This moves the plant.

    Args:
        board: An open board, or anything that `connect` takes.
        out: The folder for every stage's file, so that a failure keeps the earlier ones. By
            default a new one, plantfit-tune.
        rig: The rig or its file. Its `experiment.range` gives the setpoints to serve; without
            one, they are what its open-loop experiment reaches.
        auto: Without a range, let a probe choose that experiment and the period.
        progress: Called with a few words at each stage.
        watch: Called many times a second with the running session.
        specification: Options for `design`, such as `settling`.

    Returns:
        A `Tuning`. Its controller is stored on the board only if it is `verified`.

    >>> plantfit.tune("emulator:rc", "tuned").verified
    True
    """
    with opened(board, rig) as reached:
        if not reached.rig().siso:
            return tune_channels(reached, out, auto, progress, watch, specification)
        files = Files(Path(out or unused("plantfit-tune")))
        first = None
        if reached.rig().experiment.range is None:
            first = _first_experiment(reached, files, auto, progress, watch)
        with Bench(reached, files.another_record, watch) as bench:
            explored = explore(bench, bench.rig.experiment, first, progress)
            attempts = _Proving(bench, explored, specification, progress).attempts(files)
        best = _best(attempts)
        best.controller.model.save(files.made["model"])
        best.controller.save(files.path("controller", "controller.json"))
        best.table.save(files.path("table", "controller.table"))
        best.run.save(files.path("run", "run.csv"))
        if best.passed:
            upload(reached, best.table)
    write_report(
        [explored.records[0], best.controller, best.run], files.path("report", "report.html")
    )
    return Tuning.of(explored, best, files.made)


def _first_experiment(
    board: Board, files: Files, auto: bool, progress: Progress, watch: Watch | None
) -> FirstExperiment:
    if board.rig().experiment.pid:
        raise RigError("A plant that needs experiment.pid also needs experiment.range. Add it.")
    progress("Checking the wiring ...")
    checkup, signal = check(board), {}
    if not checkup.ok:
        raise RigError(f"The rig is not ready.\n{checkup}")
    if auto:
        plan = plan_recording(board)
        progress(str(plan))
        signal = plan.settings
    progress("Recording ...")
    out = files.path("record", "record.csv")
    return FirstExperiment(checkup, record(board, out=out, watch=watch, **signal))


def _expected_error(controller: Controller) -> float:
    """The fit in time has seen more of the plant, so the other must promise clearly less."""
    assert controller.verified
    return controller.verified.error * (1.0 if controller.model.evidence.fit_percent else 1.25)


def _best(attempts: list[Attempt]) -> Attempt:
    """Each later one gave up some speed, so it must be clearly better on the plant."""
    best = attempts[0]
    for attempt in attempts[1:]:
        failed, miss = attempt.rank
        if attempt.is_good or (failed, 1.25 * miss) < best.rank:
            best = attempt
    return best


class _Proving:
    def __init__(
        self, bench: Bench, explored: Exploration, specification: dict[str, Any], progress: Progress
    ) -> None:
        self._bench, self._explored, self._progress = bench, explored, progress
        self._asked = {key: value for key, value in specification.items() if value is not None}
        self._records = list(explored.records)

    def attempts(self, files: Files) -> list[Attempt]:
        """A gentle controller first, and then the best one, or ever more careful ones."""
        bench, outputs = self._bench, self._explored.outputs
        models = self._fitted()
        models[0][0].save(files.path("model", "model.json"))
        injections = self._explored.injections
        trials, attempts, blamed = Trials(injections, outputs), list[Attempt](), 0
        gentle = self._designed(
            [[model] for rank in models for model in rank],
            replace(
                trials, caution=_FIRST_CAUTION, least_ticks=5 / self._explored.escort.bandwidth
            ),
            {},
        )
        self._progress("Trying a gentle controller on the plant ...")
        self._records.append(try_gently(bench, *gentle, outputs))
        while len(attempts) < _ATTEMPTS:
            try:
                controller, table = self._designed(models, trials, self._asked)
            except DesignError:
                if not attempts:
                    raise
                break
            self._progress("Trying steps on the plant ...")
            margins = measured_margins(controller, injections)
            try:
                proof = try_steps(bench, controller, table, outputs)
                self._records.append(proof.run)
            except FaultError:
                proof = None
            attempts.append(
                attempt := Attempt.of(controller, table, margins, proof, bench.taken(), self._asked)
            )
            if attempt.is_good or attempt.run.info["fault"] not in (None, "ringing"):
                break
            spent = sum(len(each.run) for each in attempts)
            if any(each.passed for each in attempts) and spent > 0.8 * len(self._records[0]):
                break  # A slow plant's time is worth more than a last refinement.
            self._progress(f"{attempt.shortfall} Trying again.")
            trials = attempt.amended(trials)
            if attempt.blames_the_model and (blamed := blamed + 1) <= 2:
                # The fit has the steps to learn from now. If it learns nothing, try the other.
                before, models = controller.model, self._fitted() if blamed == 1 else models
                each = [model for rank in models for model in rank]
                if blamed == 2 or len(each[0].regions) <= len(before.regions):
                    each.sort(key=lambda model: model.evidence.method == before.evidence.method)
                    models = [[model] for model in each]
        return attempts

    def _fitted(self) -> list[list[Model]]:
        self._progress("Fitting ...")
        return self._bench.meanwhile(
            lambda: candidate_models(self._records, self._explored.injections)
        )

    def _designed(
        self, models: list[list[Model]], trials: Trials, asked: dict[str, Any]
    ) -> tuple[Controller, Table]:
        self._progress("Designing ...")

        def work() -> tuple[Controller, Table]:
            errors, found = [], []
            for rank in models:
                for model in rank:
                    try:
                        found.append(design(model, trials=trials, **asked))
                    except (DesignError, TableError) as error:
                        errors.append(error)
                if found:
                    best = min(found, key=_expected_error)
                    return best, compile_table(best)
            raise errors[0]

        return self._bench.meanwhile(work)
