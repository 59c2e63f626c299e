"""The ranges of a law's ports."""

import numpy as np

from plantfit.control.multivariable.specification import Specification
from plantfit.control.specification import Range, widened
from plantfit.models.model import Model


def accepted(model: Model, asked: Specification, name: str) -> Range:
    """The setpoints that the board takes: half as far again, where the rig's bounds allow."""
    index = [channel.name for channel in model.outputs].index(name)
    ranges = [widened(asked.setpoints[name], 0.5), room(model, asked, index)]
    ranges += [asked.keep[name]] if name in asked.keep else []
    return max(low for low, _ in ranges), min(high for _, high in ranges)


def room(model: Model, asked: Specification, index: int) -> Range:
    """For a sensor's readings. An encoder counts from zero, wherever its data lay."""
    name = model.outputs[index].name
    ends = [0.0, *asked.setpoints.get(name, ()), *asked.keep.get(name, ())]
    ends += [] if model.output_ranges is None else model.output_ranges[index].tolist()
    low, high = widened((min(ends), max(ends)), 8.0) if max(ends) > min(ends) else (-10, 10)
    if model.output_limits is None:
        return low, high
    least, most = widened(np.reshape(model.output_limits, (-1, 2))[index].tolist(), 0.01)
    return max(low, least), min(high, most)


def disturbance_room(model: Model, index: int) -> Range:
    if model.input_limits is not None:
        least, most = np.reshape(model.input_limits, (-1, 2))[index].tolist()
    else:
        least, most = -np.inf, np.inf
    ends = [0.0, *model.input_ranges[index].tolist()]
    low, high = widened((min(ends), max(ends)), 4.0)
    return max(low, least), min(high, most)
