"""The one split of the data, and records cut into segments that each run from a state of their own.

Each unbroken stretch is divided into equal blocks. The first part of every block is for training,
the next for choosing among candidates, and the last only for the score that is printed.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from plantfit.arrays import Floats
from plantfit.errors import FitError
from plantfit.identify.runs import stretches
from plantfit.records.record import Record

type Mask = NDArray[np.bool_]

# From where to where in each block.
type Part = tuple[float, float]
TRAINING, VALIDATION, TEST, EVERYTHING = (0.0, 0.75), (0.75, 0.9), (0.9, 1.0), (0.0, 1.0)

SHORTEST = 8
LONGEST_BLOCK = 500
MANY_MOVES = 8  # With this many changes of the input, no one of them is precious.
_FEW = 2_500
_REMEMBERED = 8


class Units(NamedTuple):
    """The centre and the spread of each input and of each output."""

    u_centre: Floats
    u_spread: Floats
    y_centre: Floats
    y_spread: Floats

    @property
    def u_zero(self) -> Floats:
        """Where an input of zero lies, once centred and of unit spread."""
        return -self.u_centre / self.u_spread


class Span(NamedTuple):
    """Samples [first, end) of a record. Its inputs are known, and blocks count, from `known` on."""

    record: Record
    known: int
    first: int
    end: int
    block: float

    @property
    def samples(self) -> int:
        return self.end - self.first

    @property
    def y(self) -> Floats:
        return self.record.Y[self.first : self.end]

    def v(self, lags: Sequence[int] = (0,)) -> Floats:
        """The inputs as they reach the states."""
        rows = np.arange(self.first, self.end)[:, None] - np.asarray(lags)
        columns = np.arange(self.record.U.shape[1])
        return np.asarray(self.record.U[np.maximum(rows, self.known), columns])

    def within(self, part: Part) -> Mask:
        phase = (np.arange(self.first, self.end) + 0.5 - self.known) / self.block % 1
        return (phase >= part[0]) & (phase < part[1])


@dataclass(frozen=True, eq=False)
class Segments:
    """Only the outputs in `part` count, though the whole input drives the model.

    With a `stride`, an error counts only by how much it has changed over that many samples.
    """

    spans: Sequence[Span]
    units: Units
    part: Part = EVERYTHING
    stride: int = 0

    def __len__(self) -> int:
        return len(self.spans)

    @cached_property
    def samples(self) -> int:
        """How many readings count, over all outputs."""
        return sum(int(np.isfinite(y).sum()) for y in self.outputs)

    @property
    def few(self) -> bool:
        return self.samples < _FEW

    @cached_property
    def measured(self) -> list[Floats]:
        """Every output, centred and of unit spread."""
        centre, spread = self.units[2:]
        return [np.ascontiguousarray((span.y - centre) / spread) for span in self.spans]

    @cached_property
    def counted(self) -> list[Mask]:
        return [span.within(self.part) for span in self.spans]

    @cached_property
    def outputs(self) -> list[Floats]:
        """`measured`, with NaN for those that do not count."""
        pairs = zip(self.counted, self.measured, strict=True)
        return [np.where(counted[:, None], y, np.nan) for counted, y in pairs]

    def inputs(self, lags: tuple[int, ...]) -> list[Floats]:
        """Lagged, centred and of unit spread."""
        if lags not in self._inputs:
            if len(self._inputs) > _REMEMBERED:
                self._inputs.clear()
            centre, spread = self.units[:2]
            scaled = ((span.v(lags) - centre) / spread for span in self.spans)
            self._inputs[lags] = [np.ascontiguousarray(v) for v in scaled]
        return self._inputs[lags]

    @cached_property
    def _inputs(self) -> dict[tuple[int, ...], list[Floats]]:
        return {}

    @cached_property
    def validation(self) -> Segments:
        return replace(self, part=VALIDATION)

    def changes(self, rows: Floats, known: Mask) -> Floats:
        """The rows of the `known` samples, each less the last such row a stride or more before.

        The first count as they are, which ties a run to where it began.
        """
        at = np.flatnonzero(known)
        earlier = np.searchsorted(at, at - (self.stride or len(known)), side="right")
        first = int(np.searchsorted(earlier, 1))
        return np.concatenate([rows[:first], rows[first:] - rows[earlier[first:] - 1]])

    def thinned(self, samples: int, at_least: int = 4) -> Segments:
        """About that many samples' worth, spread evenly, with the extremes of the first signals."""
        count = max(at_least, round(len(self) * samples / sum(s.samples for s in self.spans)))
        if count >= len(self):
            return self
        chosen = set(np.linspace(0, len(self) - 1, count - 2).round().astype(int).tolist())
        for signal in ([s.y for s in self.spans], [s.v() for s in self.spans])[: 1 + (count > 3)]:
            for sign in (1, -1):
                peaks = [np.fmax.reduce(sign * x[:, 0], initial=-np.inf) for x in signal]
                chosen.add(int(np.argmax(peaks)))
        return replace(self, spans=[self.spans[i] for i in sorted(chosen)])


def unbroken(records: Sequence[Record]) -> list[Span]:
    """The stretches with known inputs, divided into blocks."""
    spans = [
        Span(record, start, start, end, 1.0)
        for record in records
        for start, end in stretches(record)
    ]
    spans = [span for span in spans if _is_measured(span)]
    if not spans:
        raise FitError(
            f"No stretch of the data has {SHORTEST} samples in a row. Record for longer."
        )
    # A lone transient must show in every part, so its blocks are short.
    blocks = 8 if input_moves(spans) >= MANY_MOVES else 25
    size = min(max(sum(span.samples for span in spans) / blocks, 8), LONGEST_BLOCK)
    return [s._replace(block=s.samples / max(1, round(s.samples / size))) for s in spans]


def input_moves(spans: Sequence[Span]) -> int:
    """How many steps the inputs make or, if they glide, how often they cross their range."""
    count = 0
    for u in (u for span in spans for u in span.record.U[span.known : span.end].T):
        steps, reach = np.abs(np.diff(u)), np.ptp(u) or 1
        glides = np.count_nonzero(steps) > len(u) / 2
        count += max(int(np.sum(steps > reach / 10)), round(glides * steps.sum() / reach))
    return count


def units_of(spans: Sequence[Span]) -> Units:
    stride = 1 + sum(span.samples for span in spans) // 1_000_000
    u = np.concatenate([s.record.U[s.known : s.end : stride] for s in spans])
    y = np.concatenate([s.y[::stride] for s in spans])
    found = []
    for signal in (u, y):
        centre, spread = np.nanmean(signal, axis=0), np.nanstd(signal, axis=0)
        found += [centre, np.where(spread > 1e-12 * np.abs(centre), spread, 1.0)]
    return Units(*found)


def cut(spans: Sequence[Span], length: float, units: Units, skip: int = 0) -> Segments:
    """Whole blocks, about `length` samples at a time, without each span's first `skip` outputs."""
    parts = []
    for span in spans:
        blocks = round(span.samples / span.block)
        count = min(max(1, round(span.samples / length)), blocks)
        edges = span.first + np.linspace(0, blocks, count + 1).round() * span.block
        ends = np.maximum(edges.round().astype(int), span.first + min(skip, span.samples // 2))
        parts += [span._replace(first=int(ends[i]), end=int(ends[i + 1])) for i in range(count)]
    return Segments([part for part in parts if _is_measured(part)] or spans, units)


def _is_measured(span: Span) -> bool:
    return int(np.isfinite(span.y).any(axis=1).sum()) >= SHORTEST
