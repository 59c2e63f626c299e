"""Where the curves of a structure should get more knots, or bend."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from plantfit.arrays import Floats
from plantfit.identify.coordinates import signal
from plantfit.identify.criterion import Fit
from plantfit.identify.knot_spacing import narrowest_ends
from plantfit.identify.structure import BULGES, ENTRY, FACTOR, KNOTS, ON, VALUES, Term

_MOST_PIECES = 24
_SHARES = np.array([0.03, 0.12, 0.3, 0.5, 0.7, 0.88, 0.97])
_FEWEST_SAMPLES = 5


class _Option(NamedTuple):
    """A new knot in a piece or, with none, a bend of that piece. `shape` is what it adds to g."""

    piece: int
    knot: float | None
    shape: Floats


def with_finer_curve(fit: Fit, term: Term, room: int, moves: int = 4) -> tuple[float, Fit]:
    """The same model with up to `moves` more knots or bends in one curve, within `room` regions.

    Returns too the share of the loss that they are predicted to remove.
    """
    structure = fit.structure
    z = np.sort(signal(fit, term))
    grid = _grid(term, z)
    probe = replace(term, step=0.0).with_knots(grid).holding(ON, FACTOR, ENTRY, KNOTS, BULGES)
    probe = probe.setting(VALUES, np.zeros(len(grid)), True)
    probe = probe.setting(BULGES, np.zeros(len(grid)), False)
    hessian, gradient = fit.with_structure(structure.plus(probe)).normal.beyond(
        structure.parameters
    )

    options = _options(term, grid, z)
    shapes = np.array([option.shape for option in options]).reshape(-1, len(grid))
    hessian, gradient = shapes @ hessian @ shapes.T, shapes @ gradient
    floor = 1e-6 * np.abs(hessian.diagonal()) + 1e-12 * np.abs(hessian).max(initial=0) + 1e-100
    chosen: list[_Option] = []
    total, finer = 0.0, term
    while options and len(chosen) < moves:
        costs = np.array(
            [
                1 + (o.knot is not None and finer.curved[finer.piece_at(np.array(o.knot))])
                for o in options
            ]
        )
        gains = gradient**2 / (np.abs(hessian.diagonal()) + floor)
        # A bend is one parameter and a knot two, and a bend carries further beyond the data.
        best = int(np.argmax(gains / costs * [1.3 if o.knot is None else 1 for o in options]))
        trial = _applied(term, [*chosen, options[best]])
        if gains[best] <= 0.15 * total or trial.regions > room or trial.pieces > _MOST_PIECES:
            break
        chosen.append(options[best])
        total, finer = total + gains[best], trial
        pivot = hessian[best] / (hessian[best, best] + floor[best])
        gradient = gradient - pivot * gradient[best]
        hessian = hessian - np.outer(pivot, hessian[best])
        gradient[best], floor[best] = 0.0, np.inf
    return total / fit.losses.sum(), fit.with_structure(structure.swapping(term, finer))


def _grid(term: Term, z: Floats) -> Floats:
    """The knots, and places between them: close to each knot, and where the samples are."""
    knots = term.knots
    shares = _SHARES if term.pieces <= 10 else _SHARES[1::2]
    between = knots[:-1, None] + np.diff(knots)[:, None] * shares
    crowded = z[np.linspace(0, len(z) - 1, 14).astype(int)[1:-1]] if term.pieces <= 3 else []
    places = [knots, between.ravel(), crowded]
    # Beside a piece far narrower than its neighbour, detail is likely on the narrow one's scale.
    for low, knot, high in zip(knots, knots[1:], knots[2:], strict=False):
        narrow, wide = sorted((low - knot, high - knot), key=abs)
        places.append([knot - narrow * n for n in (0.7, 2, 5, 12) if abs(narrow * n / wide) < 0.03])
    grid = np.unique(np.concatenate(places))
    return np.asarray(grid[np.append(True, np.diff(grid) > 1e-9 * np.ptp(grid))])


def _options(term: Term, grid: Floats, z: Floats) -> list[_Option]:
    changes = np.append(0, np.cumsum(np.diff(z) > 0))

    def supported(first: int, end: int, levels: int) -> bool:
        """An input of a few levels says nothing of the curve between them."""
        return end - first >= _FEWEST_SAMPLES and changes[end - 1] - changes[first] >= levels - 1

    options, margins = [], narrowest_ends(term)
    for piece in range(term.pieces):
        low, high = term.knots[piece : piece + 2]
        first, end = np.searchsorted(z, (low, high))
        pinned = term.near_standstill(term.knots[piece : piece + 2]).all()
        if not (term.curved[piece] or pinned) and supported(first, end, 4):
            share = np.clip((grid - low) / (high - low), 0, 1)
            options.append(_Option(piece, None, share * (1 - share)))
        for knot, at in zip(grid, np.searchsorted(z, grid), strict=True):
            if knot > grid[-1] - margins[1] or (knot < grid[0] + margins[0] and not term.odd):
                continue
            if supported(first, at, 2) and supported(at, end, 2) and not term.near_standstill(knot):
                options.append(_Option(piece, knot, np.interp(grid, (low, knot, high), (0, 1, 0))))
    return options


def _applied(term: Term, options: list[_Option]) -> Term:
    curved = term.curved.copy()
    curved[[o.piece for o in options if o.knot is None]] = True
    bent = term.setting(BULGES, term.table[BULGES, : term.pieces], curved)
    added = [o.knot for o in options if o.knot is not None]
    finer = bent.with_knots(np.sort(np.append(term.knots, added)))
    # A sliver of a bend is straight enough, and a region less.
    wholes = np.diff(term.knots)[term.piece_at(finer.knots[:-1])]
    curved = finer.curved & (np.diff(finer.knots) > 0.05 * wholes)
    return finer.setting(BULGES, finer.table[BULGES, : finer.pieces] * curved, curved)
