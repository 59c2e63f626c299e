"""Uses for inputs that are like the recorded one, but whose outputs nobody has measured."""

from collections.abc import Iterator, Sequence
from dataclasses import replace

import numpy as np

from plantfit.arrays import Floats
from plantfit.identify.coordinates import signal
from plantfit.identify.criterion import Fit
from plantfit.identify.extrapolation import straight_beyond, with_tails
from plantfit.identify.optimiser import refined
from plantfit.identify.segments import Span

_WILD = 2.0
_EXCURSION = 0.25  # In spreads of the output: another input may well reach further into a bend.
_LOUDER = 1.25
_NO_GUIDE = 0.5  # With this share of the variance left, the mean is a better guide than the fit.
# Into how many parts the input is cut, to be played last part first; and whether backwards.
_SHUFFLES = ((1, True), (3, False), (5, True), (7, False))
_SPARSE = 4


def is_tame(fit: Fit, linear: Fit, rival: Fit) -> bool:
    """Is it about as near the linear fit on unseen and on shuffled inputs as in training?

    On larger inputs it must stay finite, if `rival`, the best fit so far, does.
    """
    # A position drifts apart in any case, and a predictor needs the outputs that go with its input.
    if fit.structure.mechanical or fit.structure.gain is not None:
        return True
    # Even a model that runs away beyond its data is better than none, so the first is let off.
    if rival.structure.terms and not withstands(fit) and withstands(rival):
        return False
    if linear.held_out > _NO_GUIDE:
        linear = linear.with_structure(
            replace(linear.structure, linear=0 * linear.structure.linear)
        )
    shown = np.isfinite(np.concatenate(fit.data.outputs))
    usual = np.std((_outputs(fit) - _outputs(linear))[shown])
    allowed = _WILD * usual + min(_WILD * usual, _EXCURSION)
    pairs = (fit, linear), *zip(_on_surrogates(fit), _on_surrogates(linear), strict=True)
    return all(
        np.isfinite(one.loss) and np.sqrt(np.mean((_outputs(one) - _outputs(other)) ** 2)) < allowed
        for one, other in pairs
    )


def withstands(fit: Fit) -> bool:
    """Whether it stays bounded on inputs a quarter larger than the recorded one."""
    return all(np.isfinite(louder.loss) for louder in _on_surrogates(fit, _LOUDER))


def agreeing(fit: Fit, peers: Sequence[Fit], errors: Floats) -> Fit:
    """The fit drawn toward its peers on shuffled inputs. `errors` has their held-out RMSEs.

    Searches from different starts agree on the data, and err in different ways off it.
    """
    units, spans = fit.data.units, list(fit.data.spans)
    for runs in zip(*map(_on_surrogates, peers), strict=True):
        if not all(np.isfinite(run.loss) for run in runs):
            continue
        outputs = zip(*(run.outputs() for run in runs), strict=True)
        for span, each in zip(runs[0].data.spans, outputs, strict=True):
            y = np.full(span.y.shape, np.nan)  # Sparse, so as to count for less than the data.
            y[::_SPARSE] = units.y_centre + units.y_spread * _consensus(each, errors)[::_SPARSE]
            spans.append(span._replace(record=replace(span.record, y=y)))
    starts = np.tile(fit.starts, (len(spans) // len(fit.data), 1))
    drawn = refined(Fit(fit.structure, replace(fit.data, spans=spans), starts), 30)
    return Fit(drawn.structure, fit.data, drawn.starts[: len(fit.data)])


def _consensus(runs: Sequence[Floats], errors: Floats) -> Floats:
    """A weighted mean, in which one wild run counts no further out than the others lie."""
    median = np.quantile(runs, 0.5, axis=0, weights=1 / errors, method="inverted_cdf")
    reach = 3 * errors.min()
    return np.asarray(np.average(np.clip(runs, median - reach, median + reach), 0, 1 / errors))


def reachable_points(fit: Fit) -> Floats:
    """(x, v) on the data, and with its input's samples in random order.

    A smooth input barely moves some states that a step moves far. Limits and scales that knew
    only the first would clip the second, and clipping can keep a model oscillating.
    """
    if fit.structure.mechanical or fit.structure.gain is not None or not fit.structure.terms:
        return fit.points
    spans = [_driven(s, np.random.default_rng(0).permutation(s.v())) for s in fit.data.spans[:2]]
    restless = Fit(fit.structure, replace(fit.data, spans=spans), fit.starts[:2])
    if not np.isfinite(restless.loss):
        return fit.points
    return np.vstack([fit.points, restless.points])


def _on_surrogates(fit: Fit, size: float = 1.0) -> Iterator[Fit]:
    """With the curves as the finished model has them beyond the data."""
    structure = fit.structure
    tailed = (with_tails(structure, term, signal(fit, term)) for term in structure.terms)
    fit = fit.with_structure(replace(structure, terms=tuple(map(straight_beyond, tailed))))
    for shuffle in _SHUFFLES:
        spans = [_shuffled(span, *shuffle, size) for span in fit.data.spans]
        yield replace(fit, data=replace(fit.data, spans=spans))


def _shuffled(span: Span, parts: int, backwards: bool, size: float) -> Span:
    u = np.concatenate(np.array_split(span.v(), parts)[::-1])
    u += (size - 1) * (u - u.mean(axis=0))
    return _driven(span, u[::-1] if backwards else u)


def _driven(span: Span, u: Floats) -> Span:
    return Span(replace(span.record, u=u, y=span.y, extras={}), 0, 0, span.samples, span.block)


def _outputs(fit: Fit) -> Floats:
    return np.concatenate(fit.outputs())
