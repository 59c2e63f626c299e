"""The numbers of the polytopic linear model in increment form. `Model` adds the methods."""

from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

import numpy as np

from plantfit.arrays import Floats, as_given, by_channel, frozen
from plantfit.errors import DataError, PlantfitError
from plantfit.models.evidence import Evidence
from plantfit.models.tree import Split, leaves, splits
from plantfit.models.uncertainty import Uncertainty
from plantfit.records.channels import Channel, HasChannels, Several, each, named, squeezed
from plantfit.units import counted


@dataclass(frozen=True, eq=False)
class Region:
    """One local model: the state moves by A x + B u + b in one sample.

    Args:
        A: States by states. The usual discrete-time matrix is A + I.
        B: States by inputs; one-dimensional for one input.
        b: One entry a state.
        error: How far the region's fit was off, where the method says.

    >>> region = plantfit.Region([[-0.1]], [0.5], [0])
    >>> round(plantfit.Model(0.01, region, C=[1]).gain(), 9)
    5.0
    """

    A: Floats
    B: Floats
    b: Floats
    error: float | None = None

    def __post_init__(self) -> None:
        A, B, b = map(frozen, (self.A, self.B, self.b))
        if b.ndim != 1 or A.shape != 2 * b.shape or B.shape[:1] != b.shape or B.ndim > 2:
            raise DataError(
                f"A region of n states needs an n by n `A`, n rows of `B` and n entries of `b`, "
                f"but their shapes are {A.shape}, {B.shape} and {b.shape}"
            )
        for name, value in (("A", A), ("B", as_given(by_channel(B))), ("b", b)):
            object.__setattr__(self, name, value)

    @classmethod
    def from_rows(cls, rows: Floats, error: float | None = None) -> Region:
        """The region whose `rows` these are."""
        return cls(rows[:, : len(rows)], rows[:, len(rows) : -1], rows[:, -1], error)

    @cached_property
    def rows(self) -> Floats:
        """[A B b]."""
        return frozen(np.column_stack([self.A, self.B, self.b]))


# A split's scheduling signal is the dot product of its `on` with (x1, ..., xn, v1, ..., vm).
type RegionTree = Split[tuple[float, ...], Region] | Region


@dataclass(frozen=True, eq=False)
class StateSpace(HasChannels):
    """A field has no axis for inputs or outputs where there is only one of them.

    Code for any number of channels reads `reading`, `lags`, `inputs`, `outputs`, `input_ranges`,
    `output_ranges` and each region's `rows`, whose shapes do not change.
    """

    period: float
    tree: RegionTree
    C: Floats
    D: float | Several = 0.0
    d: float | Several = 0.0
    input_lag: int | Several = 0
    input: Channel | Several = Channel("u")
    output: Channel | Several = Channel("y")
    input_range: tuple[float, float] | Several = (-1.0, 1.0)
    output_range: tuple[float, float] | Several | None = None
    state_range: Floats | None = None
    state_limits: Floats | None = None
    evidence: Evidence = field(default_factory=Evidence)
    predictor: Floats | None = None
    input_limits: tuple[float, float] | Several | None = None
    output_limits: tuple[float, float] | Several | None = None
    resolution: float | Several = 0.0
    uncertainty: Uncertainty | None = None

    def __post_init__(self) -> None:
        n, p = np.shape(np.atleast_2d(self.C))[::-1]
        m = by_channel(self.regions[0].B).shape[1]
        if any(len(split.on) != n + m for split in splits(self.tree)):
            raise DataError(f"`on` must hold {n + m} numbers: one a state, and one an input")
        if any(region.rows.shape != (n, n + m + 1) for region in self.regions):
            raise DataError(f"Every region must have the {n} states of `C`, and the same inputs")

        def keep(name: str, shape: tuple[int, ...], form: Any = frozen) -> None:
            if (value := getattr(self, name)) is not None:
                object.__setattr__(self, name, form(_shaped(value, shape, name)))

        keep("C", (p, n), lambda C: frozen(C[0] if p == 1 else C))
        keep("D", (p, m), lambda D: D.item() if D.size == 1 else frozen(D))
        for name in ("d", "resolution"):
            keep(name, (p,), lambda values: values.item() if p == 1 else frozen(values))
        keep("input_lag", (m,), lambda lags: squeezed(lags.astype(int).tolist()))
        for name in ("input_range", "input_limits", "output_range", "output_limits"):
            shape = m if name.startswith("input") else p, 2
            keep(name, shape, lambda pairs: squeezed(list(map(tuple, pairs.tolist()))))
        keep("state_range", (n, 2))
        keep("state_limits", (n, 2))
        keep("predictor", (n, p))
        object.__setattr__(self, "input", named(self.input, m, "u"))
        object.__setattr__(self, "output", named(self.output, p, "y"))
        if min(self.lags) < 0:
            raise DataError("`input_lag` must not be negative")
        if self.uncertainty and self.uncertainty.error.shape[2:] != (p, m):
            raise DataError(f"`uncertainty` must be for {channel_counts(self)}")

    @cached_property
    def regions(self) -> tuple[Region, ...]:
        """The leaves of the tree."""
        return tuple(leaves(self.tree))

    @property
    def states(self) -> int:
        """The number of states, not counting those of the delay."""
        return int(self.C.shape[-1])

    @property
    def linear(self) -> bool:
        """Whether there is a single region."""
        return len(self.regions) == 1

    @property
    def lags(self) -> tuple[int, ...]:
        """How many samples late each input reaches the states."""
        return each(self.input_lag)

    @cached_property
    def reading(self) -> Floats:
        """[C D d], with one row an output."""
        rows = len(self.outputs)
        return frozen(
            np.hstack([np.reshape(part, (rows, -1)) for part in (self.C, self.D, self.d)])
        )

    @property
    def input_ranges(self) -> Floats:
        """Each input's lowest and highest value in the data."""
        return np.reshape(self.input_range, (-1, 2))

    @property
    def output_ranges(self) -> Floats | None:
        """Each output's lowest and highest value in the data, if that is known."""
        return None if self.output_range is None else np.reshape(self.output_range, (-1, 2))

    @property
    def delay(self) -> int | Several:
        """Samples from a change of an input to the first change of any output."""
        direct = self.reading[:, self.states : -1].any(axis=0)
        return squeezed((np.array(self.lags) + ~direct).tolist())


def channel_counts(subject: HasChannels) -> str:
    return f"{counted(len(subject.inputs), 'input')} and {counted(len(subject.outputs), 'output')}"


def require_siso(subject: HasChannels, job: str, advice: str = "") -> None:
    """Refuse several channels for a `job` that takes only one input and one output."""
    if not subject.siso:
        noun = "model" if isinstance(subject, StateSpace) else "record"
        raise PlantfitError(
            f"This {noun} has {channel_counts(subject)}, but {job} takes one of each. "
            + (advice or "Fit one loop, with a single --input and a single --output.")
        )


def only_region(model: StateSpace) -> Region:
    if not model.linear:
        raise PlantfitError(
            f"This model has {len(model.regions)} regions, so it has no single transfer function. "
            'Look at model.regions, or fit with method="linear".'
        )
    return model.regions[0]


def _shaped(value: Any, shape: tuple[int, ...], name: str) -> Floats:
    """Axes of length one may be left out, and one value or pair may stand for every channel."""
    array = np.asarray(value, dtype=float)
    if np.squeeze(array).shape == tuple(length for length in shape if length != 1):
        return array.reshape(shape)
    if array.ndim == 0 or (array.shape == (2,) and name.endswith(("put_range", "put_limits"))):
        return np.broadcast_to(array, shape)
    raise DataError(f"`{name}` must hold {' by '.join(map(str, shape))} numbers")
