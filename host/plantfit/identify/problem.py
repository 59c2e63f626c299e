"""What every generator is given, and what it hands back."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple

from plantfit.identify.assembly import assembled
from plantfit.identify.criterion import Fit
from plantfit.identify.segments import TRAINING, Segments, Span, Units, cut, unbroken, units_of
from plantfit.models.model import Model
from plantfit.records.record import Record

MOST_REGIONS = 64
MOST_STATES = 32

# In samples.
SEARCHED = 16_000
REFITTED = 120_000
USUAL_SEGMENT = 2_000
LONGEST_SEGMENT = 30_000


class Candidate(NamedTuple):
    """`fit` has seen only the training outputs. `refit` gives its model from all of them.

    `integrators` counts those that are exact. `trained` is the model of `fit`, if it came first.
    """

    kind: str
    fit: Fit
    refit: Callable[[], Model]
    integrators: int = 0
    trained: Model | None = None


@dataclass(frozen=True, eq=False)
class Problem:
    """The records, and the bounds that the user set.

    `orders` counts states and `delays` samples to the output's first change. `tick_budget` is the
    time in seconds that one step of the model may take on a Pico.
    """

    records: Sequence[Record]
    orders: range
    delays: range
    integrator: bool | None = None
    closed_loop: bool | None = None
    max_regions: int = MOST_REGIONS
    tick_budget: float | None = None
    progress: Callable[[str], None] = lambda _: None

    @cached_property
    def spans(self) -> list[Span]:
        return unbroken(self.records)

    @cached_property
    def units(self) -> Units:
        return units_of(self.spans)

    @property
    def samples(self) -> int:
        return sum(span.samples for span in self.spans)

    @property
    def longest(self) -> int:
        return max(span.samples for span in self.spans)

    @property
    def siso(self) -> bool:
        return self.records[0].siso

    @property
    def lags(self) -> range:
        """Those that a state-space structure may have: its states take one sample of the delay."""
        first = max(self.delays[0] - 1, 0)
        return range(first, max(min(self.delays[-1], self.longest // 4), first + 1))

    def cut(self, length: float, skip: int = 0) -> Segments:
        """`skip` leaves out the first outputs, which answer inputs from before the log."""
        return cut(self.spans, length, self.units, skip)

    def training(self, length: float, skip: int = 0, samples: int = SEARCHED) -> Segments:
        return replace(self.cut(length, skip), part=TRAINING).thinned(samples)

    def has_room_for(self, fit: Fit) -> bool:
        if fit.structure.regions > self.max_regions or fit.structure.states > self.most_states:
            return False
        if self.tick_budget is None:
            return True
        from plantfit.blocks.cost import model_seconds

        return model_seconds(assembled(fit)) <= self.tick_budget

    @property
    def most_states(self) -> int:
        return self.orders[-1]
