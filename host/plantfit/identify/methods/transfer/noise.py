"""Coloured noise: weighting the fit against it, and what it does to the uncertainty."""

from dataclasses import replace

import numpy as np
from scipy.fft import next_fast_len

from plantfit.arrays import Floats
from plantfit.identify.methods.transfer.output_error import (
    TransferFit,
    column_map,
    evaluated,
    rows_of,
)
from plantfit.identify.methods.transfer.pieces import Data, Piece, excerpt
from plantfit.identify.statistics import covariances, solved, whitener

_MOST_SAMPLES = 200_000


def noise_filter(candidate: TransferFit) -> Floats:
    """The filter that whitens the free-run residual."""
    pairs = zip(candidate.data.pieces, candidate.residuals, strict=True)
    return whitener(np.concatenate([r[: np.flatnonzero(p.fitted)[-1] + 1] for p, r in pairs]))


def whitened(data: Data, taps: Floats) -> Data:
    """Both signals through the filter. The plant between them stays the same.

    No mode gains by following white errors, so none are held out.
    """
    extra, pieces = len(taps) - 1, []
    for piece in data.pieces:
        known = piece.known
        if len(piece.y) > 2 * extra:
            whole = np.convolve(known, np.ones(len(taps), dtype=np.int8), "valid") == len(taps)
            u = np.convolve(
                np.pad(piece.u, (extra, 0), constant_values=piece.before), taps, "valid"
            )
            marks = piece.fitted | piece.held, piece.held, known, piece.training
            y = np.convolve(piece.y, taps, "valid")
            pieces.append(
                Piece(u, y, piece.before * taps.sum(), *(m[extra:] & whole for m in marks))
            )
    pieces = [piece for piece in pieces if piece.fitted.sum() > extra]
    return replace(data, pieces=tuple(pieces), variance=data.variance * 1e-4)


def spread(candidate: TransferFit) -> Floats:
    """Columns of independent standard deviations of (numerator, denominator).

    The sandwich formula, with the residual's own spectrum.
    """
    orders, n = candidate.orders, candidate.orders.order
    data = excerpt(candidate.data, _MOST_SAMPLES, pieces=200).whole()
    part = evaluated(data, orders, candidate.a) if len(data) < len(candidate.data) else candidate
    numerators = orders.numerators(candidate.a)
    columns = column_map(data, orders, numerators)[:, :-1]
    free = 0 if data.at_rest else n
    lags = min(len(part.errors), data.longest) // 4
    covariance = _noise_covariances(part.errors, lags)
    size = columns.shape[1] - free
    bread, meat = np.zeros((size, size)), np.zeros((size, size))
    for piece, weights in zip(part.data.pieces, part.weights, strict=True):
        rows = rows_of(part, piece, weights) @ columns
        rows *= piece.fitted[:, None]
        initial, slopes = rows[:, :free], rows[:, free:]
        slopes = slopes - initial @ solved(initial.T @ initial, initial.T @ slopes)
        length = next_fast_len(len(slopes) + 2 * lags, real=True)
        spectrum = np.maximum(2 * np.fft.rfft(covariance, length).real - covariance[0], 0)
        coloured = np.fft.irfft(np.fft.rfft(slopes.T, length) * spectrum, length)
        bread += slopes.T @ slopes
        meat += coloured[:, : len(slopes)] @ slopes
    inflation = part.samples / max(part.samples - size - free, 1) * part.samples / candidate.samples
    variance = solved(bread, solved(bread, meat).T) * inflation
    scale = np.sqrt(np.abs(np.diag(variance))) + 1e-300
    strengths, directions = np.linalg.eigh(variance / scale / scale[:, None])
    root = scale[:, None] * directions * np.sqrt(np.maximum(strengths, 0))
    taps = numerators.shape[1]
    denominator = np.pad(root[taps + 1 :], ((orders.integrators, 1), (0, 0)))
    return np.vstack([numerators @ root[:taps], denominator])


def _noise_covariances(errors: Floats, lags: int) -> Floats:
    """Those of an autoregression on the errors, whose long lags are not mere chance."""
    taps, size = whitener(errors), next_fast_len(8 * lags + 64, real=True)
    spectrum = 1 / np.maximum(np.abs(np.fft.rfft(taps, size)) ** 2, 1e-16)
    shape = np.fft.irfft(spectrum, size)[: lags + 1]
    return np.asarray(shape / shape[0] * covariances(errors, errors, 0)[0])
