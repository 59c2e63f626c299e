"""What the plant itself says of a controller: its loop's margins, and its steps."""

import math
from bisect import bisect_left
from dataclasses import dataclass, replace
from itertools import pairwise

import numpy as np
from scipy.ndimage import uniform_filter1d
from scipy.signal import detrend

from plantfit.arrays import Floats
from plantfit.control.controller import Controller
from plantfit.control.injection import Injection
from plantfit.control.margins import Margins, frequency_grid
from plantfit.control.metrics import holds, swings
from plantfit.control.plant_set import measured_member
from plantfit.control.specification import Range, span
from plantfit.records.record import Record
from plantfit.tables.table import Table
from plantfit.workflow.tuning.bench import Bench
from plantfit.workflow.tuning.injecting import bridged

_STEPS = (0.07, 1.0, 0.96, 0.0, 0.55)  # Shares of the range, from the end nearer to the plant
_NOISE_GROWTH = 2.0  # Of a reading's variance, under feedback and by chance
_SMALL = 0.12  # Of the range
_RATTLE = 7  # Swings; a loop with the designed margins makes three at most.
_QUICK = 1.4, 700  # Seconds, or at most ticks, that a setpoint is held however quick the plant


@dataclass(frozen=True)
class Proof:
    """A trial's worst figures, beyond what noise and the sensor's steps explain.

    `overshoot` is a share of the step. At rest, the output's worst `error` and its `buzz` are
    shares of the range, and the drive's `chatter`, of which `hunting` is slow, of its span.
    `small_overshoot` is that of the small steps alone.
    """

    run: Record
    overshoot: float
    error: float
    buzz: float
    chatter: float
    hunting: float
    small_overshoot: float


@dataclass(frozen=True)
class MeasuredMargins:
    """Of the loop at one setpoint: from injection on the plant, and from the model."""

    setpoint: float
    measured: Margins
    predicted: Margins


def settle(
    bench: Bench, controller: Controller, setpoint: float, size: float, linger: float
) -> None:
    """Until the on-board model has arrived, and then `linger` ticks more."""
    bench.set(setpoint)
    longest = controller.verified and controller.verified.longest_move
    longest = longest or 20 * controller.specification.settling
    patience = 3 * max(longest, 2 * controller.specification.settling) / controller.period

    def arrived() -> bool:
        return bool(abs(bench.recent("prediction", 1)[0] - setpoint) <= 0.02 * size)

    bench.wait(patience, arrived)
    bench.wait(linger)


def measured_margins(controller: Controller, injections: list[Injection]) -> list[MeasuredMargins]:
    inverse, law = controller.inverse, controller.feedback.law
    grid, found = frequency_grid(inverse.plant, controller.feedback.bandwidth), []
    for each in sorted(injections, key=lambda each: each.setpoint):
        member = measured_member(inverse, each, grid)
        loops = member.loop(law, grid), replace(member, ratio=1.0).loop(law, grid)
        found.append(
            MeasuredMargins(each.setpoint, *(loop.margins(controller.period) for loop in loops))
        )
    return found


def try_gently(bench: Bench, controller: Controller, table: Table, outputs: Range) -> Record:
    """One small step, toward the nearer end of the range."""
    here = float(bench.recent("measured", 5).mean())
    end = min(outputs, key=lambda end: abs(end - here))
    bench.begin(table, end)
    settle(bench, controller, end, span(outputs) / 10, 3 / controller.feedback.bandwidth)
    return bench.taken()


def try_steps(bench: Bench, controller: Controller, table: Table, outputs: Range) -> Proof:
    """Large and small, both ways, and last the step that the design promised."""
    asked, period = controller.specification, controller.period
    here = float(bench.recent("measured", 5).mean())
    near, far = sorted(outputs, key=lambda end: abs(end - here))
    setpoints = [near + share * (far - near) for share in _STEPS]
    if bench.rig.motion == "speed" and outputs[0] <= 0 <= outputs[1]:
        # Friction is at its worst in a slow turn.
        setpoints[-1:-1] = [share * max(outputs, key=abs) for share in (0.13, 0.04)]
    promised = min(max(asked.step, span(outputs) / 5), span(outputs) / 2)
    setpoints.append(setpoints[-1] - math.copysign(promised, far - near))
    # Stiction takes long to show.
    patience = 6 if bench.rig.motion == "level" else 12
    linger = max(1.2 * asked.settling / period, patience / controller.feedback.bandwidth)
    linger = max(linger, min(_QUICK[0] / period, _QUICK[1]))
    bench.begin(table, setpoints[0])
    for done, (before, setpoint) in enumerate(pairwise([here, *setpoints])):
        bench.expect(1.3 * linger * (len(setpoints) - done))
        settle(bench, controller, setpoint, abs(setpoint - before), linger)
    return proof_of(bench.taken(), controller, outputs, linger)


def _oscillation(signal: Floats) -> float:
    """The largest amplitude at which it keeps swinging."""
    sizes = np.sort(abs(signal))
    fewer = bisect_left(sizes, True, key=lambda size: swings(signal, size) < _RATTLE)
    return float(sizes[fewer]) if fewer < len(sizes) else 0.0


def proof_of(run: Record, controller: Controller, outputs: Range, linger: float) -> Proof:
    noise, count = controller.model.evidence.noise or 0.0, run.info["resolution"]
    if run.info["motion"] != "level":  # An encoder has no noise but its rounding.
        noise = count / math.sqrt(6)
    window = max(1, round(0.3 / controller.feedback.bandwidth))
    unseen = 3.5 * noise / math.sqrt(window)
    if run.info["motion"] == "speed":  # Its rounding errors cancel from one tick to the next.
        unseen = (0.5 + 1 / window) * count
    readings, drives, rest = bridged(run.y), bridged(run.u), slice(-round(linger / 2), -window)
    smooth, figures = uniform_filter1d(readings, window), []
    predicted = bridged(run.extras["prediction"])
    for hold in holds(run):
        error, drive = smooth[hold.ticks] - hold.target, drives[hold.ticks][rest]
        past = (error * np.sign(hold.size)).max() - unseen - 0.003 * span(outputs)
        # An oscillation shows as more scatter than the sensor's own.
        scatter = np.var(detrend(readings[hold.ticks][rest])) - _NOISE_GROWTH * noise**2
        buzz = math.sqrt(2 * max(0.0, scatter)) - count / 4
        # Play in the gears rattles in bursts, which may be over before the plant is at rest.
        arrived = abs(predicted[hold.ticks] - hold.target) <= 0.1 * abs(hold.size)
        stray = (readings - predicted)[hold.ticks][arrived]
        buzz = max(buzz, _oscillation(stray) - max(3 * noise, count))
        figures.append(
            (
                past / abs(hold.size),
                (abs(error[rest]).max() - 1.5 * unseen) / span(outputs),
                buzz / span(outputs),
                drive.std() / span(controller.specification.limits),
                uniform_filter1d(drive, 4 * window).std() / span(controller.specification.limits),
                past / abs(hold.size) * (abs(hold.size) < _SMALL * span(outputs)),
            )
        )
    return Proof(run, *np.max(figures, axis=0, initial=0.0).tolist())
