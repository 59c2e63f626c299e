"""Levenberg-Marquardt on the criterion, for every structure."""

from collections.abc import Callable
from dataclasses import replace

import numpy as np

from plantfit.arrays import Floats
from plantfit.identify.criterion import Fit
from plantfit.identify.extrapolation import chatter
from plantfit.identify.knot_spacing import spread_knots
from plantfit.identify.segments import Segments
from plantfit.identify.structure import Structure

_FINE = 3e-3  # A share of the loss.


def refined(fit: Fit, steps: int, tolerance: float = _FINE) -> Fit:
    """Stops once two steps in a row each gain less than `tolerance` of the loss.

    With a coarser tolerance, as for a trial, one step that gains far less is enough.
    """
    return _descended(fit, steps, tolerance, _stepped)


def settled(fit: Fit, steps: int) -> Fit:
    """Refined along flat valleys too, if there is enough data to mean something by them."""
    return refined(fit, steps) if fit.data.few else _descended(fit, steps, 1e-3, _stepped_twice)


def _descended(fit: Fit, steps: int, tolerance: float, move: Callable[[Fit, float], Fit]) -> Fit:
    damping, slow = 1e-4, 0
    for _ in range(steps):
        if not np.isfinite(fit.loss):
            break
        best = move(fit, damping)
        if best.loss < fit.loss:
            bolder = move(fit, damping / 10)
            if bolder.loss < best.loss:
                best, damping = bolder, max(damping / 10, 1e-11)
        first, factor = best, 3
        while not best.loss < fit.loss and damping < 1e3:
            damping *= (factor := 2 * factor)
            best = _stepped(fit, damping)
        if not best.loss < fit.loss:
            break
        gain = 1 - best.loss / fit.loss
        idle = best is first and gain < (tolerance - _FINE) / 2
        slow = slow + 1 if gain < tolerance else 0
        fit = best
        if slow == 2 or idle:
            break
    return fit


def started(structure: Structure, data: Segments, starts: Floats | None = None) -> Fit:
    """The structure as it is on other segments, with only their initial states fitted."""
    if starts is None:
        starts = np.zeros((len(data), structure.states))
        if structure.mechanical:  # From standstill, friction would hide every other velocity.
            starts[:, :2] = [_motion(y[:, 0]) / (1, structure.linear[0, 1]) for y in data.measured]
        if structure.terms:  # A long nonlinear segment has false minima, and its opening has fewer.
            opening = [s._replace(end=min(s.end, s.first + 100)) for s in data.spans]
            starts = started(structure, Segments(opening, data.units), starts).starts
    fit = Fit(structure.fixed(), data, starts)
    for _ in range(8):
        before, steps = fit, fit.normal.start_steps(np.zeros(0))
        for share in (1.0, 0.3, 0.05):
            trial = replace(before, starts=before.starts + share * steps)
            better = trial.losses < fit.losses
            if better.all():
                fit = trial
                break
            fit = replace(fit, starts=np.where(better[:, None], trial.starts, fit.starts))
        if not fit.loss < 0.995 * before.loss:
            break
    return replace(fit, structure=structure)


def moved_to(fit: Fit, data: Segments) -> Fit:
    """The same structure on other segments. Those that begin where one of its own did, start so."""
    if data is fit.data:
        return fit
    known = zip(fit.data.spans, fit.starts, strict=True)
    start_of = {(id(span.record), span.first): start for span, start in known}
    keys = [(id(span.record), span.first) for span in data.spans]
    if all(key in start_of for key in keys):
        return Fit(fit.structure, data, np.array([start_of[key] for key in keys]))
    guesses = zip(keys, started(fit.structure, data).starts, strict=True)
    return Fit(fit.structure, data, np.array([start_of.get(*pair) for pair in guesses]))


def _motion(y: Floats) -> Floats:
    """The first position, and about how far it moves in a sample."""
    known = np.flatnonzero(np.isfinite(y))[:8]
    return np.array([y[known[0]], (y[known[-1]] - y[known[0]]) / max(np.ptp(known), 1)])


def _stepped_twice(fit: Fit, damping: float) -> Fit:
    """A long step climbs the side of a curved valley, and a short one from there comes down."""
    trial = _stepped(fit, damping)
    return _stepped(trial, 30 * damping) if fit.loss <= trial.loss < 30 * fit.loss else trial


def _stepped(fit: Fit, damping: float) -> Fit:
    step = fit.normal.step_within(damping, *fit.constraints)
    structure = fit.structure.moved(step)
    spread_knots(structure)
    if not np.isfinite(step).all() or _is_less_stable(structure, fit):
        return fit
    # Damping shortens the initial states' own steps too, so that some step always descends.
    own = fit.normal.couplings[:, :, -1] * damping / (1 + damping)
    return Fit(structure, fit.data, fit.starts + fit.normal.start_steps(step) - own)


def _is_less_stable(structure: Structure, before: Fit) -> bool:
    """Whether a step has made a mode grow that must not, or made it grow faster."""
    if structure.terms:
        return 1 < chatter(structure) > chatter(before.structure)
    # A slow growth would fit a drift, and a growing mode that no input drives would fit noise.
    most = 1 + 0.2 / max(span.samples for span in before.data.spans)
    runs_freely = structure.gain is None and not structure.mechanical
    return runs_freely and most < structure.radius > before.structure.radius
