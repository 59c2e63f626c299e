"""Signs that a log's columns are not what they were taken for."""

import numpy as np

from plantfit.arrays import Floats
from plantfit.identify.bad_readings import rough_response
from plantfit.identify.statistics import covariances, whitener
from plantfit.records.record import Finding

SWAPPED = Finding(
    "swapped",
    "The input follows the output, and the output does not answer the input: the two columns seem "
    "to be swapped.",
    "Exchange --input and --output.",
)
_LOST_SIGN = Finding(
    "lost-sign",
    "The input is never negative, yet it drives the output both ways: its sign seems to be "
    "missing from the log.",
    "Log the drive with its direction, as a signed number.",
)


def swapped(u: Floats, y: Floats) -> list[Finding]:
    """News in `y` shows later in `u`, and none goes the other way or arrives at once."""
    steps = np.abs(np.diff(y))
    if len(u) < 100 or not steps.any() or not np.ptp(u):
        return []
    # A controller's input also follows its output, but that output creeps from count to count.
    if np.median(steps[steps > 0]) / y.std() < 0.7 * np.std(np.diff(u)) / u.std():
        return []
    news = [np.convolve(s - s.mean(), whitener(s - s.mean()))[24 : len(s)] for s in (u, y)]
    if not all(s.std() > 0 for s in news):
        return []
    inputs, outputs = ((s - s.mean()) / s.std() for s in news)
    most = min(256, len(inputs) // 4)
    lags = np.arange(1, most + 1)
    # How many standard deviations the summed squared correlations stand above chance.
    later = covariances(outputs, inputs, most)[1:]
    onward, back = (
        (len(inputs) * np.cumsum(correlations**2) - lags) / np.sqrt(2 * lags)
        for correlations in (
            covariances(inputs, outputs, most - 1),
            later,
        )
    )
    best = int(back.argmax())
    # Levels held for a regular time are themselves partly foreseen by the response to them.
    held = np.mean(steps == 0) > 0.5 > np.mean(np.diff(u) == 0)
    if back[best] < max(10, (1 if held else 2) * onward[: best + 1].max()):
        return []
    # Under feedback that had any excitation, the output alone would not explain the input.
    delay = int(np.argmax(np.abs(later) > np.abs(later).max() / 2))
    error = rough_response(y[: len(y) - delay, None], u[delay:], [])[1]
    return [SWAPPED] if error < u.std() / 2 else []


def lost_sign(u: Floats, y: Floats) -> list[Finding]:
    """An input that is never negative, and explains the motion's size but not its direction."""
    driven, idle = u[:-1] > 0.05 * u.max(), u[:-1] == 0
    if u.min() < 0 or driven.sum() < 10 or not u[:-1].std():
        return []
    for motion in (np.diff(y), y[1:]):
        size = np.abs(motion)
        if not size.std() or motion[1:] @ motion[:-1] <= 0:  # Motion persists; noise does not.
            continue
        forward, back = (np.maximum(sign * motion[driven], 0).sum() for sign in (1, -1))
        resting = idle.sum() > 10 and size[idle].mean() < size[driven].mean() / 3
        follows, signed = (np.corrcoef(u[:-1], signal)[0, 1] for signal in (size, motion))
        both_ways = min(forward, back) > 0.3 * max(forward, back)
        if both_ways and (resting or follows > 0.7) and follows > max(0.2, abs(signed)):
            return [_LOST_SIGN]
    return []
