"""Records as the linear search wants them: centred, unbroken, and marked for fitting or scoring."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import TypeAlias

import numpy as np
from numpy.typing import NDArray

from plantfit.arrays import Floats
from plantfit.errors import FitError
from plantfit.identify.holdout import HELD_OUT_SHARE, runs
from plantfit.records.record import Record

Mask: TypeAlias = NDArray[np.bool_]
SHORTEST = 8
_RICH = 8  # With this many changes of the input, no one of them is precious.


@dataclass(frozen=True, eq=False)
class Piece:
    """`u` ends with `y`, and may start earlier; before that it was `before`.

    `fitted` marks the outputs to fit and `held` those to score on. The rest are placeholders.
    """

    u: Floats
    y: Floats
    fitted: Mask
    held: Mask
    before: float

    def delayed(self, delay: int) -> Floats:
        start = len(self.u) - len(self.y) - delay
        if start >= 0:
            return self.u[start : start + len(self.y)]
        return np.concatenate([np.full(-start, self.before), self.u])[: len(self.y)]

    def part(self, start: int, stop: int | None = None) -> "Piece":
        """Some of the outputs, with all the input that came before them."""
        kept = slice(start, stop)
        u = self.u[: len(self.u) - len(self.y) + (stop or len(self.y))]
        return Piece(u, self.y[kept], self.fitted[kept], self.held[kept], self.before)


@dataclass(frozen=True, eq=False)
class Data:
    """`at_rest` says that each piece starts from rest, with its input at zero until then.

    `rich` says that the input moves often. Each further pole must divide the loss by `least_gain`.
    """

    pieces: tuple[Piece, ...]
    input_centre: float
    output_centre: float
    variance: float
    rich: bool
    at_rest: bool = False
    least_gain: float = 1.0

    def __len__(self) -> int:
        return sum(len(piece.y) for piece in self.pieces)

    @property
    def longest(self) -> int:
        return max(len(piece.y) for piece in self.pieces)

    def having(self, pieces: Sequence[Piece]) -> "Data":
        return replace(self, pieces=tuple(pieces))

    def whole(self) -> "Data":
        """The same with nothing held out."""
        return self.having(
            [replace(p, fitted=p.fitted | p.held, held=np.zeros_like(p.held)) for p in self.pieces]
        )

    def skipping(self, samples: int) -> "Data":
        """The same without the first outputs, which answer inputs from before the log."""
        kept = [p.part(samples) for p in self.pieces if p.fitted[samples:].sum() >= SHORTEST]
        return self.having(kept) if kept else self


def prepared(records: Sequence[Record]) -> Data:
    """A missing input ends a piece. A missing output is only left out of every sum."""
    spans = []
    for record in records:
        for start, stop in runs(np.isfinite(record.u)):
            u, y = record.u[start:stop], record.y[start:stop]
            if np.isfinite(y).sum() >= SHORTEST:
                spans.append((u, y, u[0] if start else record.info.get("rest_input", u[0])))
    if not spans:
        raise FitError(
            f"No stretch of the data has {SHORTEST} samples in a row. Record for longer."
        )
    count = sum(int(np.isfinite(y).sum()) for _, y, _ in spans)
    output_centre = sum(float(np.nansum(y)) for _, y, _ in spans) / count
    variance = sum(float(np.nansum((y - output_centre) ** 2)) for _, y, _ in spans) / count
    rich = sum(_moves(u) for u, _, _ in spans) >= _RICH
    input_centre = float(np.mean([u.mean() for u, _, _ in spans]) if rich else spans[0][2])
    tails = [y[-int(len(y) * HELD_OUT_SHARE) :] for _, y, _ in spans]
    tail = np.concatenate([y[np.isfinite(y)] for y in tails])
    by_tail = rich and len(tail) > 1 and tail.var() > variance / 20
    by_tail = (
        by_tail
        and sum(_moves(u[: -len(t)]) for (u, _, _), t in zip(spans, tails, strict=True))
        >= _RICH / 2
    )
    pieces = []
    for u, y, before in spans:
        known = np.isfinite(y)
        held = np.zeros(len(y), dtype=bool)
        if by_tail:
            held[-int(len(y) * HELD_OUT_SHARE) :] = True
        else:  # The end alone would miss the only transient, so hold out every fourth short block.
            held = np.arange(len(y)) // max(1, len(y) // 100) % 4 == 2
        if not known.all():
            y = np.interp(np.arange(len(y)), np.flatnonzero(known), y[known])
        centred = u - input_centre, y - output_centre
        pieces.append(Piece(*centred, known & ~held, known & held, before - input_centre))
    return Data(tuple(pieces), input_centre, output_centre, variance, rich)


def excerpt(data: Data, samples: int, pieces: int = 12) -> Data:
    """At most so many samples, from where the input moves most, with their end held out."""
    if len(data) <= samples and len(data.pieces) <= pieces:
        return data
    chosen = []
    for piece in sorted(data.pieces, key=lambda p: -len(p.y))[:pieces]:
        if len(piece.y) > samples:
            u = piece.delayed(0)
            starts = range(0, len(u) - samples + 1, samples // 2)
            start = max(starts, key=lambda s: float(u[s : s + samples].var()))
            piece = piece.part(start, start + samples)
            known = piece.fitted | piece.held
            held = np.arange(samples) >= samples * (1 - HELD_OUT_SHARE)
            piece = replace(piece, fitted=known & ~held, held=known & held)
        chosen.append(piece)
        samples -= len(piece.y)
        if samples < 1000:
            break
    return data.having(chosen)


def decimated(data: Data, factor: int) -> Data:
    """Means over blocks of `factor` samples."""

    def blocks(values: Floats | Mask) -> Floats:
        whole = values[: len(values) // factor * factor]
        return np.asarray(whole.reshape(-1, factor).mean(axis=1))

    return data.having(
        [
            Piece(
                blocks(p.delayed(0)),
                blocks(p.y),
                blocks(p.fitted) > 0.5,
                blocks(p.held) > 0.5,
                p.before,
            )
            for p in data.pieces
            if p.fitted.sum() >= 2 * SHORTEST * factor
        ]
    )


def _moves(u: Floats) -> int:
    """How many steps the input makes or, if it glides, how often it turns."""
    steps = np.diff(u)
    steps = steps[steps != 0]
    large = np.count_nonzero(np.abs(steps) > np.ptp(u) / 10)
    gliding = np.abs(steps).sum() / (np.ptp(u) or 1)
    return int(max(large, gliding if len(steps) > len(u) / 2 else 0))
