"""From a model and a specification to a checked controller."""

from collections.abc import Sequence

from plantfit.control import specification as checks
from plantfit.control.controller import Controller
from plantfit.control.designer import Designer, Trials
from plantfit.control.inverse import inversions
from plantfit.control.specification import Range, Specification
from plantfit.errors import DesignError
from plantfit.models.model import Model, require_siso
from plantfit.units import seconds, time_text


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
    trials: Trials | None = None,
) -> Controller:
    """A controller that makes the plant respond as asked, or a DesignError saying what would do.

    `settling` (to within 2%) and `overshoot` (percent) describe the response, or `reference` does:
    a (numerator, denominator) in s. `step` is the size of step for which it must hold. `limits`
    and `rate_limit` (a second) bound the drive, and `setpoints` what the board will accept.
    `feedback` fixes the feedback's bandwidth in rad/s. `adapt` learns a changed load or supply.
    `trip` stops the loop when the output is that far from the model's. `trials` is what `tune`
    has measured on the plant.
    """
    require_siso(model, "design")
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
        limits = model.input_limits or model.input_range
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
    designers = [
        Designer(model, each, asked, trials or Trials()) for each in inversions(model, asked.limits)
    ]
    reasons, slower = [], []
    if settling is None and reference is None:
        found = [designer.quickest() for designer in designers]
        if holding := [each for each in found if not isinstance(each, str)]:
            return min(holding, key=lambda each: each[0])[1]
        problem = f"No design suits this model: {found[0]}."
    else:
        for designer in designers:
            if isinstance(attempt := designer.attempt(designer.asked), Controller):
                return attempt
            reasons.append(attempt)
        problem = f"The specification is out of reach: {reasons[0]}."
        slower = [each for designer in designers if (each := designer.slower_than_asked())]
    if slower:
        reachable = min(each.specification.settling for each in slower)
        remedy = f"A settling time of {time_text(reachable)} is reachable."
    elif feedback is not None:
        remedy = "Leave the feedback's bandwidth to the design."
    else:
        remedy = (
            "Slower designs do no better. Try wider limits or a smaller step, record more round "
            "the outputs at which the plant is to work, or fit with the linear method."
        )
    raise DesignError(f"{problem} {remedy}")
