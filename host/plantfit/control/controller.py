"""A designed controller."""

from dataclasses import asdict, dataclass, replace
from importlib import import_module
from typing import Any

import numpy as np

from plantfit.blocks.curves import Curve
from plantfit.blocks.floating import FloatRun
from plantfit.blocks.program import Program
from plantfit.control.feedback import Feedback
from plantfit.control.inverse import Inverse
from plantfit.control.law import control_program
from plantfit.control.margins import Margins
from plantfit.control.metrics import StepMetrics, out_of_reach, step_metrics
from plantfit.control.response import Response
from plantfit.control.simulation import Runner, simulate_loop
from plantfit.control.specification import Extent, Specification
from plantfit.errors import DesignError
from plantfit.models.model import Model
from plantfit.records.record import Record
from plantfit.storage import PathLike
from plantfit.units import time_text

_SETTLING_TIMES = 2.5


@dataclass(frozen=True)
class Verification:
    """Steps of all sizes between the `outputs`, under loads and on quicker and slower models.

    `overshoot` is the worst, in percent, and `longest_move` the settling time of the largest step
    in seconds, or None if it did not settle.
    """

    outputs: tuple[float, float]
    overshoot: float
    longest_move: float | None


@dataclass(frozen=True, eq=False)
class Controller:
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

    def program(self) -> Program:
        """The law alone. Its table also gets the guards."""
        return control_program(self)

    def simulate_step(self, runner: Runner | None = None) -> Record:
        """The checked step against the model: in floats, or on a compiled table's `start()`."""
        ticks = round(_SETTLING_TIMES * self.specification.settling / self.period) + 10
        setpoints = np.full(ticks, self.predicted.target)
        runner = FloatRun(self.program()) if runner is None else runner
        return simulate_loop(runner, self.model, setpoints, start=self.predicted.start)

    def measure_step(self, runner: Runner | None = None) -> StepMetrics:
        steps = step_metrics(self.simulate_step(runner))
        if not steps:
            raise DesignError("The step is too small to measure. Give a larger one.")
        return replace(steps[0], start=self.predicted.start)

    def out_of_reach(self, setpoint: float) -> str | None:
        """Why the drive cannot hold this setpoint, or None if it can."""
        return out_of_reach(setpoint, self.extent.reach)

    def save(self, path: PathLike) -> None:
        from plantfit.control.files import save_controller

        save_controller(self, path)

    def summary(self) -> dict[str, Any]:
        return {
            "period_s": self.period,
            "specification": asdict(self.specification),
            "feedback_rad_s": self.feedback.bandwidth / self.period,
            "reach": self.extent.reach,
            "largest_step": self.largest_step,
            "drive_noise": self.drive_noise,
            "predicted": asdict(self.predicted),
            "verified": self.verified and asdict(self.verified),
            "margins": [None if margins is None else asdict(margins) for margins in self.margins],
        }

    def __str__(self) -> str:
        asked, step = self.specification, self.predicted
        lines = [
            f"Controller of {self.model.output.label} by {self.model.input.label}, "
            f"every {time_text(self.period)}",
            f"  asked      settling {time_text(asked.settling)}, overshoot {asked.overshoot:.2g}%",
            f"  predicted  settling {time_text(step.settling or 0)}, overshoot "
            f"{step.overshoot:.1f}%, peak drive {step.peak_drive:.3g}, "
            f"for a step from {step.start:.4g} to {step.target:.4g}",
            f"  drive      {asked.limits[0]:g} to {asked.limits[1]:g}, with noise of "
            f"{self.drive_noise:.2g}; steps over {self.largest_step:.3g} saturate it",
            f"  setpoints  {asked.setpoints[0]:.4g} to {asked.setpoints[1]:.4g}"
            + ("" if self.extent.reach is None else f"; {self._reach_text()}"),
        ]
        if checked := self.verified:
            longest = "" if checked.longest_move is None else f"{time_text(checked.longest_move)}, "
            lines.append(
                f"  simulated  from {checked.outputs[0]:.4g} to {checked.outputs[1]:.4g}: {longest}"
                f"overshoot at most {checked.overshoot:.1f}% with loads and an uncertain model"
            )
        lines.append(
            f"  feedback   {self.feedback.bandwidth / self.period:.3g} rad/s, with integral action"
        )
        if least := self.least_margins:
            lines.append(
                f"  margins    {margins_text(least)}, on the model"
                + " at its worst" * (len(self.margins) > 1)
            )
        return "\n".join(lines)

    @property
    def least_margins(self) -> Margins | None:
        """Of the regions where the plant can stay."""
        stable = [margins for margins in self.margins if margins and margins.stable]
        return max(stable, key=lambda margins: margins.sensitivity_peak, default=None)

    def _repr_html_(self) -> str:
        return str(import_module("plantfit").notebook_html(self))

    def _reach_text(self) -> str:
        low, high = self.extent.reach or (-np.inf, np.inf)
        beyond = low < self.extent.data[0] or high > self.extent.data[1]
        low, high = np.round([low, high], 6 - int(np.log10(high - low))) + 0.0
        text = f"by the model it can hold {low:.4g} to {high:.4g}"
        return text + ", but only {:.4g} to {:.4g} was measured".format(*self.extent.data) * beyond


def margins_text(margins: Margins) -> str:
    parts = [f"sensitivity peak {margins.sensitivity_peak:.2f}"]
    parts += [f"gain margin x {margins.gain:.2g}"] if margins.gain else []
    parts += [f"phase margin {margins.phase:.0f} deg"] if margins.phase else []
    return ", ".join(parts)
