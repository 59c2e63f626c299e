"""Carrying an angle or an encoder's count on past the ends of its range."""

import math
from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from plantfit.arrays import Floats
from plantfit.records.channels import Finding
from plantfit.units import rows_text

_USUAL_TURNS = (360.0, 2 * math.pi, *(2.0**bits for bits in range(8, 33)))


def unwrapped(
    y: Floats, name: str, rows: Sequence[int] | NDArray[np.int64], noun: str = "row"
) -> tuple[Floats, list[Finding]]:
    """`y` with whole turns added, if that leaves it as smooth at its jumps as it is elsewhere."""
    known = np.isfinite(y)
    values = y if known.all() else y[known]
    if len(values) < 8:
        return y, []
    steps, width = np.diff(values), float(np.ptp(values))
    jumps = np.flatnonzero(np.abs(steps) > width / 2)
    if not 0 < len(jumps) < len(steps) / 3:
        return y, []
    upper = values > values.min() + width / 2
    if not (np.ptp(values[upper]) and np.ptp(values[~upper])):  # An error code, or a switch
        return y, []
    turn = _turn(steps, jumps, width)
    if turn is None:
        return y, []
    whole = np.unwrap(values, period=turn)
    # A quick plant's square wave also jumps across its range, but would unwrap to nothing.
    least = 8 * np.median(np.abs(turn - np.abs(steps[jumps])))
    plausible = turn in _USUAL_TURNS or np.all(values == np.rint(values))
    if np.ptp(whole) < (least if plausible else 1.2 * turn):
        return y, []
    y = y.copy()
    y[known] = whole
    where = rows_text(np.asarray(rows)[known][jumps + 1], noun)
    size = "2 pi" if turn == 2 * math.pi else f"{turn:.10g}"
    return y, [Finding("wrap", f"{name} wraps round {size} at {where}, and was unwrapped.")]


def _turn(steps: Floats, jumps: NDArray[np.intp], width: float) -> float | None:
    """A usual full turn or else a round number, such as an encoder's 2,400 counts."""
    others = np.delete(steps, jumps)
    before = others[np.maximum(jumps - np.arange(len(jumps)) - 1, 0)]
    implied = np.abs(steps[jumps] - before)
    sample = others[:100_000]
    least = np.abs(sample[sample != 0]).min(initial=width)
    slack = min(3 * np.quantile(np.abs(np.diff(sample)), 0.99) + least, width / 8) + 1e-4 * width

    def misfit(turn: float) -> float:
        return float(np.median(np.abs(implied - turn))) if width <= 1.001 * turn else math.inf

    usual, rounded = min(_USUAL_TURNS, key=misfit), float(f"{np.median(implied):.2g}")
    turn = usual if misfit(usual) <= 2 * misfit(rounded) + slack / 3 else rounded
    return turn if misfit(turn) <= slack else None
