"""The ways in which a structure can grow, each ranked by its Gauss-Newton predicted gain."""

from collections.abc import Iterator
from dataclasses import replace
from itertools import product

import numpy as np

from plantfit.arrays import Floats
from plantfit.identify.coordinates import with_output_state, with_pair, with_state
from plantfit.identify.criterion import Fit
from plantfit.identify.methods.polytopic.balance import balances
from plantfit.identify.methods.polytopic.knots import with_finer_curve
from plantfit.identify.optimiser import moved_to, started
from plantfit.identify.statistics import solved
from plantfit.identify.structure import (
    BULGES,
    ENTRY,
    KNOTS,
    ON,
    VALUES,
    Structure,
    Term,
    flat_curve,
    idle_gate,
)

_MOST_TERMS = 4
_ANGLES = (0.15, 0.4, 1.0, 2.3)  # Radians a sample.
_LARGE, _RANKED_ON = 100, 2_000  # Parameters, and samples.
_DEAD_SHARES = (0.15, 0.4)

# The share of the loss that a fit is predicted to lose, and that fit.
Proposal = tuple[float, Fit]


def finer_curves(fit: Fit, max_regions: int) -> Iterator[Proposal]:
    structure = fit.structure
    for term in structure.terms:
        room = max_regions // (structure.regions // term.regions)
        if not term.gate and room > term.regions:
            yield with_finer_curve(fit, term, room)
        if term.odd:
            lopsided = fit.with_structure(structure.swapping(term, term.unfolded()))
            yield _predicted(lopsided) - _predicted(fit), lopsided


def new_terms(fit: Fit, max_regions: int, count: int) -> Iterator[Proposal]:
    """The `count` most promising new curves, and the most promising gate."""
    structure, n = fit.structure, fit.structure.states
    room = _room(structure, max_regions)
    if room < 2:
        return
    places = [(fit, on, learnt) for on, learnt in _signals(fit)]
    if not structure.mechanical and _has_room_for_a_state(structure):
        places += [(*with_output_state(fit, i), True) for i in range(len(structure.reading))]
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
        # A mechanical structure has one curve on the input at most, and friction is proposed apart.
        if not (structure.mechanical and (on[1] or _has_curve(structure, n))):
            curves.append((*_aimed(base, curve), base))
        if (
            base is fit
            and len(gates) < 3 * len(structure.lags)
            and (structure.terms or not structure.mechanical or room < 3)
        ):
            factors = np.append(not structure.mechanical, np.ones(structure.width - 1, bool))
            gate = idle_gate(on, np.array([low - 1, knots[1], knots[-2], high + 1]), factors)
            gates.append((*_aimed(base, gate.setting(ON, on, learnt)), base))
    for _, curve, base in sorted(curves, key=lambda found: -found[0])[:count]:
        plain = base.with_structure(base.structure.plus(curve.with_knots(curve.knots[[0, -1]])))
        yield with_finer_curve(plain, plain.structure.terms[-1], room, moves=3)
    for gain, gate, base in sorted(gates, key=lambda found: -found[0])[:1]:
        yield gain, base.with_structure(structure.plus(gate))


def friction(fit: Fit, max_regions: int) -> Iterator[Fit]:
    """An odd curve on what may be a velocity: a step at standstill, then drag."""
    structure, n = fit.structure, fit.structure.states
    room = _room(structure, max_regions)
    if room < 3 or any(t.odd or t.step for t in structure.terms):
        return
    if structure.mechanical:
        places = [] if _has_curve(structure, 1) else [(np.eye(n + 2)[1], np.eye(n)[1])]
    else:  # The output may be a speed, or a sprung position. Friction enters as the input does.
        units = fit.data.units
        output = structure.linear[n].copy()
        output[-1] += units.y_centre[0] / units.y_spread[0]
        rate = structure.linear[n, :n] @ structure.linear[:n]
        places = [(on, structure.linear[:n, n]) for on in (output, rate)[:n]]
    for on, entry in places:
        z = fit.points @ on[:-1] + on[-1]
        if not (structure.mechanical or z.min() < 0 < z.max()) or not z.any():
            continue
        learnt = not structure.mechanical
        scale = z.std() if learnt else 1.0
        knots = np.abs(z).max() / scale * np.array([0, 0.01, 1])
        curve = replace(flat_curve(on[:-1], knots), odd=True).setting(ON, on / scale, learnt)
        curve = curve.setting(BULGES, np.zeros(2), np.array([False, room >= 5]))
        curve = curve.setting(ENTRY, entry / np.linalg.norm(entry), learnt)
        yield fit.with_structure(structure.plus(curve))
        if structure.mechanical and n == 2 and not structure.terms:
            yield from sorted(_balanced(fit, curve), key=lambda guess: guess.loss)[:1]


def at_the_motor(fit: Fit, curve: Term) -> Fit:
    """Friction may act before a resonance, on a speed that the sensor does not see."""
    n = fit.structure.states
    moving = np.arange(n) > 0
    hidden = curve.setting(ON, curve.table[ON, :n], moving)
    hidden = hidden.setting(ENTRY, curve.table[ENTRY, :n], moving)
    return fit.with_structure(fit.structure.swapping(curve, hidden))


def _balanced(fit: Fit, curve: Term) -> Iterator[Fit]:
    """The fit with this friction curve, and with its forces from least squares."""
    unit, reach = fit.structure.linear[0, 1], curve.knots[-1]
    zero = fit.data.units.u_zero[0]
    for found, *_ in balances(fit.data, fit.structure.lags[0]):
        step = -found.dry / unit
        width = max(curve.knots[1], 1.05 * step)
        if step and width < reach / 4:
            term = curve.with_knots(np.array([0, width, reach]))
            # The curve is back at zero at its end, so the linear part makes up for its slope.
            term.table[VALUES, 1] = -step * (1 - width / reach)
            term.table[BULGES, 1] = -found.bend * unit * reach**2 * term.curved[1]
            slope = found.drag + found.bend * unit * reach - step / reach
            linear = fit.structure.linear.copy()
            linear[1, 1:] = slope, found.gain / unit, (found.offset - found.gain * zero) / unit
            yield started(replace(fit.structure, linear=linear).plus(term), fit.data)


def dead_zones(fit: Fit, max_regions: int) -> Iterator[Fit]:
    """A narrow and a wide flat about zero input: knots placed by predicted gain often miss it."""
    structure, n = fit.structure, fit.structure.states
    first = structure.mechanical or not (structure.terms or len(structure.lags) > 1)
    if not first or _room(structure, max_regions) < 3 or _has_curve(structure, n):
        return
    v, zero = fit.points[:, n], fit.data.units.u_zero[0]
    reach = min(v.max() - zero, zero - v.min())
    for share in _DEAD_SHARES if reach > 0 else ():
        knots = np.array([v.min(), zero - share * reach, zero + share * reach, v.max()])
        curve = flat_curve(np.eye(n + 1)[n], knots)
        entry = structure.linear[:n, n] / np.linalg.norm(structure.linear[:n, n])
        yield fit.with_structure(
            structure.plus(curve.setting(ENTRY, entry, np.arange(n) >= structure.mechanical))
        )


def _room(structure: Structure, max_regions: int) -> int:
    """How many regions one more term may have."""
    return (
        max_regions // structure.regions
        if len(structure.terms) < _MOST_TERMS + 2 * (len(structure.reading) > 1)
        else 0
    )


def has_input_curve(structure: Structure) -> bool:
    return _has_curve(structure, structure.states)


def _has_curve(structure: Structure, signal: int) -> bool:
    """Whether a curve is fixed on this one of (x, v)."""
    return any(t.table[ON, signal] and not (t.gate or t.free[ON].any()) for t in structure.terms)


def new_states(fit: Fit) -> Iterator[Proposal]:
    """One more state, quick or slow, that follows the input, the output or a term."""
    structure, n = fit.structure, fit.structure.states
    if not _has_room_for_a_state(structure):
        return
    axes = np.eye(structure.width)
    sources = [*axes[n:-1], *(axes[1:2] if structure.mechanical else structure.reading)]
    wider = [with_state(structure, source, rate) for source in sources for rate in (1.0, 0.3, 0.03)]
    for index, term in enumerate(structure.terms):
        if term.free[ENTRY].any():
            wider.append(with_state(structure, np.zeros(structure.width), 0.8))
            wider[-1].terms[index].table[ENTRY, n] = np.linalg.norm(term.table[ENTRY])
    for trial in map(fit.with_structure, wider):
        yield _predicted(trial) - _predicted(fit), trial


def new_resonances(fit: Fit) -> Iterator[Proposal]:
    """A pair of states that an input rings, which no one state leads to."""
    structure = fit.structure
    sources = np.eye(structure.width)[structure.states : -1]
    for source, angle in product(sources, _ANGLES if _has_room_for_a_state(structure, 2) else ()):
        trial = fit.with_structure(with_pair(structure, source, np.exp(angle * (1j - 0.2))))
        yield _predicted(trial) - _predicted(fit), trial


def _has_room_for_a_state(structure: Structure, count: int = 1) -> bool:
    return structure.states + count <= (
        4 if structure.mechanical else 4 + 4 * len(structure.reading)
    )


def other_timings(fit: Fit, allowed: range, direct: bool) -> Iterator[Proposal]:
    """An input a sample sooner or later or, if `direct`, straight through to the outputs."""
    structure, n = fit.structure, fit.structure.states
    prompt = np.array(structure.lags) == 0
    if direct and (prompt & ~structure.free[n:, n:-1]).any():
        free = structure.free.copy()
        free[n:, n:-1] |= prompt
        through = fit.with_structure(replace(structure, free=free))
        yield _predicted(through) - _predicted(fit), through
    steps = np.eye(len(prompt), dtype=int)
    timings = (structure.lags + np.vstack([-steps, steps])).tolist()
    for other in (
        replace(structure, lags=tuple(t)) for t in timings if all(k in allowed for k in t)
    ):
        trial = started(other, fit.data, fit.starts)
        if np.isfinite(trial.loss):
            yield 1 - trial.loss / fit.loss * (1 - _predicted(trial)) - _predicted(fit), trial


def _predicted(fit: Fit) -> float:
    return float(fit.normal.gradient @ fit.normal.step(1e-7) / fit.losses.sum())


def _signals(fit: Fit) -> Iterator[tuple[Floats, bool]]:
    """Where to start looking for a scheduling signal, and whether it may turn from there."""
    structure, n = fit.structure, fit.structure.states
    axes = np.eye(structure.width - 1)
    if structure.mechanical:
        yield from ((axes[n], False), (axes[1], False))
        return
    yield from ((axes[i], False) for i in range(n, len(axes)) if not _has_curve(structure, i))
    for reading in structure.reading[:, :n]:
        yield reading @ axes[:n], True
        yield reading @ structure.linear[:n, :-1], True
    if n > 1 and len(structure.reading) == 1:
        yield from ((axes[i], True) for i in range(n))


def _aimed(fit: Fit, term: Term) -> tuple[float, Term]:
    """The term entering the states in the direction that is predicted to gain most."""
    structure, n = fit.structure, fit.structure.states
    if structure.parameters > _LARGE:  # A part of the data is enough to rank by.
        fit = moved_to(fit, fit.data.thinned(_RANKED_ON, at_least=3))
    rows = _entry_rows(structure, term)
    probes = (term.holding(ON, KNOTS).setting(ENTRY, np.eye(n)[row], False) for row in rows)
    hessian, gradient = fit.with_structure(structure.plus(*probes)).normal.beyond(
        structure.parameters
    )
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
    entry[rows], free[rows] = best[1], not (structure.mechanical and term.table[ON, 1])
    return best[0] / fit.losses.sum(), term.setting(ENTRY, entry, free)


def _entry_rows(structure: Structure, term: Term) -> list[int]:
    if structure.mechanical and term.table[ON, 1]:
        return [1]
    return list(range(structure.mechanical, structure.states))


def _solved(matrix: Floats, vector: Floats) -> Floats:
    ridge = 1e-7 * np.abs(matrix).max() * np.eye(len(vector))
    return solved(matrix + ridge, vector[:, None])[:, 0]
