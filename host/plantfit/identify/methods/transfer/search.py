"""Choosing the order, the delay, the numerator and the integrators."""

import math
from dataclasses import dataclass, replace
from functools import reduce

import numpy as np

from plantfit.identify.methods.transfer.delays import best_delay, better, unexplained
from plantfit.identify.methods.transfer.output_error import (
    Orders,
    TransferFit,
    column_map,
    evaluated,
    reordered,
    rows_of,
)
from plantfit.identify.methods.transfer.pieces import Data
from plantfit.identify.methods.transfer.refining import refined, roots_of, started, with_roots
from plantfit.identify.statistics import solved

HIGHEST_ORDER = 8
_FURTHER_STATE = 14  # In samples' worth of squared error.


@dataclass(frozen=True)
class Choices:
    """What the search may choose from.

    `moves` says that the output is a position, and `coasts` that it acts as a linear mass's does.
    `settles` asks for a model whose modes all fade within the record, if there is one.
    """

    orders: range
    delays: range
    integrators: range
    most_states: int
    moves: bool = False
    coasts: bool = False
    settles: bool = False


def search(data: Data, choices: Choices) -> TransferFit:
    """The simplest model that the data cannot tell from the best."""
    by_order = _ladder(data, choices)
    allowed = [c for c in by_order if c.orders.order in choices.orders]
    allowed = [c for c in allowed if not (choices.settles and c.undamped_modes)] or allowed
    order = reduce(preferred, allowed).orders.order
    near = [c for c in allowed if abs(c.orders.order - order) <= 1]
    least = min(c.loss for c in near)
    near = [c for c in near if c.orders.order >= order or c.loss < 1.2 * least]
    return reduce(preferred, [_pruned(c, choices) for c in near])


def preferred(one: TransferFit, other: TransferFit) -> TransferFit:
    """The more complex must earn its parameters, and then do as well on the held-out samples."""
    simple, rich = sorted((one, other), key=lambda c: (c.parameters, c.loss))
    if simple.exact or not rich.loss < simple.loss or rich.loss > _bar(rich, simple):
        return simple
    if rich.orders.order > simple.orders.order and _mimics(rich, simple):
        return simple
    chance = 1 + 12 / rich.independent
    return rich if rich.held_loss < simple.held_loss * chance else simple


def _bar(rich: TransferFit, simple: TransferFit) -> float:
    """The loss that the Bayesian information criterion asks of `rich`."""
    count = rich.independent
    price = math.log(min(count, rich.data.worth))  # Of how much the data narrow a parameter down.
    return simple.loss * math.exp((simple.parameters - rich.parameters) * price / count)


def _mimics(rich: TransferFit, simple: TransferFit) -> bool:
    """Whether the added modes imitate a drift, a hum or a nonlinearity, and are not the plant's."""
    if rich.exact:
        return False
    needed = 1.0
    if not rich.data.rich and rich.independent < rich.samples / 3:
        # With a few steps and a smooth error, any further mode could take up some of it.
        needed = 1.6 ** (rich.orders.order - simple.orders.order)
    if (undamped := rich.undamped_modes - simple.undamped_modes) > 0:
        needed = max(needed, 2 if rich.data.rich else 10 * undamped)
    if rich.loss * needed > simple.loss:
        return True
    if rich.data is not simple.data or rich.data.at_rest:
        return False
    unforced = _with_free_responses(simple, rich)
    return rich.loss * needed > unforced * _bar(rich, simple) / simple.loss


def _with_free_responses(simple: TransferFit, rich: TransferFit) -> float:
    """The loss of `simple` if it had the free responses of `rich`, which no input drives."""
    n, left = rich.orders.order, 0.0
    for piece, *weights in zip(simple.data.pieces, simple.weights, rich.weights, strict=True):
        own, other = (rows_of(c, piece, w) for c, w in zip((simple, rich), weights, strict=True))
        free = other[:, [*range(n), 2 * n + 1]]
        kept = column_map(simple.data, simple.orders, simple.orders.numerators(simple.a))
        kept = kept if len(simple.weights) == 1 else kept[:, [*range(simple.orders.order), -1]]
        rows = np.hstack([free, own @ kept])[piece.fitted]
        gram = rows.T @ rows
        left += gram[-1, -1] - gram[-1, :-1] @ solved(gram[:-1, :-1], gram[:-1, -1:])[:, 0]
    return float(left / simple.samples)


def _ladder(data: Data, choices: Choices) -> list[TransferFit]:
    """The best model of each order, found on the way up and again on the way down."""
    rate, delay = first_guess(data, choices.delays)
    loose = replace(data, at_rest=False)
    found: list[TransferFit] = []
    finished: list[TransferFit] = []
    for order in range(1, choices.orders[-1] + 1):
        guesses = [(np.full(order, -rate), delay)]
        if order <= 3 and delay > choices.delays[0] + 1:
            guesses.append((np.full(order, -min(3 * rate, 0.7)), choices.delays[0]))
        if found:
            roots, last = roots_of(found[-1]), found[-1].orders.delay
            quick = min(4 * np.abs(roots).max(), 0.7)
            guesses.append(
                (np.append(roots, -quick), max(last - round(1 / quick), choices.delays[0]))
            )
        if order > 2:
            guesses.append((np.append(roots, -np.abs(roots).min() / 4), last))
        starts = []
        for guess, at in guesses:
            orders = Orders(order, at, order + 1)
            starts.append(evaluated(data, orders, with_roots(guess)))
            start = started(loose, orders, with_roots(guess))
            starts.append(evaluated(data, orders, start.a) if data.at_rest else start)
        best = refined(min(starts, key=lambda c: c.loss))
        found.append(best_delay(best, choices.delays))
        finished.append(_integrating(found[-1], choices))
        chosen = reduce(preferred, finished)
        stalled = order - chosen.orders.order >= 2 or 6 * (order + 1) > chosen.samples
        if order >= choices.orders[0] and (chosen.exact or stalled):
            break
    for order in range(min(len(found), chosen.orders.order + 1), 1, -1):
        for lower in _without_a_mode(found[order - 1]):
            rival = found[lower.orders.order - 1]
            lower = best_delay(refined(lower, 10), choices.delays)
            if better(rival, lower) is lower:
                found[lower.orders.order - 1] = lower
                finished[lower.orders.order - 1] = _integrating(lower, choices)
    return finished


def first_guess(data: Data, delays: range) -> tuple[float, int]:
    """The rate and the delay of the best first-order model on a coarse grid of rates."""
    rates = 0.8 / 2.5 ** np.arange(math.log(data.longest, 2.5))
    left = np.array([unexplained(data, np.array([rate, 1]), delays) for rate in rates])
    # A periodic input fits as well a whole period later.
    left *= 1 + 0.2 * np.linspace(0, 1, len(delays))
    left += 1e-3 * np.linspace(0, 1, len(delays))
    rate, delay = np.unravel_index(np.argmin(left), left.shape)
    return float(rates[rate]), delays[delay]


def _without_a_mode(candidate: TransferFit) -> list[TransferFit]:
    """The model without the real pole, and without the pair, that it misses least."""
    roots, by_order = roots_of(candidate), dict[int, TransferFit]()
    for i, root in enumerate(roots):
        kept = np.delete(roots, i) if root.imag == 0 else roots[roots.real != root.real]
        if root.imag >= 0 and (order := len(kept)):
            orders = Orders(order, candidate.orders.delay, order + 1)
            trial = evaluated(candidate.data, orders, with_roots(kept))
            by_order[order] = min(by_order.get(order, trial), trial, key=lambda c: c.loss)
    return list(by_order.values())


def _integrating(best: TransferFit, choices: Choices) -> TransferFit:
    """Make the slowest poles integrators, as far as the data allow."""
    for count in range(1, min(choices.integrators[-1], best.orders.order) + 1):
        roots, required = roots_of(best), count <= choices.integrators[0]
        if abs(roots[0]) > 0.05 and abs(roots[0]) * best.data.longest > 30 and not required:
            break
        rest = roots[1:] if roots[0].imag == 0 else np.append(roots[2:], 2 * roots[0].real)
        orders = replace(best.orders, integrators=count)
        trial = refined(evaluated(best.data, orders, with_roots(rest, count)))
        if count == 1 and trial.loss < 2 * best.loss:
            trial = best_delay(trial, choices.delays, scan=False)
        expected = choices.moves and count == 1 and trial.loss < 2 * best.loss
        if not (required or expected or _integrates(trial, best)):
            break
        best = trial
    return best


def _integrates(trial: TransferFit, best: TransferFit) -> bool:
    """A pole that settles within the record stays, unless an integrator is simply better."""
    if abs(trial.numerator[0]) * trial.data.longest < 3 * abs(trial.numerator[1]):
        return False  # A zero cancels it, so it only lends its free response to a drift.
    settles = abs(roots_of(best)[0]) * best.data.longest > 2
    return trial.loss <= best.loss if settles else preferred(trial, best) is trial


def _pruned(best: TransferFit, choices: Choices) -> TransferFit:
    """Drop the numerator's taps, from either end, while the data do not miss them."""
    full = best

    def tried(delays: range, **changes: int) -> list[TransferFit]:
        starts = [reordered(best, delay=d, **changes) for d in delays if d in choices.delays]
        return [refined(start, 10, 1.05 * best.loss) for start in starts]

    while best.orders.taps > 1:
        delay = best.orders.delay
        trial = min(tried(range(delay, delay + 2), taps=best.orders.taps - 1), key=lambda c: c.loss)
        too_large = delay and best.orders.taps > choices.most_states
        # Where one tap is all that asks for a further state, it must be clear of chance.
        further_state = delay and best.orders.taps > best.orders.order
        chance = further_state and trial.loss < best.loss * (1 + _FURTHER_STATE / best.samples)
        if preferred(trial, best) is not trial and not (too_large or chance):
            break
        best = trial
    order, delay = full.orders.order, best.orders.delay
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
    if not best.orders.smooth:
        best = best_delay(best, choices.delays, scan=False)
    return _without_needless_delay(best, choices)


def _without_needless_delay(best: TransferFit, choices: Choices) -> TransferFit:
    """Where the error is smooth, a delay can take up some of it; it must earn that like a pole."""
    earliest, orders = max(1, choices.delays[0]), best.orders
    if orders.delay <= earliest or (best.independent > best.samples / 3 and not choices.moves):
        return best
    prompt = refined(reordered(best, delay=earliest), 10)
    allowance = 1.1 if choices.moves else 1
    if prompt.loss < best.loss * allowance * best.independent ** (1 / best.independent):
        return prompt
    if orders.order + 1 not in choices.orders:
        return best
    slower = Orders(orders.order + 1, earliest, orders.order + 1, orders.integrators, True)
    roots = np.append(roots_of(best), -1 / (orders.delay - earliest + 0.5))
    lagging = refined(evaluated(best.data, slower, with_roots(roots, orders.integrators)))
    return lagging if lagging.loss < best.loss * allowance else best
