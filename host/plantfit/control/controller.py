"""A designed controller."""

import json
from dataclasses import asdict, fields, is_dataclass, replace
from importlib import import_module
from typing import Any

import numpy as np

from plantfit.blocks.floating import FloatRun
from plantfit.blocks.program import Program
from plantfit.control.designed import Design
from plantfit.control.law import control_program
from plantfit.control.margins import Margins
from plantfit.control.metrics import StepMetrics, out_of_reach, step_metrics
from plantfit.control.simulation import Runner, simulate_loop
from plantfit.errors import DesignError
from plantfit.json_values import to_json_values
from plantfit.models import files as model_files
from plantfit.records.record import Record
from plantfit.storage import PathLike, write_whole
from plantfit.units import time_text

FORMAT, VERSION = "plantfit controller", 2
_SETTLING_TIMES = 2.5


class Controller(Design):
    """A controller for one loop, from `plantfit.design`, `tune` or `load_controller`.

    Attributes:
        model: The model that it was designed for.
        specification: What was asked, with the defaults filled in.
        extent: The outputs that the data covered, and those that the drive can hold.
        inverse: The model's inverse, which gives the feedforward.
        response: The wanted response to the setpoint.
        feedback: The feedback law.
        margins: Stability margins in each region; None where the drive has no effect.
        drive_noise: The drive's standard deviation from the sensor's noise, in the drive's unit.
        largest_step: The largest setpoint step that saturates nothing, in the output's unit.
        longest_lead: The furthest that the on-board model's target may lie ahead of it.
        predicted: The checked step on the model: settling in seconds, overshoot in percent.
        approach: That lead against the distance to the setpoint, so that large moves brake in time.
        verified: The worst of simulated steps over the whole range.

    >>> model = plantfit.from_continuous([2], [0.5, 1], "10ms", input_range=(0, 5))
    >>> controller = plantfit.design(model, settling="1s")
    >>> round(controller.predicted.settling, 1), controller.out_of_reach(4)
    (1.0, None)
    """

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
        """Write it to `path` as JSON, which `plantfit.load_controller` opens."""
        parts = {field.name: _as_data(getattr(self, field.name)) for field in stored_fields()}
        parts["inverse"] = asdict(self.inverse)
        content = {"format": FORMAT, "version": VERSION, **to_json_values(parts)}
        content["model"] = model_files.to_dict(self.model)
        write_whole(path, (json.dumps(content, indent=1) + "\n").encode())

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


def stored_fields() -> list[Any]:
    return [field for field in fields(Controller) if field.name not in ("model", "inverse")]


def _as_data(value: Any) -> Any:
    if isinstance(value, tuple):
        return [_as_data(item) for item in value]
    return asdict(value) if is_dataclass(value) and not isinstance(value, type) else value
