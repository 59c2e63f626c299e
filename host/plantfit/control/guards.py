"""Guards that watch the plant through its model, as the first steps of a control program.

They read only the ports, so they suit any law, and saturation does not blind them. Each ends the
run by taking a signal out of its range. docs/safety.md explains what they tell apart.
"""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any, cast

import numpy as np

from plantfit.blocks.affine import Affine, Expression, Signal, affine, dot
from plantfit.blocks.curves import Curve
from plantfit.blocks.program import Program, switch
from plantfit.control.chains import Filter, advanced, chain, pole_placing_input, pruned
from plantfit.control.designed import Design
from plantfit.control.guard_settings import GuardSettings, guard_settings
from plantfit.control.ports import Ports
from plantfit.control.specification import Range, span
from plantfit_wire import faults

_Rows = Mapping[Signal, Expression]

STAGES = 12
# Shares of the full drive
_LOAD_LIMIT = 0.8  # Any load that is larger has taken the plant out of the drive's hands.
_COLD_LIMIT = 0.6
_LOAD_CLAMP = 1.3
_PUSHING = 0.5
_CREDIT = 0.07  # The change of load that a move of the reading vouches for in advance
_DOUBTFUL = 0.3, 0.15  # A load that is tested: as a rule, and with the drive at its limit
_EASING = 0.3  # By how much that test takes the drive off
_TEST = 3, 7, 7.5, 100  # When it starts, is full, fails and is repeated, in answer times
_PROBE = 0.4, 0.65, 0.8  # Shares of the trip's area where the probe starts, steepens and is full
_SPIKE = 3  # Rounds for which a coarse sensor's step shows as a load
_JUMP_TICKS = 2  # A spike is over sooner.
_SWING = 0.5  # Of the drive's span
_SWINGS = 7
_SLOWEST_SWING = 25  # Radians of the feedback's bandwidth


@dataclass(frozen=True)
class Loop:
    """One output and the drive that moves it. A change of `setpoint` excuses a swing."""

    program: Program
    measured: Signal
    drive: Signal
    dither: Signal
    started: Signal
    setpoint: Signal | Affine

    @property
    def outputs(self) -> Range:
        return self.measured.low, self.measured.high


def add_guards(ports: Ports, controller: Design) -> None:
    """Call it before any other step, while `ports.drive` is still the last tick's."""
    loop = Loop(
        ports.program, ports.measured, ports.drive, ports.dither, ports.started, ports.setpoint
    )
    guards = Guards(loop, guard_settings(controller, STAGES))
    guards.add(guards.observed_load())
    ports.probing = guards.unprobed, guards.probe
    if controller.model.output_limits is not None:
        ports.program.notes["limits"] = list(controller.model.output_limits)


def _one_of(trees: list[Any], index: Signal, first: int = 0) -> Any:
    if len(trees) == 1:
        return trees[0]
    half = len(trees) // 2
    below, above = _one_of(trees[:half], index, first), _one_of(trees[half:], index, first + half)
    return switch(index, first + half - 0.5, below, above)


class Guards:
    """Each guard gives its stages: trees of rows, to run in order once a round.

    The law sets `unprobed` to the drive that it wants, and applies that plus `probe`.
    """

    def __init__(self, ports: Loop, settings: GuardSettings) -> None:
        self._ports, self._settings = ports, settings
        self._program = program = ports.program
        most, outputs = _LOAD_CLAMP * settings.full, span(ports.outputs)
        self._load = program.signal("load", -most, most)
        self._mean_load = program.signal("mean load", -most, most)
        # The filtered reading's change in this round, beyond what noise explains. Over the whole
        # range, a remainder too small to add to the reading would count as travel for ever.
        self._rise, self._fall = (program.signal(way, 0, outputs / 8) for way in ("rise", "fall"))
        self._travel = program.signal("travel", 0, 8 * settings.proof)
        self.unprobed = program.signal("unprobed drive", *settings.limits)
        self.probe = program.signal("probe", -2 * settings.full, 2 * settings.full)
        self._load_limit: Expression = _LOAD_LIMIT * settings.full
        self._reading = program.signal("reading", *ports.outputs)
        self.stage: Signal | None = None
        self._started = ports.started
        if settings.stride > 1:
            self._started = program.signal("guards started", 0, 1)
            self.stage = program.signal("stage", 0, STAGES, initial=STAGES - 1)

    def add(self, estimating: list[Any]) -> None:
        """`estimating` is from `observed_load` or `given_load`."""
        self._forbid_jumps()
        stages = [*estimating, *self.stillness(), self.lost_control(), *self.ringing()]
        for tree in stages if self.stage is None else [_one_of(stages, self.stage)]:
            self._program.set(tree)
        self._program.notes["guarded"] = True

    def _forbid_jumps(self) -> None:
        """Each tick. A reading that the plant cannot have got to may be a spike, until it stays."""
        program, ports, jump = self._program, self._ports, self._settings.jump
        if jump is None:
            return
        last = program.signal("last plausible reading", *ports.outputs)
        count = program.signal("jumped", 0, _JUMP_TICKS - 0.5, fault=faults.SENSOR)
        jumped, plausible = {count: count + 1}, {last: ports.measured, count: 0.0}
        change = ports.measured - last
        judged = switch(change, jump, switch(change, -jump, jumped, plausible), jumped)
        program.set(switch(ports.started, 0.5, plausible, judged))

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
        if settings.thermal:
            self._load_limit = limit = program.signal(
                "load limit", _COLD_LIMIT * settings.full, _LOAD_LIMIT * settings.full
            )

        def loading(hold: Affine, _: float) -> _Rows:
            rows = {self._load: pruned(unheld - hold, whole)}
            if settings.thermal:  # A draught takes a share of the losses, so little when cold.
                rows[limit] = pruned(hold / 2 + _COLD_LIMIT * settings.full, whole)
            return rows

        return self._with_travel(
            {readings[0]: ports.measured},
            {**drives.advance(), gap: self._reading - readings[0]},
            settings.observer.hold.tree(readings[0], loading),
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
        band = settings.noise_band
        travel = {self._rise: smooth - trailing - band, self._fall: trailing - smooth - band}
        moved_on = {
            **after,
            trailing: trailing + self._rise - self._fall,
            self._travel: self._travel + self._rise + self._fall,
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
        program, settings, probe = self._program, self._settings, self.probe
        full, area = settings.full, max(settings.answer_area, settings.full * settings.knock_time)
        start, knee = (share * settings.answer_area for share in _PROBE[:2])
        gentle = _CREDIT * full * settings.answer_area / area
        push = Curve((start, knee, _PROBE[2] * area), (0.0, gentle, 2 * full))
        suspicions = {sign: program.signal(f"suspicion {sign:+}", 0, 2 * area) for sign in (-1, 1)}
        # The more suspicion, the more travel it takes: the filter runs on after a reading stops.
        proven = self._travel - (suspicions[-1] + suspicions[1]) * (1.5 * settings.proof / area)
        proven -= settings.proof / 4
        tests, easing = zip(*(self._load_test(sign, proven) for sign in (-1, 1)), strict=True)
        eased = easing[0] - easing[1]

        def pushing(sign: int, suspicion: Signal) -> Any:
            return push.tree(suspicion, lambda line, _: {probe: line * sign + eased})

        stages, probing = [*tests], cast(Any, {probe: eased})
        for sign, suspicion in suspicions.items():
            stages.append(self._suspecting(sign, suspicion, area, proven))
            probing = switch(suspicion, start, probing, pushing(sign, suspicion))
        return [*stages, switch(proven, 0.0, probing, {probe: 0.0, self._travel: 0.0})]

    def _suspecting(self, sign: int, suspicion: Signal, area: float, proven: Affine) -> Any:
        """Sum the load beyond what was accepted when the reading last proved itself alive."""
        settings, drive, full = self._settings, self._ports.drive, self._settings.full
        load, mean, credit = self._load * sign, self._mean_load * sign, _CREDIT * full
        accepted = self._program.signal(f"accepted load {sign:+}", 0, 2 * full)
        tripped = self._program.signal("unanswered", -8 * full, area, fault=faults.NO_RESPONSE)
        fading = {accepted: accepted + (mean - accepted) * (settings.averaging / 2)}

        def summing(allowed: float) -> Any:
            rows = dict.fromkeys((suspicion, tripped), suspicion + load - accepted - allowed)
            return switch(accepted - mean, 0.0, rows, {**rows, **fading})

        still = summing(settings.drift)
        if self._can_push(sign):
            # At its limit the drive cannot probe, so only a larger change of load counts.
            still = switch(drive * sign, self._limit(sign), still, summing(settings.drift + credit))
        else:
            # With the drive off a plant may lie on a stop, as an empty tank does.
            data, way = settings.data, sign * np.sign(settings.full_speed)
            edge = way * data[int(way > 0)] - 0.1 * span(data)
            lying = {suspicion: 0.0, accepted: mean}
            still = switch(self._ports.measured * way, edge, still, lying)
        # A probe that was needed, and had room to act, shows that the mean lags a large load.
        alive = [{suspicion: 0.0, accepted: mean + times * credit} for times in (1, 4)]
        probed = switch((drive - self.unprobed) * sign, credit / 20, *alive)
        return switch(self._started, 0.5, {accepted: load}, switch(proven, 0.0, still, probed))

    def _load_test(self, sign: int, proven: Affine) -> tuple[Any, Affine]:
        """A sensor that has drifted to a stop explains any load. So ease off, and see it move.

        Gives the stage, and by how much the drive is to be eased.
        """
        program, settings, full = self._program, self._settings, self._settings.full
        if not (settings.eases and self._can_push(sign)):
            return {}, affine(0.0)
        start, whole, failed, again = _TEST
        age = program.signal(f"age of load {sign:+}", -again - 1, failed, fault=faults.NO_RESPONSE)
        eased = program.signal(f"easing {sign:+}", 0, _EASING * full)
        older = {age: age + 1 / (max(settings.answer_time, settings.knock_time) + settings.lag)}
        answer = program.signal(f"answer to easing {sign:+}", 0, 8 * settings.proof)
        testing = {
            **older,
            eased: (age - start) * (_EASING * full / (whole - start)),
            answer: answer + self._progress(-sign),
        }
        doubted = switch(proven, 0.0, older, switch(age, 0.0, older, {age: 0.0}))
        free, pinned = (
            switch(self._mean_load * sign, share * full, {age: 0.0}, doubted) for share in _DOUBTFUL
        )
        waiting = switch(
            self._ports.drive * sign,
            self._limit(sign),
            free if settings.drifts else {age: 0.0},
            pinned,
        )
        # It takes more than the last of a drift.
        judged = switch(
            answer, 1.5 * settings.proof, testing, {age: -again, eased: 0.0, answer: 0.0}
        )
        return switch(age, start, waiting, judged), affine(eased)

    def _limit(self, sign: int) -> float:
        """From where the drive, times `sign`, is as good as at its limit."""
        return sign * self._settings.limits[sign > 0] - 0.02 * span(self._settings.limits)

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
            (1 - _LOAD_LIMIT) * settings.answer_time / 4,
            (_LOAD_CLAMP - _LOAD_LIMIT) * max(settings.knock_time, _SPIKE),
        )
        excess = program.signal("excess load", 0, 2 * area)
        tree: Any = {excess: excess * 0.5}
        for sign in filter(self._can_push, (-1, 1)):
            weight = 0 if settings.thermal else _LOAD_LIMIT / 2 * full / abs(settings.full_speed)
            more = self._load * sign - self._load_limit - self._progress(sign) * weight
            tripped = program.signal(
                "lost control", more.bounds()[0] - full, area, fault=faults.MODEL_MISMATCH
            )
            rows = dict.fromkeys((excess, tripped), excess + more)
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
        crossed, high = program.signal("crossed", 0, 2), program.signal("reading high", 0, 1)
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
        below, above = (
            {**rows, crossed: crossed + 1, high: side} for rows, side in ((down, 0.0), (up, 1.0))
        )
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
