"""A fitted structure as a tree of regions, in the plant's own units."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from scipy.linalg import hessenberg, schur

from plantfit.arrays import Floats
from plantfit.identify.coordinates import anchored, signal, transformed, whitened
from plantfit.identify.criterion import Fit
from plantfit.identify.extrapolation import with_tails
from plantfit.identify.structure import BULGES, ENTRY, FACTOR, ON, VALUES, Structure, Term
from plantfit.identify.surrogates import reachable_points
from plantfit.models.model import Model, Region
from plantfit.models.tree import Split, mapped
from plantfit.records.record import Record

_STATE_REACH = 1.5  # How far a state may leave the range that it was seen in, in widths of it.


def assembled(fit: Fit, predicts: bool = True) -> Model:
    """The model, with its records' period, channels and ranges, and the gain if it `predicts`."""
    fit = anchored(whitened(fit, reachable_points(fit)))
    u_centre, u_spread, y_centre, y_spread = fit.data.units
    records = list({id(span.record): span.record for span in fit.data.spans}.values())
    basis, centre = _final_states(fit, records[0].period)
    structure = transformed(fit.structure, basis, centre)
    pairs = zip(structure.terms, fit.structure.terms, strict=True)
    terms = [with_tails(structure, term, signal(fit, own)) for term, own in pairs]
    n = structure.states
    scaling = np.diag([*np.ones(n), *1 / u_spread, 1.0])  # From (x, u, 1) to (x, v, 1).
    scaling[n:-1, -1] = -u_centre / u_spread

    def region(rows: Floats) -> Region:
        return Region.from_rows((rows if structure.mechanical else _swept(rows)) @ scaling)

    tree: Any = structure.linear[:n]
    for term in sorted(terms, key=lambda term: -term.regions):
        tree = _over(tree, term, scaling, n)
    reading = structure.reading @ scaling * y_spread[:, None]
    reading[:, -1] += y_centre
    if structure.mechanical:
        reading = np.eye(1, n + 2)
    elif _starts_with_the_output(structure):
        reading[0, :n], reading[0, -1] = np.eye(n)[0], 0.0
    covered, reached = (
        np.quantile((points[:, :n] - centre) @ basis.T, (0, 1), axis=0).T
        for points in (fit.points, reachable_points(fit))
    )
    limits = reached + np.outer(np.ptp(reached, axis=1), (-_STATE_REACH, _STATE_REACH))
    if structure.mechanical:
        limits[0] = -np.inf, np.inf
    gain = structure.gain if predicts else None
    return Model(
        records[0].period,
        mapped(tree, region),
        reading[:, :n],
        reading[:, n:-1],
        reading[:, -1],
        structure.lags,
        records[0].inputs,
        records[0].outputs,
        state_range=covered,
        state_limits=limits if terms else None,
        predictor=None if gain is None else gain / y_spread,
        **signal_ranges(records),
    )


def signal_ranges(records: Sequence[Record]) -> dict[str, Any]:
    """A model's `input_range` and `output_range`."""

    def extremes(signals: Sequence[Floats]) -> Floats:
        lows, highs = ([f.reduce(s, axis=0) for s in signals] for f in (np.fmin, np.fmax))
        return np.column_stack([np.fmin.reduce(lows), np.fmax.reduce(highs)])

    inputs, outputs = [r.U for r in records], [r.Y for r in records]
    inputs += [np.reshape(r.info["rest_input"], (1, -1)) for r in records if _is_a_step(r)]
    return {"input_range": extremes(inputs), "output_range": extremes(outputs)}


def _is_a_step(record: Record) -> bool:
    return "rest_input" in record.info and bool(np.nanmin(record.U) == np.nanmax(record.U))


def _starts_with_the_output(structure: Structure) -> bool:
    single = structure.linear.shape == (structure.states + 1, structure.states + 2)
    return single and (structure.states == 1 or not structure.terms)


def _final_states(fit: Fit, period: float) -> tuple[Floats, Floats]:
    """States with a meaning where there is one; otherwise those that leave the rows sparsest."""
    structure, n = fit.structure, fit.structure.states
    u_centre, u_spread, y_centre, y_spread = (float(each[0]) for each in fit.data.units)
    reading, A = structure.linear[n], structure.linear[:n, :n]
    if structure.mechanical:
        basis = np.eye(n)
        basis[0], basis[1, 1] = reading[:n] * y_spread, A[0, 1] * y_spread / period
        offset = y_centre + y_spread * reading[-1]
        return basis, np.eye(n)[0] * -offset / basis[0, 0]
    if _starts_with_the_output(structure):
        size = np.linalg.norm(reading[:n]) * y_spread
        basis = _hessenberg_basis(A.T, reading[:n]) * (size or 1.0)
        offset = y_centre + y_spread * (reading[-1] - reading[n] * u_centre / u_spread)
        return basis, -offset * basis[0] / (basis[0] @ basis[0])
    if not structure.terms:
        return schur(A)[1].T, np.zeros(n)
    largest = max(structure.terms, key=lambda term: term.regions)
    return _hessenberg_basis(A, largest.table[ENTRY, :n]), np.zeros(n)


def _hessenberg_basis(A: Floats, first: Floats) -> Floats:
    """Orthonormal rows, the first along `first`, in which A is upper Hessenberg."""
    turn = np.linalg.qr(first[:, None], mode="complete")[0]
    basis: Floats = (turn @ hessenberg(turn.T @ A @ turn, calc_q=True)[1]).T
    return basis if basis[0] @ first >= 0 else -basis


def _swept(rows: Floats) -> Floats:
    """Entries that are zero but for rounding become zero, so that the board skips them."""
    return np.where(np.abs(rows) < 1e-13 * np.abs(rows[:, :-1]).max(), 0.0, rows)


def _over(inner: Any, term: Term, scaling: Floats, n: int) -> Any:
    """The term's own tree, with a copy of `inner`, plus the term's share, under each leaf."""
    width = len(scaling)
    on, factor, entry = term.table[ON, :width], term.table[FACTOR, :width], term.table[ENTRY]
    knots, values, bulges = term.knots, term.table[VALUES], term.table[BULGES]
    # The scheduling signal has a largest coefficient of one, so a lone state or input is itself.
    physical = on @ scaling
    unit = physical[np.abs(physical[:-1]).argmax()]
    direction = tuple((physical[:-1] / unit + 0.0).tolist())

    def split(low: float, high: float, below: Any, above: Any) -> Any:
        threshold = float(((low + high) / 2 - physical[-1]) / unit)
        sides = (below, above) if unit > 0 else (above, below)
        return Split(direction, threshold, float((high - low) / abs(unit)), *sides)

    def adding(row: Floats) -> Any:
        return mapped(inner, lambda rows: rows + np.outer(entry[:n], row))

    def line(knot: int, slope: float) -> Any:
        return adding(slope * on + (values[knot] - slope * knots[knot]) * factor)

    def pieces(first: int, end: int) -> Any:
        if end - first > 1:
            middle = (first + end) // 2
            return split(knots[middle], knots[middle], pieces(first, middle), pieces(middle, end))
        length = knots[end] - knots[first]
        chord, turn = (values[end] - values[first]) / length, bulges[first] / length / 2
        if not term.curved[first]:
            return line(first, chord)
        return split(knots[first], knots[end], line(first, chord + turn), line(end, chord - turn))

    return split(knots[1], knots[2], inner, adding(factor)) if term.gate else pieces(0, term.pieces)
