"""Line plots in braille characters, for a terminal."""

from collections.abc import Sequence
from itertools import pairwise

import numpy as np
from numpy.typing import NDArray

from plantfit.arrays import Floats

MARGIN = 11
_BLANK = 0x2800
_DOTS = np.array([[0x01, 0x08], [0x02, 0x10], [0x04, 0x20], [0x40, 0x80]])


def coloured(text: str, code: str) -> str:
    """`code` is an ANSI colour, or empty for none."""
    return f"\x1b[{code}m{text}\x1b[0m" if code else text


def braille(
    curves: Sequence[tuple[Floats, str]], span: int, width: int, height: int, least: float = 0.0
) -> list[str]:
    """Lines of `width` characters with a scale on the left, across which `span` samples fit.

    A curve is its samples and its colour. Where curves share a character, the last one shows.
    The scale covers at least `least`.
    """
    known = np.concatenate([y[np.isfinite(y)] for y, _ in curves])
    low, high = (float(known.min()), float(known.max())) if len(known) else (0.0, 0.0)
    spare = max(least - (high - low), 0) / 2 or (low == high) * (abs(low) / 10 or 1)
    low, high = low - spare, high + spare
    across = width - MARGIN
    cells, owners = np.zeros((2, height, across), dtype=int)
    for owner, (y, _) in enumerate(curves):
        dots = _dots((high - y) / (high - low), span, 2 * across, 4 * height)
        own = np.einsum("rics,is->rc", dots.reshape(height, 4, across, 2), _DOTS)
        cells, owners = np.where(own, own, cells), np.where(own, owner, owners)
    digits = int(np.clip(np.log10(max(-low, high) / (high - low)) + 3, 3, 7))
    scale = {height // 2: (low + high) / 2} if height % 2 and height > 4 else {}
    scale |= {0: high, height - 1: low}
    lines = []
    for row in range(height):
        mark = f"{scale[row]:.{digits}g}" if row in scale else ""
        mark = mark if len(mark) < MARGIN - 1 else f"{scale[row]:.2g}"
        edges = np.flatnonzero(np.diff(owners[row], prepend=-1, append=-1)).tolist()
        text = "".join(chr(_BLANK + cell) if cell else " " for cell in cells[row].tolist())
        parts = (coloured(text[a:b], curves[owners[row, a]][1]) for a, b in pairwise(edges))
        lines.append(f"{mark:>{MARGIN - 2}} {'┤' if mark else '│'}{''.join(parts)}")
    return lines


def _dots(depth: Floats, span: int, width: int, height: int) -> NDArray[np.int_]:
    """Each column of dots runs from the least to the greatest of its samples and the one before."""
    firsts = np.arange(width) * span // width
    firsts = firsts[firsts < len(depth)]
    dots = np.zeros((height, width), dtype=int)
    if len(firsts):
        rows = np.round(depth * (height - 1))
        least, most = np.fmin.reduceat(rows, firsts), np.fmax.reduceat(rows, firsts)
        before = np.where(np.diff(firsts, prepend=0) > 0, rows[firsts - 1], np.nan)
        row = np.arange(height)[:, None]
        dots[:, : len(firsts)] = (row >= np.fmin(least, before)) & (row <= np.fmax(most, before))
    return dots
