"""From records to the linear model that explains them best."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import reduce

import numpy as np
from numpy.polynomial import polynomial as poly

from plantfit.arrays import Floats
from plantfit.identify.holdout import Score
from plantfit.identify.linear.candidate import Candidate, Structure, evaluated, rates
from plantfit.identify.linear.delays import best_delay
from plantfit.identify.linear.noise import noise_filter, spread, whitened
from plantfit.identify.linear.pieces import Data, decimated, excerpt, prepared
from plantfit.identify.linear.refining import refined, roots_of, with_roots
from plantfit.identify.linear.search import Choices, preferred, search
from plantfit.models.building import from_transfer
from plantfit.models.model import Model
from plantfit.models.transfer import Transfer, coefficients
from plantfit.records.record import Record

_SEARCHED = 20_000  # The structure is chosen on at most so many samples, and then fitted to all.
_GROSSLY = 25  # A ratio of held-out mean squared errors.


@dataclass(frozen=True, eq=False)
class Estimate:
    """`trained` has seen only the training samples, and `final` has seen them all."""

    trained: Candidate
    final: Candidate
    weighted: Candidate

    @property
    def score(self) -> Score:
        measured = np.concatenate([piece.y[piece.held] for piece in self.trained.data.pieces])
        errors = self.trained.held_errors
        rmse = math.sqrt(errors @ errors / max(len(errors), 1))
        variance = measured.var() if len(measured) > 1 else 0
        return Score(
            100 * (1 - rmse / math.sqrt(variance or self.final.data.variance)), rmse, len(errors)
        )

    def model(self, period: float) -> Model:
        final, data, structure = self.final, self.final.data, self.final.structure
        a, b, offset = final.a, final.numerator, float(final.weights[0, -1])
        power = 0 if data.at_rest else structure.integrators
        constant = a[power] * offset * math.factorial(power)
        constant += a[0] * data.output_centre - b[0] * data.input_centre
        b, a = self._one_sample_on(b, a)
        transfer = Transfer(coefficients(b), coefficients(a), max(structure.delay - 1, 0))
        return from_transfer(transfer, period, constant)

    def spread(self) -> Floats:
        """Columns of independent standard deviations of the transfer function's polynomials."""
        columns = [*spread(self.weighted).T, _doubt_of_structure(self.weighted)]
        return np.array([np.concatenate(self._one_sample_on(*np.split(c, 2))) for c in columns]).T

    def _one_sample_on(self, b: Floats, a: Floats) -> tuple[Floats, Floats]:
        """b / (z a): a model takes one sample of its delay through its states."""
        structure = self.final.structure
        if structure.delay == 0:
            return b, a
        if structure.taps > structure.order:  # The last tap takes one more state, at z = 0.
            return np.append(b, 0), np.convolve(a, [1, 1])
        later = np.zeros_like(b)
        for i in range(structure.order):
            later[i] = b[i] - later[i - 1]
        return later, a


def estimate(records: Sequence[Record], choices: Choices, closed_loop: bool) -> Estimate:
    data = prepared(records)
    latest = min(
        choices.delays[-1], max(data.longest // (4 if data.rich else 2), choices.delays[0])
    )
    choices = replace(choices, delays=range(choices.delays[0], latest + 1))
    first = choices
    if closed_loop and data.rich:  # Only a start: under feedback, the plain error misleads.
        first = replace(choices, orders=choices.orders[:2])
    trained = _searched(data, first) if data.rich else _from_few_steps(data, choices)
    taps = np.ones(1)
    if data.rich:
        again = _from_the_speed(trained, choices) if choices.coasts and not closed_loop else None
        trained, taps = again or _steadied(trained, choices, closed_loop)
    whole, structure = trained.data.whole(), trained.structure
    if len(taps) == 1:
        final = refined(evaluated(whole, structure, trained.a, trained.weights))
        return Estimate(trained, final, final)
    weighted = refined(evaluated(whitened(whole, taps), structure, trained.a))
    return Estimate(trained, _placed(weighted, whole), weighted)


def _searched(data: Data, choices: Choices) -> Candidate:
    """Search an excerpt and, if that is not all, the whole at a coarser period as well."""
    part = excerpt(data, _SEARCHED)
    best = _past_unknown_inputs(part, choices)
    if part is data:
        return best
    if data.rich:
        data = data.skipping(best.structure.delay)
    rivals = [evaluated(data, best.structure, best.a)]
    factor = data.longest // (_SEARCHED // 2)
    if factor > 1 and (rivals[0].loss > 1.1 * best.loss or _slow(best)):
        coarse = excerpt(decimated(data, factor), _SEARCHED)
        delays = range(-(-choices.delays[0] // factor), choices.delays[-1] // factor + 2)
        rough = _past_unknown_inputs(coarse, replace(choices, delays=delays))
        rivals.append(_at_full_rate(rough, factor, data, choices))
    return reduce(preferred, [refined(rival, 6) for rival in rivals])


def _slow(candidate: Candidate) -> bool:
    """Whether the excerpt is too short to show the slowest mode well."""
    slowest = 0 if candidate.structure.integrators else abs(roots_of(candidate)[0])
    return bool(slowest * candidate.data.longest < 100) or not candidate.data.rich


def _at_full_rate(rough: Candidate, factor: int, data: Data, choices: Choices) -> Candidate:
    a = with_roots(np.expm1(rates(roots_of(rough)) / factor), rough.structure.integrators)
    delay = max(rough.structure.delay * factor - factor // 2, 1)
    delay = min(max(delay, choices.delays[0]), choices.delays[-1])
    structure = replace(rough.structure, delay=delay, taps=min(rough.structure.taps, len(a) - 1))
    return best_delay(refined(evaluated(data, structure, a), 6), choices.delays, scan=False)


def _past_unknown_inputs(data: Data, choices: Choices) -> Candidate:
    """The first outputs answer inputs from before the log, so search again without them."""
    if not data.rich:
        return search(data, choices)
    skipped = min(12, data.longest // 20)
    best = search(data.skipping(skipped), choices)
    if best.structure.delay > skipped and not best.exact:
        skipped = min(best.structure.delay * 5 // 4 + 10, data.longest // 3)
        best = search(data.skipping(skipped), choices)
    return best


def _from_few_steps(data: Data, choices: Choices) -> Candidate:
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


def _steadied(plain: Candidate, choices: Choices, closed_loop: bool) -> tuple[Candidate, Floats]:
    steady = _without_drift_modes(plain)
    if steady.exact:
        return steady, np.ones(1)
    turns = choices.moves and steady.structure.integrators > 0
    needed = closed_loop or steady is not plain or turns
    return _against_coloured_noise(steady, choices, needed, not closed_loop)


def _from_the_speed(plain: Candidate, choices: Choices) -> tuple[Candidate, Floats] | None:
    """A position adds a load up, and slow modes would mimic that. Its differences do not."""
    if plain.exact or not plain.lasting or plain.independent > plain.samples / 10:
        return None
    speeds = whitened(plain.data, np.array([1.0, -1.0]))
    if not speeds.pieces:
        return None
    start = _without_drift_modes(_placed(_searched(speeds, choices), plain.data))
    found = _against_coloured_noise(start, choices, needed=True, settled=True)
    # A load makes held-out errors a matter of chance, but differences of noise can mislead grossly.
    return found if found[0].held_loss < _GROSSLY * plain.held_loss else None


def _without_drift_modes(best: Candidate) -> Candidate:
    """Drop a slow pole that a zero cancels: it only lends its free response to a drift."""
    structure, reach = best.structure, (1e-4 if best.exact else 0.3) / best.data.longest
    roots, zeros = poly.polyroots(best.a), poly.polyroots(best.numerator)
    slow = np.abs(roots) * best.data.longest < 10
    cancelled = slow & (np.abs(roots[:, None] - zeros).min(axis=1, initial=np.inf) < reach)
    count = int(cancelled.sum())
    if not 0 < count < min(structure.order, structure.taps) or structure.smooth:
        return best
    kept = roots[~cancelled]
    integrators = int(np.sum(kept == 0))
    simpler = Structure(
        structure.order - count, structure.delay, structure.taps - count, integrators
    )
    return evaluated(best.data, simpler, with_roots(kept[kept != 0], integrators))


def _against_coloured_noise(
    plain: Candidate, choices: Choices, needed: bool, settled: bool
) -> tuple[Candidate, Floats]:
    """Box and Jenkins's criterion: unbiased under feedback, and sharper under drift.

    Unless it is `needed`, it must run about as well as the plain fit on the held-out samples.
    Unless the plain fit's structure is nearly `settled`, the search is made twice.
    """
    taps = noise_filter(plain)
    if not needed and (len(taps) == 1 or plain.independent > plain.samples / 1.2):
        return plain, np.ones(1)
    part = excerpt(plain.data, _SEARCHED)
    best = plain if part is plain.data else evaluated(part, plain.structure, plain.a)
    for turn in range(8):
        data = whitened(part, taps)
        if not data.pieces:
            return plain, np.ones(1)
        weighted = refined(evaluated(data, best.structure, best.a), 6)
        if turn == 1 or (turn == 4 and not settled):
            weighted = preferred(weighted, search(data, choices))
        previous, best, used = best, _placed(weighted, part), taps
        taps = noise_filter(best)
        if turn > (1 if settled else 4) and abs(best.loss / previous.loss - 1) < 1e-3:
            break
    if part is not plain.data:
        weighted = refined(evaluated(whitened(plain.data, used), best.structure, best.a), 4)
        best = _placed(weighted, plain.data)
    # Against a disturbance both score alike; against a nonlinear plant the plain fit runs better.
    allowance = 4 if best.structure.integrators else 1.02 + 2 / plain.independent
    if needed or best.held_loss < allowance * plain.held_loss:
        return best, used
    return plain, np.ones(1)


def _doubt_of_structure(best: Candidate) -> Floats:
    """One more deviation: how far the gain moves with a further pole and a free numerator."""
    chosen, count = best.structure, best.structure.integrators
    change = 0.0
    if not best.exact and best.numerator[0]:
        roots = roots_of(best)
        slow = max(np.abs(roots).min(initial=0.5) / 2, 5 / best.data.longest)
        wider = Structure(chosen.order + 1, chosen.delay, chosen.order + 2, count)
        rival = refined(evaluated(best.data, wider, with_roots(np.append(roots, -slow), count)), 1)
        change = rival.numerator[0] / rival.a[count] * best.a[count] / best.numerator[0] - 1
    return np.concatenate([change * best.numerator, 0 * best.a])


def _placed(weighted: Candidate, data: Data) -> Candidate:
    """The model found on whitened data, with the offset and initial states that suit `data`."""
    return evaluated(data, weighted.structure, weighted.a, numerator=weighted.numerator)
