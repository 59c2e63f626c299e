"""The linear sketches that a search starts from, and sketches with one state more."""

import math
from dataclasses import replace

import numpy as np

from plantfit.arrays import Floats
from plantfit.identify.polytopic.refinement import Fit, refined, started
from plantfit.identify.polytopic.segments import Segments
from plantfit.identify.polytopic.sketch import ENTRY, FACTOR, ON, Sketch
from plantfit.models.model import Model

_MOST_LEAD = 30


def general_frame(model: Model, data: Segments) -> Fit:
    """The linear model with every entry free, in states that are uncorrelated on the data."""
    (region,), n = model.regions, model.states
    u_centre, u_spread, y_centre, y_spread = data.units
    drift = region.b + region.B * u_centre
    centre = np.linalg.lstsq(region.A, -drift, rcond=1e-9)[0]
    offset = float(model.C @ centre) + model.D * u_centre + model.d - y_centre
    linear = np.vstack(
        [
            np.column_stack([region.A, region.B * u_spread, drift + region.A @ centre]),
            np.append(model.C, (model.D * u_spread, offset)) / y_spread,
        ]
    )
    free = np.ones(linear.shape, bool)
    free[n, n] = model.D != 0
    sketch = Sketch(linear, free, model.input_lag)
    # The states' units are unknown, so first shrink them to where no run counts as a runaway.
    size = 1e3 * max(np.abs(linear[:n, n:]).max(), 1 / (np.abs(linear[n, :n]).max() or 1.0))
    sketch = transformed(sketch, np.eye(n) / size, np.zeros(n))
    driven = whitened(Fit(sketch, data, np.zeros((len(data), n))))
    return started(driven.sketch, data)


def mechanical_frame(data: Segments) -> Fit:
    """Position and velocity. Only the velocity's row is free."""
    known = [np.flatnonzero(np.isfinite(y))[::4] for y in data.outputs]
    strides = [np.diff(y[at]) / np.diff(at) for y, at in zip(data.outputs, known, strict=True)]
    speed = np.sqrt(np.mean(np.concatenate(strides) ** 2))
    free = np.zeros((3, 4), bool)
    free[1, 1:] = True
    fits = []
    for decay in (0.2, 0.01):
        linear = np.zeros((3, 4))
        linear[0, 1], linear[1, 1], linear[2, 0] = speed, -decay, 1.0
        linear[2, 1] = linear[0, 1] / 2
        held = free.copy()
        held[:, 1] = False
        fit = refined(started(Sketch(linear, held, 0, mechanical=True), data), 1)
        fits.append(refined(fit.with_sketch(replace(fit.sketch, free=free)), 12))
    return min(fits, key=lambda fit: fit.loss)


def aligned(fit: Fit) -> Fit:
    """A mechanical sketch's sensor lead may stand in for delay: trade whole samples of it back."""
    if not fit.sketch.mechanical:
        return fit
    if not fit.sketch.free[-1, 1]:
        fit = refined(with_free_lead(fit), 15)
    sketch = fit.sketch
    lead = sketch.linear[-1, 1] / sketch.linear[0, 1]  # Half a sample, with no fraction of delay.
    shift = max(math.floor(0.9 - lead), -sketch.lag) if abs(lead) < _MOST_LEAD else 0
    traded = refined(with_lag(fit, sketch.lag + shift, lead + shift), 10) if shift else fit
    fit = traded if traded.loss < 1.2 * fit.loss else fit
    while fit.sketch.states > 2 and fit.sketch.lag:  # Delay may have stood in for an actuator.
        sooner = refined(with_lag(fit, fit.sketch.lag - 1), 10)
        if not sooner.loss < fit.loss:
            break
        fit = sooner
    return fit


def with_free_lead(fit: Fit) -> Fit:
    """The output may be position plus some velocity. At first it may not: that mimics friction."""
    free = fit.sketch.free.copy()
    free[-1, 1] = True
    return fit.with_sketch(replace(fit.sketch, free=free))


def with_lag(fit: Fit, lag: int, lead: float = 0.5) -> Fit:
    linear = fit.sketch.linear.copy()
    linear[-1, 1] = lead * linear[0, 1]
    return started(replace(fit.sketch, linear=linear, lag=lag), fit.data, fit.starts)


def lags_frame(order: int, memory: float, data: Segments) -> Fit:
    """A chain of first-order lags with no delay, which together remember about `memory` samples.

    Everything is free, but only the output's gain and offset are fitted yet.
    """
    rates = np.minimum(order / memory * np.linspace(1.3, 0.7, order), 1.0)
    linear = np.zeros((order + 1, order + 2))
    linear[:order, :order] = np.diag(rates[1:], -1) - np.diag(rates)
    linear[0, order] = rates[0]
    reading = np.zeros(linear.shape, bool)
    reading[order, [order - 1, order + 1]] = True
    fit = refined(Fit(Sketch(linear, reading, 0), data, np.zeros((len(data), order))), 2)
    free = np.ones(linear.shape, bool)
    free[order, order] = False
    return whitened(fit.with_sketch(replace(fit.sketch, free=free)))


def whitened(fit: Fit, points: Floats | None = None) -> Fit:
    """The same fit in states of zero mean and unit covariance, which keeps the steps well posed.

    That is over `points`, which are the fit's own by default.
    """
    if fit.sketch.mechanical or not np.isfinite(fit.loss):
        return fit
    states = (fit.points if points is None else points)[:, :-1]
    centre = states.mean(axis=0)
    sizes = states.std(axis=0)
    sizes = np.maximum(sizes, 1e-9 * sizes.max() + 1e-100)
    _, spreads, axes = np.linalg.svd(np.linalg.qr((states - centre) / sizes, mode="r"))
    spreads = np.maximum(spreads / np.sqrt(len(states)), 1e-6)
    basis = axes / spreads[:, None] / sizes
    return Fit(transformed(fit.sketch, basis, centre), fit.data, (fit.starts - centre) @ basis.T)


def transformed(sketch: Sketch, basis: Floats, centre: Floats) -> Sketch:
    """The same model in the states basis @ (x - centre)."""
    n = sketch.states
    back = np.eye(n + 2)
    back[:n, :n], back[:n, -1] = np.linalg.inv(basis), centre
    linear = sketch.linear @ back
    linear[:n] = basis @ linear[:n]
    terms = []
    for term in sketch.terms:
        table = term.table.copy()
        table[[ON, FACTOR], : n + 2] = table[[ON, FACTOR], : n + 2] @ back
        table[ENTRY, :n] = basis @ table[ENTRY, :n]
        terms.append(replace(term, table=table))
    return replace(sketch, linear=linear, terms=tuple(terms))


def with_state(sketch: Sketch, source: Floats, rate: float) -> Sketch:
    """One more state, which follows `source` . (x, v, 1) at `rate` and affects nothing yet."""
    n = sketch.states
    linear = np.insert(np.insert(sketch.linear, n, 0.0, axis=1), n, 0.0, axis=0)
    linear[n] = rate * np.insert(source, n, -1.0)
    free = np.insert(np.insert(sketch.free, n, True, axis=1), n, True, axis=0)
    if sketch.mechanical:
        free[0] = free[:, 0] = free[-1, n] = False
    terms = []
    for term in sketch.terms:
        table, mask = term.table.copy(), term.free.copy()
        for row in (ON, FACTOR, ENTRY):
            table[row] = np.insert(table[row], n, 0.0)[:-1]
            mask[row] = np.insert(mask[row], n, mask[row].any())[:-1]
        terms.append(replace(term, table=table, free=mask))
    return replace(sketch, linear=linear, free=free, terms=tuple(terms))


def with_output_state(fit: Fit) -> tuple[Fit, Floats]:
    """The output as a state of its own, so that a term can bend it; and its next value's row."""
    sketch, n = fit.sketch, fit.sketch.states
    reading = sketch.linear[n, :n]
    ahead = reading @ (sketch.linear[:n] + np.eye(n, n + 2))
    wider = with_state(sketch, ahead, 1.0)
    wider.linear[-1, : n + 1] = np.eye(n + 1)[n]
    for term in wider.terms:
        term.table[ENTRY, n] = reading @ term.table[ENTRY, :n]
    starts = np.column_stack([fit.starts, fit.starts @ reading])
    return Fit(wider, fit.data, starts), np.insert(ahead[:-1], n, 0.0)
