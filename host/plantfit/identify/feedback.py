"""Telling whether a controller set the input, and whether anything else did."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from plantfit.arrays import Floats
from plantfit.errors import FitError
from plantfit.identify.holdout import longest_stretch
from plantfit.identify.mislabelled import SWAPPED, swapped
from plantfit.identify.statistics import covariances, lagged_columns, solved, whitener
from plantfit.records.record import Record

_SAMPLES = 20_000
_FEW_LEVELS = 4


@dataclass(frozen=True)
class _Dependence:
    """The input's variance left by: its own past; that and past outputs; those and this output."""

    alone: float
    given_past: float
    given_present: float
    slope: float
    output_surprise: float


def refuse_without_excitation(records: Sequence[Record]) -> None:
    """Raise if in every record the one input follows from the one output."""
    if not records[0].siso:
        return
    parts = [longest_stretch([record], _SAMPLES) for record in records]
    if all(_follows_the_output(u, y) for u, y in parts):
        if swapped(*parts[0]):
            raise FitError(f"{SWAPPED.message} {SWAPPED.advice}")
        raise FitError(
            "The input follows from the output alone: this is feedback with no excitation. Such "
            "data show the controller, and fit many plants equally well. Record again with dither "
            "(a PRBS added to the controller's output) or a moving setpoint, or open the loop. "
            "If no controller ran, give --open-loop."
        )


def answers_the_noise(u: Floats, residual: Floats) -> bool:
    """Whether the input reacts to what the model cannot explain, which an open loop cannot."""
    if len(u) < 100 or not u.std() or not residual.std() or is_one_tone(u):
        return False
    noise, news = (
        np.convolve(s - s.mean(), whitener(s - s.mean()))[: len(s)][24:] for s in (residual, u)
    )
    # Trimming keeps a few large steps, where any model errs most, from passing for a correlation.
    noise, news = (np.clip(s, *np.quantile(s, [0.02, 0.98])) for s in (noise, news))
    if not noise.std() or news.std() < 1e-6 * u.std():
        return False
    noise, news = ((s - s.mean()) / s.std() for s in (noise, news))
    ahead, behind = covariances(noise, news, 3), covariances(news, noise, 6)[1:]
    return bool(
        np.abs(ahead).max() > max(0.05, 5 / np.sqrt(len(noise)), 1.5 * np.abs(behind).max())
    )


def shares_its_noise(u: Floats, y: Floats) -> bool:
    """Whether the sensor's noise could be a part, but not all, of what is new in the input.

    A controller's answer to that noise cannot be told from a direct term that opposes the gain.
    """
    if not has_many_levels(u) or is_one_tone(u):
        return False
    found = _dependence(u, y, 6)
    shared = 1 - found.given_present / (found.given_past or 1)
    return not _plays_on_its_own(u, found) and 20 / len(u) < shared < 0.95


def has_many_levels(u: Floats) -> bool:
    return len(u) >= 40 and len(np.unique(u[:_SAMPLES])) > _FEW_LEVELS


def is_one_tone(u: Floats) -> bool:
    """Whether the input is one sine or one ramp, but for its rounding or a little noise."""
    if len(u) < 40 or np.count_nonzero(np.diff(u)) < len(u) / 2:
        return False
    u = u[:_SAMPLES] - u[:_SAMPLES].mean()
    # Either satisfies u[k + s] + u[k - s] = c u[k] + d at every spacing s.
    for spacing in (1, 7, len(u) // 37 + 1, len(u) // 5):
        sums, middle = u[2 * spacing :] + u[: -2 * spacing], u[spacing:-spacing]
        columns = np.column_stack([middle, np.ones(len(middle))])
        if np.std(sums - columns @ np.linalg.lstsq(columns, sums)[0]) > 0.02 * u.std():
            return False
    return True


def _follows_the_output(u: Floats, y: Floats) -> bool:
    # Any two sines of one frequency follow from each other.
    if not has_many_levels(u) or not y.std() or is_one_tone(u):
        return False
    for lag in (0, 1):
        late, early = u[lag:], y[: len(y) - lag]
        pairs = (late, early), (np.diff(late), np.diff(early))
        if all(a.std() and b.std() and abs(np.corrcoef(a, b)[0, 1]) > 0.998 for a, b in pairs):
            return True
    found = _dependence(u, y, 4)
    if _plays_on_its_own(u, found):
        return False
    # A plant with a direct term also ties the two together, but then they move the same way.
    left = found.given_present if found.slope < 0 else found.given_past
    return bool(
        left < 0.004 * found.alone and found.output_surprise > 4e-4 and found.alone > 1e-6 * u.var()
    )


def _plays_on_its_own(u: Floats, found: _Dependence) -> bool:
    """Levels held for a while, or white noise into a smooth output: no controller gives those."""
    white = found.alone > 0.97 * u.var() and found.output_surprise < 0.7
    return bool(white or np.mean(np.diff(u) == 0) >= 0.49)


def _dependence(u: Floats, y: Floats, past: int) -> _Dependence:
    du, dy = (np.diff(s, prepend=s[0]) for s in (u, y))
    own, other = (
        [s[past - 1 : -1], *lagged_columns(d, 1, past - 1, past)] for s, d in ((u, du), (y, dy))
    )
    columns = np.array([*own, *other, dy[past:], du[past:]])
    columns -= columns.mean(axis=1, keepdims=True)
    gram = columns @ columns.T / columns.shape[1]

    def left(count: int, target: int = -1) -> tuple[float, float]:
        weights = solved(gram[:count, :count], gram[:count, [target]])[:, 0]
        return float(gram[target, target] - weights @ gram[:count, target]), float(weights[-1])

    surprise = left(2 * past, -2)[0] / (y.var() or 1)
    return _Dependence(left(past)[0], left(2 * past)[0], *left(2 * past + 1), surprise)
