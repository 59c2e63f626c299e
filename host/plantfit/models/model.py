"""The polytopic linear model in increment form."""

from dataclasses import dataclass, field
from functools import cached_property
from importlib import import_module
from typing import TYPE_CHECKING, Any, TypeAlias

from numpy.typing import ArrayLike

from plantfit.arrays import Complexes, Floats, frozen
from plantfit.models.evidence import Evidence
from plantfit.models.tree import Split, leaves
from plantfit.records.record import Channel
from plantfit.storage import PathLike

if TYPE_CHECKING:
    from plantfit.models.physical import Quantity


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
        from plantfit.models.dead_time import simulate_delayed
        from plantfit.models.simulation import simulate

        if self.input_lag and y0 is not None:
            return simulate_delayed(self, u, y0)
        return simulate(self, u, y0)

    def save(self, path: PathLike) -> None:
        """Write the model as JSON, which `plantfit.load` opens."""
        from plantfit.models.files import save

        save(self, path)

    def __str__(self) -> str:
        from plantfit.models.text import describe

        return describe(self)

    def _repr_html_(self) -> str:
        # By name, since the report is built on models and must not be imported by them.
        return str(import_module("plantfit").notebook_html(self))

    # The rest is for linear models, and raises PlantfitError for any other.

    @property
    def a(self) -> Floats:
        """[1, a1, ...] of y(k) + a1 y(k-1) + ... = b0 u(k) + b1 u(k-1) + ... + offset."""
        return self._difference_equation[1]

    @property
    def b(self) -> Floats:
        """[b0, b1, ...] of the same equation; the delay shows as leading zeros."""
        return self._difference_equation[0]

    @property
    def offset(self) -> float:
        """The constant term of the same equation."""
        return self._difference_equation[2]

    @property
    def _difference_equation(self) -> tuple[Floats, Floats, float]:
        from plantfit.models.linear import difference_equation

        return difference_equation(self)

    def gain(self) -> float:
        """The static gain; infinite with an integrator."""
        from plantfit.models.linear import gain

        return gain(self)

    def poles(self) -> Complexes:
        """The poles in the z-plane, slowest first, without those of the delay."""
        from plantfit.models.linear import poles

        return poles(self)

    def zeros(self) -> Complexes:
        """The zeros in the z-plane, without those at the origin."""
        from plantfit.models.linear import zeros

        return zeros(self)

    def frequency_response(self, hertz: ArrayLike) -> Complexes:
        """The complex gain at each frequency, the delay included."""
        from plantfit.models.linear import frequency_response

        return frequency_response(self, hertz)

    def physical(self) -> dict[str, "Quantity"]:
        """Gain, time constants, dead time and, at second order, m, c and k, with their errors."""
        from plantfit.models.physical import physical

        return physical(self)

    def to_scipy(self) -> Any:
        """A scipy.signal.dlti with the delay, and without the offset."""
        from plantfit.models.linear import to_scipy

        return to_scipy(self)

    def to_control(self) -> Any:
        """A python-control transfer function with the delay, and without the offset."""
        from plantfit.models.linear import to_control

        return to_control(self)
