"""One experiment: an input and an output on an even time grid."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from types import MappingProxyType
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from plantfit.arrays import Floats, frozen
from plantfit.errors import DataError
from plantfit.storage import PathLike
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
        set_field(self, "u", _column(self.u))
        set_field(self, "y", _column(self.y))
        set_field(self, "period", seconds(self.period))
        for role in ("input", "output"):
            if isinstance(getattr(self, role), str):
                set_field(self, role, Channel(getattr(self, role)))
        extras = {name: _column(column) for name, column in self.extras.items()}
        set_field(self, "extras", MappingProxyType(extras))
        if self.u.ndim != 1 or any(c.shape != self.u.shape for c in (self.y, *extras.values())):
            raise DataError("A record's columns must be one-dimensional and equally long.")

    def __reduce__(self) -> tuple[Any, ...]:
        """For pickle and deepcopy, which cannot take the read-only view of `extras`."""
        return Record, tuple({**vars(self), "extras": dict(self.extras)}.values())

    def __len__(self) -> int:
        return len(self.u)

    @property
    def time(self) -> Floats:
        return np.arange(len(self), dtype=np.float64) * self.period

    def save(self, path: PathLike) -> None:
        """Write the record as a CSV file, which `plantfit.read` opens with no options."""
        from plantfit.records.recording import save

        save(self, path)


def _column(values: ArrayLike) -> Floats:
    try:
        column = frozen(values)
    except (TypeError, ValueError) as error:
        raise DataError(f"A record's columns must hold numbers: {error}.") from None
    if column.ndim == 2 and 1 in column.shape:
        column = column.reshape(-1)
    return frozen(np.where(np.isinf(column), np.nan, column)) if np.isinf(column).any() else column
