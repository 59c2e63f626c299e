"""Frequency responses measured from data, with no model."""

from dataclasses import dataclass

import numpy as np

from plantfit.arrays import Complexes, Floats
from plantfit.errors import FitError
from plantfit.identify.holdout import longest_stretch
from plantfit.records.record import Record

_MOST_SAMPLES = 1 << 21


@dataclass(frozen=True, eq=False)
class Response:
    """The complex gain at each frequency. Trust it where the coherence is near 1."""

    hertz: Floats
    gain: Complexes
    coherence: Floats


def measured_response(record: Record, points: int = 80) -> Response:
    """The response at up to `points` frequencies, spaced evenly on a logarithmic axis.

    Around each, the output's transform is fitted as a local quadratic times the input's, plus a
    quadratic for the start-up transient, so that the input need not be periodic (the local
    polynomial method). Under feedback the dither is the instrument.
    """
    u, y = longest_stretch([record], _MOST_SAMPLES)
    if len(u) < 32 or not np.ptp(u):
        raise FitError(
            "A frequency response needs 32 unbroken samples or more, of an input that moves."
        )
    dither = record.extras.get("dither", u)[: len(u)]
    source = dither if np.isfinite(record.y + record.u).all() and np.ptp(dither) > 0 else u
    inputs, outputs, sources = (np.fft.rfft(np.diff(s))[1:] for s in (u, y, source))
    # The window keeps leakage from passing for excitation.
    strength, found = np.abs(np.fft.rfft(np.diff(source) * np.hanning(len(u) - 1))[1:]) ** 2, []
    least = 1e-6 * np.abs(sources).max() ** 2
    for centre in np.unique(np.geomspace(1, len(inputs), points).round().astype(int)) - 1:
        half = min(max(6, centre // 25), len(inputs) // 2 - 1)
        start = min(max(centre - half, 0), len(inputs) - 2 * half - 1)
        band = slice(start, start + 2 * half + 1)
        if strength[max(centre - half // 2, 0) : centre + half // 2 + 1].max() < least:
            continue
        powers = np.vander((np.arange(band.start, band.stop) - centre) / half, 3, increasing=True)
        columns, instruments = (
            np.hstack([s[band, None] * powers, powers]) for s in (inputs, sources)
        )
        basis = np.linalg.qr(instruments)[0].conj().T
        inverse = np.linalg.pinv(basis @ columns) @ basis
        weights = inverse @ outputs[band]
        noise = np.sum(np.abs(outputs[band] - columns @ weights) ** 2) / (2 * half - 5)
        variance, power = noise * np.sum(np.abs(inverse[0]) ** 2) * half, abs(weights[0]) ** 2
        hertz = (centre + 1) / (len(u) - 1) / record.period
        found.append((hertz, weights[0], power / (power + variance or 1)))
    return Response(*map(np.array, zip(*found, strict=True)))


def sine_response(record: Record, hertz: float, settle: float = 0.5) -> complex:
    """The complex gain at the frequency of a sine input, once the share `settle` has passed."""
    used = np.isfinite(record.u + record.y) & (np.arange(len(record)) >= settle * len(record))
    time = record.time[used]
    if len(time) < 8 or np.ptp(time) * hertz < 0.9 or not hertz * record.period < 0.5:
        raise FitError(
            f"The record needs a whole settled cycle of {hertz:g} Hz, at more than two samples a "
            "cycle. Record for longer, or at a shorter period."
        )
    angle = 2 * np.pi * hertz * time
    columns = np.column_stack(
        [np.cos(angle), -np.sin(angle), np.ones(len(time)), time - time.mean()]
    )
    weights = np.linalg.lstsq(columns, np.column_stack([record.u[used], record.y[used]]))[0]
    u, y = weights[0] + 1j * weights[1]
    if not abs(u) > 0.1 * record.u[used].std() > 0:
        raise FitError(
            f"The input holds no sine of {hertz:g} Hz. Give the frequency that was played."
        )
    return complex(y / u)
