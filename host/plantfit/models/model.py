"""The polytopic linear model in increment form."""

from dataclasses import dataclass, field
from functools import cached_property
from typing import TypeAlias

import numpy as np
from numpy.typing import ArrayLike

from plantfit.arrays import Floats, frozen
from plantfit.models.evidence import Evidence
from plantfit.models.tree import Split, leaves
from plantfit.records.record import Channel


@dataclass(frozen=True, eq=False)
class Region:
    """One local model: the state moves by A x + B u + b in one sample."""

    A: Floats
    B: Floats
    b: Floats
    error: float | None = None

    def __post_init__(self) -> None:
        for name in ("A", "B", "b"):
            object.__setattr__(self, name, frozen(getattr(self, name)))


# A split's scheduling signal is the dot product of its `on` with (x1, ..., xn, u).
RegionTree: TypeAlias = Split[tuple[float, ...], Region] | Region


@dataclass(frozen=True, eq=False)
class Model:
    """With v(k) = u(k - input_lag), and the weights w that the tree gives:

        x(k+1) = clip(x(k) + sum_i w_i(x, v) (A_i x + B_i v + b_i), state_limits)
        y(k) = C x + D v + d

    `input_range`, `output_range` and `state_range` (one row a state) say where the data lay.
    `state_limits` keeps a nonlinear model bounded far from there; an entry may be infinite.
    """

    period: float
    tree: RegionTree
    C: Floats
    D: float = 0.0
    d: float = 0.0
    input_lag: int = 0
    input: Channel = Channel("u")
    output: Channel = Channel("y")
    input_range: tuple[float, float] = (-1.0, 1.0)
    output_range: tuple[float, float] | None = None
    state_range: Floats | None = None
    state_limits: Floats | None = None
    evidence: Evidence = field(default_factory=Evidence)

    def __post_init__(self) -> None:
        for name in ("C", "state_range", "state_limits"):
            if getattr(self, name) is not None:
                object.__setattr__(self, name, frozen(getattr(self, name)))

    @cached_property
    def regions(self) -> tuple[Region, ...]:
        return tuple(leaves(self.tree))

    @property
    def states(self) -> int:
        return len(self.C)

    @property
    def delay(self) -> int:
        """Samples from a change of the input to the first change of the output."""
        return self.input_lag + (self.D == 0)

    def simulate(self, u: ArrayLike, y0: ArrayLike | None = None) -> Floats:
        """The free run for the input `u`, as long as `u`.

        `y0`, the first few measured outputs, sets the initial state. Without it the model starts
        from rest, with the input at zero before the first sample.
        """
        from plantfit.models.simulation import simulate

        return simulate(self, np.asarray(u, dtype=float), y0)
