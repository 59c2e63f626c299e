"""The numbers that a design arrives at, from which its law and its guards are built."""

from dataclasses import dataclass

from plantfit.blocks.curves import Curve
from plantfit.control.feedback import Feedback
from plantfit.control.inverse import Inverse
from plantfit.control.margins import Margins
from plantfit.control.metrics import StepMetrics
from plantfit.control.response import Response
from plantfit.control.specification import Extent, Specification
from plantfit.models.model import Model


@dataclass(frozen=True)
class Verification:
    """Steps of all sizes between the `outputs`, under loads and on quicker and slower models.

    `overshoot` is the worst, in percent, and `longest_move` the settling time of the largest step
    in seconds, or None if it did not settle. `error` ranks designs for one plant: the geometric
    mean of the summed errors after steps and after a load, with a price on overshoot.
    """

    outputs: tuple[float, float]
    overshoot: float
    longest_move: float | None
    error: float = 0.0


@dataclass(frozen=True, eq=False)
class Design:
    """`margins` has an entry for each of the model's regions: None where the drive does nothing.

    `largest_step` is the largest setpoint step that saturates nothing, and the model is never led
    by more than `longest_lead`. `approach` takes the distance to the setpoint to that lead, so
    that a large move can brake in time. `predicted` is the checked step, as the model makes it,
    and `verified` the worst of steps over the whole range.
    """

    model: Model
    specification: Specification
    extent: Extent
    inverse: Inverse
    response: Response
    feedback: Feedback
    margins: tuple[Margins | None, ...]
    drive_noise: float
    largest_step: float
    longest_lead: float
    predicted: StepMetrics
    approach: Curve | None = None
    verified: Verification | None = None

    @property
    def period(self) -> float:
        return self.model.period
