"""Small open-loop probes, which learn enough to hold a `keep` before there is any model."""

import numpy as np

from plantfit.blocks.excitations import Excitation
from plantfit.device.board import Board
from plantfit.errors import RigError
from plantfit.records.record import Record
from plantfit.rigs.experiments import FIRST_SHARE, Answer, Pace, experiment_program, is_held
from plantfit.rigs.rig import Rig
from plantfit.tables.compiler import compile_program
from plantfit.tables.linking import Plan
from plantfit.tables.table import Table
from plantfit.workflow.session import Session, Watch

_LEVELS = 24
_EARLY, _TRIES = 0.25, 3  # A plant still on its way to rest can end a probe at so small a share.
_BRIEF = 3  # Ticks at each level, too few for an unstable plant to fall far
_SWING = 0.2  # Of a drive's span, at the most
_UNEXPLAINED = 0.3  # Of a sensor's changes, for it to count as answering within a tick


def experiment_table(rig: Rig, period: float, pace: Pace, *answers: Answer) -> Table:
    return compile_program(experiment_program(rig, period, pace, answers), "experiment")


def allowed_share(
    board: Board, period: float, signals: list[Excitation], watch: Watch | None
) -> float:
    """How much of these signals the kept sensors allow."""
    rig, spans = board.rig(), [signal.span for signal in signals]
    swings = {drive.name: span for drive, span in zip(rig.drives, spans, strict=True)}
    for _ in range(_TRIES):
        drives = _swung(board, period, swings, max(2, signals[0].hold // 2), watch).U
        reached = abs(drives[:, : len(spans)] - [drive.rest for drive in rig.drives])
        share = float(np.nanmax(reached / [max(*map(abs, span), 1e-300) for span in spans]))
        if share > _EARLY:
            break
    if share < 1.5 * FIRST_SHARE:
        raise RigError(
            f"Even {FIRST_SHARE:.0%} of the test signal takes a sensor far towards its `keep` "
            "bound. Lower experiment.amplitude, or check that sensor's zero and calibration."
        )
    return 1.0 if share > 0.95 else share


def quick_answers(board: Board, period: float, watch: Watch | None) -> list[Answer]:
    """The kept states that a drive moves within a tick, so that they can bound rough gains."""
    rig, found = board.rig(), []
    assert rig.channels
    names = [
        s.part.name for s in rig.channels.sensors if s.keep and s.role == "state" and not s.pid
    ]
    for index, drive in enumerate(rig.drives if names and is_held(rig) else ()):
        most = _SWING * np.ptp(drive.limits)
        record = _swung(board, period, {drive.name: (-most, most)}, _BRIEF, watch)
        for channel, y in zip(record.outputs, record.Y.T, strict=True):
            changes = np.diff([y, record.U[:, index]]).T
            rows = np.column_stack([changes[:-1], changes[1:, 0]])
            rows = rows[np.isfinite(rows).all(axis=1)]
            fitted = np.linalg.lstsq(rows[:, :2], rows[:, 2])[0]
            left = np.linalg.norm(rows[:, 2] - rows[:, :2] @ fitted)
            if channel.name in names and left < _UNEXPLAINED * np.linalg.norm(
                rows[:, 1] * fitted[1]
            ):
                found.append(Answer(channel.name, drive.name, *fitted.tolist()))
    return found


def _swung(
    board: Board,
    period: float,
    swings: dict[str, tuple[float, float]],
    hold: int,
    watch: Watch | None,
) -> Record:
    """Swing the drives between these ends, ever wider, until a kept sensor says stop."""
    samples = _LEVELS * hold
    table = experiment_table(board.rig(), period, Pace(hold, growth=samples - 2 * hold))
    signals = {
        f"signal {name}": Excitation("sequence", 0, 0, samples, hold, values=ends * (_LEVELS // 2))
        for name, ends in swings.items()
    }
    return Session(board, table, Plan(samples, signals=signals), {}).complete(watch=watch)
