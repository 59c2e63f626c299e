"""The ways in which a sketch can grow, each ranked by its Gauss-Newton predicted gain."""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from plantfit.arrays import Floats
from plantfit.identify.polytopic.balance import balances
from plantfit.identify.polytopic.frames import with_output_state, with_state
from plantfit.identify.polytopic.knots import with_finer_curve
from plantfit.identify.polytopic.refinement import Fit, started
from plantfit.identify.polytopic.sketch import (
    BULGES,
    ENTRY,
    KNOTS,
    ON,
    VALUES,
    Sketch,
    Term,
    flat_curve,
    idle_gate,
)
from plantfit.identify.statistics import solved

_MOST_STATES = 8
_MOST_TERMS = 4
_DEAD_SHARES = (0.15, 0.4)

# The share of the loss that a fit is predicted to lose, and that fit.
Proposal = tuple[float, Fit]


def finer_curves(fit: Fit, max_regions: int) -> Iterator[Proposal]:
    sketch = fit.sketch
    for term in sketch.terms:
        room = max_regions // (sketch.regions // term.regions)
        if not term.gate and room > term.regions:
            yield with_finer_curve(fit, term, room)
        if term.odd:
            lopsided = fit.with_sketch(sketch.swapping(term, term.unfolded()))
            yield _predicted(lopsided) - _predicted(fit), lopsided


def new_terms(fit: Fit, max_regions: int, count: int) -> Iterator[Proposal]:
    """The `count` most promising new curves, and the most promising gate."""
    sketch, n = fit.sketch, fit.sketch.states
    room = _room(sketch, max_regions)
    if room < 2:
        return
    places = [(fit, on, learnt) for on, learnt in _signals(fit)]
    if not sketch.mechanical and n < _MOST_STATES:
        places.append((*with_output_state(fit), True))
    curves: list[tuple[float, Term, Fit]] = []
    gates = curves.copy()
    for base, on, learnt in places:
        z = base.points @ on
        if np.ptp(z) < 1e-9:
            continue
        on, z = on / z.std(), z / z.std()
        low, high = z.min(), z.max()
        knots = (np.quantile(z, np.linspace(0, 1, 7)) + np.linspace(low, high, 7)) / 2
        curve = flat_curve(on, knots).setting(ON, on, learnt)
        # A mechanical sketch has one curve on the input at most, and friction is proposed apart.
        if not (sketch.mechanical and (on[1] or _has_curve(sketch, n))):
            curves.append((*_aimed(base, curve), base))
        if base is fit and len(gates) < 3 and (sketch.terms or not sketch.mechanical or room < 3):
            factors = np.append(not sketch.mechanical, np.ones(n + 1, bool))
            gate = idle_gate(on, np.array([low - 1, knots[1], knots[-2], high + 1]), factors)
            gates.append((*_aimed(base, gate.setting(ON, on, learnt)), base))
    for _, curve, base in sorted(curves, key=lambda found: -found[0])[:count]:
        plain = base.with_sketch(base.sketch.plus(curve.with_knots(curve.knots[[0, -1]])))
        yield with_finer_curve(plain, plain.sketch.terms[-1], room, moves=3)
    for gain, gate, base in sorted(gates, key=lambda found: -found[0])[:1]:
        yield gain, base.with_sketch(sketch.plus(gate))


def friction(fit: Fit, max_regions: int) -> Iterator[Fit]:
    """An odd curve on what may be a velocity: a step at standstill, then drag."""
    sketch, n = fit.sketch, fit.sketch.states
    room = _room(sketch, max_regions)
    if room < 3 or any(t.odd or t.step for t in sketch.terms):
        return
    if sketch.mechanical:
        places = [] if _has_curve(sketch, 1) else [(np.eye(n + 2)[1], np.eye(n)[1])]
    else:  # The output may be a speed, or a sprung position. Friction enters as the input does.
        output = (
            sketch.linear[n] + np.eye(n + 2)[-1] * fit.data.units.y_centre / fit.data.units.y_spread
        )
        rate = sketch.linear[n, :n] @ sketch.linear[:n]
        places = [(on, sketch.linear[:n, n]) for on in (output, rate)[:n]]
    for on, entry in places:
        z = fit.points @ on[:-1] + on[-1]
        if not (sketch.mechanical or z.min() < 0 < z.max()) or not z.any():
            continue
        learnt = not sketch.mechanical
        scale = z.std() if learnt else 1.0
        knots = np.abs(z).max() / scale * np.array([0, 0.01, 1])
        curve = replace(flat_curve(on[:-1], knots), odd=True).setting(ON, on / scale, learnt)
        curve = curve.setting(BULGES, np.zeros(2), np.array([False, room >= 5]))
        curve = curve.setting(ENTRY, entry / np.linalg.norm(entry), learnt)
        yield fit.with_sketch(sketch.plus(curve))
        if sketch.mechanical and n == 2 and not sketch.terms:
            yield from sorted(_balanced(fit, curve), key=lambda guess: guess.loss)[:1]


def _balanced(fit: Fit, curve: Term) -> Iterator[Fit]:
    """The fit with this friction curve, and with its forces from least squares."""
    unit, reach = fit.sketch.linear[0, 1], curve.knots[-1]
    zero = fit.data.units.u_zero
    for found, *_ in balances(fit.data, fit.sketch.lag):
        step = -found.dry / unit
        width = max(curve.knots[1], 1.05 * step)
        if step and width < reach / 4:
            term = curve.with_knots(np.array([0, width, reach]))
            # The curve is back at zero at its end, so the linear part makes up for its slope.
            term.table[VALUES, 1] = -step * (1 - width / reach)
            term.table[BULGES, 1] = -found.bend * unit * reach**2 * term.curved[1]
            slope = found.drag + found.bend * unit * reach - step / reach
            linear = fit.sketch.linear.copy()
            linear[1, 1:] = slope, found.gain / unit, (found.offset - found.gain * zero) / unit
            yield started(replace(fit.sketch, linear=linear).plus(term), fit.data)


def dead_zones(fit: Fit, max_regions: int) -> Iterator[Fit]:
    """A narrow and a wide flat about zero input: knots placed by predicted gain often miss it."""
    sketch, n = fit.sketch, fit.sketch.states
    if not sketch.mechanical or _room(sketch, max_regions) < 3 or _has_curve(sketch, n):
        return
    v, zero = fit.points[:, n], fit.data.units.u_zero
    reach = min(v.max() - zero, zero - v.min())
    for share in _DEAD_SHARES if reach > 0 else ():
        knots = np.array([v.min(), zero - share * reach, zero + share * reach, v.max()])
        curve = flat_curve(np.eye(n + 1)[n], knots)
        entry = sketch.linear[:n, n] / np.linalg.norm(sketch.linear[:n, n])
        yield fit.with_sketch(sketch.plus(curve.setting(ENTRY, entry, np.arange(n) > 0)))


def _room(sketch: Sketch, max_regions: int) -> int:
    """How many regions one more term may have."""
    return max_regions // sketch.regions if len(sketch.terms) < _MOST_TERMS else 0


def has_input_curve(sketch: Sketch) -> bool:
    return _has_curve(sketch, sketch.states)


def _has_curve(sketch: Sketch, signal: int) -> bool:
    """Whether a curve is fixed on this one of (x, v)."""
    return any(t.table[ON, signal] and not (t.gate or t.free[ON].any()) for t in sketch.terms)


def new_states(fit: Fit) -> Iterator[Proposal]:
    """One more state, quick or slow, that follows the input, the output or a term."""
    sketch, n = fit.sketch, fit.sketch.states
    if n >= (4 if sketch.mechanical else _MOST_STATES):
        return
    sources = [np.eye(n + 2)[n], np.eye(n + 2)[1] if sketch.mechanical else sketch.linear[n]]
    wider = [with_state(sketch, source, rate) for source in sources for rate in (1.0, 0.3, 0.03)]
    for index, term in enumerate(sketch.terms):
        if term.free[ENTRY].any():
            wider.append(with_state(sketch, np.zeros(n + 2), 0.8))
            wider[-1].terms[index].table[ENTRY, n] = np.linalg.norm(term.table[ENTRY])
    for trial in map(fit.with_sketch, wider):
        yield _predicted(trial) - _predicted(fit), trial


def other_timings(fit: Fit) -> Iterator[Proposal]:
    """The input a sample sooner or later, or straight through to the output."""
    sketch, n = fit.sketch, fit.sketch.states
    if not (sketch.lag or sketch.free[n, n]):
        free = sketch.free.copy()
        free[n, n] = True
        direct = fit.with_sketch(replace(sketch, free=free))
        yield _predicted(direct) - _predicted(fit), direct
    for other in (replace(sketch, lag=lag) for lag in (sketch.lag - 1, sketch.lag + 1) if lag >= 0):
        trial = started(other, fit.data, fit.starts)
        if np.isfinite(trial.loss):
            yield 1 - trial.loss / fit.loss * (1 - _predicted(trial)) - _predicted(fit), trial


def _predicted(fit: Fit) -> float:
    return float(fit.normal.gradient @ fit.normal.step(1e-7) / fit.losses.sum())


def _signals(fit: Fit) -> Iterator[tuple[Floats, bool]]:
    """Where to start looking for a scheduling signal, and whether it may turn from there."""
    sketch, n = fit.sketch, fit.sketch.states
    axes = np.eye(n + 1)
    if sketch.mechanical:
        yield from ((axes[n], False), (axes[1], False))
        return
    if not _has_curve(sketch, n):
        yield axes[n], False
    reading = sketch.linear[n, :n]
    yield np.append(reading, 0.0), True
    yield reading @ sketch.linear[:n, : n + 1], True
    if n > 1:
        yield from ((axes[i], True) for i in range(n))


def _aimed(fit: Fit, term: Term) -> tuple[float, Term]:
    """The term entering the states in the direction that is predicted to gain most."""
    sketch, n = fit.sketch, fit.sketch.states
    rows = _entry_rows(sketch, term)
    probes = (term.holding(ON, KNOTS).setting(ENTRY, np.eye(n)[row], False) for row in rows)
    hessian, gradient = fit.with_sketch(sketch.plus(*probes)).normal.beyond(sketch.parameters)
    # The probes' parameters form a matrix, a row for each state: find its best of rank one.
    gradient = gradient.reshape(len(rows), -1)
    hessian = hessian.reshape(*gradient.shape, *gradient.shape)
    best = (0.0, np.eye(len(rows))[0])
    for direction in np.eye(len(rows)):
        for _ in range(6 if len(rows) > 1 else 1):
            shape = _solved(
                np.einsum("iajb,i,j->ab", hessian, direction, direction), direction @ gradient
            )
            direction = _solved(np.einsum("iajb,a,b->ij", hessian, shape, shape), gradient @ shape)
        gain = float(direction @ gradient @ shape)
        if gain > best[0]:
            best = gain, direction / np.linalg.norm(direction)
    entry, free = np.zeros(n), np.zeros(n, bool)
    entry[rows], free[rows] = best[1], not (sketch.mechanical and term.table[ON, 1])
    return best[0] / fit.losses.sum(), term.setting(ENTRY, entry, free)


def _entry_rows(sketch: Sketch, term: Term) -> list[int]:
    if sketch.mechanical and term.table[ON, 1]:
        return [1]
    return list(range(sketch.mechanical, sketch.states))


def _solved(matrix: Floats, vector: Floats) -> Floats:
    ridge = 1e-7 * np.abs(matrix).max() * np.eye(len(vector))
    return solved(matrix + ridge, vector[:, None])[:, 0]
