"""Testing the wiring of several channels: which drive moves which sensor."""

import math
from dataclasses import dataclass, field

import numpy as np

from plantfit.arrays import Floats
from plantfit.blocks.excitations import Excitation
from plantfit.device.board import EXPLANATIONS, Board
from plantfit.device.preparing import capacity
from plantfit.records.record import Finding, Record
from plantfit.rigs.experiments import Answer, Pace, is_held
from plantfit.rigs.rig import Rig
from plantfit.tables.linking import Plan, board_period, link
from plantfit.units import amount, seconds, time_text
from plantfit.workflow.channels.probing import experiment_table, quick_answers
from plantfit.workflow.session import FaultError, Session, Watch

_NUDGE = 0.7  # The share of a drive that a nudge grows to, unless a sensor answers before
_CLEAR = 12  # A response counts once it is this many times the noise.
_FAR = 20  # Clear responses of any output, at which a nudge ends
_REST_SAMPLES = 40


@dataclass(frozen=True)
class ChannelCheckup:
    """Each mapping goes by name. `moves[drive][sensor]` is what that drive's nudge clearly did.

    A plant that rough gains hold is not nudged, since it cannot stand alone.
    """

    period_s: float
    readings: dict[str, float] = field(default_factory=dict)
    noise: dict[str, float] = field(default_factory=dict)
    nudges: dict[str, float] = field(default_factory=dict)
    moves: dict[str, dict[str, float]] = field(default_factory=dict)
    units: dict[str, str] = field(default_factory=dict)
    tick_cost_us: int = 0
    predicted_cost_us: float = 0.0
    jitter_us: int = 0
    problems: tuple[Finding, ...] = ()

    @property
    def ok(self) -> bool:
        return not self.problems

    def __str__(self) -> str:
        lines = [
            f"at rest  {name}: {amount(value, self.units[name], 4)}, with noise of "
            f"{self.noise[name]:.2g} RMS"
            for name, value in self.readings.items()
        ]
        for drive, moves in self.moves.items():
            moved = [f"{name} by {amount(size, self.units[name])}" for name, size in moves.items()]
            nudge = amount(self.nudges[drive], self.units[drive])
            lines.append(f"nudge    {nudge} on {drive} moved {', '.join(moved) or 'nothing'}")
        if self.readings:
            lines += ["nudge    none, since the plant needs its `pid`"] * (not self.moves)
            lines.append(
                f"tick     {self.tick_cost_us} us of every {time_text(self.period_s)} (predicted "
                f"{self.predicted_cost_us:.0f} us on a real board), jitter {self.jitter_us} us"
            )
        lines += [f"Problem: {problem.message} {problem.advice}" for problem in self.problems]
        return "\n".join(lines + ["The rig is ready."] * self.ok)


def check_channels(board: Board, watch: Watch | None) -> ChannelCheckup:
    checker = _Checker(board, watch)
    try:
        return checker.checkup()
    except FaultError as error:
        board.stop()
        message = f"The board stopped with the fault '{error.fault}'."
        problem = Finding(error.fault, message, EXPLANATIONS[error.fault])
        return ChannelCheckup(checker.period, problems=(problem,))


class _Checker:
    def __init__(self, board: Board, watch: Watch | None) -> None:
        self._board, self._watch, self._rig = board, watch, board.rig()
        assert self._rig.channels
        self._channels, self.period = self._rig.channels, board_period(seconds(self._rig.period))
        self._names = [sensor.name for sensor in self._rig.sensors]
        self._answers: list[Answer] = []

    def checkup(self) -> ChannelCheckup:
        rig, period = self._rig, self.period
        self._answers = quick_answers(self._board, period, self._watch)
        quiet = self._listen()
        status = self._board.status()
        noise = np.nanstd(np.diff(quiet, axis=0), axis=0) / math.sqrt(2)
        nudges, moves = {}, {}
        for index, drive in enumerate(() if is_held(rig) else rig.drives):
            before = self._listen() if index else quiet
            nudges[drive.name], moves[drive.name] = self._nudge(index, before, noise)
        linked = link(experiment_table(rig, period, Pace(1)), rig, Plan())
        return ChannelCheckup(
            period,
            dict(zip(self._names, np.nanmean(quiet, axis=0).tolist(), strict=True)),
            dict(zip(self._names, noise.tolist(), strict=True)),
            nudges,
            moves,
            {part.name: part.unit for part in rig.sensors + rig.drives},
            status.cost_us,
            round(1e6 * capacity(self._board, linked).tick_seconds(), 1),
            status.jitter_us,
            tuple(self._problems(nudges, moves, noise)),
        )

    def _run(self, pace: Pace, plan: Plan, watch: Watch | None) -> Record:
        table = experiment_table(self._rig, self.period, pace, *self._answers)
        return Session(self._board, table, plan, {}).complete(watch=watch)

    def _readings(self, record: Record) -> Floats:
        """Samples by sensors, in the rig's order."""
        names = [channel.name for channel in record.inputs + record.outputs]
        return np.hstack([record.U, record.Y])[:, [names.index(name) for name in self._names]]

    def _listen(self) -> Floats:
        period = self.period
        samples = min(max(_REST_SAMPLES, round(0.2 / period)), max(12, round(5 / period)))
        # Rough gains hold the plant where it is, since no setpoint arrives in so short a time.
        pace = Pace(samples, travel=1 << 24)
        return self._readings(self._run(pace, Plan(samples, timed=True), self._watch))

    def _nudge(self, index: int, before: Floats, noise: Floats) -> tuple[float, dict[str, float]]:
        """Raise one drive ever faster, until its own outputs have left the course they were on."""
        drive, loops = self._rig.drives[index], self._rig.loops
        slope = (before[-1] - before[0]) / (len(before) - 1)
        steps = [(2 if one.motion == "speed" else 8) * one.resolution(self.period) for one in loops]
        clear = np.maximum(np.maximum(_CLEAR * noise, steps), [one.is_heater / 2 for one in loops])
        slope *= abs(before[-1] - before[0]) > 4 * noise
        own = self._outputs_of(index) or self._outputs_of(None)
        columns = [f"measured {name}" for name in self._names]

        def surprise(readings: Floats) -> Floats:
            """A course may fade or go on, so only what lies beyond both counts."""
            change, course = readings[-1] - readings[0], slope * len(readings)
            return np.asarray(change - np.clip(change, *np.sort([0 * course, 2 * course], axis=0)))

        def let_go_once_clear(session: Session) -> None:
            readings = session.recent(session.count)[:, list(map(session.columns.index, columns))]
            if len(readings) and not session.finished:
                shares = abs(surprise(readings)) / clear
                if shares[own].min() > 1.5 or shares[self._outputs_of(None)].max() > _FAR:
                    session.stop()
            if self._watch:
                self._watch(session)

        end = max(drive.limits, key=lambda limit: (abs(limit - drive.rest), limit))
        wait = max(round(_patience(loops[own[0]]) / self.period), 20)
        signal = Excitation("sequence", 0, 0, 3 * wait, values=[_NUDGE * (end - drive.rest)])
        plan = Plan(3 * wait, signals={f"signal {drive.name}": signal})
        record = self._run(Pace(wait, growth=2 * wait), plan, let_go_once_clear)
        readings, applied = self._readings(record), record.U[:, index] - drive.rest
        changes = np.array([surprise(readings[: k + 1]) for k in range(len(readings))])
        largest = changes[np.nanargmax(abs(changes), axis=0), np.arange(len(clear))]
        if (abs(largest) / clear)[self._outputs_of(None)].max() > _FAR:
            clear[own] /= 3  # A keener output cut the nudge short.
        moved = {
            name: float(change)
            for name, change, least in zip(self._names, largest, clear, strict=True)
            if abs(change) >= least and name not in self._channels.named("disturbance")
        }
        return float(applied[np.nanargmax(abs(applied))]), moved

    def _outputs_of(self, drive: int | None) -> list[int]:
        return [
            index
            for index, sensor in enumerate(self._channels.sensors)
            if sensor.role == "output" and drive in (None, self._channels.main_drive(index))
        ]

    def _problems(
        self, nudges: dict[str, float], moves: dict[str, dict[str, float]], noise: Floats
    ) -> list[Finding]:
        wiring = "Check the plant's supply, a common ground, and the pins in the rig file."
        found = [
            Finding("no_response", f"No sensor responded to {drive}.", wiring)
            for drive, moved in moves.items()
            if not moved
        ]
        for index, loop in enumerate(self._rig.loops):
            name, drive, role = (
                loop.sensor.name,
                loop.drive.name,
                self._channels.sensors[index].role,
            )
            movers = [each for each, moved in moves.items() if name in moved]
            if moves and not movers and (role == "output" or self._channels.sensors[index].keep):
                found.append(Finding("no_response", f"{name} responded to no drive.", wiring))
            elif movers and role == "output" and drive not in movers:
                advice = f'If that is as wired, give {name} the key drive = "{movers[0]}".'
                message = f"{name} responds to {movers[0]}, but not to {drive}."
                found.append(Finding("pairing", message, advice))
            elif drive in movers and loop.is_heater and moves[drive][name] * nudges[drive] < 0:
                advice = "Check `to` and `invert`: an inverted heater is on when it should be off."
                found.append(Finding("sign", f"More of {drive} lowers {name}.", advice))
            low, high = loop.sensor_range(self.period)
            if loop.motion == "level" and noise[index] > 0.02 * (high - low):
                message = f"The noise of {name}, {noise[index]:.3g} {loop.sensor.unit}, is large."
                found.append(Finding("noise", message, "Look for a floating input; add a filter."))
        return found


def _patience(loop: Rig) -> float:
    """The seconds in which a sensor should answer a nudge."""
    if loop.is_heater or loop.motion != "level" or loop.limits.response_time:
        return 0.9 * seconds(loop.limits.response_time or (60 if loop.is_heater else 0.5))
    return 4 * seconds(loop.experiment.hold or 10 * seconds(loop.period))
