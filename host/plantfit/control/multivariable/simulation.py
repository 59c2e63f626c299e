"""A table of several channels in closed loop with a model, as machine code."""

import numpy as np
from numpy.typing import ArrayLike

from plantfit.arrays import Floats
from plantfit.control.compiled_loop import ClosedLoop, Kernel
from plantfit.control.multivariable.plant import held
from plantfit.control.multivariable.specification import Specification
from plantfit.models.model import Model


class Simulation(ClosedLoop):
    """From rest at the setpoints `start`."""

    def __init__(self, kernel: Kernel, model: Model, asked: Specification, start: Floats) -> None:
        rest = held(model, asked, start)
        ports = [f"{'measured' if c.disturbance else 'drive'} {c.name}" for c in model.inputs]
        ports += [f"measured {channel.name}" for channel in model.outputs]
        ports += [f"setpoint {name}" for name in asked.setpoints]
        super().__init__(kernel, model, rest.state, np.atleast_1d(rest.input), ports)
        self._counts = len(asked.setpoints), len(model.inputs), len(model.outputs)

    def run(
        self, ticks: int, setpoints: ArrayLike, loads: ArrayLike = 0.0, noise: ArrayLike = 0.0
    ) -> tuple[Floats, Floats]:
        """The inputs and the true readings of each tick completed."""
        given = zip((setpoints, loads, noise), self._counts, strict=True)
        rows = self.advance(*(np.broadcast_to(each, (ticks, count)) for each, count in given))
        _, m, p = self._counts
        return rows[:, :m], rows[:, m : m + p]
