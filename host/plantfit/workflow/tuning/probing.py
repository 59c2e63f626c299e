"""First contact with a plant: its noise, its sign, its dead band and its pace."""

import math
from dataclasses import dataclass

import numpy as np

from plantfit.blocks.excitations import Excitation
from plantfit.control.exploring import Frame, Relay, ramp_program, relay_program
from plantfit.control.specification import Range, span
from plantfit.errors import RigError
from plantfit.records.record import Record
from plantfit.rigs.rig import Rig
from plantfit.tables.compiler import compile_program
from plantfit.workflow.checking import Checkup
from plantfit.workflow.tuning.bench import Bench

_LISTEN_TICKS = 40
_RAMP_TICKS = 300
_PATIENCE = 4  # Ramps' worth of ticks before a plant is taken not to answer
_MOVE = 0.03  # Of the outputs
_MOVE_SIGMAS = 20
_HEIGHT = 1.3  # Of the relay, in the drive that it took past the dead band
_CLIMB = 8  # Such moves, under the relay
_FEWEST_TICKS = 120
_QUICK = 6.0, 300  # Seconds, or at most ticks: on a quick plant a surer first model is cheap.
_CYCLES = 14  # Of the plant's pace, for that climb


@dataclass(frozen=True)
class Rest:
    """The reading with the drive at rest. `drift` is its change a tick, and that change's."""

    reading: float
    noise: float
    drift: tuple[float, float]


@dataclass(frozen=True)
class Departure:
    """At `drive` the reading had moved by `distance`, three quarters of it in `pace` ticks.

    `excess` is the part of that drive which is past the plant's dead band or lift-off.
    """

    drive: float
    excess: float
    distance: float
    pace: float
    ticks: int

    @property
    def sign(self) -> int:
        return 1 if self.distance * self.excess > 0 else -1

    def checkup(self, rig: Rig, rest: Rest, period: float) -> Checkup:
        moved = self.drive - rig.drive.rest, self.distance, self.ticks * period, self.sign
        units = {"input_unit": rig.drive.unit, "output_unit": rig.sensor.unit}
        return Checkup(period, rest.reading, rest.noise, *moved, **units)  # type: ignore[arg-type]


def listen(bench: Bench, frame: Frame) -> Rest:
    rest = bench.rig.drive.rest
    idle = ramp_program(frame, (rest, rest), 1, span(frame.outputs), (0.0, 0.0))
    bench.begin(compile_program(idle), sum(frame.outputs) / 2)
    bench.wait(max(10, min(_LISTEN_TICKS, 20 / frame.period)))
    readings = bench.taken().y
    ticks = np.flatnonzero(np.isfinite(readings)) - len(readings) + 1.0
    readings = readings[np.isfinite(readings)]
    floor = bench.rig.resolution(frame.period) / math.sqrt(12)
    for degree in (2, 1, 0):
        terms, spread = np.polyfit(ticks, readings, degree, cov="unscaled")
        noise = max(floor, float(np.std(readings - np.polyval(terms, ticks), ddof=degree + 1)))
        if abs(terms[0]) > 4 * noise * math.sqrt(spread[0, 0]):
            break
    curving, pace, reading = np.pad(terms, (2 - degree, 0)).tolist()
    return Rest(reading, noise, (pace, 2 * curving))


def depart(bench: Bench, frame: Frame, rest: Rest, outputs: Range) -> Departure:
    """Ramp the drive until the reading moves: one way and then, as from an end stop, the other."""
    rig, start = bench.rig, bench.rig.drive.rest
    travel = max(outputs[1], rest.reading) - min(outputs[0], rest.reading)
    distance = max(_MOVE * travel, _MOVE_SIGMAS * rest.noise)
    ends = sorted(frame.limits, key=lambda end: (-abs(end - start), -end))
    for end in (end for end in ends if end != start):
        ramp = ramp_program(frame, (start, end), _RAMP_TICKS, distance, rest.drift)
        bench.begin(compile_program(ramp), sum(outputs) / 2)

        def has_moved() -> bool:
            away = bench.recent("measured", math.inf) - bench.recent("reference", math.inf)
            return bool(abs(away).max() >= distance)

        if bench.wait(_PATIENCE * _RAMP_TICKS, has_moved):
            break
    else:
        raise RigError(
            f"The reading stayed at {rest.reading:.4g} {rig.sensor.unit} under the whole drive. "
            "Check the plant's supply, a common ground, the pins in the rig file, and that nothing "
            "is jammed."
        )
    run = bench.taken()
    away = np.nan_to_num(run.y - run.extras["reference"])
    last = int(np.argmax(abs(away) >= distance))
    pace = max(2, last - int(np.flatnonzero(abs(away[: last + 1]) <= distance / 4)[-1]))
    drive = start + (end - start) * min(1.0, last / _RAMP_TICKS)
    excess = (end - start) * min(1.0, last / _RAMP_TICKS, 2.5 * pace / _RAMP_TICKS)
    return Departure(drive, excess, math.copysign(distance, away[last]), pace, last)


def rock(bench: Bench, frame: Frame, rest: Rest, outputs: Range, left: Departure) -> Record:
    """Lead the plant a little way under a relay. That is enough for a first, local model."""
    distance, height = abs(left.distance), _HEIGHT * abs(left.excess) * left.sign
    travel = max(outputs, key=lambda end: abs(end - rest.reading)) - rest.reading
    climb = min(_CLIMB * distance, abs(travel) / 2)
    target, ticks = rest.reading + math.copysign(climb, travel), _CYCLES * left.pace
    bias, band = left.drive - _HEIGHT * left.excess, max(4 * rest.noise, distance / 3)
    relay = Relay(bias, height, 1.5 * left.pace, height / (8 * left.pace), band)
    program = relay_program(frame, relay, climb / (0.7 * ticks))
    dither = Excitation("prbs", 0, abs(height) / 3, round(4 * ticks), max(1, round(left.pace / 2)))
    bench.begin(compile_program(program), target, dither)

    def strays() -> bool:
        return bool(abs(bench.recent("measured", 1) - bench.recent("reference", 1)) > 7 * distance)

    quick = min(_QUICK[0] / frame.period, _QUICK[1])
    bench.wait(max(0.75 * ticks, _FEWEST_TICKS, quick), strays)
    return bench.taken()
