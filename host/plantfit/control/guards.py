"""Guards that watch the plant through its model, as the first steps of a control program.

They read only the ports, so they suit any law, and saturation does not blind them. Each ends the
run by taking a signal out of its range. docs/safety.md explains what they tell apart.
"""

from collections.abc import Callable, Mapping
from typing import Any, Protocol, cast

import numpy as np

from plantfit.blocks.affine import Affine, Expression, Signal, dot
from plantfit.blocks.curves import Curve
from plantfit.blocks.program import Program, switch
from plantfit.control.chains import Filter, advanced, chain, pole_placing_input, pruned
from plantfit.control.designed import Design
from plantfit.control.guard_settings import GuardSettings, guard_settings
from plantfit.control.ports import Ports
from plantfit.control.specification import Range, span
from plantfit_wire import faults

_Rows = Mapping[Signal, Expression]

STAGES = 10
# Shares of the full drive
_LOAD_LIMIT = 0.8  # Any load that is larger has taken the plant out of the drive's hands.
_STRANDED_LOAD = 0.2  # Enough, where the whole drive leaves the plant outside its data
_LOAD_CLAMP = 1.3
_PUSHING = 0.5
_CREDIT = 0.1  # The change of load that the reading's travel can vouch for in advance
_PROBE = 0.4, 0.65, 0.8  # Shares of the trip's area where the probe starts, steepens and is full
_CREEP = 3  # How many proofs of life an answer time can bring against the drive
_SWING = 0.5  # Of the drive's span
_SWINGS = 7
_SLOWEST_SWING = 25  # Radians of the feedback's bandwidth


class LoopPorts(Protocol):
    """One output and the drive that moves it. `outputs` is the range of `measured`."""

    program: Program
    measured: Signal
    drive: Signal
    dither: Signal
    started: Signal
    outputs: Range
    probe: Expression

    @property
    def setpoint(self) -> Signal | Affine: ...


def add_guards(ports: Ports, controller: Design) -> None:
    """Call it before any other step, while `ports.drive` is still the last tick's."""
    guards = Guards(ports, guard_settings(controller, STAGES))
    guards.add(guards.observed_load())
    if controller.model.output_limits is not None:
        ports.program.notes["limits"] = list(controller.model.output_limits)


def _one_of(trees: list[Any], index: Signal, first: int = 0) -> Any:
    if len(trees) == 1:
        return trees[0]
    half = len(trees) // 2
    below, above = _one_of(trees[:half], index, first), _one_of(trees[half:], index, first + half)
    return switch(index, first + half - 0.5, below, above)


class Guards:
    """Each guard gives its stages: trees of rows, to run in order once a round."""

    def __init__(self, ports: LoopPorts, settings: GuardSettings) -> None:
        self._ports, self._settings = ports, settings
        self._program = program = ports.program
        most, outputs = _LOAD_CLAMP * settings.full, span(ports.outputs)
        self._load = program.signal("load", -most, most)
        self._mean_load = program.signal("mean load", -most, most)
        # The filtered reading's change in this round, beyond what noise explains. Over the whole
        # range, a remainder too small to add to the reading would count as travel for ever.
        self._rise, self._fall = (program.signal(way, 0, outputs / 8) for way in ("rise", "fall"))
        most = _CREEP * settings.proof / settings.answer_time
        self._creep = program.signal("creep", 0, most)
        self._reading = program.signal("reading", *ports.outputs)
        self.stage: Signal | None = None
        self._started = ports.started
        if settings.stride > 1:
            self._started = program.signal("guards started", 0, 1)
            self.stage = program.signal("stage", 0, STAGES, initial=STAGES - 1)

    def add(self, estimating: list[Any]) -> None:
        """`estimating` is from `observed_load` or `given_load`."""
        stages = [*estimating, *self.stillness(), self.lost_control(), *self.ringing()]
        for tree in stages if self.stage is None else [_one_of(stages, self.stage)]:
            self._program.set(tree)
        self._program.notes["guarded"] = True

    def _count_stages(self, within: _Rows, anew: _Rows) -> None:
        if stage := self.stage:
            rows = {stage: stage + 1, **within}, {stage: 0.0, **anew}
            self._program.set(switch(stage, STAGES - 1.5, *rows))

    def _felt_drive(self, lag: int) -> tuple[Signal, Signal]:
        """Each tick: the first drive as the plant feels it, and the change since, over a round.

        A delay line starts full of zeros, which is why this is a change.
        """
        program, ports, settings = self._program, self._ports, self._settings
        curve, whole = settings.curve, span(settings.drives)
        first = program.signal("first drive", *settings.drives)
        change = program.signal("drive change", -whole, whole)

        def with_drive(rows: Callable[[Expression], Any]) -> Any:
            return curve.tree(ports.drive, lambda u, _: rows(u)) if curve else rows(ports.drive)

        starting, later = (
            with_drive(lambda u: {first: u}),
            with_drive(lambda u: {change: u - first}),
        )
        program.set(switch(ports.started, 0.5, starting, later))
        late = program.delay("late drive change", change, lag)
        if self.stage is None:
            return first, late
        total, mean = (program.signal(name, -whole, whole) for name in ("sum", "mean drive"))
        more = total + late / STAGES
        self._count_stages({total: more}, {total: 0.0, mean: more})
        return first, mean

    def observed_load(self) -> list[Any]:
        """From a disturbance observer of the guards' own."""
        program, ports, settings = self._program, self._ports, self._settings
        assert settings.observer
        plant, poles = settings.observer.plant, settings.observer.load_filter
        first_drive, drive_change = self._felt_drive(plant.lag)
        whole, outputs = span(settings.drives), span(ports.outputs)
        readings = chain(program, "filtered reading", poles, ports.outputs, outputs)
        drives = Filter(program, "filtered drive", poles, drive_change)
        gap = program.signal("filter gap", -outputs, outputs)
        gain, highest = plant.numerator[0], pole_placing_input(poles, readings, gap)
        given = drives.output(np.multiply(plant.numerator, poles[0] / gain).tolist())
        moving = dot(plant.denominator[1:], [*readings[1:], highest]) / gain
        unheld = first_drive + given - moving
        return self._with_travel(
            {readings[0]: ports.measured},
            {**drives.advance(), gap: self._reading - readings[0]},
            settings.observer.hold.tree(
                readings[0], lambda hold, _: {self._load: pruned(unheld - hold, whole)}
            ),
            advanced(readings, highest),
        )

    def given_load(self, load: Expression) -> list[Any]:
        """From a law that estimates the load itself."""
        self._count_stages({}, {})
        return self._with_travel({}, {}, {self._load: load}, {})

    def _with_travel(self, first: _Rows, before: _Rows, loading: Any, after: _Rows) -> list[Any]:
        """The load's stages, and the reading's travel through a backlash as wide as noise."""
        program, settings, reading = self._program, self._settings, self._reading
        measured, trailing = self._ports.measured, program.signal("trailing", *self._ports.outputs)
        # The filter lags by no more than noise, so a reading that stops is seen to stop at once.
        lagging = program.signal("filter's lag", -settings.noise_peak, settings.noise_peak)
        smooth = reading - lagging
        starting = {reading: measured, trailing: measured, **first}
        sampling = {reading: measured, lagging: (measured - smooth) * (1 - settings.smoothing)}
        if settings.jump is not None:
            jump = program.signal("jump", -settings.jump, settings.jump, fault=faults.SENSOR)
            sampling[jump] = measured - reading
        band = settings.noise_band
        travel = {self._rise: smooth - trailing - band, self._fall: trailing - smooth - band}
        moved_on = {
            **after,
            trailing: trailing + self._rise - self._fall,
            self._creep: self._rise + self._fall,
            self._mean_load: self._mean_load + (self._load - self._mean_load) * settings.averaging,
        }
        return [
            switch(self._started, 0.5, starting, sampling),
            {**before, **travel},
            loading,
            switch(self._started, 0.5, {self._mean_load: self._load}, moved_on),
        ]

    def stillness(self) -> list[Any]:
        """A load that changes while the reading stands still is a frozen sensor, or a jam.

        A load that creeps looks the same, as the feedback hides it. So before the trip the drive
        is pushed further the same way, until the reading moves or the drive is full.
        """
        program, settings = self._program, self._settings
        full, area = settings.full, max(settings.answer_area, settings.full * settings.knock_time)
        self._ports.probe = probe = program.signal("probe", -2 * full, 2 * full)
        tripped = program.signal("unanswered", 0, area, fault=faults.NO_RESPONSE)
        start, knee = (share * settings.answer_area for share in _PROBE[:2])
        gentle = _CREDIT * full * settings.answer_area / area
        push = Curve((start, knee, _PROBE[2] * area), (0.0, gentle, 2 * full))

        def pushing(sign: int, suspicion: Signal) -> Any:
            return push.tree(suspicion, lambda line, _: {probe: line * sign, tripped: suspicion})

        stages, probing = [], cast(Any, {probe: 0.0})
        for sign in (-1, 1):
            suspicion = program.signal(f"suspicion {sign:+}", 0, 2 * area)
            stages.append(self._suspecting(sign, suspicion, area))
            probing = switch(suspicion, start, probing, pushing(sign, suspicion))
        return [*stages, probing]

    def _suspecting(self, sign: int, suspicion: Signal, area: float) -> Any:
        """Sum the load beyond what the reading's travel has vouched for. Travel clears the sum.

        A move the drive's way vouches for more than one against it, as a failing sensor makes.
        """
        settings, credit = self._settings, _CREDIT * self._settings.full
        proof, load, mean = settings.proof, self._load * sign, self._mean_load * sign
        accepted = self._program.signal(f"accepted load {sign:+}", 0, 2 * settings.full)
        unexplained = load - accepted - settings.drift
        summed = {suspicion: suspicion + unexplained - (self._rise + self._fall) * (area / proof)}
        against = self._creep if self._can_push(sign) else self._progress(-sign)
        # The filter runs on after a reading stops, which must not earn more than one credit.
        price = max(proof, 1.5 * settings.noise_peak)
        earned = accepted + (self._progress(sign) + against) * (credit / price)
        fading = {accepted: earned + (mean - accepted) * (settings.averaging / 2), **summed}
        above = switch(earned - mean, credit, fading, {accepted: mean + credit, **summed})
        tree: Any = switch(earned - mean, 0.0, {accepted: earned, **summed}, above)
        if not self._can_push(sign):
            # With the drive off a plant may lie on a stop, as an empty tank does.
            data, way = settings.data, sign * np.sign(settings.full_speed)
            edge = way * data[int(way > 0)] - 0.1 * span(data)
            tree = switch(self._ports.measured * way, edge, tree, {suspicion: 0.0, accepted: mean})
        return switch(self._started, 0.5, {accepted: load}, tree)

    def _progress(self, sign: int) -> Signal:
        return self._rise if sign * self._settings.full_speed > 0 else self._fall

    def _can_push(self, sign: int) -> bool:
        settings = self._settings
        return abs(settings.drives[sign > 0] - settings.rest) >= settings.full / 4

    def lost_control(self) -> Any:
        """The drive pushes hard, and the plant gives way as if it did not, or worse.

        Progress the right way counts against the load, since a model may overrate the drive.
        """
        program, settings, drive = self._program, self._settings, self._ports.drive
        full, curve = settings.full, settings.curve
        area = full * max(
            (1 - _LOAD_LIMIT) * settings.answer_time / 2,
            (_LOAD_CLAMP - _LOAD_LIMIT) * settings.knock_time,
        )
        excess = program.signal("excess load", 0, 2 * area)
        tripped = program.signal("lost control", 0, area, fault=faults.MODEL_MISMATCH)
        tree: Any = {excess: excess * 0.5}
        for sign in filter(self._can_push, (-1, 1)):
            weight = _LOAD_LIMIT * full / abs(settings.full_speed)
            more = self._load * sign - _LOAD_LIMIT * full - self._progress(sign) * weight
            rows: Any = {excess: excess + more, tripped: excess}
            if not settings.wanders:
                way, limit = sign * np.sign(settings.full_speed), settings.limits[sign > 0]
                # Any real progress shows that it is only slow, as a larger tank is.
                lacking = self._load * sign - self._progress(sign) * (8 * weight)
                stranded = {**rows, excess: excess + lacking - _STRANDED_LOAD * full}
                behind = way * settings.data[int(way < 0)] - 0.05 * span(settings.data)
                whole = limit * sign - 0.02 * span(settings.limits)
                worse = switch(lacking - more, _STRANDED_LOAD * full, rows, stranded)
                outside = switch(self._reading * way, behind, worse, rows)
                rows = switch(drive * sign, whole, rows, outside)
            edge = settings.rest + _PUSHING * (settings.drives[sign > 0] - settings.rest)
            edge = float(curve.inverse()(np.array(edge))) if curve else edge
            tree = switch(drive * sign, edge * sign, tree, rows)
        return tree

    def ringing(self) -> list[Any]:
        """Count the drive's large swings. Time and new commands take them off the count.

        The reading must swing too: a coarse sensor's steps only kick the drive.
        """
        program, ports, settings = self._program, self._ports, self._settings
        limits = settings.limits
        swing = _SWING * span(limits)
        count = program.signal("swings", 0, 2 * _SWINGS)
        extreme = program.signal("extreme drive", *limits)
        rising = program.signal("drive rising", 0, 1)
        tripped = program.signal("ringing", 0, _SWINGS, fault=faults.RINGING)
        crossed, high = (program.signal(name, 0, 1) for name in ("crossed", "reading high"))
        rate = min(settings.bandwidth * settings.stride, 0.5)
        fading = {count: count - rate / _SLOWEST_SWING}

        def going(sign: int) -> Any:
            onward = {extreme: ports.drive, **fading}
            turn = {
                extreme: ports.drive,
                rising: float(sign < 0),
                count: count + crossed,
                tripped: count,
                crossed: 0.0,
            }
            ahead = (ports.drive - extreme) * sign
            return switch(ahead, 0.0, switch(ahead, -swing, turn, fading), onward)

        # In these units a change of one can swing the drive by about half of what counts.
        command: Affine = ports.setpoint * (2 / settings.largest_step) + ports.dither * (8 / swing)
        last = program.signal("last command", *command.bounds())
        same = {} if self.stage is None else {self._started: 1.0}
        changed, moved = {last: command, count: count - 3, **same}, command - last
        # Through a backlash, since a saturated loop may ring wholly on one side of its setpoint.
        middle, ripple = program.signal("middle reading", *ports.outputs), settings.ripple
        error = self._reading - middle
        down, up = ({middle: self._reading + way * ripple, **same} for way in (1, -1))
        below, above = {**down, crossed: 1.0, high: 0.0}, {**up, crossed: 1.0, high: 1.0}
        steady = switch(
            high,
            0.5,
            switch(error, ripple, switch(error, -ripple, down, same), above),
            switch(error, -ripple, below, switch(error, ripple, same, up)),
        )
        return [
            switch(rising, 0.5, going(-1), going(1)),
            switch(moved, -1.0, changed, switch(moved, 1.0, steady, changed)),
        ]
