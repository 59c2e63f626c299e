"""What is asked of a controller of several channels, with every default filled in."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from plantfit.control.specification import Range, check_overshoot, check_positive, checked_range
from plantfit.errors import DesignError
from plantfit.models.model import Model
from plantfit.units import counted, seconds

_CHECKED_STEP = 0.25  # Of an output's setpoints


@dataclass(frozen=True)
class Specification:
    """Each mapping goes by the names of channels. Times are in seconds, overshoot in percent.

    `setpoints` names the outputs that take one, and `limits` the drives, both in the model's
    order. `step` is the size of step on which `settling` is checked.
    """

    setpoints: dict[str, Range]
    limits: dict[str, Range]
    keep: dict[str, Range]
    rate_limit: dict[str, float]
    step: dict[str, float]
    settling: dict[str, float]
    overshoot: float = 0.0


@dataclass(frozen=True)
class Step:
    """One output's step, with the others held. `settling` is in seconds, and None if it never does.

    `overshoot` is in percent of the step. So is `coupling`, the furthest that another output
    strays, with each output counted in the span of its setpoints. `back` is the settling time of
    the same step the other way.
    """

    start: float
    target: float
    settling: float | None
    overshoot: float
    coupling: float
    back: float | None = None

    @property
    def longest(self) -> float:
        return max(self.settling or 0, self.back or 0)


def is_multivariable(model: Model, keep: object = None) -> bool:
    """Whether the model needs this law, and not the single loop's."""
    return not model.siso or bool(keep or model.outputs[0].keep or model.inputs[0].max_rate)


def specified(
    model: Model,
    *,
    settling: Any = None,
    overshoot: float | None = None,
    step: Any = None,
    limits: Any = None,
    rate_limit: Any = None,
    setpoints: Any = None,
    keep: Any = None,
    states: Sequence[str] = (),
) -> Specification:
    """Each option is one value for all channels, or a mapping by name. The rig's are defaults."""
    sensors = {channel.name: channel for channel in model.outputs}
    drives = {channel.name: channel for channel in model.inputs if not channel.disturbance}
    _by_name("states", dict.fromkeys(states), list(sensors))
    outputs = [name for name, one in sensors.items() if not (one.state or name in states)]
    if not 0 < len(outputs) <= len(drives):
        raise DesignError(
            f"{counted(len(drives), 'drive')} cannot hold {counted(len(outputs), 'output')} at "
            "independent setpoints: that takes a drive for each. Give the outputs that need no "
            'setpoint role = "state" in the rig file, or name them with --states.'
        )
    check_overshoot(overshoot)
    kept = {name: one.keep for name, one in sensors.items() if one.keep}
    kept |= _ranges("keep", keep, list(sensors))
    usual = model.input_ranges if model.input_limits is None else model.input_limits
    ends = zip(model.inputs, np.reshape(usual, (-1, 2)).tolist(), strict=True)
    allowed = {one.name: pair for one, pair in ends if one.name in drives}
    allowed = _ranges("limits", allowed | _by_name("limits", limits, list(drives)), list(drives))
    served = _setpoints(model, outputs, _ranges("setpoints", setpoints, outputs), kept)
    rates = {name: one.max_rate for name, one in drives.items() if one.max_rate}
    rates |= _by_name("rate_limit", rate_limit, list(drives))
    steps = {name: _CHECKED_STEP * (high - low) for name, (low, high) in served.items()}
    steps |= _by_name("step", step, outputs)
    times = {name: seconds(time) for name, time in _by_name("settling", settling, outputs).items()}
    for option, values in (("rate_limit", rates), ("step", steps)):
        for value in values.values():
            check_positive(**{option: value})
    return Specification(served, allowed, kept, rates, steps, times, float(overshoot or 0))


def _setpoints(
    model: Model, outputs: list[str], given: dict[str, Range], keep: dict[str, Range]
) -> dict[str, Range]:
    found = {}
    for index, channel in enumerate(model.outputs):
        if (name := channel.name) not in outputs:
            continue
        seen = None if model.output_ranges is None else model.output_ranges[index].tolist()
        ends = given.get(name) or channel.setpoints or seen or keep.get(name)
        if ends is None:
            raise DesignError(f"Say which setpoints {name} must serve, with --setpoints.")
        low, high = keep.get(name, ends)
        found[name] = checked_range(
            f"setpoints of {name}, within its `keep`,", (max(low, ends[0]), min(high, ends[1]))
        )
    return found


def _ranges(option: str, given: Any, names: list[str]) -> dict[str, Range]:
    named = _by_name(option, given, names)
    return {name: checked_range(f"{option} of {name}", ends) for name, ends in named.items()}


def _by_name(option: str, given: Any, names: list[str]) -> dict[str, Any]:
    if not isinstance(given, Mapping):
        return {} if given is None else dict.fromkeys(names, given)
    if unknown := [name for name in given if name not in names]:
        raise DesignError(f"`{option}` names {unknown[0]!r}. It takes {', '.join(names)}.")
    return dict(given)
