"""Choosing the order, the delay, the numerator and the integrators."""

import math
from dataclasses import dataclass, replace
from functools import reduce

import numpy as np

from plantfit.identify.linear.candidate import (
    Candidate,
    Structure,
    column_map,
    evaluated,
    restructured,
    rows_of,
)
from plantfit.identify.linear.delays import best_delay, better, unexplained
from plantfit.identify.linear.pieces import Data
from plantfit.identify.linear.refining import refined, roots_of, started, with_roots
from plantfit.identify.statistics import solved

HIGHEST_ORDER = 8


@dataclass(frozen=True)
class Choices:
    """What the search may choose from.

    `moves` says that the output is a position, and `coasts` that it acts as a linear mass's does.
    """

    orders: range
    delays: range
    integrators: range
    moves: bool = False
    coasts: bool = False


def search(data: Data, choices: Choices) -> Candidate:
    """The simplest model that the data cannot tell from the best."""
    by_order = _ladder(data, choices)
    allowed = [c for c in by_order if c.structure.order in choices.orders]
    order = reduce(preferred, allowed).structure.order
    near = [c for c in allowed if abs(c.structure.order - order) <= 1]
    least = min(c.loss for c in near)
    near = [c for c in near if c.structure.order >= order or c.loss < 1.2 * least]
    return reduce(preferred, [_pruned(c, choices) for c in near])


def preferred(one: Candidate, other: Candidate) -> Candidate:
    """The more complex must earn its parameters, and then do as well on the held-out samples."""
    simple, rich = sorted((one, other), key=lambda c: (c.parameters, c.loss))
    if simple.exact or not rich.loss < simple.loss or rich.loss > _bar(rich, simple):
        return simple
    if rich.structure.order > simple.structure.order and _mimics(rich, simple):
        return simple
    chance = 1 + 12 / rich.independent
    return rich if rich.held_loss < simple.held_loss * chance else simple


def _bar(rich: Candidate, simple: Candidate) -> float:
    """The loss that the Bayesian information criterion asks of `rich`."""
    count = rich.independent
    return simple.loss * math.exp((simple.parameters - rich.parameters) * math.log(count) / count)


def _mimics(rich: Candidate, simple: Candidate) -> bool:
    """Whether the added modes imitate a drift, a hum or a nonlinearity, and are not the plant's."""
    if rich.exact:
        return False
    if not rich.data.rich and rich.independent < rich.samples / 3:
        # With a few steps and a smooth error, any further mode could take up some of it.
        needed = 1.6 ** (rich.structure.order - simple.structure.order)
    else:
        needed = rich.data.least_gain ** (rich.structure.order - simple.structure.order)
    if rich.lasting > simple.lasting:
        needed = max(needed, 2 if rich.data.rich else 10)
    if rich.loss * needed > simple.loss:
        return True
    if rich.data is not simple.data or rich.data.at_rest:
        return False
    unforced = _with_free_responses(simple, rich)
    return rich.loss * needed > unforced * _bar(rich, simple) / simple.loss


def _with_free_responses(simple: Candidate, rich: Candidate) -> float:
    """The loss of `simple` if it had the free responses of `rich`, which no input drives."""
    n, left = rich.structure.order, 0.0
    for piece, *weights in zip(simple.data.pieces, simple.weights, rich.weights, strict=True):
        own, other = (rows_of(c, piece, w) for c, w in zip((simple, rich), weights, strict=True))
        free = other[:, [*range(n), 2 * n + 1]]
        kept = column_map(simple.data, simple.structure, simple.structure.numerators(simple.a))
        kept = kept if len(simple.weights) == 1 else kept[:, [*range(simple.structure.order), -1]]
        rows = np.hstack([free, own @ kept])[piece.fitted]
        gram = rows.T @ rows
        left += gram[-1, -1] - gram[-1, :-1] @ solved(gram[:-1, :-1], gram[:-1, -1:])[:, 0]
    return float(left / simple.samples)


def _ladder(data: Data, choices: Choices) -> list[Candidate]:
    """The best model of each order, found on the way up and again on the way down."""
    rate, delay = _first_guess(data, choices.delays)
    loose = replace(data, at_rest=False)
    found: list[Candidate] = []
    finished: list[Candidate] = []
    for order in range(1, choices.orders[-1] + 1):
        guesses = [(np.full(order, -rate), delay)]
        if order <= 3 and delay > choices.delays[0] + 1:
            guesses.append((np.full(order, -min(3 * rate, 0.7)), choices.delays[0]))
        if found:
            roots, last = roots_of(found[-1]), found[-1].structure.delay
            quick = min(4 * np.abs(roots).max(), 0.7)
            guesses.append(
                (np.append(roots, -quick), max(last - round(1 / quick), choices.delays[0]))
            )
        if order > 2:
            guesses.append((np.append(roots, -np.abs(roots).min() / 4), last))
        starts = []
        for guess, at in guesses:
            structure = Structure(order, at, order + 1)
            starts.append(evaluated(data, structure, with_roots(guess)))
            start = started(loose, structure, with_roots(guess))
            starts.append(evaluated(data, structure, start.a) if data.at_rest else start)
        best = refined(min(starts, key=lambda c: c.loss))
        found.append(best_delay(best, choices.delays))
        finished.append(_integrating(found[-1], choices))
        chosen = reduce(preferred, finished)
        stalled = order - chosen.structure.order >= 2 or 6 * (order + 1) > chosen.samples
        if order >= choices.orders[0] and (chosen.exact or stalled):
            break
    for order in range(min(len(found), chosen.structure.order + 1), 1, -1):
        for lower in _without_a_mode(found[order - 1]):
            rival = found[lower.structure.order - 1]
            lower = best_delay(refined(lower, 10), choices.delays)
            if better(rival, lower) is lower:
                found[lower.structure.order - 1] = lower
                finished[lower.structure.order - 1] = _integrating(lower, choices)
    return finished


def _first_guess(data: Data, delays: range) -> tuple[float, int]:
    """The rate and the delay of the best first-order model on a coarse grid of rates."""
    rates = 0.8 / 2.5 ** np.arange(math.log(data.longest, 2.5))
    left = np.array([unexplained(data, np.array([rate, 1]), delays) for rate in rates])
    # A periodic input fits as well a whole period later.
    left *= 1 + 0.2 * np.linspace(0, 1, len(delays))
    left += 1e-3 * np.linspace(0, 1, len(delays))
    rate, delay = np.unravel_index(np.argmin(left), left.shape)
    return float(rates[rate]), delays[delay]


def _without_a_mode(candidate: Candidate) -> list[Candidate]:
    """The model without the real pole, and without the pair, that it misses least."""
    roots, by_order = roots_of(candidate), dict[int, Candidate]()
    for i, root in enumerate(roots):
        kept = np.delete(roots, i) if root.imag == 0 else roots[roots.real != root.real]
        if root.imag >= 0 and (order := len(kept)):
            structure = Structure(order, candidate.structure.delay, order + 1)
            trial = evaluated(candidate.data, structure, with_roots(kept))
            by_order[order] = min(by_order.get(order, trial), trial, key=lambda c: c.loss)
    return list(by_order.values())


def _integrating(best: Candidate, choices: Choices) -> Candidate:
    """Make the slowest poles integrators, as far as the data allow."""
    for count in range(1, min(choices.integrators[-1], best.structure.order) + 1):
        roots, required = roots_of(best), count <= choices.integrators[0]
        if abs(roots[0]) > 0.05 and abs(roots[0]) * best.data.longest > 30 and not required:
            break
        rest = roots[1:] if roots[0].imag == 0 else np.append(roots[2:], 2 * roots[0].real)
        structure = replace(best.structure, integrators=count)
        trial = refined(evaluated(best.data, structure, with_roots(rest, count)))
        if count == 1 and trial.loss < 2 * best.loss:
            trial = best_delay(trial, choices.delays, scan=False)
        expected = choices.moves and count == 1 and trial.loss < 2 * best.loss
        if not (required or expected or _integrates(trial, best)):
            break
        best = trial
    return best


def _integrates(trial: Candidate, best: Candidate) -> bool:
    """A pole that settles within the record stays, unless an integrator is simply better."""
    if abs(trial.numerator[0]) * trial.data.longest < 3 * abs(trial.numerator[1]):
        return False  # A zero cancels it, so it only lends its free response to a drift.
    settles = abs(roots_of(best)[0]) * best.data.longest > 2
    return trial.loss <= best.loss if settles else preferred(trial, best) is trial


def _pruned(best: Candidate, choices: Choices) -> Candidate:
    """Drop the numerator's taps, from either end, while the data do not miss them."""
    full = best

    def tried(delays: range, **changes: int) -> list[Candidate]:
        starts = [restructured(best, delay=d, **changes) for d in delays if d in choices.delays]
        return [refined(start, 10, 1.05 * best.loss) for start in starts]

    while best.structure.taps > 1:
        delay = best.structure.delay
        trial = min(
            tried(range(delay, delay + 2), taps=best.structure.taps - 1), key=lambda c: c.loss
        )
        if preferred(trial, best) is not trial:
            break
        best = trial
    order, delay = full.structure.order, best.structure.delay
    if order > 1:
        trials = tried(range(max(1, delay - order // 2), delay + 2), taps=order, smooth=True)
        if trials:
            smooth = min(trials, key=lambda c: c.loss)
            if smooth.loss < 2 * best.loss:
                best = preferred(
                    best_delay(
                        smooth, range(max(1, choices.delays[0]), choices.delays.stop), False
                    ),
                    best,
                )
    if not best.structure.smooth:
        best = best_delay(best, choices.delays, scan=False)
    return _without_needless_delay(best, choices)


def _without_needless_delay(best: Candidate, choices: Choices) -> Candidate:
    """Where the error is smooth, a delay can take up some of it; it must earn that like a pole."""
    earliest, structure = max(1, choices.delays[0]), best.structure
    if structure.delay <= earliest or (best.independent > best.samples / 3 and not choices.moves):
        return best
    prompt = refined(restructured(best, delay=earliest), 10)
    allowance = 1.1 if choices.moves else 1
    if prompt.loss < best.loss * allowance * best.independent ** (1 / best.independent):
        return prompt
    if structure.order + 1 not in choices.orders:
        return best
    slower = Structure(
        structure.order + 1, earliest, structure.order + 1, structure.integrators, True
    )
    roots = np.append(roots_of(best), -1 / (structure.delay - earliest + 0.5))
    lagging = refined(evaluated(best.data, slower, with_roots(roots, structure.integrators)))
    return lagging if lagging.loss < best.loss * allowance else best
