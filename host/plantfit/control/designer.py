"""The search for a design that meets its specification on the model."""

import math
from dataclasses import replace
from functools import cached_property

import numpy as np

from plantfit.control.controller import Controller
from plantfit.control.feedback import FASTEST, Feedback, design_feedback
from plantfit.control.inverse import Inversion
from plantfit.control.margins import Loop, frequency_grid
from plantfit.control.metrics import StepMetrics
from plantfit.control.response import (
    Response,
    following,
    settling_and_overshoot,
    settling_response,
    whole_step,
)
from plantfit.control.specification import (
    Range,
    Specification,
    find_extent,
    recoverable,
    span,
    widened,
)
from plantfit.control.transfer import Transfer, continuous, roots
from plantfit.errors import DesignError
from plantfit.models.model import Model
from plantfit.units import time_text

_LATE_BY = 1.1
_ON_TIME = 1.03
_OVER_BY = 1.0
_LONGEST_SETTLING = 200_000
_SHORTEST_DEFAULT = 20.0
_DRIVE_NOISE = 0.01  # Of the drive's span
_OUTPUT_NOISE = 0.0025  # Of the step
_FEEDBACK_LEAD = (4.0, 12.0)  # Bandwidth times settling time; the response's own is about 6
_LEADS = (4.0, 2.0, 1.0)  # Of the largest step that saturates nothing
_UNSTABLE = "no feedback is both safely stable in every region and quiet enough for the sensor"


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

    def __init__(self, model: Model, inversion: Inversion, asked: Specification) -> None:
        self.model, self.period = model, model.period
        self.inversion, self.inverse = inversion, inversion.inverse
        self.plant = self.inverse.plant
        extent = find_extent(model, self.inverse, asked.limits)
        self.extent = replace(extent, reach=inversion.reach or extent.reach)
        if not span(asked.setpoints):
            asked = replace(asked, setpoints=widened(self.extent.working, 1.5))
        asked = replace(
            asked, setpoints=recoverable(asked.setpoints, self.plant, self.extent.reach)
        )
        self.asked = asked
        self.noise = model.evidence.noise or 1e-4 * span(self.extent.data)
        # The checked step lies where the data, the reach and the setpoints all do, if they meet.
        held = self.extent.reach or asked.setpoints
        usable = _common(held, asked.setpoints)
        if span(usable) <= asked.step:
            raise DesignError(
                f"The drive can hold the output from {held[0]:.4g} to {held[1]:.4g}, which leaves "
                "no room for the step among the setpoints. Give a smaller step, other setpoints "
                "or wider limits."
            )
        if span(seen := _common(usable, self.extent.data)) > asked.step:
            usable = seen
        self.middle = sum(usable) / 2
        # The data of a plant that integrates wander far further than anyone steps it.
        good, least = (0.2, 0.05) if self.extent.reach else (0.1, 0.005)
        self.good_step = asked.step or good * span(usable)
        self.least_step = asked.step or least * span(usable)

    def quickest(self) -> Controller | str:
        """The default design or, if a response was asked for, the first slower one that holds."""
        if not (self.asked.settling or self.asked.reference):
            return self._first_from(self._natural_settling)
        return self._first_from(max(1.15 * self.asked.settling, self._natural_settling / 6))

    @cached_property
    def _quickest_feedback(self) -> Feedback | None:
        return self._feedback(FASTEST)

    @cached_property
    def _natural_settling(self) -> float:
        """No quicker than the drive allows for a good step, nor than the feedback can back up."""
        feedback = self._quickest_feedback
        ticks = self.plant.lag + 4 / (feedback.bandwidth if feedback else FASTEST)
        if (continuous(self.plant.poles).real < -1e-9).all():
            left_alone = replace(self.plant, numerator=self.plant.denominator[:1])
            ticks = min(ticks, 1.5 * settling_and_overshoot(left_alone)[0])
        ticks = max(ticks, _SHORTEST_DEFAULT)
        while ticks < _LONGEST_SETTLING / 2:
            response = settling_response(self.plant, ticks, self.asked.overshoot)
            if response and self._largest_step(response, ticks) >= self.good_step:
                break
            ticks *= 1.15
        return ticks * self.period

    def _first_from(self, settling: float) -> Controller | str:
        """The first of ever slower designs that holds, or what was in the quickest one's way."""
        if self._quickest_feedback is None:
            return _UNSTABLE
        reasons: list[str] = []
        for slower in (1, 1.2, 1.5, 2, 3, 4.5, 7, 12, 20):
            asked = replace(self.asked, settling=_round_up(settling * slower), reference=None)
            if reasons and asked.settling > _LONGEST_SETTLING * self.period:
                break
            if isinstance(found := self.attempt(asked), Controller):
                return found
            reasons.append(found)
        return reasons[0]

    def attempt(self, asked: Specification) -> Controller | str:
        """The controller, or what is in its way."""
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
        # Feedback passes the sensor's noise to the output, by the root of its bandwidth.
        quiet = (_OUTPUT_NOISE * self.good_step / self.noise) ** 2
        usual = float(np.clip(quiet, *np.divide(_FEEDBACK_LEAD, ticks - self.plant.lag)))
        largest, reason = self._largest_step(response, ticks), _UNSTABLE
        asked = replace(asked, step=min(self.good_step, max(largest, self.least_step)))
        # What the inverse of a nonlinear model misses, quicker feedback may still make up in time.
        for fastest in (usual, 6 * usual)[: len(self.model.regions)]:
            feedback = self._feedback(min(FASTEST, fastest))
            if feedback is None:
                continue
            controller = self._refined(self._assembled(asked, response, feedback, largest))
            missed = shortfall(asked, controller.predicted, self.period)
            if missed is None:
                return controller
            reason = missed + (
                ", as the drive saturates" if asked.step > largest else " on the model"
            )
            if asked.feedback or feedback.bandwidth < usual / 1.5:
                break
        return reason

    def _refined(self, controller: Controller) -> Controller:
        """Where limits or the regions spoil the step, lead the model less, or aim earlier."""
        asked, aim = controller.specification, controller.specification.settling
        for lead in _LEADS:
            longest = max(lead * controller.largest_step, lead / _LEADS[0] * asked.step)
            longest = min(longest, 2 * span(asked.setpoints))
            controller = _measured(replace(controller, longest_lead=longest))
            if controller.predicted.overshoot <= asked.overshoot + _OVER_BY / 2:
                break
            if asked.step <= controller.largest_step:
                break
        for _ in range(0 if asked.reference else 3):
            took = controller.predicted.settling
            if took is None or took <= _ON_TIME * asked.settling:
                break
            aim *= max(0.8, asked.settling / took)
            response = settling_response(self.plant, aim / self.period, asked.overshoot)
            if response is None:
                break
            largest = self._largest_step(response, aim / self.period)
            sooner = _measured(replace(controller, response=response, largest_step=largest))
            step = sooner.predicted
            if (step.settling or took) >= took or step.overshoot > asked.overshoot + _OVER_BY:
                break
            controller = sooner
        return controller

    def _assembled(
        self, asked: Specification, response: Response, feedback: Feedback, largest: float
    ) -> Controller:
        def loop(plant: Transfer) -> Loop:
            return Loop(plant, feedback.law, frequency_grid(plant, feedback.bandwidth))

        ends = self.middle - asked.step / 2, self.middle + asked.step / 2
        return Controller(
            self.model,
            asked,
            self.extent,
            self.inverse,
            response,
            feedback,
            tuple(loop(r).margins(self.period) if r else None for r in self.inversion.regions),
            drive_noise=self.noise * loop(self.plant).noise_gain,
            largest_step=largest,
            longest_lead=largest,
            predicted=StepMetrics(0.0, *ends, None, 0.0, 0.0, 0.0, 0.0, None),
        )

    def _feedback(self, fastest: float) -> Feedback | None:
        if self.asked.feedback is not None:
            bandwidths = np.array([min(self.asked.feedback * self.period, math.pi)])
        else:
            # An unstable plant needs a quick loop however slowly it is to follow.
            fastest = max(fastest, min(1.0, 4 * continuous(self.plant.poles).real.max()))
            bandwidths = fastest / 1.2 ** np.arange(70 if fastest >= FASTEST else 45)
        allowed = _DRIVE_NOISE * span(self.asked.limits) / self.noise
        return design_feedback(self.plant, self.inversion.lasting, bandwidths, allowed)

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


def _measured(controller: Controller) -> Controller:
    return replace(controller, predicted=controller.measure_step())


def _round_up(time: float) -> float:
    """To two significant digits."""
    unit = 10 ** (math.floor(math.log10(time)) - 1)
    return float(f"{math.ceil(time / unit - 1e-9) * unit:.2g}")
