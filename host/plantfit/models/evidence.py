"""How a model was found, and how far to trust it."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from plantfit.arrays import Floats
from plantfit.records.channels import Finding, Several, squeezed


@dataclass(frozen=True)
class Evidence:
    """The scores are from data that the fit did not use.

    Attributes:
        method: The method of `fit`; "given" or "typed" for a model that was not fitted.
        fit_percent: 100 (1 - RMSE / the output's standard deviation), averaged over the outputs.
        rmse: In the output's unit; a tuple for several outputs.
        noise: The standard deviation of the sensor's noise, likewise.
        poor: No controller should be designed on the model.
        findings: What the fit repaired, assumed or found wrong.
        details: A method's own notes, as plain JSON values. Nothing depends on them.
        closed_loop: A controller set the input.
        horizon: How many samples ahead the scored outputs were predicted; None for a free run.
        output_fits: The fit of each of several outputs, in percent.
        short_term_fit_percent: The fit once slow errors are taken out.
        spread: For a linear single loop. Each column is one independent standard deviation of the
            transfer function's numerator and denominator, each padded to `states` + 1 entries.
    """

    method: str = "given"
    fit_percent: float | None = None
    rmse: float | Several | None = None
    noise: float | Several | None = None
    poor: bool = False
    findings: tuple[Finding, ...] = ()
    details: Mapping[str, Any] = field(default_factory=dict)
    closed_loop: bool = False
    horizon: int | None = None
    output_fits: tuple[float, ...] = ()
    short_term_fit_percent: float | None = None
    spread: Floats | None = field(default=None, compare=False, repr=False)

    def __post_init__(self) -> None:
        for name in ("rmse", "noise"):
            if (value := getattr(self, name)) is not None:
                object.__setattr__(self, name, squeezed(np.ravel(value).tolist()))
        object.__setattr__(self, "output_fits", tuple(map(float, self.output_fits)))
