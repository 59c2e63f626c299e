"""From a model and a specification to a checked controller."""

import math
from collections.abc import Sequence
from dataclasses import replace
from typing import NoReturn

import numpy as np

from plantfit.control import specification as checks
from plantfit.control.controller import Controller
from plantfit.control.feedback import FASTEST, Feedback, design_feedback
from plantfit.control.inverse import invert
from plantfit.control.margins import Loop, frequency_grid
from plantfit.control.metrics import StepMetrics
from plantfit.control.response import (
    Response,
    following,
    settling_and_overshoot,
    settling_response,
    whole_step,
)
from plantfit.control.specification import Range, Specification, find_extent, span, widened
from plantfit.control.transfer import continuous, roots
from plantfit.errors import DesignError
from plantfit.models.model import Model
from plantfit.units import seconds, time_text

_LATE_BY = 1.1
_OVER_BY = 1.0
_LONGEST_SETTLING = 200_000
_DRIVE_NOISE = 0.01
_FEEDBACK_LEAD = 12.0


def design_controller(
    model: Model,
    *,
    settling: float | str | None = None,
    overshoot: float | None = None,
    reference: Sequence[Sequence[float]] | None = None,
    step: float | None = None,
    limits: Range | None = None,
    rate_limit: float | None = None,
    setpoints: Range | None = None,
    feedback: float | None = None,
    adapt: bool = False,
    trip: float | None = None,
) -> Controller:
    """A controller that makes the plant respond as asked, or a DesignError saying what would do.

    `settling` (to within 2%) and `overshoot` (percent) describe the response, or `reference` does:
    a (numerator, denominator) in s. `step` is the size of step for which it must hold. `limits`
    and `rate_limit` (a second) bound the drive, and `setpoints` what the board will accept.
    `feedback` fixes the feedback's bandwidth in rad/s. `adapt` learns a changed load or supply.
    `trip` stops the loop when the output is that far from the model's.
    """
    if model.evidence.poor:
        fit = model.evidence.fit_percent
        said = " ".join(f"{f.message} {f.advice}".strip() for f in model.evidence.findings)
        raise DesignError(
            "The model is too poor to design a controller on"
            + ("" if fit is None else f" (it fits {fit:.0f}% of held-out data)")
            + f". {said} Record again and refit.".replace("  ", " ")
        )
    if reference is not None and (settling is not None or overshoot is not None):
        raise DesignError("Give a settling time and overshoot, or a reference model, not both.")
    checks.check_positive(step=step, rate_limit=rate_limit, feedback=feedback, trip=trip)
    checks.check_overshoot(overshoot)
    if limits is None:
        limits = model.evidence.details.get("input_limits") or model.input_range
    asked = Specification(
        settling=0.0 if settling is None else seconds(settling),
        overshoot=float(overshoot or 0),
        step=float(step or 0),
        limits=checks.checked_range("limits", limits),
        setpoints=(0.0, 0.0) if setpoints is None else checks.checked_range("setpoints", setpoints),
        reference=None if reference is None else checks.checked_reference(reference),
        rate_limit=rate_limit,
        feedback=feedback,
        adapt=adapt,
        trip=trip,
    )
    designer = _Designer(model, asked)
    if settling is None and reference is None:
        return designer.first_from(designer.natural_settling()) or designer.refuse(None)
    found = designer.attempt(designer.asked)
    return found if isinstance(found, Controller) else designer.refuse(found)


def shortfall(asked: Specification, step: StepMetrics, period: float) -> str | None:
    """How a simulated step misses the specification, or None if it meets it."""
    name = f"a step from {step.start:.4g} to {step.target:.4g}"
    if step.settling is None:
        return f"{name} does not settle"
    if step.settling > _LATE_BY * asked.settling + period:
        return f"{name} takes {time_text(step.settling)}"
    if step.overshoot > asked.overshoot + _OVER_BY:
        return f"{name} overshoots by {step.overshoot:.1f}%"
    return None


class _Designer:
    """In `asked`, zero stands for a settling time, step or range that is left to the design."""

    def __init__(self, model: Model, asked: Specification) -> None:
        self.model, self.period = model, model.period
        self.inverse, self.regions = invert(model, asked.limits)
        self.plant = self.inverse.plant
        self.extent = find_extent(model, self.inverse, asked.limits)
        if not span(asked.setpoints):
            asked = replace(asked, setpoints=widened(self.extent.working, 1.5))
        self.asked = asked
        self.noise = model.evidence.noise or 1e-4 * span(self.extent.data)
        # The checked step lies where the data, the reach and the setpoints all do, if they meet.
        self.usable = self.extent.reach or asked.setpoints
        for low, high in (asked.setpoints, self.extent.data):
            common = max(low, self.usable[0]), min(high, self.usable[1])
            self.usable = common if span(common) > asked.step else self.usable
        self.middle = sum(self.usable) / 2
        self._wanted_step = 0.2 * span(self.usable) if self.extent.reach else self._travel()

    def natural_settling(self) -> float:
        """No quicker than the drive allows for a good step, nor than the feedback can back up."""
        feedback = self._feedback(FASTEST)
        ticks = self.plant.lag + 4 / (feedback.bandwidth if feedback else FASTEST)
        if (continuous(self.plant.poles).real < -1e-9).all():
            left_alone = replace(self.plant, numerator=self.plant.denominator[:1])
            ticks = min(ticks, 1.5 * settling_and_overshoot(left_alone)[0])
        ticks = max(ticks, 20.0)
        while ticks < _LONGEST_SETTLING / 2:
            response = settling_response(self.plant, ticks, self.asked.overshoot)
            wanted = self.asked.step or self._wanted_step
            if response and self._largest_step(response, ticks) >= wanted:
                break
            ticks *= 1.15
        return ticks * self.period

    def first_from(self, settling: float) -> Controller | None:
        for _ in range(12):
            asked = replace(self.asked, settling=_round_up(settling), reference=None)
            if isinstance(found := self.attempt(asked), Controller):
                return found
            settling = asked.settling * 1.25
        return None

    def refuse(self, reason: str | None) -> NoReturn:
        natural = self.natural_settling()
        other = None
        if reason is not None:
            asked = self.asked.settling or natural / 3
            other = self.first_from(max(1.2 * asked, natural / 4)) or self.first_from(natural)
        else:
            reason = str(self.attempt(replace(self.asked, settling=natural)))
        if other is None and self.asked.feedback is not None:
            remedy = "Leave the feedback's bandwidth to the design."
        elif other is None:
            remedy = (
                "No slower design does better. Try wider limits or a smaller step, or record "
                "and fit again round the outputs at which the plant is to work."
            )
        else:
            settling = time_text(other.specification.settling)
            remedy = f"A settling time of {settling} is reachable."
        raise DesignError(f"The specification is out of reach: {reason}. {remedy}")

    def attempt(self, asked: Specification) -> Controller | str:
        """The controller, or what is in its way."""
        response, asked = self._response(asked)
        ticks = asked.settling / self.period
        if ticks > _LONGEST_SETTLING:
            raise DesignError(
                f"Settling would take over {_LONGEST_SETTLING:,} ticks of "
                f"{time_text(self.period)}. Ask for a quicker response, or fit at a longer period."
            )
        if response is None:
            delay = time_text(self.model.delay * self.period)
            return f"the plant's zeros and its delay of {delay} allow no response that quick"
        feedback = self._feedback(min(FASTEST, _FEEDBACK_LEAD / (ticks - self.plant.lag)))
        if feedback is None:
            return "no feedback of that bandwidth is safely stable in every region"
        largest = self._largest_step(response, ticks)
        least = (0.25 if self.extent.reach else 0.05) * self._wanted_step
        step = asked.step or min(self._wanted_step, max(largest, least))
        if step > span(self.usable):
            raise DesignError(
                f"A step of {step:g} does not fit between {self.usable[0]:.4g} and "
                f"{self.usable[1]:.4g}, where the output can be held. Give a smaller step."
            )
        grid = frequency_grid(self.plant, feedback.bandwidth)
        margins = tuple(
            None
            if region.plant is None
            else Loop(
                region.plant, feedback.law, frequency_grid(region.plant, feedback.bandwidth)
            ).margins(self.period)
            for region in self.regions
        )
        ends = self.middle - step / 2, self.middle + step / 2
        controller = Controller(
            self.model,
            replace(asked, step=step),
            self.extent,
            self.inverse,
            response,
            feedback,
            margins,
            drive_noise=self.noise * Loop(self.plant, feedback.law, grid).noise_gain,
            largest_step=largest,
            longest_lead=min(max(4 * largest, step), 2 * span(asked.setpoints)),
            predicted=StepMetrics(0.0, *ends, None, 0.0, 0.0, 0.0, 0.0, None),
        )
        predicted = controller.measure_step()
        if missed := shortfall(asked, predicted, self.period):
            return missed + (", as the drive saturates" if step > largest else " on the model")
        return replace(controller, predicted=predicted)

    def _response(self, asked: Specification) -> tuple[Response | None, Specification]:
        if asked.reference is None:
            return settling_response(
                self.plant, asked.settling / self.period, asked.overshoot
            ), asked
        zeros, poles = (roots(poly[::-1]) * self.period for poly in asked.reference)
        if abs(poles).max() > 2:
            return None, asked
        response = following(self.plant, zeros, poles)
        ticks, overshoot = settling_and_overshoot(response.reference)
        return response, replace(asked, settling=ticks * self.period, overshoot=round(overshoot, 2))

    def _feedback(self, fastest: float) -> Feedback | None:
        if self.asked.feedback is not None:
            bandwidths = np.array([min(self.asked.feedback * self.period, math.pi)])
        else:
            # An unstable plant needs a quick loop however slowly it is to follow.
            fastest = max(fastest, min(1.0, 4 * continuous(self.plant.poles).real.max()))
            bandwidths = fastest / 1.2 ** np.arange(70 if fastest >= FASTEST else 45)
        lasting = [r.plant for r in self.regions if r.plant and r.lasting and r.plant != self.plant]
        allowed = _DRIVE_NOISE * span(self.asked.limits) / self.noise
        return design_feedback(self.plant, lasting, bandwidths, allowed)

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

    def _travel(self) -> float:
        """A good step for a plant that can hold any output."""
        return 0.1 * span(self.usable)


def _round_up(time: float) -> float:
    """To two significant digits."""
    unit = 10 ** (math.floor(math.log10(time)) - 1)
    return float(f"{math.ceil(time / unit - 1e-9) * unit:.2g}")
