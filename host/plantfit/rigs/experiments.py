"""The program of an experiment on a rig of several channels, before there is any model.

The test signals are played into the ports "signal NAME", and rough gains may hold the plant
meanwhile. A `keep` bound makes the signals and the setpoints give way, and bounds a drive that its
sensor answers at once.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from plantfit.blocks.affine import Affine, Expression, Signal, affine
from plantfit.blocks.program import Program, switch
from plantfit.rigs.channels import Channels, Sensing
from plantfit.rigs.rig import Rig

# Shares of the way from where a sensor starts to a bound that it must keep
_PROBED, _WARY, _GIVE_WAY = 0.4, 0.6, 0.8
_ON_BOUND = 0.02  # Of the bounds' span
_WARY_HOLDS = 100  # For the signals to grow to their whole size
FIRST_SHARE = 0.02  # Of the signal, when a probe starts
_APPROACH, _INSIDE = 0.4, 0.9  # How far a quick sensor may go in a tick, and to what of its bounds
_RETREAT = 0.3  # Of the pace at which a setpoint moves
_DERIVATIVE_FILTER = 0.6


@dataclass(frozen=True)
class Pace:
    """In ticks: a level of the signals lasts `hold`, and a held setpoint takes `travel` to move.

    With `growth` it is a probe: the signals grow to their whole size in so many ticks, and end for
    good once a kept sensor has gone far enough to show how large they may be. Drives that a
    quick sensor bounds get `ending` ticks to go off, as a controller's do.
    """

    hold: int
    travel: int = 1
    growth: int = 0
    ending: int = 0


@dataclass(frozen=True)
class Answer:
    """The sensor's next change is `carry` of its last one, plus `gain` of the drive's."""

    sensor: str
    drive: str
    carry: float
    gain: float


def is_held(rig: Rig) -> bool:
    return bool(rig.channels and rig.channels.held)


def experiment_program(rig: Rig, period: float, pace: Pace, answers: Sequence[Answer]) -> Program:
    assert rig.channels
    return _Experiment(rig, rig.channels, period, pace, answers).program


class _Experiment:
    def __init__(
        self, rig: Rig, channels: Channels, period: float, pace: Pace, answers: Sequence[Answer]
    ) -> None:
        self.program = program = Program(period)
        self._channels, self._pace = channels, pace
        self._readings = [
            program.port(f"measured {loop.sensor.name}", *loop.sensor_range(period))
            for loop in rig.loops
        ]
        self._starting: dict[Signal, Expression] = {}
        held = is_held(rig) and not pace.growth
        share = self._share(held)
        quick = {answer.sensor for answer in answers}
        slow = [s for s in channels.sensors if s.role == "state" and s.part.name not in quick]
        self._strained = program.let("strained", self._within(slow, _GIVE_WAY, 0.0, 1.0), (0, 1))
        if answers and pace.ending:
            program.port("ending", 0, 1)
            program.notes["winding_down"] = pace.ending
        for index, driving in enumerate(channels.drives):
            part = driving.part
            drive = program.port(f"drive {part.name}", *part.limits)
            width = drive.high - drive.low
            signal = program.port(f"{'dither' if held else 'signal'} {part.name}", -width, width)
            wanted = program.product("allowed signal", signal, share) + part.rest
            if held:
                centre = rig.loop(0, index).experiment.centre
                wanted += self._feedback(index, width) + (
                    0 if centre is None else centre - part.rest
                )
            if ending := program.ports.get("ending"):
                asked = switch(ending, 0.5, wanted, part.rest)
                wanted = affine(program.let("wanted", asked, part.limits))
            for answer in answers:
                if answer.drive == part.name:
                    wanted = self._bounded(wanted, drive, answer)
            if driving.max_rate:
                most = driving.max_rate * period
                wanted = drive + program.let("change", wanted - drive, (-most, most))
            program.set({drive: wanted})
        program.at_start(self._starting)
        program.steps.insert(0, program.steps.pop())
        program.notes |= {
            "drives": [drive.name for drive in rig.drives],
            "sensors": [sensor.name for sensor in rig.sensors],
            "outputs": channels.named("output"),
        }

    def _from_start(self, reading: Signal) -> Signal:
        signal = self.program.signal("from the start", reading.low, reading.high)
        self._starting[signal] = reading
        return signal

    def _share(self, held: bool) -> Signal:
        """How much of the signals is applied."""
        program, pace = self.program, self._pace
        # Under rough gains no probe has sized the signals, so they grow into a kept state's bounds.
        wary = held and any(s.keep and s.role == "state" for s in self._channels.sensors)
        least, first = FIRST_SHARE * wary, FIRST_SHARE if pace.growth or wary else 1
        share = program.signal("share", 0, 1, first)
        inside: Any = {share: share + 0.5 / pace.hold}
        outside, way = {share: share * 0.5}, _GIVE_WAY
        if pace.growth:
            inside = {share: share * FIRST_SHARE ** (-1 / pace.growth)}
            outside, way = {share: affine(0.0)}, _PROBED
        elif wary:
            inside = {share: share * FIRST_SHARE ** (-1 / (_WARY_HOLDS * pace.hold))}
            outside, way = {share: (share + least) * 0.5}, _WARY
        program.set(self._within(self._channels.sensors, way, inside, outside))
        return share

    def _within(self, sensors: Sequence[Sensing], way: float, inside: Any, outside: Any) -> Any:
        """A tree that is `outside` once any of them has gone that share of the `way` to a bound."""
        program = self.program
        for sensor, reading in zip(self._channels.sensors, self._readings, strict=True):
            if sensor.keep is None or sensor not in sensors:
                continue
            low, high = sensor.keep
            start = affine(0.0 if low < 0 < high else self._from_start(reading))
            for sign, bound in ((1, high), (-1, low)):
                beyond: Expression = (reading - start - (bound - start) * way) * sign
                # A plant may start on a bound or past it, as an empty tank does.
                if start.terms:
                    room, least = (bound - start) * sign, _ON_BOUND * (high - low)
                    beyond = program.let("beyond", switch(room, least, -1.0, beyond))
                inside = switch(beyond, 0.0, inside, outside)
        return inside

    def _bounded(self, wanted: Affine, drive: Signal, answer: Answer) -> Affine:
        """As near to `wanted` as keeps the sensor's next reading inside its bounds."""
        index = [sensor.part.name for sensor in self._channels.sensors].index(answer.sensor)
        program, reading = self.program, self._readings[index]
        low, high = self._channels.sensors[index].keep or (reading.low, reading.high)
        last, most = self._from_start(reading), _APPROACH * _INSIDE * (high - low) / 2
        unaided = (reading - (low + high) / 2) * _APPROACH + (reading - last) * answer.carry
        aimed = program.let("aim", unaided + (wanted - drive) * answer.gain, (-most, most))
        width = drive.high - drive.low
        change = program.let("change", (aimed - unaided) / answer.gain, (-width, width))
        program.set({last: reading})
        return drive + change

    def _feedback(self, drive: int, width: float) -> Affine:
        total = affine(0.0)
        for index, sensor in enumerate(self._channels.sensors):
            if sensor.pid and self._channels.main_drive(index) == drive:
                total += self._pid(sensor, sensor.pid, self._readings[index], width)
        return total

    def _pid(
        self, sensor: Sensing, gains: tuple[float, float, float], reading: Signal, width: float
    ) -> Affine:
        """A state is held at zero. An output follows its setpoint port, or stays where it was."""
        program, (kp, ki, kd) = self.program, gains
        target: Expression = 0.0 if sensor.role == "state" else self._from_start(reading)
        if sensor.range and isinstance(target, Signal):
            name, middle = f"setpoint {sensor.part.name}", sum(sensor.range) / 2
            setpoint, halfway = program.port(name, *sensor.range, middle), self._from_start(reading)
            rate = min(1.0, 4 / self._pace.travel)
            onward = {halfway: halfway + (setpoint - halfway) * rate}
            back = {halfway: halfway + (self._from_start(reading) - halfway) * (_RETREAT * rate)}
            program.set({target: target + (halfway - target) * rate})
            program.set(switch(self._strained, 0.5, onward, back))
        # The reading may span millions of counts, so the terms are taken from small differences.
        reach = 2 * width / (abs(kp) or abs(ki) * program.period * self._pace.hold or 1.0)
        error = program.let("error", target - reading, (-10 * reach, 10 * reach))
        last, total = self._from_start(reading), program.signal("integral", -width, width)
        change = program.let("change", (reading - last) * _DERIVATIVE_FILTER, (-reach, reach))
        program.set({last: last + change, total: total + error * (ki * program.period)})
        return error * kp + total - change * (kd / program.period)
