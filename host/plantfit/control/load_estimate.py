"""What the guards judge by: the load, and how far the reading really travels."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np

from plantfit.blocks.affine import Affine, Expression, Signal, dot
from plantfit.blocks.program import Program, switch
from plantfit.control.chains import Filter, advanced, chain, pole_placing_input, pruned
from plantfit.control.guard_settings import GuardSettings
from plantfit.control.specification import Range, span

type _Rows = Mapping[Signal, Expression]

STAGES = 12
# Shares of the full drive
LOAD_LIMIT = 0.8  # Any load that is larger has taken the plant out of the drive's hands.
LOAD_CLAMP = 1.3
_COLD_LIMIT = 0.6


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


class LoadEstimate:
    """`observed_load` or `given_load` gives its stages: trees of rows, to run once a round."""

    def __init__(self, ports: Loop, settings: GuardSettings) -> None:
        self.ports, self.settings = ports, settings
        self.program = program = ports.program
        most, outputs = LOAD_CLAMP * settings.full, span(ports.outputs)
        self.load = program.signal("load", -most, most)
        self.mean_load = program.signal("mean load", -most, most)
        # The filtered reading's change in this round, beyond what noise explains. Over the whole
        # range, a remainder too small to add to the reading would count as travel for ever.
        self._rise, self._fall = (program.signal(way, 0, outputs / 8) for way in ("rise", "fall"))
        self.travel = program.signal("travel", 0, 20 * settings.proof)
        self.load_limit: Expression = LOAD_LIMIT * settings.full
        self.reading = program.signal("reading", *ports.outputs)
        self.stage: Signal | None = None
        self.started = ports.started
        if settings.stride > 1:
            self.started = program.signal("guards started", 0, 1)
            self.stage = program.signal("stage", 0, STAGES, initial=STAGES - 1)

    def _count_stages(self, within: _Rows, anew: _Rows) -> None:
        if stage := self.stage:
            rows = {stage: stage + 1, **within}, {stage: 0.0, **anew}
            self.program.set(switch(stage, STAGES - 1.5, *rows))

    def _felt_drive(self, lag: int) -> tuple[Signal, Signal]:
        """Each tick: the first drive as the plant feels it, and the change since, over a round.

        A delay line starts full of zeros, which is why this is a change.
        """
        program, ports, settings = self.program, self.ports, self.settings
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
        program, ports, settings = self.program, self.ports, self.settings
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
            self.load_limit = limit = program.signal(
                "load limit", _COLD_LIMIT * settings.full, LOAD_LIMIT * settings.full
            )

        def loading(hold: Affine, _: float) -> _Rows:
            rows = {self.load: pruned(unheld - hold, whole)}
            if settings.thermal:  # A draught takes a share of the losses, so little when cold.
                rows[limit] = pruned(hold / 2 + _COLD_LIMIT * settings.full, whole)
            return rows

        return self._with_travel(
            {readings[0]: ports.measured},
            {**drives.advance(), gap: self.reading - readings[0]},
            settings.observer.hold.tree(readings[0], loading),
            advanced(readings, highest),
        )

    def given_load(self, load: Expression) -> list[Any]:
        """From a law that estimates the load itself."""
        self._count_stages({}, {})
        return self._with_travel({}, {}, {self.load: load}, {})

    def _with_travel(self, first: _Rows, before: _Rows, loading: Any, after: _Rows) -> list[Any]:
        """The load's stages, and the reading's travel through a backlash as wide as noise."""
        program, settings, reading = self.program, self.settings, self.reading
        measured, trailing = self.ports.measured, program.signal("trailing", *self.ports.outputs)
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
            self.travel: self.travel + self._rise + self._fall,
            self.mean_load: self.mean_load + (self.load - self.mean_load) * settings.averaging,
        }
        return [
            switch(self.started, 0.5, starting, sampling),
            {**before, **travel},
            loading,
            switch(self.started, 0.5, {self.mean_load: self.load}, moved_on),
        ]

    def limit(self, sign: int) -> float:
        """From where the drive, times `sign`, is as good as at its limit."""
        return sign * self.settings.limits[sign > 0] - 0.02 * span(self.settings.limits)

    def progress(self, sign: int) -> Signal:
        return self._rise if sign * self.settings.full_speed > 0 else self._fall

    def can_push(self, sign: int) -> bool:
        settings = self.settings
        return abs(settings.drives[sign > 0] - settings.rest) >= settings.full / 4
