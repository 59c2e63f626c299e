"""Testing a rig's wiring with a small nudge."""

import math
from dataclasses import dataclass
from typing import Any

import numpy as np

from plantfit.blocks.excitations import Excitation
from plantfit.device.board import EXPLANATIONS, Board
from plantfit.device.preparing import capacity
from plantfit.records.record import Finding, Record
from plantfit.rigs import parts
from plantfit.rigs.rig import Rig
from plantfit.tables.linking import Plan, board_period, link, open_loop
from plantfit.units import amount, seconds, time_text
from plantfit.workflow.channels.checking import check_channels
from plantfit.workflow.connecting import RigLike, Where, opened
from plantfit.workflow.session import FaultError, Session, Watch

_NUDGES = (0.05, 0.15, 0.4, 0.7)  # Shares of the drive, each tried only if the last did nothing
_REST_SAMPLES = 40
_CLEAR = 12  # A response counts once it is this many times the noise.


@dataclass(frozen=True)
class Checkup:
    """`sign` is 1 if more drive raises the reading, -1 if it lowers it, and 0 with no response.

    `change` is how far `nudge` moved the reading in `response_s`. The tick's cost is measured from
    its first reading of the clock to its end; an emulated board's code takes no time.
    """

    period_s: float
    reading: float = math.nan
    noise: float = math.nan
    nudge: float = 0.0
    change: float = 0.0
    response_s: float = 0.0
    sign: int = 0
    tick_cost_us: int = 0
    predicted_cost_us: float = 0.0
    jitter_us: int = 0
    problems: tuple[Finding, ...] = ()
    input_unit: str = ""
    output_unit: str = ""

    @property
    def ok(self) -> bool:
        return not self.problems

    def __str__(self) -> str:
        lines = []
        if math.isfinite(self.reading):
            output, direction = self.output_unit, ("no response", "right", "reversed")[self.sign]
            lines = [
                f"at rest  {amount(self.reading, output, 4)}, with noise of {self.noise:.2g} RMS",
                f"nudge    {amount(self.nudge, self.input_unit)} moved it by "
                f"{amount(self.change, output)} in {time_text(self.response_s)}; "
                "does that match what you saw?",
                f"sign     {direction}",
                f"tick     {self.tick_cost_us} us of every {time_text(self.period_s)} (predicted "
                f"{self.predicted_cost_us:.0f} us on a real board), jitter {self.jitter_us} us",
            ]
        lines += [f"Problem: {problem.message} {problem.advice}" for problem in self.problems]
        return "\n".join(lines + ["The rig is ready."] * self.ok)


def check(board: Where = None, *, rig: RigLike = None, watch: Watch | None = None) -> Checkup | Any:
    """Test the wiring: read the sensor at rest, then step the drive until the sensor responds.

    Args:
        board: An open board, or anything that `connect` takes.
        rig: The rig or its file; by default as for `connect`.
        watch: Called many times a second with the running session.

    Returns:
        A `Checkup`, with `ok`, `problems`, the `sign` of the response, and the `noise` in the
        sensor's unit. A rig of several channels gives a report on all of them.

    >>> checkup = plantfit.check("emulator:rc")
    >>> checkup.ok, checkup.sign
    (True, 1)
    """
    with opened(board, rig) as reached:
        wired = reached.rig()
        if not wired.siso:
            return check_channels(reached, watch)
        period = board_period(seconds(wired.period))
        try:
            return _check(reached, wired, period, watch)
        except FaultError as error:
            reached.stop()
            message = f"The board stopped with the fault '{error.fault}'."
            return Checkup(
                period, problems=(Finding(error.fault, message, EXPLANATIONS[error.fault]),)
            )


def hold_drive(
    board: Board, period: float, drive: float, samples: int, watch: Watch | None
) -> Record:
    """Apply one drive, with the tick timed."""
    signal = Excitation("sequence", 0, 0, samples, values=[drive])
    plan = Plan(samples, dither=signal, timed=True)
    return Session(board, open_loop(board.rig(), period), plan, {}).complete(watch=watch)


def _check(board: Board, rig: Rig, period: float, watch: Watch | None) -> Checkup:
    low, high = rig.drive.limits
    rest = rig.drive.rest
    samples = min(max(_REST_SAMPLES, round(0.2 / period)), max(8, round(5 / period)))
    quiet = hold_drive(board, period, rest, samples, watch)
    readings = quiet.y[np.isfinite(quiet.y)]
    noise = float(np.std(np.diff(readings)) / math.sqrt(2))
    status = board.status()
    clear = max(_CLEAR * noise, (2 if rig.motion == "speed" else 8) * rig.resolution(period))
    clear = max(clear, 3 * abs(readings[-1] - readings[0]), 0.5 * rig.is_heater)
    wait = seconds(rig.limits.response_time or (60 if rig.is_heater else 0.5))
    wait = (
        max(0.9 * wait, 20 * period)
        if rig.is_heater or rig.motion != "level"
        else 50 * seconds(rig.experiment.hold or 4 * period)
    )
    end = high if high - rest >= rest - low else low
    for share in _NUDGES:
        nudge = share * (end - rest)
        change, taken = _nudge(board, period, rest + nudge, round(wait / period), clear, watch)
        if abs(change) >= clear:
            break
    sign = int(np.sign(change * nudge)) if abs(change) >= clear else 0
    reading = float(readings.mean())
    linked = link(open_loop(rig, period), rig, Plan())
    predicted = round(1e6 * capacity(board, linked).tick_seconds(), 1)
    problems = _problems(rig, period, reading, noise, sign, status.jitter_us * 1e-6)
    units = rig.drive.unit, rig.sensor.unit
    timing = status.cost_us, predicted, status.jitter_us
    return Checkup(period, reading, noise, nudge, change, taken, sign, *timing, problems, *units)


def _nudge(
    board: Board, period: float, drive: float, samples: int, clear: float, watch: Watch | None
) -> tuple[float, float]:
    """The reading's change, and the time until it was clear or the wait was over."""

    def let_go_once_clear(session: Session) -> None:
        readings = session.recent(session.count)[:, 1]
        if len(readings) and abs(readings[-1] - readings[0]) > 1.5 * clear:
            session.stop()
        if watch:
            watch(session)

    moved = hold_drive(board, period, drive, samples, let_go_once_clear).y
    return float(moved[-1] - moved[0]), (len(moved) - 1) * period


def _problems(
    rig: Rig, period: float, reading: float, noise: float, sign: int, jitter: float
) -> tuple[Finding, ...]:
    found = []
    sensor, (low, high) = rig.sensor, rig.sensor_range(period)
    if sign == 0:
        pinned = not isinstance(sensor, parts.Encoder) and min(
            reading - low, high - reading
        ) < 0.01 * (high - low)
        message = f"The reading did not respond to {_NUDGES[-1]:.0%} of the drive."
        advice = "Check the plant's supply, a common ground, and the pins in the rig file."
        ends = " The reading is at the end of its range, so the sensor may be open or shorted."
        found.append(Finding("no_response", message, advice + ends * pinned))
    if sign < 0:
        found.append(reversed_sign(rig))
    if rig.motion == "level" and noise > 0.02 * (high - low):
        advice = (
            "Look for a floating input or a long ground lead; add a filter, or sensor.oversample."
        )
        found.append(Finding("noise", f"The noise, {noise:.3g} {sensor.unit}, is large.", advice))
    if jitter > 0.5 * period:
        message = f"Ticks were up to {jitter * 1e6:.0f} us apart from their time."
        found.append(Finding("jitter", message, "Use a longer period."))
    return tuple(found)


def reversed_sign(rig: Rig) -> Finding:
    sensor = rig.sensor
    remedy = "Swap the calibration's values, or set drive.invert."
    if isinstance(sensor, parts.Encoder):
        remedy = f"Set sensor.reverse = {str(not sensor.reverse).lower()} in the rig file."
    elif isinstance(sensor, parts.ModuleSensor):
        remedy = "If that is not how the plant works, check the drive's wiring."
    elif isinstance(sensor, parts.Thermistor):
        remedy = "Check sensor.to and drive.invert: an inverted heater is on when it should be off."
    return Finding("sign", "More drive lowers the reading.", remedy)
