"""The same model in other states, with one state more, or with other end knots."""

from dataclasses import replace

import numpy as np
from scipy.linalg import cdf2rdf

from plantfit.arrays import Floats
from plantfit.identify.criterion import Fit
from plantfit.identify.optimiser import started
from plantfit.identify.segments import Segments
from plantfit.identify.structure import ENTRY, FACTOR, ON, Structure, Term
from plantfit.models.model import Model


def fit_of(model: Model, data: Segments) -> Fit:
    """A linear model's free run with every entry free, in states uncorrelated on the data."""
    (region,), n = model.regions, model.states
    u_centre, u_spread, y_centre, y_spread = data.units
    linear = np.vstack([region.rows, model.reading])
    linear[:, -1] += linear[:, n:-1] @ u_centre
    linear[:, -1] += linear[:, :n] @ np.linalg.lstsq(region.A, -linear[:n, -1], rcond=1e-9)[0]
    linear[n:, -1] -= y_centre
    linear[:, n:-1] *= u_spread
    linear[n:] /= y_spread[:, None]
    free = np.ones(linear.shape, bool)
    free[n:, n:-1] = linear[n:, n:-1] != 0
    # The states' units are unknown, so first shrink them to where no run counts as a runaway.
    size = 1e3 * max(np.abs(linear[:n, n:]).max(), 1 / (np.abs(linear[n:, :n]).max() or 1.0))
    structure = transformed(Structure(linear, free, model.lags), np.eye(n) / size, np.zeros(n))
    starts = np.zeros((len(data), n))
    if not any(np.ptp(v) for v in data.inputs(model.lags)):  # The step came before the log.
        starts += np.linalg.lstsq(structure.linear[:n, :n], structure.linear[:n, n], rcond=1e-9)[0]
    driven = whitened(Fit(structure, data, starts))
    return started(driven.structure, data)


def whitened(fit: Fit, points: Floats | None = None) -> Fit:
    """The same fit in states of zero mean and unit covariance, which keeps the steps well posed.

    That is over `points`, which are the fit's own by default.
    """
    if fit.structure.mechanical or not np.isfinite(fit.loss):
        return fit
    states = (fit.points if points is None else points)[:, : fit.structure.states]
    centre = states.mean(axis=0)
    sizes = states.std(axis=0)
    sizes = np.maximum(sizes, 1e-9 * sizes.max() + 1e-100)
    _, spreads, axes = np.linalg.svd(np.linalg.qr((states - centre) / sizes, mode="r"))
    spreads = np.maximum(spreads / np.sqrt(len(states)), 1e-6)
    return in_states(fit, axes / spreads[:, None] / sizes, centre)


def modal(fit: Fit) -> Fit:
    """A linear fit with A in blocks of two, which alone are free: far fewer derivatives to carry.

    Real poles are paired too, so that they can meet and become complex.
    """
    n = fit.structure.states
    poles, vectors = np.linalg.eig(fit.structure.linear[:n, :n])
    order = np.lexsort((-poles.imag, np.abs(poles.imag), poles.real, poles.imag == 0))
    basis = np.linalg.pinv(cdf2rdf(poles[order], vectors[:, order])[1])
    if not np.isfinite(fit.loss) or np.linalg.cond(basis) > 1e6:
        return fit
    sizes = np.std(fit.points[:, :n] @ basis.T, axis=0) + 1e-9
    found = in_states(fit, basis / sizes[:, None], np.zeros(n))
    linear, free = found.structure.linear.copy(), found.structure.free.copy()
    free[:n, :n] = np.arange(n) // 2 == np.arange(n)[:, None] // 2
    linear[:n, :n] *= free[:n, :n]
    return found.with_structure(replace(found.structure, linear=linear, free=free))


def in_states(fit: Fit, basis: Floats, centre: Floats) -> Fit:
    return Fit(transformed(fit.structure, basis, centre), fit.data, (fit.starts - centre) @ basis.T)


def transformed(structure: Structure, basis: Floats, centre: Floats) -> Structure:
    """The same model in the states basis @ (x - centre)."""
    n, width = structure.states, structure.width
    back = np.eye(width)
    back[:n, :n], back[:n, -1] = np.linalg.inv(basis), centre
    linear, free = structure.linear @ back, structure.free.copy()
    linear[:n] = basis @ linear[:n]
    free[:n, :n] |= free[:n, :n].any() and not structure.mechanical
    terms = []
    for term in structure.terms:
        table = term.table.copy()
        table[[ON, FACTOR], :width] = table[[ON, FACTOR], :width] @ back
        table[ENTRY, :n] = basis @ table[ENTRY, :n]
        terms.append(replace(term, table=table))
    gain = None if structure.gain is None else basis @ structure.gain
    return replace(structure, linear=linear, free=free, terms=tuple(terms), gain=gain)


def with_state(structure: Structure, source: Floats, rate: float) -> Structure:
    """One more state, which follows `source` . (x, v, 1) at `rate` and affects nothing yet."""
    n = structure.states
    linear = np.insert(np.insert(structure.linear, n, 0.0, axis=1), n, 0.0, axis=0)
    linear[n] = rate * np.insert(source, n, -1.0)
    free = np.insert(np.insert(structure.free, n, True, axis=1), n, True, axis=0)
    if structure.mechanical:
        free[0] = free[:, 0] = free[-1, n] = False
    terms = []
    for term in structure.terms:
        table, mask = term.table.copy(), term.free.copy()
        for row in (ON, FACTOR, ENTRY):
            table[row] = np.insert(table[row], n, 0.0)[:-1]
            mask[row] = np.insert(mask[row], n, mask[row].any())[:-1]
        terms.append(replace(term, table=table, free=mask))
    gain = None if structure.gain is None else np.insert(structure.gain, n, 0.0, axis=0)
    return replace(structure, linear=linear, free=free, terms=tuple(terms), gain=gain)


def with_pair(structure: Structure, source: Floats, pole: complex) -> Structure:
    """Two more states, which `source` . (x, v, 1) rings at `pole`, and which affect nothing yet."""
    n, change = structure.states, pole - 1
    wider = with_state(structure, source * np.sqrt(1 - abs(pole) ** 2), 1.0)
    wider = with_state(wider, np.zeros(wider.width), 0.0)
    wider.linear[n : n + 2, n : n + 2] = [[change.real, -change.imag], [change.imag, change.real]]
    return wider


def with_output_state(fit: Fit, output: int) -> tuple[Fit, Floats]:
    """An output as a state of its own, so that a term can bend it; and its next value's row."""
    structure, n = fit.structure, fit.structure.states
    reading = structure.reading[output, :n]
    ahead = reading @ (structure.linear[:n] + np.eye(n, structure.width))
    wider = with_state(structure, ahead, 1.0)
    wider.reading[output, : n + 1] = np.eye(n + 1)[n]
    wider.gain_columns[n] = reading @ structure.gain_columns
    for term in wider.terms:
        term.table[ENTRY, n] = reading @ term.table[ENTRY, :n]
    starts = np.column_stack([fit.starts, fit.starts @ reading])
    return Fit(wider, fit.data, starts), np.insert(ahead[:-1], n, 0.0)


def signal(fit: Fit, term: Term) -> Floats:
    """The term's scheduling signal at every sample."""
    width = fit.structure.width - 1
    z: Floats = fit.points @ term.table[ON, :width] + term.table[ON, width]
    return np.abs(z) if term.odd else z


def anchored(fit: Fit) -> Fit:
    """The same fit with each term's end knots at the ends of its signal, and none beyond."""
    terms = []
    for term in fit.structure.terms:
        z, inner = signal(fit, term), term.knots[1:-1]
        low, high = 0.0 if term.odd else z.min(), z.max()
        if term.gate:
            low, high = min(low, inner[0] - 1), max(high, inner[1] + 1)
        inner = inner[(inner > low) & (inner < high)]
        terms.append(
            term.with_knots(np.array([low, *inner, high]))
            if high > low and not term.roughness
            else term
        )
    return fit.with_structure(replace(fit.structure, terms=tuple(terms)))
