"""How a model was found, and how far to trust it."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

from plantfit.records.record import Finding


@dataclass(frozen=True)
class Evidence:
    """`fit_percent` and `rmse` are from a free run on data that the fit did not use.

    `noise` is the standard deviation of the sensor's noise, in the output's unit. `poor` says that
    no controller should be designed on the model. `details` holds a method's own plain JSON values.
    """

    method: str = "given"
    fit_percent: float | None = None
    rmse: float | None = None
    noise: float | None = None
    poor: bool = False
    findings: tuple[Finding, ...] = ()
    details: Mapping[str, Any] = field(default_factory=dict)
