"""What a run achieved, beside what its design promised."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike

from plantfit.control.metrics import StepMetrics, step_metrics, tracking_rmse
from plantfit.identify.statistics import white_level
from plantfit.records.record import Record
from plantfit.units import amount, time_text

_MOST_SHOWN = 12


@dataclass(frozen=True)
class Verdict:
    """`tracking_rmse` is against the reference, and `residual_rmse` against the prediction."""

    unit: str
    steps: tuple[StepMetrics, ...] = ()
    tracking_rmse: float | None = None
    residual_rmse: float | None = None
    asked_settling_s: float | None = None
    asked_overshoot: float | None = None
    out_of_reach: str | None = None

    def __str__(self) -> str:
        lines = []
        if self.steps:
            lines.append(
                "        from         to   settling  overshoot  steady error  drive RMS  peak drive"
            )
        for step in self.steps[:_MOST_SHOWN]:
            settling = "never" if step.settling is None else time_text(step.settling)
            lines.append(
                f"{step.start:12.4g}{step.target:11.4g}{settling:>11}{step.overshoot:10.1f}%"
                f"{step.steady_error:14.2g}{step.effort:11.3g}{step.peak_drive:12.3g}"
            )
        if self.steps and self.asked_settling_s:
            lines.append(
                f"{'the design':>23}{time_text(self.asked_settling_s):>11}"
                f"{self.asked_overshoot or 0:10.1f}%"
            )
        if self.tracking_rmse is not None:
            lines.append(
                f"Tracking error against the reference: {amount(self.tracking_rmse, self.unit)} RMS"
            )
        elif self.residual_rmse is not None:
            lines.append(
                f"The plant differs from its model by {amount(self.residual_rmse, self.unit)} RMS"
            )
        return "\n".join(filter(None, [*lines, self.out_of_reach]))


def judge(run: Record) -> Verdict:
    """Settling, overshoot and effort of each step in a run."""
    extras, asked = run.extras, run.info.get("asked") or {}
    if np.isfinite(run.y).sum() < 4 or "prediction" not in extras:
        return Verdict(run.output.unit)
    residual = run.y - extras["prediction"]
    noise = white_level(residual[np.isfinite(residual)])
    return Verdict(
        run.output.unit,
        tuple(step_metrics(run, noise)) if "setpoint" in extras else (),
        tracking_rmse(run.y, extras["reference"]) if "reference" in extras else None,
        tracking_rmse(run.y, extras["prediction"]),
        asked.get("settling"),
        asked.get("overshoot"),
        out_of_reach(extras.get("setpoint", ()), asked.get("reach")),
    )


def out_of_reach(setpoints: ArrayLike, reach: Sequence[float] | None) -> str | None:
    """Names the first setpoint that the drive cannot hold."""
    values = np.ravel(setpoints)
    if reach is None or not (beyond := values[(values < reach[0]) | (values > reach[1])]).size:
        return None
    return (
        f"The setpoint {beyond[0]:.4g} is out of reach: by the model, the drive's limits hold "
        f"{reach[0]:.4g} to {reach[1]:.4g}."
    )
