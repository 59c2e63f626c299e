"""Exciting a plant and logging it."""

from collections.abc import Sequence
from dataclasses import asdict, replace
from typing import Any

from msgspec import structs

from plantfit.blocks.excitations import Excitation
from plantfit.device.board import Board
from plantfit.errors import RigError
from plantfit.records.record import Record
from plantfit.rigs.rig import DEFAULT_FILE, Experiment, Rig
from plantfit.storage import PathLike, require_writable
from plantfit.tables.checked import Compilable, compile_table
from plantfit.tables.linking import Plan, board_period, open_loop
from plantfit.units import hertz, seconds
from plantfit.workflow.channels.recording import record_open, record_under
from plantfit.workflow.connecting import RigLike, Where, opened
from plantfit.workflow.session import MOST_KEPT, Session, Watch

type Time = str | float | None
_SAMPLES = 2000
_HOLD = 10


def record(
    board: Where = None,
    *,
    signal: str | None = None,
    period: Time = None,
    duration: Time = None,
    samples: int | None = None,
    centre: float | None = None,
    amplitude: float | None = None,
    hold: Time = None,
    seed: int = 1,
    band: Sequence[str | float] | None = None,
    values: Sequence[float] | None = None,
    under: Compilable | None = None,
    setpoint: Any = None,
    range: tuple[float, float] | None = None,
    pid: tuple[float, float, float] | None = None,
    rig: RigLike = None,
    out: PathLike | None = None,
    watch: Watch | None = None,
) -> Record:
    """Play a test signal on the board and return what was measured.

    What is not given comes from the rig's [experiment]. Times are seconds, or text such as "10ms".
    Several drives each get a signal of their own.

    Args:
        board: An open board, or anything that `connect` takes.
        signal: The kind of excitation, such as "prbs", "step", "chirp" or "multisine".
        period: The time between samples.
        duration: The length of the recording.
        samples: That length as a count, in place of `duration`.
        centre: The signal's middle, in the drive's unit.
        amplitude: How far it goes to either side, in the drive's unit.
        hold: The shortest time at one level.
        seed: Chooses the random signal.
        band: In hertz: the one frequency of a sine, or the two ends of a chirp or multisine.
        values: A sequence of drives to play, in place of `signal`.
        under: A controller that holds `setpoint`, while the signal is added to its drive.
        setpoint: In the sensor's unit; for several outputs, a mapping by name.
        range: (low, high) in the sensor's unit. plantfit then chooses the signals, and takes the
            plant through that range under feedback. So it does by default on a rig that has one.
        pid: (kp, ki, kd) of that feedback, about `centre`; by default plantfit finds its own.
        rig: The rig or its file; by default as for `connect`.
        out: A record file, written as samples arrive.
        watch: Called many times a second with the running session.

    Returns:
        A `Record` in the rig's units. A fault raises `FaultError`, with the record so far.

    >>> record = plantfit.record("emulator:rc", signal="prbs", period="10ms", duration="1s")
    >>> len(record), record.period
    (100, 0.01)
    """
    require_writable(out, reading=[under, rig or DEFAULT_FILE])
    with opened(board, rig) as reached:
        wired = reached.rig()
        usual = wired.experiment
        own = signal, period, duration, samples, amplitude, hold, band, values, under, setpoint
        if (range or pid) and not wired.siso:
            raise RigError("With several channels, give each sensor its range and pid in the rig.")
        walks = wired.siso and usual.range and centre is None
        if range or pid or (walks and all(each is None for each in own)):
            if any(each is not None for each in own) or not (range or usual.range):
                raise RigError(
                    "A walk under feedback needs a --range, and takes no signal of yours."
                )
            given = {"range": range, "pid": pid, "centre": centre}
            walk = structs.replace(usual, **{k: v for k, v in given.items() if v is not None})
            return _walked(reached, walk, out, watch)
        table = None if under is None else compile_table(under)
        if table and (table.kind not in ("controller", "tracking") or period is not None):
            raise RigError("To record under control, give a controller, and no period.")
        loops = [wired.loop(0, drive) for drive, _ in enumerate(wired.drives)]
        if not (table and table.kind == "controller"):
            sizes = [levels(loop, centre, amplitude) for loop in loops]
        elif setpoint is None:
            raise RigError("To record under control, give the --setpoint to hold.")
        else:
            usuals = [levels(loop, None, None)[1] / 2 for loop in loops]
            sizes = [(centre or 0.0, size if amplitude is None else amplitude) for size in usuals]
        step = table.period if table else board_period(seconds(period or wired.period))
        hold = hold or (step if values is not None else usual.hold or _HOLD * step)
        ticks = max(1, round(seconds(hold) / step))
        if samples is None and duration is None and values is not None:
            samples = len(values) * ticks
        if samples is None:
            samples = round(seconds(duration or usual.duration or _SAMPLES * step) / step)
        if not 1 <= samples <= MOST_KEPT:
            raise RigError(
                f"A recording has 1 to {MOST_KEPT:,} samples, not {samples:,}. "
                "Change its duration or its period."
            )
        excitation = Excitation(
            "sequence" if values is not None else signal or usual.signal,
            *sizes[0],
            samples,
            ticks,
            seed,
            (hertz(band[0]), hertz(band[-1])) if band else None,
            () if values is None else [float(value) for value in values],
        )
        if not wired.siso:
            signals = [replace(excitation, centre=middle, amplitude=size) for middle, size in sizes]
            if table:
                return record_under(reached, table, signals, setpoint, out, watch)
            return record_open(reached, step, signals, out, watch)
        table = table or open_loop(wired, step)
        if under is not None and "dither" not in table.ports:
            raise RigError("To record under control, give a controller, and no period.")
        described = {key: value for key, value in asdict(excitation).items() if key != "values"}
        plan = Plan(samples, setpoint, dither=excitation)
        return Session(reached, table, plan, {"excitation": described}).complete(out, watch)


def _walked(
    board: Board, experiment: Experiment, out: PathLike | None, watch: Watch | None
) -> Record:
    from plantfit.workflow.tuning.bench import Bench
    from plantfit.workflow.tuning.exploration import explore

    with Bench(board, lambda: out, watch) as bench:
        walked = explore(bench, experiment, None, lambda _: None).records[0]
    if out is not None:  # Without the probing, in which the plant may have lain on a stop
        walked.save(out)
    return walked


def levels(rig: Rig, centre: float | None, amplitude: float | None) -> tuple[float, float]:
    """A signal's centre and amplitude: by default, the half of the drive nearest to safe."""
    low, high = rig.drive.limits
    rest = rig.drive.rest
    if centre is None:
        centre = rig.experiment.centre
    if centre is None:
        centre = rest if low < rest < high else rest + (low + high - 2 * rest) / 4
    if amplitude is None:
        room = min(centre - low, high - centre)
        amplitude = min(room, rig.experiment.amplitude or (high - low) / 4)
        if amplitude <= 0:
            raise RigError(
                f"A signal centred on {centre:g} has no room within {low:g} to {high:g}."
            )
    return centre, amplitude
