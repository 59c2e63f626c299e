"""Records cut into segments, each of which is simulated from an initial state of its own."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from plantfit.arrays import Floats
from plantfit.identify.holdout import runs
from plantfit.records.record import Record

SHORTEST = 24
_FEW = 2_500


class Units(NamedTuple):
    """The centre and the spread of the input and of the output."""

    u_centre: float
    u_spread: float
    y_centre: float
    y_spread: float

    @property
    def u_zero(self) -> float:
        """Where an input of zero lies, once centred and of unit spread."""
        return -self.u_centre / self.u_spread


class Span(NamedTuple):
    """Samples [first, end) of a record, whose input is known from `known` on."""

    record: Record
    known: int
    first: int
    end: int

    @property
    def samples(self) -> int:
        return self.end - self.first

    @property
    def y(self) -> Floats:
        return self.record.y[self.first : self.end]

    def v(self, lag: int) -> Floats:
        return self.record.u[np.maximum(np.arange(self.first, self.end) - lag, self.known)]


@dataclass(frozen=True, eq=False)
class Segments:
    """With a `block`, the outputs of only one part are shown, though the whole input is.

    The held-out part is the last quarter of every `block` samples or so, and training the rest.
    With a `stride`, an error counts only by how much it has changed over that many samples.
    """

    spans: Sequence[Span]
    units: Units
    block: int = 0
    held_out: bool = False
    stride: int = 0

    def __len__(self) -> int:
        return len(self.spans)

    @cached_property
    def samples(self) -> int:
        """How many outputs are shown."""
        return sum(int(np.isfinite(y).sum()) for y in self.outputs)

    @property
    def few(self) -> bool:
        return self.samples < _FEW

    @cached_property
    def outputs(self) -> list[Floats]:
        """Centred and of unit spread, with NaN for those not shown."""
        shown = (np.where(self.shows(span), span.y, np.nan) for span in self.spans)
        return [(y - self.units.y_centre) / self.units.y_spread for y in shown]

    def inputs(self, lag: int) -> list[Floats]:
        """Lagged, centred and of unit spread."""
        if lag not in self._inputs:
            centre, spread = self.units[:2]
            self._inputs[lag] = [(span.v(lag) - centre) / spread for span in self.spans]
        return self._inputs[lag]

    @cached_property
    def _inputs(self) -> dict[int, list[Floats]]:
        return {}

    @cached_property
    def other_part(self) -> "Segments":
        return replace(self, held_out=not self.held_out)

    def shows(self, span: Span) -> NDArray[np.bool_]:
        if not self.block:
            return np.ones(span.samples, bool)
        blocks = max(1, round(span.samples / self.block))
        late = np.arange(span.samples) * blocks % span.samples >= 0.75 * span.samples
        return late if self.held_out else ~late

    def changes(self, rows: Floats, y: Floats) -> Floats:
        """The rows where `y` was measured, each less the last such row a stride or more before.

        The first count as they are, which ties a run to where it began.
        """
        known = np.flatnonzero(np.isfinite(y))
        earlier = np.searchsorted(known, known - (self.stride or len(y)), side="right")
        changes: Floats = rows[known]
        changes[earlier > 0] -= rows[known[earlier[earlier > 0] - 1]]
        return changes

    def thinned(self, samples: int, at_least: int = 4) -> "Segments":
        """About that many samples' worth, spread evenly, with the extremes of both signals."""
        count = max(at_least, round(len(self) * samples / sum(s.samples for s in self.spans)))
        if count >= len(self):
            return self
        chosen = set(np.linspace(0, len(self) - 1, count - 2).round().astype(int).tolist())
        for signal in ([s.y for s in self.spans], [s.v(0) for s in self.spans]):
            chosen |= {int(np.argmax([np.nanmax(sign * x) for x in signal])) for sign in (1, -1)}
        return replace(self, spans=[self.spans[i] for i in sorted(chosen)])


def unbroken(records: Sequence[Record], lag: int) -> list[Span]:
    """The stretches with a known input, less the samples that answer an unknown one."""
    spans = []
    for record in records:
        spans += [Span(record, a, a + lag, b) for a, b in runs(np.isfinite(record.u))]
    return [span for span in spans if _measured(span)]


def units_of(spans: Sequence[Span]) -> Units:
    stride = 1 + sum(span.samples for span in spans) // 1_000_000
    u = np.concatenate([s.record.u[s.known : s.end : stride] for s in spans])
    y = np.concatenate([s.y[::stride] for s in spans])
    return Units(float(u.mean()), float(u.std()), float(np.nanmean(y)), float(np.nanstd(y)))


def cut(spans: Sequence[Span], length: int, units: Units) -> Segments:
    parts = []
    for span in spans:
        count = max(1, round(span.samples / length))
        edges = np.linspace(span.first, span.end, count + 1).astype(int).tolist()
        parts += [span._replace(first=edges[i], end=edges[i + 1]) for i in range(count)]
    return Segments([part for part in parts if _measured(part)], units)


def _measured(span: Span) -> bool:
    return span.samples >= SHORTEST and int(np.isfinite(span.y).sum()) >= SHORTEST
