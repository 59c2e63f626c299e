"""The one rule that chooses among candidates.

A candidate's cost is the log of its squared k-step prediction error, averaged over horizons from
one sample to the free run, plus a price for its size. Curves that follow a drift gain only at the
long horizons, and states that follow noise only at the short ones; what is true of the plant gains
at all. A horizon counts for less where it leaves few independent errors.
"""

import math
from collections.abc import Sequence
from dataclasses import replace
from functools import cached_property
from itertools import product

import numpy as np
from scipy.linalg import schur, solve_discrete_lyapunov

from plantfit.arrays import Floats
from plantfit.identify.criterion import Fit
from plantfit.identify.optimiser import moved_to
from plantfit.identify.problem import LONGEST_SEGMENT, Candidate, Problem
from plantfit.identify.segments import TRAINING, VALIDATION, Segments, input_moves
from plantfit.identify.statistics import correlation_time, solved, whitener
from plantfit.identify.structure import Structure
from plantfit.identify.surrogates import withstands

ONLY_NOISE = 0.5  # The independent share of errors that are mostly white.
EXACT = 1e-12  # A share of the outputs' variance that is only rounding.

_HORIZONS = (8, 64, 512)
_COMPARED = 40_000
_STATE_PRICE = 8  # In parameters, beyond its own: a state makes room for many false minima.
_LEVERAGE = 15  # How many times its gain one step ahead a better model may gain in a free run.
_ROUGHER = 0.5  # How much worse one step ahead a sound model, fitted to its free run, may be.
_NOISY = 0.25  # A share of the output's variance.
_QUICK_WEIGHT = 2
_MOST_BY_CHANCE = 1.5  # A log of a ratio of squared errors.
_NUDGE = 1e-5
_TELLING = 30  # With this many independent errors, a horizon has half its weight.
# What each kind must gain over a transfer function, whose form is the surest beyond the data.
_PRIORS = {
    "transfer": 0.0,
    "state-space": 0.1,
    "predictor": 0.1,
    "mechanical": 0.0,
    "forces": -0.5,
    "general": 0.1,
}
_UNSTABLE_PRIOR = 0.05
_RUNAWAY_PRIOR = 0.5
_ACTUATOR_PRIOR = 0.2  # For each state of a mechanical model beyond position and velocity.
# A mode that the data do not show settling may only follow a drift, and ruins a long run.
SLOW_MODE_PRIOR, _INTEGRATOR_PRIOR = 1.5, 0.5


def parameter_price(fit: Fit) -> float:
    """The share of the loss that a parameter must remove: more, the fewer independent errors."""
    share = fit.independent_share
    if fit.structure.mechanical and share < ONLY_NOISE:  # A load spoils a segment whole.
        return min(3 / len(fit.data), 0.1)
    outputs = len(fit.structure.reading)
    return min(max(6 / (share * fit.data.samples), 0.002 / outputs**2), 0.03 / outputs)


def cost(fit: Fit, price: float) -> float:
    """For the steps within one search: the log of the loss, plus the price of the fit's size."""
    structure, n = fit.structure, fit.structure.states
    regions = (0.04 if structure.gain is None else 0.01) / len(structure.reading)
    size = price * structure.freedom + regions * math.log2(structure.regions)
    if structure.mechanical:  # Each further state or term burdens the controller built on it.
        size += 0.4 * (n + max(len(structure.terms), 1) - 3)
    elif len(structure.reading) == 1:
        size += price * _STATE_PRICE * n
    return math.log(fit.loss + EXACT / 10) + size


class Errors:
    """A candidate's errors at each horizon: one step, `_HORIZONS`, and the free run.

    The one-step error is what an autoregression leaves. The k-step error takes the present error
    to persist. An unstable candidate has no free run. If it is linear, the least gain that holds it
    leaves errors of the same spectrum; if not, it has only the one-step error.
    """

    def __init__(self, candidate: Candidate, data: Segments) -> None:
        self.candidate, self.data = candidate, data
        structure = candidate.fit.structure
        self.unstable = structure.gain is not None
        if self.unstable and not structure.terms:
            structure = replace(structure, gain=_least_gain(structure))
        self.fit = moved_to(candidate.fit.with_structure(structure), data)

    @cached_property
    def by_horizon(self) -> list[Floats]:
        runs = _without_drift(self.fit)
        longest = max(runs, key=len)
        filters = [whitener(column[np.isfinite(column)]) for column in longest.T]

        def innovations(run: Floats) -> Floats:
            padded = np.pad(run, ((max(map(len, filters)), 0), (0, 0)), mode="edge")
            each = [np.convolve(c, f, "valid") for c, f in zip(padded.T, filters, strict=True)]
            found = np.column_stack([column[-len(run) :] for column in each])
            found[: min(len(padded) - len(run), len(run) // 10)] = np.nan
            return found

        found = [np.concatenate([innovations(run) for run in runs])]
        if self.unstable and self.fit.structure.terms:
            return found
        for k in (k for k in _HORIZONS if 8 * k < len(longest)):
            earlier = (run[np.maximum(np.arange(len(run)) - k, 0)] for run in runs)
            found.append(np.concatenate(runs) - np.concatenate(list(earlier)))
        return [*found, np.concatenate(runs)]

    @cached_property
    def logs(self) -> Floats:
        """For each horizon, the mean log squared error over the outputs and the two parts."""
        if not self.fit.loss < math.inf:
            return np.full(len(_HORIZONS) + 2, math.inf)
        parts = [
            np.concatenate([s.within(p) for s in self.data.spans]) for p in (TRAINING, VALIDATION)
        ]
        squares = [[_mean_squares(errors[part]) for part in parts] for errors in self.by_horizon]
        return np.asarray(np.log(np.array(squares) + EXACT).mean(axis=(1, 2)))

    @cached_property
    def runs_away(self) -> bool:
        """Whether a stable model with curves does so just beyond the data."""
        return self.candidate.kind == "general" and not (self.unstable or withstands(self.fit))

    @cached_property
    def independent(self) -> Floats:
        """For each horizon, how many independent errors there are."""
        known = [errors.T[np.isfinite(errors.T)] for errors in self.by_horizon]
        return np.array([len(e) / correlation_time(e) if len(e) > 8 else 1.0 for e in known])


class Selection:
    """The candidates so far that can run the data, with the best first."""

    def __init__(self, problem: Problem) -> None:
        self._problem = problem
        self.entries: list[Errors] = []
        self.gain = 0.0  # How far the cost of the best lies below that of the best linear one.

    @property
    def best(self) -> Candidate:
        return self.entries[0].candidate

    @property
    def final(self) -> bool:
        """Whether the best is exact, or cannot be compared with."""
        return bool(self.entries) and not EXACT <= self.entries[0].fit.loss < math.inf

    @property
    def only_noise(self) -> bool:
        return self.entries[0].fit.independent_share > ONLY_NOISE

    def gain_in_one_step(self, candidate: Candidate) -> float:
        """How far the log of its one-step error lies below that of the best."""
        return float(self.entries[0].logs[0] - Errors(candidate, self.entries[0].data).logs[0])

    def keep_best(self) -> None:
        del self.entries[1:]

    def add(self, candidates: Sequence[Candidate]) -> None:
        if not candidates:
            return
        if self.entries:
            data = self.entries[0].data
        else:
            skip = max(candidates[0].fit.structure.lags)
            data = self._problem.training(LONGEST_SEGMENT / 3, skip, _COMPARED)
        found = [*self.entries, *(Errors(each, data) for each in candidates)]
        # Degenerate data can leave a transfer function no states to run in, though it is sound.
        found = [e for e in found if e.fit.loss < math.inf] or [
            e for e in found if e.candidate.trained
        ][:1]
        costs = dict(zip(found, _costs(found, bool(self._problem.closed_loop)), strict=True))
        self.entries = sorted(found, key=costs.__getitem__)
        linear = [costs[each] for each in found if not each.fit.structure.terms]
        self.gain = min(linear) - min(costs.values()) if linear else 0.0


def _costs(found: Sequence[Errors], closed_loop: bool) -> list[float]:
    if len(found) < 2:
        return [0.0] * len(found)
    horizons = min(len(each.by_horizon) for each in found)
    linear = [each for each in found if not each.fit.structure.terms]
    closest = min(found, key=lambda each: each.logs[:horizons].sum())
    # A candidate that has absorbed a disturbance leaves white errors, which overstate the evidence.
    fewest = np.min([each.independent[:horizons] for each in linear or found], axis=0)
    counts = np.sqrt(closest.independent[:horizons] * fewest)
    weights = counts / (counts + _TELLING)
    weights /= weights.sum()
    prices = np.minimum(np.log(counts + 1) / counts, 0.03)

    def total(errors: Errors, logs: Floats) -> float:
        size = prices * errors.candidate.fit.structure.freedom
        return float(weights @ (logs[:horizons] + size)) + _prior(errors, horizons > 1)

    costs = {each: total(each, each.logs) for each in found}
    free_runs = (each.fit.structure for each in linear if each.candidate.kind == "state-space")
    spent = min((structure.freedom for structure in free_runs), default=0)
    for each in (each for each in linear if each.candidate.kind == "predictor"):
        # A fit to the free run spends its parameters on following a disturbance, and this did not.
        losses = each.logs[:horizons] - np.min([other.logs[:horizons] for other in linear], axis=0)
        chance = np.minimum(3 * spent / fewest, _MOST_BY_CHANCE)
        chance -= _LEVERAGE * losses[0]  # Worse one step ahead, it lacks more than luck.
        costs[each] -= float(weights[1:] @ np.clip(chance, 0, losses)[1:])
    rival = min(linear, key=costs.__getitem__, default=None)
    if rival is None or horizons == 1:
        return [*costs.values()]
    for each in (each for each in found if each not in linear):
        structure, losses = each.candidate.fit.structure, each.logs - rival.logs
        if not structure.mechanical:
            # Curves can decode the output from a controller's input. That gains in a free run,
            # but not one step ahead, and the more so the more of the output is noise.
            further = max(structure.freedom - rival.candidate.fit.structure.freedom, 0)
            suspect = closed_loop and rival.logs[-1] > math.log(_NOISY)
            proven = _ROUGHER * (not suspect) - losses[0] - prices[0] * further
            costs[each] = total(each, np.maximum(each.logs, rival.logs - _LEVERAGE * proven))
        # Worse at both short horizons, it lacks quick dynamics that a controller would excite.
        costs[each] += _QUICK_WEIGHT * max(losses[:2].min(), 0.0)
    return [*costs.values()]


def _prior(errors: Errors, runs_freely: bool) -> float:
    structure, exact = errors.fit.structure, errors.candidate.integrators
    prior = _PRIORS[errors.candidate.kind] + 0.02 * math.log2(structure.regions)
    prior += _ACTUATOR_PRIOR * (structure.states - 2) * structure.mechanical
    if runs_freely:
        prior += _INTEGRATOR_PRIOR * exact + SLOW_MODE_PRIOR * (errors.fit.slow_modes - exact)
        prior += _UNSTABLE_PRIOR * errors.unstable + _RUNAWAY_PRIOR * errors.runs_away
    return prior / len(structure.reading) / (1 if runs_freely else _LEVERAGE)


def _without_drift(fit: Fit) -> list[Floats]:
    """Each segment's errors less a polynomial in time, as far as its input moves often enough.

    Every candidate is let off a drift, so none gains by a slow mode that follows it.
    """
    spans, runs = fit.data.spans, fit.outputs()
    found = [y - run for y, run in zip(fit.data.measured, runs, strict=True)]
    degrees = [min(input_moves([span._replace(known=span.first)]) // 3, 3) for span in spans]
    if not any(degrees):
        return found
    # The initial state was fitted to the drift too, so it is corrected along with it.
    nudges = _NUDGE * np.eye(fit.structure.states)
    nudged = [replace(fit, starts=fit.starts + nudge).outputs() for nudge in nudges]
    for i, out in product(range(len(found)), range(len(fit.structure.reading))):
        errors = found[i][:, out]
        known = np.isfinite(errors) & fit.data.counted[i]
        if degrees[i] and known.sum() > _TELLING:
            powers = np.polynomial.legendre.legvander(np.linspace(-1, 1, len(errors)), degrees[i])
            basis = np.column_stack([powers, *((other[i] - runs[i])[:, out] for other in nudged)])
            used = basis[known]
            errors -= basis @ solved(used.T @ used, used.T @ errors[known, None], 1e-9)[:, 0]
    return found


def _least_gain(structure: Structure) -> Floats:
    """The gain that mirrors the growing poles into the unit circle, and moves no other."""
    n = structure.states
    step = np.eye(n) + structure.linear[:n, :n]
    form, basis, count = schur(step, sort=lambda re, im: math.hypot(re, im) > 1 + 1e-7)
    A, C = form[:count, :count], structure.reading[:, :n] @ basis[:, :count]
    back = np.linalg.inv(A)
    covariance = np.linalg.pinv(solve_discrete_lyapunov(back.T, back.T @ C.T @ C @ back))
    inverse = np.linalg.inv(C @ covariance @ C.T + np.eye(len(C)))
    return np.asarray(basis[:, :count] @ A @ covariance @ C.T @ inverse)


def _mean_squares(errors: Floats) -> Floats:
    known = np.isfinite(errors)
    return np.asarray(np.sum(np.where(known, errors, 0) ** 2, axis=0) / np.maximum(known.sum(0), 1))
