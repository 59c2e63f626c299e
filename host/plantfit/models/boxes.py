"""A model as Tebbens lists it: boxes in the state space, each with a continuous-time (A, B, b)."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy.linalg import logm

from plantfit.arrays import Floats, as_given
from plantfit.errors import DataError
from plantfit.models.model import Model, Region, RegionTree
from plantfit.models.transfer import zero_order_hold
from plantfit.models.tree import Split, paths

# How far a state may leave the boxes, in widths of them all together.
_REACH = 4.0


class Box(NamedTuple):
    """Within `bounds` (a low and a high for each state), dx/dt = A x + B u + b."""

    bounds: Floats
    A: Floats
    B: Floats
    b: Floats
    error: float | None = None

    @classmethod
    def from_rates(cls, bounds: Floats, rates: Floats, error: float | None) -> Box:
        """`rates` is [A B b]."""
        n = len(rates)
        return cls(bounds, rates[:, :n], as_given(rates[:, n:-1]), rates[:, -1], error)


def region_of(box: Box, period: float) -> Region:
    """The box's dynamics with the input held over a period."""
    rates = box.A * period, np.column_stack([box.B, box.b]) * period
    return Region.from_rows(np.hstack(zero_order_hold(*rates)), box.error)


def continuous(rows: Floats, period: float) -> Floats | None:
    """The continuous-time [A B b] of a region's rows; None with a pole on the negative axis."""
    n = len(rows)
    step = np.eye(rows.shape[1])
    step[:n] += rows
    poles = np.linalg.eigvals(step)
    if ((poles.real < 1e-12) & (np.abs(poles.imag) < 1e-9)).any():
        return None
    rates: Floats = logm(step).real[:n] / period
    return rates


def halves(bounds: Floats, state: int, threshold: float) -> tuple[Floats, Floats]:
    below, above = bounds.copy(), bounds.copy()
    below[state, 1] = above[state, 0] = threshold
    return below, above


def limits_around(bounds: Floats) -> Floats:
    return bounds + np.outer(np.ptp(bounds, axis=1), (-_REACH, _REACH))


def boxes(model: Model) -> list[Box]:
    """The regions of a segregated or typed model, in the order of `model.regions`."""
    n = model.states
    refusal = DataError(
        "This model's regions are not boxes with a continuous-time form. "
        "Fit with the method segregate-ls or segregate-ekf to get such a table."
    )

    if model.state_range is None or any(model.lags) or np.any(model.D) or len(model.outputs) > 1:
        raise refusal
    found = []
    for path, region in paths(model.tree):
        bounds = model.state_range
        for split, above in path:
            state = int(np.argmax(split.on))
            if split.width or state >= n or split.on != _along(state, len(split.on)):
                raise refusal
            bounds = halves(bounds, state, split.threshold)[above]
        rates = continuous(region.rows, model.period)
        if rates is None:
            raise refusal
        found.append(Box.from_rates(bounds, rates, region.error))
    return found


def _along(state: int, signals: int) -> tuple[float, ...]:
    return tuple(np.eye(signals)[state].tolist())


def hull(areas: Sequence[Box]) -> Floats:
    bounds = np.array([area.bounds for area in areas])
    return np.column_stack([bounds[:, :, 0].min(axis=0), bounds[:, :, 1].max(axis=0)])


def tree_of(areas: Sequence[Box], period: float) -> RegionTree:
    """The tree over boxes that fill their hull exactly. Errors name areas by number, from 1."""
    regions = [region_of(area, period) for area in areas]
    for number, region in enumerate(regions, 1):
        if not np.isfinite([region.A.sum(), region.B.sum(), region.b.sum()]).all():
            raise DataError(
                f"Area {number} grows past any number within one period. "
                "Check its A, or shorten the period."
            )
    bounds = np.array([area.bounds for area in areas])
    n = bounds.shape[1]

    def divide(cell: Floats, inside: NDArray[np.intp]) -> RegionTree:
        low, high = bounds[inside, :, 0], bounds[inside, :, 1]
        cuts = []
        for state in range(n):
            for edge in np.unique(bounds[inside, state]):
                if cell[state, 0] < edge < cell[state, 1]:
                    below, above = low[:, state] < edge, high[:, state] > edge
                    rank = (below & above).sum(), max(below.sum(), above.sum())
                    cuts.append((rank, state, float(edge), inside[below], inside[above]))
        if cuts:
            _, state, edge, *members = min(cuts, key=lambda cut: cut[0])
            sides = map(divide, halves(cell, state, edge), members, strict=True)
            return Split(_along(state, regions[0].rows.shape[1] - 1), edge, 0.0, *sides)
        if len(inside) == 1:
            return regions[int(inside[0])]
        if not len(inside):
            raise DataError(
                f"The table has a gap: no area covers {_where(cell)}. "
                "Add an area there, or correct the bounds of its neighbours."
            )
        first, second = inside[:2]
        shared = np.column_stack([low[:2].max(axis=0), high[:2].min(axis=0)])
        raise DataError(
            f"Areas {first + 1} and {second + 1} overlap at {_where(shared)}. "
            "Correct the bounds of one of them."
        )

    return divide(hull(areas), np.arange(len(areas)))


def _where(bounds: Floats) -> str:
    return ", ".join(f"x{i} from {a:.10g} to {b:.10g}" for i, (a, b) in enumerate(bounds, 1))


def format_boxes(model: Model) -> str:
    """The table of the paper's appendices, with each area's error. `parse_boxes` reads it back."""
    n = model.states
    names = [f"A{i + 1}" for i in range(n)]
    names += ["B"] if len(model.inputs) == 1 else [f"B{j + 1}" for j in range(len(model.inputs))]
    rows = [["area", "state", "min", "max", *names, "b", "error"]]
    for number, box in enumerate(boxes(model), 1):
        rates = np.column_stack([box.A, box.B, box.b])
        sizes = np.append(np.abs(np.vstack([box.bounds, model.input_ranges])).max(axis=1), 1)
        effects = np.abs(rates) * sizes
        rates[effects < 1e-9 * effects.max(axis=1, keepdims=True)] = 0  # Rounding, not physics.
        for i in range(n):
            numbers = [f"{x:.8g}" for x in (*box.bounds[i], *rates[i])]
            error = "" if i or box.error is None else f"{box.error:.3g}"
            rows.append(["" if i else str(number), f"x{i + 1}", *numbers, error])
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    lines = [
        f"period {model.period:.10g}s",
        "input " + " ".join(f"{x:.8g}" for x in model.input_ranges.ravel()),
        "output " + " ".join(f"{x:.8g}" for x in (*model.C, model.d)),
        *("  ".join(map(str.rjust, row, widths, strict=True)).rstrip() for row in rows),
    ]
    return "\n".join(lines) + "\n"
