"""What a signal is called, and the shapes that hold one channel or several."""

from collections.abc import Sequence
from dataclasses import asdict, dataclass
from typing import Any

from plantfit.errors import DataError

# A field typed `X | Several` holds an X for one channel, and one X a channel for several.
type Several = Any


@dataclass(frozen=True)
class Channel:
    """What a signal is called.

    Args:
        name: As plots and files show it.
        unit: The unit of its samples, as text.
        disturbance: Whether it is an input that is measured but cannot be driven.
        state: Whether it is an output that helps the feedback, but takes no setpoint.
        keep: The (low, high) within which a controller must hold this output.
        setpoints: The (low, high) that a controller must serve on this output.
        max_rate: The most that this drive may change in a second.

    >>> plantfit.Channel("speed", "rpm").label
    'speed (rpm)'
    """

    name: str
    unit: str = ""
    disturbance: bool = False
    state: bool = False
    keep: tuple[float, float] | None = None
    setpoints: tuple[float, float] | None = None
    max_rate: float | None = None

    @property
    def label(self) -> str:
        return f"{self.name} ({self.unit})" if self.unit else self.name


@dataclass(frozen=True)
class Finding:
    """Something that a user should know about an experiment or a model, and what to do next."""

    code: str
    message: str
    advice: str = ""


class HasChannels:
    """What records and models share: a channel or a tuple of them in `input` and in `output`."""

    input: Channel | Several
    output: Channel | Several

    @property
    def inputs(self) -> tuple[Channel, ...]:
        """The drives and measured disturbances, always as a tuple."""
        return each(self.input)

    @property
    def outputs(self) -> tuple[Channel, ...]:
        """The outputs, always as a tuple."""
        return each(self.output)

    @property
    def siso(self) -> bool:
        """Whether there is a single input and a single output."""
        return len(self.inputs) == len(self.outputs) == 1


def each(value: Any) -> tuple[Any, ...]:
    """One entry a channel, from a field that holds a lone value for one channel."""
    return tuple(value) if isinstance(value, tuple | list) else (value,)


def squeezed(values: Sequence[Any]) -> Any:
    """The inverse of `each`."""
    return values[0] if len(values) == 1 else tuple(values)


def named(given: Channel | str | Sequence[Channel | str], count: int, default: str) -> Any:
    """`count` channels, squeezed. The default name is numbered for several: u1, u2, ..."""
    if count > 1 and given == Channel(default):
        given = [f"{default}{number}" for number in range(1, count + 1)]
    channels = [Channel(one) if isinstance(one, str) else one for one in each(given)]
    if len(channels) != count or not all(isinstance(one, Channel) for one in channels):
        raise DataError(f"`{default}` has {count} channels. Give a name or a Channel for each.")
    return squeezed(channels)


def as_data(channels: Channel | Several) -> Any:
    """Plain JSON values. What is not set is left out."""
    listed = [{k: v for k, v in asdict(one).items() if v or v == ""} for one in each(channels)]
    return squeezed(listed)


def labels(channels: Sequence[Channel]) -> str:
    return ", ".join(channel.label for channel in channels)
