"""A continuous-time plant, and its integration."""

import math
from collections import deque
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from operator import itemgetter
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from plantfit.arrays import Floats
from plantfit.errors import PlantfitError


@dataclass(frozen=True)
class Plant:
    """A plant to emulate: dx/dt = derivative(x, u(t - dead_time)) and y = output(x).

    All values are in physical units. With several drives `u` is a sequence, and with several
    sensors so is `output(x)`, each in the rig's order.

    Args:
        derivative: The state's rate of change per second, from the state and the drive.
        initial: The state at power-up.
        output: The sensor's true value, from the state; by default the first state.
        step: The longest integration step in seconds. Keep it under the quickest time constant.
        dead_time: The drive's delay in seconds.
        noise: The standard deviation of an analogue sensor's noise, in the output's unit; or one
            for each sensor.
        rig: The template that wires the plant when no rig file is given.

    >>> lag = plantfit.Plant(lambda x, u: [(2 * u - x[0]) / 0.5], initial=(0.0,))
    >>> lag.respond([1, 1, 1], period=0.5).round(2).tolist()
    [0.0, 1.26, 1.73]
    """

    derivative: Callable[[Sequence[float], Any], Sequence[float]]
    initial: tuple[float, ...]
    output: Callable[[Sequence[float]], float | Sequence[float]] = itemgetter(0)
    step: float = 1e-3
    dead_time: float = 0.0
    noise: float | Sequence[float] = 0.0
    rig: str = "generic"

    def __post_init__(self) -> None:
        if not (self.step > 0 and self.dead_time >= 0 and np.min(self.noise) >= 0):
            raise PlantfitError("A plant's time constants must be positive, and its noise too.")

    def states(self, u: ArrayLike, period: float) -> Floats:
        """The exact state at each sample, one row a sample, with u[k] held for one period."""
        drives = np.asarray(u, dtype=float)
        motion, rows = Motion(self, np.zeros(drives.shape[1:]).tolist()), []
        for k, drive in enumerate(drives.tolist()):
            motion.advance(k * period)
            rows.append(motion.state)
            motion.drive(drive)
        return np.array(rows)

    def respond(self, u: ArrayLike, period: float) -> Floats:
        """The exact output at each sample, with no board and no noise."""
        return np.array([self.output(x) for x in self.states(u, period).tolist()])


class Motion:
    """A plant's state as time passes, by fourth-order Runge-Kutta. `idle` is its first input."""

    def __init__(self, plant: Plant, idle: Any = 0.0) -> None:
        self.plant, self._idle = plant, idle
        self.time = 0.0
        self.restart()

    def restart(self) -> None:
        """Put the plant back as it was at the start."""
        self.state = list(self.plant.initial)
        self._acting = self._idle
        self._on_the_way: deque[tuple[float, Any]] = deque()

    def drive(self, u: Any) -> None:
        """Change the input, as of the time last advanced to."""
        self._on_the_way.append((self.time + self.plant.dead_time, u))

    def advance(self, until: float) -> None:
        while self._on_the_way and self._on_the_way[0][0] <= until:
            arrival, u = self._on_the_way.popleft()
            self._integrate(arrival)
            self._acting = u
        self._integrate(until)

    def _integrate(self, until: float) -> None:
        steps = math.ceil((until - self.time) / self.plant.step - 1e-6)
        if steps <= 0:
            return
        h = (until - self.time) / steps
        f, u, x, half, sixth = self.plant.derivative, self._acting, self.state, h / 2, h / 6
        each = range(len(x))
        for _ in range(steps):
            k1 = f(x, u)
            k2 = f([x[i] + half * k1[i] for i in each], u)
            k3 = f([x[i] + half * k2[i] for i in each], u)
            k4 = f([x[i] + h * k3[i] for i in each], u)
            x = [x[i] + sixth * (k1[i] + 2 * (k2[i] + k3[i]) + k4[i]) for i in each]
        if not math.isfinite(sum(x)):
            raise PlantfitError(
                f"The plant's state is no longer finite at t = {until:.6g} s. "
                "Check its equations, or give it a shorter `step`."
            )
        self.state, self.time = x, until
