"""From records to the linear model that explains them best."""

import math
from dataclasses import dataclass, replace
from functools import reduce

import numpy as np
from numpy.polynomial import polynomial as poly

from plantfit.arrays import Complexes, Floats
from plantfit.identify.methods.transfer.delays import best_delay
from plantfit.identify.methods.transfer.noise import noise_filter, spread, whitened
from plantfit.identify.methods.transfer.output_error import Orders, TransferFit, evaluated, rates
from plantfit.identify.methods.transfer.pieces import Data, decimated, excerpt
from plantfit.identify.methods.transfer.refining import refined, roots_of, with_roots
from plantfit.identify.methods.transfer.search import Choices, first_guess, preferred, search
from plantfit.models.building import from_transfer
from plantfit.models.model import Model
from plantfit.models.transfer import Transfer, coefficients

_SEARCHED = 10_000  # The orders are chosen on at most so many samples, and then fitted to all.
_GROSSLY = 25  # A ratio of held-out mean squared errors.


@dataclass(frozen=True, eq=False)
class Estimate:
    """`taps` is the filter that whitens the noise."""

    trained: TransferFit
    taps: Floats

    def on(self, data: Data) -> TransferFit:
        """The same orders, refitted to other outputs."""
        weighted = self._weighted(data)
        return weighted if len(self.taps) == 1 else _placed(weighted, data)

    def _weighted(self, data: Data) -> TransferFit:
        trained = self.trained
        if len(self.taps) == 1:
            return refined(evaluated(data, trained.orders, trained.a, trained.weights))
        return refined(evaluated(whitened(data, self.taps), trained.orders, trained.a))

    def spread(self) -> Floats:
        """Columns of independent standard deviations of the transfer function's polynomials."""
        weighted = self._weighted(self.trained.data.whole())
        columns = [*spread(weighted).T, _order_uncertainty(weighted, len(self.taps) > 1)]
        delayed = (_one_sample_on(self.trained.orders, *np.split(c, 2)) for c in columns)
        return np.array([np.concatenate(both) for both in delayed]).T


def model_of(fit: TransferFit, period: float) -> Model:
    data, a, b, offset = fit.data, fit.a, fit.numerator, float(fit.weights[0, -1])
    power = 0 if data.at_rest else fit.orders.integrators
    constant = a[power] * offset * math.factorial(power)
    constant += a[0] * data.output_centre - b[0] * data.input_centre
    b, a = _one_sample_on(fit.orders, b, a)
    transfer = Transfer(coefficients(b), coefficients(a), max(fit.orders.delay - 1, 0))
    return from_transfer(transfer, period, constant)


def _one_sample_on(orders: Orders, b: Floats, a: Floats) -> tuple[Floats, Floats]:
    """b / (z a): a model takes one sample of its delay through its states."""
    if orders.delay == 0:
        return b, a
    if orders.taps > orders.order:  # The last tap takes one more state, at z = 0.
        return np.append(b, 0), np.convolve(a, [1, 1])
    later = np.zeros_like(b)
    for i in range(orders.order):
        later[i] = b[i] - later[i - 1]
    return later, a


def estimate(data: Data, choices: Choices, closed_loop: bool) -> Estimate:
    latest = min(
        choices.delays[-1], max(data.longest // (4 if data.rich else 2), choices.delays[0])
    )
    choices = replace(choices, delays=range(choices.delays[0], latest + 1))
    if not data.rich:
        trained = _from_few_steps(data, choices)
    else:
        # Feedback, or a load on a position, misleads the plain error. It then gives only a start.
        start = replace(choices, orders=choices.orders[:2])
        trained = _searched(data, start if closed_loop or choices.moves else choices)
        if choices.moves and not (closed_loop or trained.orders.integrators):
            trained = _searched(data, choices)
    taps = np.ones(1)
    if data.rich:
        again = _from_the_speed(trained, choices) if choices.coasts and not closed_loop else None
        trained, taps = again or _steadied(trained, choices, closed_loop)
    elif choices.settles and not trained.exact:
        trained, taps = _against_coloured_noise(trained, choices, needed=True, settled=False)
    return Estimate(trained, taps)


def from_poles(like: Estimate, poles: Complexes, delay: int, choices: Choices) -> Estimate:
    """A noise model can take a resonance for its own. A start that has the resonance keeps it."""
    data, integrators = like.trained.data, like.trained.orders.integrators
    roots = poles[np.argsort(-np.abs(poles))][integrators:] - 1
    roots = roots[(1 - np.abs(1 + roots)) * data.longest > 10]
    roots = roots[np.isin(roots.conj(), roots)]
    order = len(roots) + integrators
    if order not in choices.orders:
        return like
    orders = Orders(order, delay, order, integrators)
    differences = whitened(excerpt(data, _SEARCHED), np.array([1.0, -1.0]))
    start = refined(evaluated(differences, orders, with_roots(roots, integrators)))
    start = _placed(best_delay(start, choices.delays, scan=False), data)
    return Estimate(*_against_coloured_noise(start, None, needed=True, settled=True))


def _searched(data: Data, choices: Choices) -> TransferFit:
    """Search an excerpt and, if that is not all, the whole at a coarser period as well."""
    part = excerpt(data, _SEARCHED)
    best = _past_unknown_inputs(part, choices)
    if part is data:
        return best
    if data.rich:
        data = data.skipping(best.orders.delay)
    rivals = [evaluated(data, best.orders, best.a)]
    factor = data.longest // (_SEARCHED // 2)
    if factor > 1 and (rivals[0].loss > 1.1 * best.loss or _slow(best)):
        coarse = excerpt(decimated(data, factor), _SEARCHED)
        delays = range(-(-choices.delays[0] // factor), choices.delays[-1] // factor + 2)
        rough = _past_unknown_inputs(coarse, replace(choices, delays=delays))
        rivals.append(_at_full_rate(rough, factor, data, choices))
    return reduce(preferred, [refined(rival, 6) for rival in rivals])


def _slow(candidate: TransferFit) -> bool:
    """Whether the excerpt is too short to show the slowest mode well."""
    slowest = 0 if candidate.orders.integrators else abs(roots_of(candidate)[0])
    return bool(slowest * candidate.data.longest < 100) or not candidate.data.rich


def _at_full_rate(rough: TransferFit, factor: int, data: Data, choices: Choices) -> TransferFit:
    a = with_roots(np.expm1(rates(roots_of(rough)) / factor), rough.orders.integrators)
    delay = max(rough.orders.delay * factor - factor // 2, 1)
    delay = min(max(delay, choices.delays[0]), choices.delays[-1])
    orders = replace(rough.orders, delay=delay, taps=min(rough.orders.taps, len(a) - 1))
    return best_delay(refined(evaluated(data, orders, a), 6), choices.delays, scan=False)


def _past_unknown_inputs(data: Data, choices: Choices) -> TransferFit:
    """The first outputs answer inputs from before the log, so they are left out."""
    if not data.rich:
        return search(data, choices)
    usual = min(max(12, data.longest // 100), 40, data.longest // 20)

    def unknown(delay: int) -> int:
        return usual if delay <= usual else min(delay * 5 // 4 + 10, data.longest // 3)

    skipped = unknown(first_guess(data, choices.delays)[1])
    best = search(data.skipping(skipped), choices)
    needed = unknown(best.orders.delay)
    if best.orders.delay > skipped and not best.exact:
        return search(data.skipping(needed), choices)
    return (
        refined(evaluated(data.skipping(needed), best.orders, best.a)) if needed < skipped else best
    )


def _from_few_steps(data: Data, choices: Choices) -> TransferFit:
    """A start from rest, where the data bear it out, pins down what one step cannot."""
    if any(piece.before for piece in data.pieces):
        return _searched(data, choices)
    resting = _searched(replace(data, at_rest=True), choices)
    if not any(np.ptp(piece.u[2:]) for piece in data.pieces):
        return resting
    moving = _searched(data, choices)
    # A free start also takes up a smooth error that has nothing to do with the start.
    if moving.independent < moving.samples / 3 and 4 * moving.loss > resting.loss:
        return resting
    return preferred(resting, moving)


def _steadied(
    plain: TransferFit, choices: Choices, closed_loop: bool
) -> tuple[TransferFit, Floats]:
    steady = _without_drift_modes(plain)
    steady = steady if steady.orders.order in choices.orders else plain
    if steady.exact:
        return steady, np.ones(1)
    turns = choices.moves and steady.orders.integrators > 0
    needed = closed_loop or steady is not plain or turns
    return _against_coloured_noise(steady, choices, needed, not closed_loop)


def _from_the_speed(plain: TransferFit, choices: Choices) -> tuple[TransferFit, Floats] | None:
    """A position adds a load up, and slow modes would mimic that. Its differences do not."""
    if plain.exact or not plain.undamped_modes or plain.independent > plain.samples / 10:
        return None
    speeds = whitened(plain.data, np.array([1.0, -1.0]))
    if not speeds.pieces:
        return None
    start = _without_drift_modes(_placed(_searched(speeds, choices), plain.data))
    found = _against_coloured_noise(start, choices, needed=True, settled=True)
    # A load makes held-out errors a matter of chance, but differences of noise can mislead grossly.
    return found if found[0].held_loss < _GROSSLY * plain.held_loss else None


def _without_drift_modes(best: TransferFit) -> TransferFit:
    """Drop a slow pole that a zero cancels: it only lends its free response to a drift."""
    orders, reach = best.orders, (1e-4 if best.exact else 0.3) / best.data.longest
    roots, zeros = poly.polyroots(best.a), poly.polyroots(best.numerator)
    slow = np.abs(roots) * best.data.longest < 10
    cancelled = slow & (np.abs(roots[:, None] - zeros).min(axis=1, initial=np.inf) < reach)
    count = int(cancelled.sum())
    if not 0 < count < min(orders.order, orders.taps) or orders.smooth:
        return best
    kept = roots[~cancelled]
    integrators = int(np.sum(kept == 0))
    simpler = Orders(orders.order - count, orders.delay, orders.taps - count, integrators)
    return evaluated(best.data, simpler, with_roots(kept[kept != 0], integrators))


def _against_coloured_noise(
    plain: TransferFit, choices: Choices | None, needed: bool, settled: bool
) -> tuple[TransferFit, Floats]:
    """Box and Jenkins's criterion: unbiased under feedback, and sharper under drift.

    Unless it is `needed`, it must run about as well as the plain fit on the held-out samples.
    Unless the plain fit's orders are nearly `settled`, the search is made twice. With
    no `choices` they stay as they are.
    """
    taps = noise_filter(plain)
    if not needed and (len(taps) == 1 or plain.independent > plain.samples / 1.2):
        return plain, np.ones(1)
    part = excerpt(plain.data, _SEARCHED)
    best = plain if part is plain.data else evaluated(part, plain.orders, plain.a)
    for turn in range(8):
        data = replace(whitened(part, taps), worth=2 * best.independent)
        if not data.pieces:
            return plain, np.ones(1)
        weighted = refined(evaluated(data, best.orders, best.a), 6)
        if choices and (turn == 1 or (turn == 4 and not settled)):
            weighted = preferred(weighted, search(data, choices))
        previous, best, used = best, _placed(weighted, part), taps
        taps = noise_filter(best)
        if turn > (1 if settled else 4) and abs(best.loss / previous.loss - 1) < 1e-3:
            break
    if part is not plain.data:
        weighted = refined(evaluated(whitened(plain.data, used), best.orders, best.a), 4)
        best = _placed(weighted, plain.data)
    # Against a disturbance both score alike; against a nonlinear plant the plain fit runs better.
    allowance = 4 if best.orders.integrators else 1.02 + 2 / plain.independent
    if needed or best.held_loss < allowance * plain.held_loss:
        return best, used
    return plain, np.ones(1)


def _order_uncertainty(best: TransferFit, coloured: bool) -> Floats:
    """One more deviation: how far the gain moves with a further pole and a free numerator."""
    chosen, count = best.orders, best.orders.integrators
    change = 0.0
    if not best.exact and best.numerator[0]:
        roots = roots_of(best)
        slow = max(np.abs(roots).min(initial=0.5) / 2, 5 / best.data.longest)
        wider = Orders(chosen.order + 1, chosen.delay, chosen.order + 2, count)
        rival = refined(evaluated(best.data, wider, with_roots(np.append(roots, -slow), count)), 1)
        change = rival.numerator[0] / rival.a[count] * best.a[count] / best.numerator[0] - 1
        # A slow pole can follow coloured noise, so then the rival counts only by its probability.
        samples = best.independent
        evidence = samples * math.log(best.loss / rival.loss) / 2 - math.log(samples)
        change *= math.sqrt((1 + math.tanh(evidence / 2)) / 2) if coloured else 1.0
    return np.concatenate([change * best.numerator, 0 * best.a])


def _placed(weighted: TransferFit, data: Data) -> TransferFit:
    """The model found on whitened data, with the offset and initial states that suit `data`."""
    return evaluated(data, weighted.orders, weighted.a, numerator=weighted.numerator)
