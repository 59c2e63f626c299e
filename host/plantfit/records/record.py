"""One experiment: an input and an output on an even time grid."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from types import MappingProxyType
from typing import Any

import numpy as np

from plantfit.arrays import Floats, frozen
from plantfit.errors import DataError
from plantfit.units import seconds


@dataclass(frozen=True)
class Channel:
    """What a signal is called, and its unit."""

    name: str
    unit: str = ""

    @property
    def label(self) -> str:
        return f"{self.name} ({self.unit})" if self.unit else self.name


@dataclass(frozen=True)
class Finding:
    """Something that a user should know about an experiment or a model, and what to do next."""

    code: str
    message: str
    advice: str = ""


@dataclass(frozen=True, eq=False)
class Record:
    """Samples in physical units. y[k] is read at time k * period, and u[k] is held from then on.

    NaN marks a missing sample. `extras` holds further columns of the same length, such as
    "setpoint", "reference", "prediction", "dither" or measured states. `info` holds plain JSON
    values that say how the record was made.
    """

    u: Floats
    y: Floats
    period: float
    input: Channel = Channel("u")
    output: Channel = Channel("y")
    extras: Mapping[str, Floats] = field(default_factory=dict)
    info: Mapping[str, Any] = field(default_factory=dict)
    findings: tuple[Finding, ...] = ()

    def __post_init__(self) -> None:
        set_field = object.__setattr__
        set_field(self, "u", frozen(self.u))
        set_field(self, "y", frozen(self.y))
        set_field(self, "period", seconds(self.period))
        extras = {name: frozen(column) for name, column in self.extras.items()}
        set_field(self, "extras", MappingProxyType(extras))
        if self.u.ndim != 1 or any(c.shape != self.u.shape for c in (self.y, *extras.values())):
            raise DataError("A record's columns must be one-dimensional and equally long.")

    def __len__(self) -> int:
        return len(self.u)

    @property
    def time(self) -> Floats:
        return np.arange(len(self), dtype=np.float64) * self.period
