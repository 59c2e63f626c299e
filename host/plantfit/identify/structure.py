"""The form in which every state-space candidate is refined: a linear model plus a few terms.

With p = (x, v, 1) and n states, in units that give each input and output unit spread:

    x(k+1) = x + linear[:n] p + sum_j entry_j g_j(on_j . p) (factor_j . p) + gain (y - y_model)
    y_model = linear[n:] p

Each g is continuous, and straight or parabolic between its knots. A term shares its few parameters
among all the regions that it makes, so regions cost far less data than independent ones would.
"""

from dataclasses import dataclass, replace
from functools import cached_property
from math import log, prod
from typing import Any

import numpy as np
from numpy.typing import NDArray

from plantfit.arrays import Complexes, Floats
from plantfit.identify.segments import Mask

# The rows of a term's table.
ON, FACTOR, ENTRY, KNOTS, VALUES, BULGES = range(6)
WIDTH = 100

# Where a friction step's knots are, in heights of the step.
STEP_KNOTS = (0.8, 3.0, 12.0)


@dataclass(frozen=True, eq=False)
class Term:
    """A curve has a constant factor. A gate has a free factor, and a g that ramps from 0 to 1.

    On piece i, at the share s of the way along it, g = (1 - s) values[i] + s values[i + 1] +
    s (1 - s) bulges[i]. `free` marks the entries of `table` that the fit may move. An odd curve
    lists only its half above zero. A friction curve with a `step` is expected to be -clip(z,
    -step, step) near zero, and its knots there stay where they are. A curve with a
    `roughness` is expected to be that close to a cubic, on even knots that stay where they are.
    """

    table: Floats
    free: Mask
    pieces: int
    gate: bool = False
    odd: bool = False
    step: float = 0.0
    roughness: float = 0.0

    @property
    def knots(self) -> Floats:
        return self.table[KNOTS, : self.pieces + 1]

    @property
    def curved(self) -> Mask:
        return self.free[BULGES, : self.pieces]

    @property
    def regions(self) -> int:
        listed = self.pieces + int(self.curved.sum())
        return 2 if self.gate else 2 * listed - (not self.curved[0]) if self.odd else listed

    def near_standstill(self, z: Floats) -> Mask:
        near: Mask = np.abs(z) < 1.001 * STEP_KNOTS[-1] * self.step
        return near

    def piece_at(self, z: Floats) -> NDArray[np.intp]:
        return np.searchsorted(self.knots[1:-1], z, side="right")

    def curve(self, z: Floats) -> Floats:
        """g(z), with the end pieces continued."""
        values, at = self.table[VALUES], self.piece_at(z)
        share = (z - self.knots[at]) / np.diff(self.knots)[at]
        arch = share * (1 - share) * self.table[BULGES, at]
        g: Floats = (1 - share) * values[at] + share * values[at + 1] + arch
        return g

    def value(self, points: Floats) -> Floats:
        """g times the factor, for each row (x, v, 1)."""
        z, factor = self.table[[ON, FACTOR], : points.shape[1]] @ points.T
        product: Floats = factor * (np.sign(z) * self.curve(abs(z)) if self.odd else self.curve(z))
        return product

    def with_knots(self, knots: Floats) -> Term:
        """The same g between other knots, of which the fit may move all but the end ones."""
        old, bulges = self.knots, self.table[BULGES]
        pieces, source = len(knots) - 1, self.piece_at((knots[1:] + knots[:-1]) / 2)
        table, free = self.table.copy(), self.free.copy()
        table[KNOTS:], free[KNOTS:] = 0, False
        table[KNOTS, : pieces + 1], table[VALUES, : pieces + 1] = knots, self.curve(knots)
        table[BULGES, :pieces] = bulges[source] * (np.diff(knots) / np.diff(old)[source]) ** 2
        free[KNOTS, 1:pieces] = ~self.near_standstill(knots[1:-1])
        free[VALUES, 1:pieces] = not self.gate
        free[BULGES, :pieces] = self.curved[source]
        return replace(self, table=table, free=free, pieces=pieces)

    def unfolded(self) -> Term:
        """The same curve with both halves listed, and so free to differ."""
        if not self.odd:
            return self
        skip = int(not self.curved[0])  # A straight first piece and its mirror image are one.

        def mirrored(half: Floats) -> Floats:
            return np.concatenate([-half[:0:-1], half[skip:]])

        knots, bulges = mirrored(self.knots), self.table[BULGES, : self.pieces]
        whole = replace(self, odd=False).with_knots(knots)
        whole.table[VALUES, : len(knots)] = mirrored(self.table[VALUES, : self.pieces + 1])
        curved = np.concatenate([self.curved[::-1], self.curved[skip:]])
        return whole.setting(BULGES, np.concatenate([-bulges[::-1], bulges[skip:]]), curved)

    def holding(self, *rows: int) -> Term:
        free = self.free.copy()
        free[list(rows)] = False
        return replace(self, free=free)

    def setting(self, row: int, values: Floats, free: Mask | bool) -> Term:
        table, mask = self.table.copy(), self.free.copy()
        table[row, : len(values)], mask[row, : len(values)] = values, free
        return replace(self, table=table, free=mask)


def flat_curve(on: Floats, knots: Floats) -> Term:
    """A curve on the signal `on` . (x, v) that is zero everywhere, and enters nowhere yet."""
    table = np.zeros((6, WIDTH))
    table[ON, : len(on)], table[FACTOR, len(on)], table[KNOTS, :2] = on, 1.0, knots[[0, -1]]
    return Term(table, np.zeros(table.shape, bool), 1).with_knots(knots)


def idle_gate(on: Floats, knots: Floats, factors: Mask) -> Term:
    """A gate that opens between the inner two of four knots, and has no effect yet."""
    term = replace(flat_curve(on, knots), gate=True)
    term = term.setting(VALUES, np.array([0.0, 0.0, 1.0, 1.0]), False)
    return term.setting(FACTOR, np.zeros(len(factors)), factors)


@dataclass(frozen=True, eq=False)
class Structure:
    """`free` marks the entries of `linear` that the fit may move. `lags` has one for each input.

    With a predictor `gain`, which is free, the errors are those of a one-step prediction; with none
    they are those of a free run. In a `mechanical` structure, state 0 is a position that nothing
    depends on, and state 1 its velocity.
    """

    linear: Floats
    free: Mask
    lags: tuple[int, ...]
    mechanical: bool = False
    terms: tuple[Term, ...] = ()
    gain: Floats | None = None
    holds_gain: bool = False

    @property
    def states(self) -> int:
        return self.width - len(self.lags) - 1

    @property
    def width(self) -> int:
        """The length of (x, v, 1)."""
        return int(self.linear.shape[1])

    @property
    def reading(self) -> Floats:
        """[C D d]."""
        return self.linear[self.states :]

    @property
    def poles(self) -> Complexes:
        """Those of the linear part, in the z-plane."""
        return np.asarray(1 + np.linalg.eigvals(self.linear[: self.states, : self.states]), complex)

    @property
    def radius(self) -> float:
        return float(np.abs(self.poles).max())

    @property
    def time_constant(self) -> float:
        """The linear part's longest, in samples."""
        return -1 / log(min(max(self.radius, 0.5), 1 - 1e-12))

    @property
    def gain_columns(self) -> Floats:
        return np.zeros((self.states, 0)) if self.gain is None else self.gain

    @property
    def regions(self) -> int:
        return prod(term.regions for term in self.terms)

    @cached_property
    def tables(self) -> Floats:
        return np.array([term.table for term in self.terms]).reshape(-1, 6, WIDTH)

    @cached_property
    def mask(self) -> Mask:
        """Which entries of the linear part, then of the gain and of the tables, are parameters."""
        gain = np.full(self.gain_columns.size, not self.holds_gain)
        return np.concatenate([self.free.ravel(), gain, *(t.free.ravel() for t in self.terms)])

    @cached_property
    def parameters(self) -> int:
        return int(np.count_nonzero(self.mask))

    @property
    def freedom(self) -> int:
        """The parameters, without those that only change the states' coordinates."""
        if self.mechanical:
            return self.parameters - (self.states + 1) * (self.states - 2)
        return self.parameters - int(self.free[: self.states, : self.states].sum()) - self.states

    def numbered(self, first: int, fixed: int) -> tuple[Any, Any, Any]:
        """Each parameter's number from `first`, shaped as the linear part, gain and tables."""
        numbers = np.full(len(self.mask), fixed)
        numbers[self.mask] = np.arange(first, first + self.parameters)
        return self._unpacked(numbers)

    def moved(self, step: Floats) -> Structure:
        values = np.concatenate([self.linear, self.gain_columns, self.tables], axis=None)
        values[self.mask] += step
        linear, gain, tables = self._unpacked(values)
        terms = (replace(term, table=new) for term, new in zip(self.terms, tables, strict=True))
        gain = None if self.gain is None else gain
        return replace(self, linear=linear, terms=tuple(terms), gain=gain)

    def _unpacked(self, values: Any) -> tuple[Any, Any, Any]:
        gain, end = self.gain_columns, self.linear.size
        return (
            values[:end].reshape(self.linear.shape),
            values[end : end + gain.size].reshape(gain.shape),
            values[end + gain.size :].reshape(-1, 6, WIDTH),
        )

    def plus(self, *terms: Term) -> Structure:
        return replace(self, terms=(*self.terms, *terms))

    def swapping(self, old: Term, new: Term) -> Structure:
        return replace(self, terms=tuple(new if term is old else term for term in self.terms))

    def fixed(self) -> Structure:
        terms = tuple(term.holding(*range(6)) for term in self.terms)
        return replace(self, free=np.zeros_like(self.free), terms=terms, holds_gain=True)
