"""Records cut into segments, each of which is simulated from an initial state of its own."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np

from plantfit.arrays import Floats
from plantfit.records.record import Record

_SHORTEST = 24


class Units(NamedTuple):
    """The centre and the spread of the input and of the output."""

    u_centre: float
    u_spread: float
    y_centre: float
    y_spread: float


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
    spans: Sequence[Span]
    units: Units
    _scaled: dict[int, list[tuple[Floats, Floats]]] = field(default_factory=dict)

    def __len__(self) -> int:
        return len(self.spans)

    @property
    def samples(self) -> int:
        return sum(span.samples for span in self.spans)

    def scaled(self, lag: int) -> list[tuple[Floats, Floats]]:
        """Each segment's lagged input and its output, centred and of unit spread."""
        if lag not in self._scaled:
            u_centre, u_spread, y_centre, y_spread = self.units
            self._scaled[lag] = [
                ((span.v(lag) - u_centre) / u_spread, (span.y - y_centre) / y_spread)
                for span in self.spans
            ]
        return self._scaled[lag]

    def only(self, indices: Iterable[int]) -> "Segments":
        return Segments([self.spans[i] for i in indices], self.units)

    def thinned(self, samples: int, at_least: int = 8) -> "Segments":
        """About that many samples' worth, spread evenly, with the extremes of both signals."""
        count = max(at_least, round(len(self) * samples / self.samples))
        if count >= len(self):
            return self
        chosen = set(np.linspace(0, len(self) - 1, count - 2).round().astype(int).tolist())
        for signal in ([s.y for s in self.spans], [s.v(0) for s in self.spans]):
            chosen |= {int(np.argmax([np.nanmax(sign * x) for x in signal])) for sign in (1, -1)}
        return self.only(sorted(chosen))


def unbroken(records: Sequence[Record], lag: int) -> list[Span]:
    """The stretches with a known input, less the samples that answer an unknown one."""
    spans = []
    for record in records:
        edges = np.flatnonzero(np.diff(np.isfinite(record.u), prepend=False, append=False))
        spans += [Span(record, a, a + lag, b) for a, b in edges.reshape(-1, 2).tolist()]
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
    return span.samples >= _SHORTEST and int(np.isfinite(span.y).sum()) >= _SHORTEST
