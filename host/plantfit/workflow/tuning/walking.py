"""Walk a plant through its range under cautious feedback, with a broadband signal on its drive."""

import math
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from plantfit.blocks.excitations import Excitation
from plantfit.blocks.program import Program
from plantfit.control.designer import Designer, Trials, firm_bandwidth
from plantfit.control.exploring import Frame, holding_program
from plantfit.control.feedback import Feedback, best_feedback
from plantfit.control.injection import Injection
from plantfit.control.inverse import inversions
from plantfit.control.margins import Loop, frequency_grid
from plantfit.control.metrics import swings
from plantfit.control.plant_set import plant_set
from plantfit.control.shaping import Bounds
from plantfit.control.specification import Range, Specification, span
from plantfit.control.transfer import Transfer
from plantfit.errors import DesignError, RigError
from plantfit.models.model import Model
from plantfit.records.record import Record
from plantfit.tables.compiler import compile_program
from plantfit.workflow.tuning.bench import Bench, Until
from plantfit.workflow.tuning.injecting import Multisine

_GAINS = (1.0, 0.5, 2.2)  # What a first, local model may be off by elsewhere in the range
_PEAK = 1.8
_DRIVE_NOISE = 0.008
_LEVELS = (0.07, 0.5, 0.93)  # Shares of the range, from the end nearer to the start
_WOBBLE = 0.035  # The deviation that the signal may give the output, as a share of the range
_LAG = 0.15  # How far the plant may trail a moving setpoint, as a share of the range
_CLEAR = 30  # Times the noise: a wobble that gives a sharp enough response
_STRONGEST = 0.25  # Of the drive's span
_DWELL = 4.0  # Radians of the feedback's bandwidth
_SETTLE = 2.5  # Likewise, from arriving at a level to measuring there
_A_LEVEL, _PROOF = 5.0, 2.0  # About how many dwells a level takes, and how many levels the proof
_QUICK_DWELL = 2.0, 800  # Seconds, or at most ticks: time is cheap on a quick plant.


class Unsteady(Exception):
    """The feedback did not hold the plant. `record` may give a model for one that does."""

    def __init__(self, record: Record) -> None:
        self.record = record


@dataclass(frozen=True)
class Escort:
    """Feedback that holds the plant while it is explored. `loop` is with its first model.

    `later_bandwidth` is about what the controller will have.
    """

    program: Callable[[float, float], Program]  # From the setpoint's speed and the first drive
    loop: Loop
    bandwidth: float
    later_bandwidth: float
    speed: float
    amplitude: float
    noise: float

    @property
    def stirring(self) -> Excitation:
        return Excitation("multilevel", 0, self.amplitude, 100_000, _hold(self.bandwidth))

    def take_over(
        self, bench: Bench, setpoint: float, signal: Excitation | None = None, pace: float = 1.0
    ) -> None:
        """From the mean drive, since the last one holds some of the signal."""
        drive = float(np.nanmean(bench.recent("drive", self.dwell(bench.period))))
        bench.begin(compile_program(self.program(pace * self.speed, drive)), setpoint, signal)

    def dwell(self, period: float, radians: float = _DWELL) -> float:
        return max(radians / self.bandwidth, min(_QUICK_DWELL[0] / period, _QUICK_DWELL[1]))


def _hold(bandwidth: float) -> int:
    """Random levels this long reach some twenty times past the bandwidth."""
    return max(2, round(0.15 / bandwidth))


def escort(frame: Frame, model: Model, outputs: Range, law: Transfer | None = None) -> Escort:
    """From a first linear model. `law` is the user's own, if the plant needs one."""
    assert model.output_range
    ends = (*outputs, *model.output_range)
    model = replace(model, output_range=(min(ends), max(ends)))
    inversion = next(inversions(model, frame.limits))
    plant, noise = inversion.inverse.plant, model.evidence.noise or 1e-4 * span(outputs)
    grid = frequency_grid(plant, 1e-4)
    plants = plant_set(model, inversion.inverse, [], [])
    known = replace(plants.trusted[0], error=plants.trusted[0].error / 3)
    firm = firm_bandwidth(replace(plants, trusted=[known]), frame.limits, noise)
    if law is None:
        members = [replace(known, ratio=gain) for gain in _GAINS]
        bounds = Bounds(_PEAK, _DRIVE_NOISE * _GAINS[-1] * span(frame.limits) / noise)
        if not (found := best_feedback(replace(plants, trusted=members), bounds, most_order=3)):
            raise DesignError("No cautious feedback holds the plant as the first probes show it.")
        law = found.law
    loop = Loop(plant, law, grid)
    bandwidth = float(grid[np.argmax(abs(loop.sensitivity) > 0.7)])
    later = float(np.clip(firm or 0.0, bandwidth, 3 * bandwidth))
    speed = _LAG * span(outputs) / float((abs(loop.sensitivity) / grid).max())
    hold = _hold(bandwidth)
    spectrum = abs(loop.load) ** 2 * hold * np.sinc(grid * hold / math.tau) ** 2
    wobble = 0.65 * math.sqrt(np.trapezoid(spectrum, grid) / math.pi)  # 0.65: of eight levels
    amplitude = min(_STRONGEST * span(frame.limits), _WOBBLE * span(outputs) / wobble)
    asked = Specification(0.0, 0.0, 0.0, frame.limits, frame.outputs)
    guards = Designer(model, inversion, asked, Trials()).around(Feedback(law, bandwidth))
    program = partial(holding_program, frame, law, guards_of=guards)
    return Escort(program, loop, bandwidth, later, speed, amplitude, noise)


def walk(
    bench: Bench, frame: Frame, outputs: Range, escort: Escort
) -> tuple[list[Record], list[Injection]]:
    """Stir the plant at each level and measure its response there.

    A shaft also makes slow passes with no signal, which show its friction.
    """
    here = float(bench.recent("measured", 5).mean())
    near, far = sorted(outputs, key=lambda end: abs(end - here))
    levels, dwell = [near + share * (far - near) for share in _LEVELS], escort.dwell(frame.period)
    watched, injections = partial(_watched, bench, frame, outputs, escort), []
    began, room = bench.count, 2 * _WOBBLE * span(outputs)
    if bench.rig.motion == "level":  # More would only distort; but a shaft must break free.
        room = min(room, max(_CLEAR * escort.noise, room / 3))
    for done, level in enumerate(levels):
        escort.take_over(bench, level, escort.stirring)
        bench.expect((len(levels) - done + _PROOF) * _A_LEVEL * dwell)
        go_to(bench, frame, outputs, escort, level)
        watched(escort.dwell(frame.period, _SETTLE))
        drive = float(np.nanmean(bench.recent("drive", dwell)))
        signal = Multisine.suiting(escort.loop, escort.later_bandwidth, frame, room, drive)
        escort.take_over(bench, level, signal.excitation)
        watched(signal.excitation.samples - bench.ticks)
        injections.append(signal.measured(level, bench.taken()))
    if bench.rig.motion != "level":
        slowly = min(1.0, abs(levels[2] - levels[1]) / dwell / escort.speed)
        escort.take_over(bench, levels[1], pace=slowly)
        for level in (levels[1], levels[2]):
            bench.set(level)
            watched(1.2 * dwell)
    escort.take_over(bench, levels[2])
    watched(1 / escort.bandwidth)
    return [bench.taken(began)], [injections[i] for i in (1, 0, 2)]


def go_to(bench: Bench, frame: Frame, outputs: Range, escort: Escort, level: float) -> None:
    """Until the plant is there. One that stops short has too little drive, or has met a stop."""
    bench.set(level)
    near, window = 0.06 * span(outputs) + 2 * escort.noise, 2 / escort.bandwidth
    nearest, patience = math.inf, 4 * escort.dwell(frame.period)

    def distance() -> float:
        return abs(float(np.nanmean(bench.recent("measured", window / 4))) - level)

    while (now := distance()) > near:
        if now > nearest - near / 4:
            _refuse(bench, frame, level, escort)
        nearest = now
        _watched(bench, frame, outputs, escort, patience, lambda: distance() <= near)


def _refuse(bench: Bench, frame: Frame, level: float, escort: Escort) -> None:
    window = escort.dwell(frame.period)
    readings, drives = bench.recent("measured", window), bench.recent("drive", window)
    limited = (
        np.minimum(drives - frame.limits[0], frame.limits[1] - drives) < 1.2 * escort.amplitude
    )
    if np.mean(limited) < 0.9:
        raise Unsteady(bench.taken())
    # The signal still moves a plant that is merely short of drive, unless it is clipped away.
    cause = "the drive is too weak there, or the plant is on an end stop"
    if np.nanstd(readings) < 1.5 * escort.noise and np.nanstd(drives) > escort.amplitude / 4:
        cause = "it stands still while the drive moves, as on an end stop"
    raise RigError(
        f"The plant gets no nearer to {level:.4g} than {np.nanmean(readings):.4g} "
        f"{bench.rig.sensor.unit}: {cause}. Narrow experiment.range."
    )


def _watched(
    bench: Bench, frame: Frame, outputs: Range, escort: Escort, ticks: float, until: Until = bool
) -> None:
    """Give up before the board has to: on the way to a limit, or on a growing swing."""
    allowed = bench.rig.allowed(frame.period)
    start = float(bench.recent("measured", 1)[0])
    low = max((allowed[0] + 2 * outputs[0]) / 3, outputs[0] - span(outputs) / 2)
    high = min((allowed[1] + 2 * outputs[1]) / 3, outputs[1] + span(outputs) / 2)
    slack = 0.1 * span(outputs)

    def checked() -> object:
        reading = float(bench.recent("measured", 1)[0])
        if reading < min(low, start - slack) or reading > max(high, start + slack):
            raise Unsteady(bench.taken())
        feedback = bench.recent("drive", 30 / escort.bandwidth)
        feedback = feedback - bench.recent("dither", len(feedback))
        if swings(feedback - np.nanmedian(feedback), 0.42 * span(frame.limits)) > 4:
            raise Unsteady(bench.taken())
        return until()

    bench.wait(ticks, checked)
