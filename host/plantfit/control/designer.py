"""The search for a design that meets its specification on the model."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from plantfit.control.controller import Controller
from plantfit.control.feedback import Feedback, best_feedback, placed_feedback
from plantfit.control.injection import Injection
from plantfit.control.inverse import Inversion
from plantfit.control.margins import Loop, Margins, frequency_grid
from plantfit.control.metrics import StepMetrics
from plantfit.control.plant_set import Member, PlantSet, plant_set
from plantfit.control.response import (
    Response,
    at_rate,
    following,
    settling_and_overshoot,
    settling_response,
    whole_step,
)
from plantfit.control.shaping import Bounds
from plantfit.control.specification import (
    Range,
    Specification,
    find_extent,
    recoverable,
    span,
    widened,
)
from plantfit.control.transfer import Transfer, roots
from plantfit.control.verification import Moves, Startable, Verifier
from plantfit.errors import DesignError, TableError
from plantfit.models.model import Model
from plantfit.units import time_text

_LATE_BY = 1.1
_ON_TIME = 1.03
_OVER_BY = 1.0
_LONGEST_SETTLING = 200_000
_PEAK = 2.0
_PLACED_PEAK = 1.5
_DRIVE_NOISE = 0.016  # Of the drive's span
_UNKNOWN_NOISE = 4e-4  # Of the outputs
_FASTEST_RESPONSE = 0.6  # In radians a tick
_RESPONSE_LEAD = 3.0  # Times the feedback's bandwidth
_LONGEST_LEAD = 64.0  # Times the largest step that saturates nothing
_ADAPTING_LEAD = 4.0  # Products have few digits, so their factors need narrow ranges.
_AS_GOOD = 1.05  # A gentler response is worth this much more error.
_PLAY_LAG = 0.5  # Radians
_SPREAD = 0.04, 0.12
_UNSTABLE = "no feedback is both safely stable in every region and quiet enough for the sensor"


@dataclass(frozen=True)
class Trials:
    """What trials on the plant add to its model.

    `outputs` is the range to verify over. `caution` over one makes the feedback gentler, and the
    response takes at least `least_ticks` to settle. Against stiction the integrator
    gets a `dead_band`, and the loop must also suit a plant with `least_gain` times the model's.
    With `play` it must suit the lag that backlash adds to a small move.
    """

    injections: Sequence[Injection] = ()
    outputs: Range | None = None
    caution: float = 1.0
    least_ticks: float = 0.0
    dead_band: float = 0.0
    least_gain: float = 1.0
    play: bool = False


def firm_bandwidth(plants: PlantSet, limits: Range, noise: float) -> float | None:
    """Of the default feedback, in radians a tick."""
    found = best_feedback(plants, Bounds(_PEAK, _DRIVE_NOISE * span(limits) / noise), most_order=3)
    return found.bandwidth if found else None


def shortfall(asked: Specification, step: StepMetrics, period: float) -> str | None:
    """How a simulated step misses the specification, or None if it meets it."""
    name = f"a step from {step.start:.4g} to {step.target:.4g}"
    if step.settling is None:
        return f"{name} does not settle"
    if step.overshoot > asked.overshoot + _OVER_BY:
        return f"{name} overshoots by {step.overshoot:.1f}%"
    if step.settling > _LATE_BY * asked.settling + period:
        return f"{name} takes {time_text(step.settling)}"
    return None


class Designer:
    """In `asked`, zero stands for a settling time, step or range that is left to the design."""

    def __init__(
        self, model: Model, inversion: Inversion, asked: Specification, trials: Trials
    ) -> None:
        self.model, self.period, self.trials = model, model.period, trials
        self.inversion, self.inverse = inversion, inversion.inverse
        self.plant = self.inverse.plant
        extent = find_extent(model, self.inverse, asked.limits)
        self.extent = replace(extent, reach=inversion.reach or extent.reach)
        setpoints = asked.setpoints if span(asked.setpoints) else widened(self.extent.working, 1.5)
        setpoints = recoverable(setpoints, self.plant, self.extent.reach)
        self.asked = asked = replace(asked, setpoints=setpoints)
        self.noise = model.evidence.noise or _UNKNOWN_NOISE * span(self.extent.data)
        # Steps are checked where the data, the reach and the setpoints all lie, if they meet.
        held = self.extent.reach or asked.setpoints
        usable = _common(held, asked.setpoints)
        if span(usable) <= asked.step:
            raise DesignError(
                f"The drive can hold the output from {held[0]:.4g} to {held[1]:.4g}, which leaves "
                "no room for the step among the setpoints. Give a smaller step, other setpoints "
                "or wider limits."
            )
        if span(seen := _common(usable, trials.outputs or self.extent.data)) > asked.step:
            usable = seen
        self.middle = sum(usable) / 2
        # The data of a plant that integrates wander far further than anyone steps it.
        good, least = (0.2, 0.05) if self.extent.reach or trials.outputs else (0.1, 0.005)
        self.good_step = asked.step or good * span(usable)
        self.least_step = asked.step or least * span(usable)
        self.plants = plant_set(model, self.inverse, inversion.at_equilibria, trials.injections)
        inner = _common(usable, widened(held, -0.06))  # At the very ends nothing settles.
        self.outputs = inner if span(inner) > 0 else usable

    @cached_property
    def feedback(self) -> Feedback | None:
        caution, asked = self.trials.caution, self.asked
        noise_gain = _DRIVE_NOISE * span(asked.limits) / self.noise / caution
        if asked.feedback is None:
            grid, trials = self.plants.frequencies, self.trials
            lagging = np.exp(-1j * _PLAY_LAG * np.minimum(1, grid / 0.02))
            ratios = [trials.least_gain] * (trials.least_gain < 1) + [lagging] * trials.play
            feared = [Member(self.plant, ratio, 0 * grid) for ratio in ratios]
            plants = replace(self.plants, others=[*self.plants.others, *feared])
            found = best_feedback(plants, Bounds(1 + (_PEAK - 1) / caution**0.5, noise_gain))
            return found and replace(found, dead_band=self.trials.dead_band)
        bandwidth = min(asked.feedback * self.period, math.pi)
        noise_gain *= 1 if self.model.evidence.noise else 4  # A guess must not refuse a wish.
        return placed_feedback(self.plants, Bounds(_PLACED_PEAK, noise_gain / 1.6), bandwidth)

    @cached_property
    def _verifier(self) -> Verifier:
        assert self.feedback
        member, grid = self.plants.trusted[0], self.plants.frequencies
        error = member.error / abs(member.plant.response(grid))
        spread = np.clip(np.interp(self.feedback.bandwidth, grid, error) / 2, *_SPREAD)
        start, reach = self.outputs[0] + 0.6 * span(self.outputs), self.extent.reach
        if reach and self.asked.limits[0] >= 0 and self.plant.denominator[0] > 0:
            unpowered = widened(reach, -0.01)[self.plant.numerator[0] < 0]
            start = float(
                np.clip(unpowered, *_common(widened(self.outputs, 1.0), self.asked.setpoints))
            )
        return Verifier(self.model, self.outputs, start, float(spread))

    def quickest(self) -> tuple[float, Controller] | str:
        """The design with the least error over the range, with that error; or what is in the way.

        With a step given, it is the quickest that saturates nothing on that step.
        """
        if self.feedback is None:
            return _UNSTABLE
        rate = min(_FASTEST_RESPONSE, _RESPONSE_LEAD * self.feedback.bandwidth)
        best, least, worse, reason = None, math.inf, 0, _UNSTABLE
        knees = [math.inf, math.inf]
        for slower in 1.4 ** np.arange(40):
            response = at_rate(self.plant, rate / slower, self.asked.overshoot)
            ticks = settling_and_overshoot(response.reference)[0]
            if ticks > _LONGEST_SETTLING or worse >= (
                1 if best and best[0] > least else 2 if best else 8
            ):
                break
            if (
                ticks < self.trials.least_ticks
                or self._largest_step(response, ticks) < self.asked.step
            ):
                continue
            found = self._tried(replace(self.asked, settling=ticks * self.period), response, knees)
            worse, knees = worse + 1, [knee * 6 for knee in knees]
            if isinstance(found, str):
                reason = found
            elif found[0] < _AS_GOOD * least:
                best, least, worse = found, min(least, found[0]), 0
        return best or reason

    def _tried(
        self, asked: Specification, response: Response, knees: list[float]
    ) -> tuple[float, Controller] | str:
        """A response that nobody asked for. It promises the settling time that it shows."""
        try:
            controller, table, moves = self._verifier.braked(
                self._assembled(asked, response), knees
            )
        except TableError:
            return "its numbers do not fit the board's fixed point"
        patient = replace(
            controller.specification, settling=min(moves.longest * self.period, 20 * asked.settling)
        )
        step = replace(controller, specification=patient).measure_step(table.start())
        settling = _round_up(step.settling or asked.settling)
        promised = replace(controller.specification, settling=settling)
        if missed := shortfall(promised, step, self.period):
            return f"{missed} on the model"
        verified = self._verifier.summary(controller, table, moves)
        controller = replace(controller, specification=promised, predicted=step, verified=verified)
        return verified.error, controller

    def around(self, feedback: Feedback) -> Controller:
        """An unchecked controller with this feedback: all that guards need."""
        self.feedback = feedback
        settling = 6 / feedback.bandwidth * self.period
        response = at_rate(self.plant, feedback.bandwidth, 0.0)
        return self._assembled(replace(self.asked, settling=settling), response)

    def slower_than_asked(self) -> Controller | None:
        """The first of ever slower designs that holds."""
        if isinstance(quickest := self.quickest(), str):
            return None
        least = max(1.15 * self.asked.settling, quickest[1].specification.settling / 3)
        for slower in (1, 1.3, 1.7, 2.3, 3.2, 5, 8):
            asked = replace(self.asked, settling=_round_up(least * slower), reference=None)
            if asked.settling > _LONGEST_SETTLING * self.period:
                break
            if isinstance(found := self.attempt(asked), Controller):
                return found
        return None

    def attempt(self, asked: Specification) -> Controller | str:
        """The controller for a response that was asked for, or what is in its way."""
        response = None
        if asked.reference is not None:
            zeros, poles = (roots(poly[::-1]) * self.period for poly in asked.reference)
            if abs(poles).max() > 2:
                return f"the reference model is too quick for a period of {time_text(self.period)}"
            response = following(self.plant, zeros, poles)
            ticks, overshoot = settling_and_overshoot(response.reference)
            asked = replace(asked, settling=ticks * self.period, overshoot=round(overshoot, 2))
        ticks = asked.settling / self.period
        if ticks > _LONGEST_SETTLING:
            raise DesignError(
                f"Settling would take over {_LONGEST_SETTLING:,} ticks of "
                f"{time_text(self.period)}. Ask for a quicker response, or fit at a longer period."
            )
        response = response or settling_response(self.plant, ticks, asked.overshoot)
        if response is None:
            delay = time_text(self.model.delay * self.period)
            return f"the plant's zeros and its delay of {delay} allow no response that quick"
        if self.feedback is None:
            return _UNSTABLE
        controller = self._on_time(self._assembled(asked, response))
        if missed := shortfall(controller.specification, controller.predicted, self.period):
            saturates = controller.specification.step > controller.largest_step
            return missed + (", as the drive saturates" if saturates else " on the model")
        return controller

    def _on_time(self, controller: Controller) -> Controller:
        """Where limits or the regions spoil the step, lead the model less, or aim earlier."""
        asked, aim, knees = (
            controller.specification,
            controller.specification.settling,
            [math.inf] * 2,
        )

        def measured(controller: Controller) -> tuple[Controller, Startable, Moves]:
            controller, table, moves = self._verifier.braked(controller, knees)
            return (
                replace(controller, predicted=controller.measure_step(table.start())),
                table,
                moves,
            )

        controller, table, moves = measured(controller)
        for _ in range(3 * (asked.step > controller.largest_step)):
            if controller.predicted.overshoot > asked.overshoot + _OVER_BY / 2:
                knees[:] = [min(knee, asked.step) / 2 for knee in knees]
                controller, table, moves = measured(controller)
        for _ in range(0 if asked.reference else 3):
            took = controller.predicted.settling
            if took is None or took <= _ON_TIME * asked.settling:
                break
            aim *= max(0.8, asked.settling / took)
            response = settling_response(self.plant, aim / self.period, asked.overshoot)
            if response is None:
                break
            largest = self._largest_step(response, aim / self.period)
            sooner = measured(replace(controller, response=response, largest_step=largest))
            step = sooner[0].predicted
            if (step.settling or took) >= took or step.overshoot > asked.overshoot + _OVER_BY:
                break
            controller, table, moves = sooner
        return replace(controller, verified=self._verifier.summary(controller, table, moves))

    def _assembled(self, asked: Specification, response: Response) -> Controller:
        assert self.feedback
        largest = self._largest_step(response, asked.settling / self.period)
        asked = replace(asked, step=min(self.good_step, max(largest, self.least_step)))
        ends = self.middle - asked.step / 2, self.middle + asked.step / 2
        lead = largest * (_ADAPTING_LEAD if asked.adapt else _LONGEST_LEAD)
        return Controller(
            self.model,
            asked,
            self.extent,
            self.inverse,
            response,
            self.feedback,
            self._margins,
            drive_noise=self.noise * self._loop(self.plant).noise_gain,
            largest_step=largest,
            longest_lead=min(max(lead, asked.step), 2 * span(asked.setpoints)),
            predicted=StepMetrics(0.0, *ends, None, 0.0, 0.0, 0.0, 0.0, None),
        )

    def _loop(self, plant: Transfer) -> Loop:
        assert self.feedback
        return Loop(plant, self.feedback.law, frequency_grid(plant, self.feedback.bandwidth))

    @cached_property
    def _margins(self) -> tuple[Margins | None, ...]:
        return tuple(
            self._loop(r).margins(self.period) if r else None for r in self.inversion.regions
        )

    def _largest_step(self, response: Response, ticks: float) -> float:
        """The largest step up from the middle of the range that meets no limit of the drive."""
        low, high = self.inverse.effective(self.asked.limits)
        hold, slope = self.inverse.at_rest(self.middle)
        drive = whole_step(response.drive(self.plant))[0] * slope
        # The step is centred on the middle, so it starts from a hold half its last value away.
        needs = drive - drive[-1] / 2
        size = max(needs.max() / max(high - hold, 1e-12), -needs.min() / max(hold - low, 1e-12))
        if self.asked.rate_limit is not None:
            slew = self.asked.rate_limit * self.period * (ticks - self.plant.lag) / 10
            size = max(size, abs(drive).max() / slew)
        return float(1 / size)


def _common(one: Range, other: Range) -> Range:
    return max(one[0], other[0]), min(one[1], other[1])


def _round_up(time: float) -> float:
    """To two significant digits."""
    unit = 10 ** (math.floor(math.log10(time)) - 1)
    return float(f"{math.ceil(time / unit - 1e-9) * unit:.2g}")
