"""Records as the linear search wants them: centred, unbroken, and marked for fitting or scoring."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from plantfit.arrays import Floats
from plantfit.identify.segments import (
    MANY_MOVES,
    SHORTEST,
    TEST,
    TRAINING,
    VALIDATION,
    Mask,
    Span,
    input_moves,
)


@dataclass(frozen=True, eq=False)
class Piece:
    """`u` ends with `y`, and may start earlier; before that it was `before`.

    `fitted` marks the outputs to fit, and `held` those to choose the orders by. `training` marks
    those of the common split. Those that are not `known` are placeholders.
    """

    u: Floats
    y: Floats
    before: float
    fitted: Mask
    held: Mask
    known: Mask
    training: Mask

    def delayed(self, delay: int) -> Floats:
        start = len(self.u) - len(self.y) - delay
        if start >= 0:
            return self.u[start : start + len(self.y)]
        return np.concatenate([np.full(-start, self.before), self.u])[: len(self.y)]

    def part(self, start: int, stop: int | None = None) -> Piece:
        """Some of the outputs, with all the input that came before them."""
        kept = slice(start, stop)
        u = self.u[: len(self.u) - len(self.y) + (stop or len(self.y))]
        marks = (each[kept] for each in (self.fitted, self.held, self.known, self.training))
        return Piece(u, self.y[kept], self.before, *marks)


@dataclass(frozen=True, eq=False)
class Data:
    """`at_rest` says that each piece starts from rest, with its input at zero until then.

    `rich` says that the input moves often. If the noise has been whitened, `worth` is how many
    independent samples there were before that.
    """

    pieces: tuple[Piece, ...]
    input_centre: float
    output_centre: float
    variance: float
    rich: bool
    at_rest: bool = False
    worth: float = np.inf

    def __len__(self) -> int:
        return sum(len(piece.y) for piece in self.pieces)

    @property
    def longest(self) -> int:
        return max(len(piece.y) for piece in self.pieces)

    def having(self, pieces: Sequence[Piece]) -> Data:
        return replace(self, pieces=tuple(pieces))

    def whole(self) -> Data:
        """The same with nothing held out."""
        return self.having(
            [replace(p, fitted=p.known, held=np.zeros_like(p.held)) for p in self.pieces]
        )

    def training(self) -> Data:
        return self.having([replace(p, fitted=p.training) for p in self.pieces])

    def skipping(self, samples: int) -> Data:
        """The same without the first outputs, which answer inputs from before the log."""
        kept = [p.part(samples) for p in self.pieces if p.fitted[samples:].sum() >= SHORTEST]
        return self.having(kept) if kept else self


def prepared(spans: Sequence[Span]) -> Data:
    """A missing output is only left out of every sum."""
    inputs, outputs = [span.v()[:, 0] for span in spans], [span.y[:, 0] for span in spans]
    befores = [
        u[0] if span.first else span.record.info.get("rest_input", u[0])
        for span, u in zip(spans, inputs, strict=True)
    ]
    output_centre, variance = (float(f(np.concatenate(outputs))) for f in (np.nanmean, np.nanvar))
    rich = input_moves(spans) >= MANY_MOVES
    input_centre = float(np.mean([u.mean() for u in inputs]) if rich else befores[0])
    # Slow modes can follow a drift across any gap, but not past the end.
    tails = np.concatenate([y[-(len(y) // 4) :] for y in outputs])
    early = [span._replace(end=span.end - span.samples // 4) for span in spans]
    tails = tails[np.isfinite(tails)]
    by_tail = (
        rich
        and len(tails) > 1
        and tails.var() > variance / 20
        and input_moves(early) >= MANY_MOVES / 2
    )
    pieces = []
    for span, u, y, before in zip(spans, inputs, outputs, befores, strict=True):
        known = np.isfinite(y)
        if not known.all():
            y = np.interp(np.arange(len(y)), np.flatnonzero(known), y[known])
        used, late = known & ~span.within(TEST), np.arange(len(y)) >= len(y) - len(y) // 4
        held = used & (late if by_tail else span.within(VALIDATION))
        centred = u - input_centre, y - output_centre, before - input_centre
        pieces.append(Piece(*centred, used & ~held, held, known, known & span.within(TRAINING)))
    return Data(tuple(pieces), input_centre, output_centre, variance, rich)


def excerpt(data: Data, samples: int, pieces: int = 12) -> Data:
    """At most so many samples, from where the input moves most."""
    if len(data) <= samples and len(data.pieces) <= pieces:
        return data
    chosen = []
    for piece in sorted(data.pieces, key=lambda p: -len(p.y))[:pieces]:
        if len(piece.y) > samples:
            u = piece.delayed(0)
            starts = range(0, len(u) - samples + 1, samples // 2)
            start = max(starts, key=lambda s: float(u[s : s + samples].var()))
            piece = piece.part(start, start + samples)
            used, late = piece.fitted | piece.held, np.arange(samples) >= samples * 3 // 4
            piece = replace(piece, fitted=used & ~late, held=used & late)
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
                p.before,
                *(blocks(marks) > 0.5 for marks in (p.fitted, p.held, p.known, p.training)),
            )
            for p in data.pieces
            if p.fitted.sum() >= 2 * SHORTEST * factor
        ]
    )
