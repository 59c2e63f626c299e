"""The program of an experiment on a rig of several channels, before there is any model.

The test signals are played into the ports "signal NAME", and rough gains may hold the plant
meanwhile. A `keep` bound makes the signals give way.
"""

from dataclasses import dataclass
from typing import Any

from plantfit.blocks.affine import Affine, Expression, Signal, affine
from plantfit.blocks.program import Program, switch
from plantfit.rigs.channels import Channels, Sensing
from plantfit.rigs.rig import Rig

# Shares of the way from where a sensor starts to a bound that it must keep
_PROBED, _WARY, _GIVE_WAY = 0.4, 0.6, 0.8
_WARY_HOLDS = 100  # For the signals to grow to their whole size
FIRST_SHARE = 0.02  # Of the signal, when a probe starts
_DERIVATIVE_FILTER = 0.6


@dataclass(frozen=True)
class Pace:
    """In ticks: a level of the signals lasts `hold`, and a held setpoint takes `travel` to move.

    With `growth` it is a probe: the signals grow to their whole size in so many ticks, and end for
    good once a kept sensor has gone far enough to show how large they may be.
    """

    hold: int
    travel: int = 1
    growth: int = 0


def is_held(rig: Rig) -> bool:
    return bool(rig.channels and rig.channels.held)


def experiment_program(rig: Rig, period: float, pace: Pace) -> Program:
    assert rig.channels
    return _Experiment(rig, rig.channels, period, pace).program


class _Experiment:
    def __init__(self, rig: Rig, channels: Channels, period: float, pace: Pace) -> None:
        self.program = program = Program(period)
        self._channels, self._pace = channels, pace
        self._readings = [
            program.port(f"measured {loop.sensor.name}", *loop.sensor_range(period))
            for loop in rig.loops
        ]
        self._starting: dict[Signal, Expression] = {}
        held = is_held(rig)
        share = self._share(held)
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
        for sensor, reading in zip(self._channels.sensors, self._readings, strict=True):
            if sensor.keep is None:
                continue
            low, high = sensor.keep
            start = affine(0.0 if low < 0 < high else self._from_start(reading))
            for sign, bound in ((1, high), (-1, low)):
                beyond: Expression = (reading - start - (bound - start) * way) * sign
                # A plant may start on the far side of a bound, as an empty tank does.
                if start.terms:
                    beyond = program.let("beyond", switch((bound - start) * sign, 0, -1.0, beyond))
                inside = switch(beyond, 0.0, inside, outside)
        program.set(inside)
        return share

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
            eased = halfway + (setpoint - halfway) * rate, target + (halfway - target) * rate
            program.set(dict(zip((halfway, target), eased, strict=True)))
        # The reading may span millions of counts, so the terms are taken from small differences.
        reach = 2 * width / (abs(kp) or abs(ki) * program.period * self._pace.hold or 1.0)
        error = program.let("error", target - reading, (-10 * reach, 10 * reach))
        last, total = self._from_start(reading), program.signal("integral", -width, width)
        change = program.let("change", (reading - last) * _DERIVATIVE_FILTER, (-reach, reach))
        program.set({last: last + change, total: total + error * (ki * program.period)})
        return error * kp + total - change * (kd / program.period)
