"""One experiment: inputs and outputs on an even time grid."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from types import MappingProxyType
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from plantfit.arrays import Floats, by_channel, frozen
from plantfit.errors import DataError
from plantfit.records.channels import Channel, Finding, HasChannels, Several, each, named
from plantfit.storage import PathLike
from plantfit.units import seconds

__all__ = ["Channel", "Finding", "Record"]


@dataclass(frozen=True, eq=False)
class Record(HasChannels):
    """Samples in physical units. y[k] is read at time k * period, and u[k] is held from then on.

    NaN marks a missing sample. `u` and `y` are one-dimensional for one channel; `U` and `Y` are
    always samples by channels, and `inputs` and `outputs` always tuples.

    Args:
        u: Samples by inputs: the drives and any measured disturbances.
        y: Samples by outputs.
        period: Seconds between samples, or text such as "10ms".
        input: A name or a `Channel` for each column of `u`.
        output: The same for `y`.
        extras: Further columns of the same length, such as "setpoint", "reference",
            "prediction", "dither" or measured states.
        info: Plain JSON values that say how the record was made.
        findings: What reading the log repaired or assumed.

    >>> record = plantfit.Record([[0, 1], [1, 1], [1, 0]], [20, 21, 23], "500ms", ["Q1", "Q2"])
    >>> record.U.shape, record.y.shape, record.inputs[1].name, record.time.tolist()
    ((3, 2), (3,), 'Q2', [0.0, 0.5, 1.0])
    """

    u: Floats
    y: Floats
    period: float
    input: Channel | Several = Channel("u")
    output: Channel | Several = Channel("y")
    extras: Mapping[str, Floats] = field(default_factory=dict)
    info: Mapping[str, Any] = field(default_factory=dict)
    findings: tuple[Finding, ...] = ()

    def __post_init__(self) -> None:
        set_field = object.__setattr__
        set_field(self, "u", _samples(self.u, len(each(self.input))))
        set_field(self, "y", _samples(self.y, len(each(self.output))))
        set_field(self, "period", seconds(self.period))
        extras = {name: _samples(column, 1) for name, column in self.extras.items()}
        set_field(self, "extras", MappingProxyType(extras))
        if len(self.y) != len(self) or any(c.shape != (len(self),) for c in extras.values()):
            raise DataError(
                "A record's columns must be equally long, with one row a sample. Here u has the "
                f"shape {self.u.shape} and y {self.y.shape}."
            )
        set_field(self, "input", named(self.input, self.U.shape[1], "u"))
        set_field(self, "output", named(self.output, self.Y.shape[1], "y"))

    def __reduce__(self) -> tuple[Any, ...]:
        """For pickle and deepcopy, which cannot take the read-only view of `extras`."""
        return Record, tuple({**vars(self), "extras": dict(self.extras)}.values())

    def __len__(self) -> int:
        return len(self.u)

    @property
    def U(self) -> Floats:
        """Samples by inputs."""
        return by_channel(self.u)

    @property
    def Y(self) -> Floats:
        """Samples by outputs."""
        return by_channel(self.y)

    @property
    def time(self) -> Floats:
        """Each sample's time in seconds, from 0."""
        return np.arange(len(self), dtype=np.float64) * self.period

    def save(self, path: PathLike) -> None:
        """Write the record to `path` as a CSV file, which `plantfit.read` opens with no options.

        >>> plantfit.Record([0, 1, 1], [0, 0, 0.5], 0.1).save("run.csv")
        >>> plantfit.read("run.csv").period
        0.1
        """
        from plantfit.records.file_writer import About, save

        channels = self.input, self.output
        about = About(self.period, *channels, tuple(self.extras), dict(self.info), self.findings)
        save(about, [self.u, self.y, *self.extras.values()], path)


def _samples(values: ArrayLike, channels: int) -> Floats:
    try:
        array = frozen(values)
    except (TypeError, ValueError) as error:
        raise DataError(f"A record's columns must hold numbers: {error}.") from None
    if array.ndim not in (1, 2) or array.shape[1:] == (0,):
        raise DataError(f"A record takes samples by channels, not the shape {array.shape}.")
    if array.ndim == 2 and 1 in array.shape and channels == 1:
        array = array.reshape(-1)
    return frozen(np.where(np.isinf(array), np.nan, array)) if np.isinf(array).any() else array
