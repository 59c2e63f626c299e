"""How far the data pin down a model's frequency response, read from what the model leaves.

In each band of frequencies the residual's transform is regressed on the inputs'. The coefficient
is the model's error there, whatever its structure. The coefficient's standard error says what the
data could have hidden, and is large where the inputs had no power.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from plantfit.arrays import Complexes, Floats, by_channel
from plantfit.identify.runs import Run
from plantfit.models.equilibria import equilibrium, middle_point
from plantfit.models.linear import matrices, response_at
from plantfit.models.model import Model, Region
from plantfit.models.prediction import kalman_gain
from plantfit.models.simulation import lagged
from plantfit.models.uncertainty import Uncertainty
from plantfit.records.record import Record

_PER_DECADE = 12
_HALF_WIDTH = 1.15  # A band reaches this factor to either side of its centre.
_LEVELS = 4
_SHORTEST = 32


@dataclass(frozen=True, eq=False)
class _Changes:
    """Sample-to-sample changes over one stretch, which make a step a pulse and a drift level.

    `instruments` are the test signals of a closed loop, which the noise cannot have moved.
    """

    errors: Floats
    inputs: Floats
    instruments: Floats
    level: Floats


def uncertainty(model: Model, runs: Sequence[tuple[Record, Run]]) -> Uncertainty | None:
    """From runs of the model over the data that it was fitted to; None if they are too short."""
    parts = [_changes(model, *pair) for pair in runs if len(pair[1].y) >= _SHORTEST]
    if not parts:
        return None
    lowest = 1 / max(len(part.errors) for part in parts)
    cycles = np.geomspace(lowest, 0.5, round(_PER_DECADE * np.log10(0.5 / lowest)) + 1)
    hertz, predicts = cycles / model.period, runs[0][1].horizon is not None
    bias, variance = _regressed(parts, [np.ones(len(part.level)) for part in parts], cycles)
    squares, points = [], []
    for level, weights in _levels(model, parts):
        local_bias, local_variance = _regressed(parts, weights, cycles)
        # A level adds only what stands out of its own noise: most see few changes of the input.
        squares.append(bias + variance + np.maximum(local_bias - 9 * local_variance, 0))
        steady = equilibrium(model, output=np.append(level, [np.nan] * (len(model.outputs) - 1)))
        points.append(np.append(steady.state, steady.input))
    if not points:
        squares = [bias + variance]
    if predicts:
        places = points or [middle_point(model)]
        squares = [
            _noise_filter(model, hertz, at) @ s for at, s in zip(places, squares, strict=True)
        ]
    error = np.vectorize(lambda value: float(f"{value:.3g}"))(np.sqrt(squares))
    return Uncertainty(hertz, error, np.array(points) if points else None)


def _changes(model: Model, record: Record, run: Run) -> _Changes:
    if run.horizon:  # One-step errors are the output's error behind a known filter.
        run = replace(run, modelled=by_channel(model.predict(run.u, run.y)))
    count, errors, known = len(run.y), run.residual, np.isfinite(run.y)
    errors[: max(model.lags)] *= bool(count < 4 * max(model.lags))  # Earlier inputs are unknown.
    errors /= np.maximum(known.mean(axis=0), 1e-3)
    before = run.u[0]
    if run.start == 0 and "rest_input" in record.info and not np.ptp(run.u, axis=0).any():
        before = np.full(len(before), record.info["rest_input"], dtype=float)
    inputs = np.diff(lagged(run.u, model.lags, before), axis=0, prepend=[before])
    edge = count // 50 + 1
    changes = np.diff(
        errors[:-1], axis=0, prepend=[errors[:edge].mean(0)], append=[errors[-edge:].mean(0)]
    )
    tests = [
        np.nan_to_num(np.diff(column[run.start :][:count], prepend=np.nan))
        for name, column in record.extras.items()
        if name.startswith(("dither", "setpoint"))
    ]
    tests = [lagged(test, lag, 0.0) for test in tests if test.any() for lag in set(model.lags)]
    drives = sum(not channel.disturbance for channel in model.inputs)
    measured = [inputs[:, j] for j, channel in enumerate(model.inputs) if channel.disturbance]
    instruments = np.transpose(tests + measured) if len(tests) >= drives else inputs
    taper = np.ones((count, 1))
    if np.mean(inputs != 0) > 0.5:  # The cut ends of a smooth input would pass for excitation.
        ends = np.minimum(np.arange(count), np.arange(count)[::-1]) / (count / 10)
        taper[:, 0] = np.sin(np.pi / 2 * np.sin(np.pi / 2 * np.minimum(ends, 1)) ** 2)
    level = np.where(known[:, 0], run.y[:, 0], run.modelled[:, 0])
    return _Changes(changes * taper, inputs * taper, instruments * taper, _averaged(level, edge))


def _averaged(signal: Floats, half: int) -> Floats:
    sums = np.cumsum(np.pad(signal, (half + 1, half), mode="edge"))
    return np.asarray((sums[2 * half + 1 :] - sums[: -2 * half - 1]) / (2 * half + 1))


def _levels(model: Model, parts: Sequence[_Changes]) -> list[tuple[float, list[Floats]]]:
    """Bands of the first output's level, as a window over each stretch; none if it only jitters."""
    levels = np.concatenate([part.level for part in parts])
    ranges = model.output_ranges
    slow = ranges is not None and np.ptp(levels) > np.ptp(ranges[0]) / 2
    if not slow or not np.isfinite(levels).all() or (model.linear and not model.siso):
        return []
    centres, spacing = np.linspace(levels.min(), levels.max(), _LEVELS, retstep=True)
    return [
        (centre, [np.maximum(1 - np.abs(part.level - centre) / spacing, 0) for part in parts])
        for centre in centres.tolist()
    ]


def _regressed(
    parts: Sequence[_Changes], windows: Sequence[Floats], cycles: Floats
) -> tuple[Floats, Floats]:
    """The squared error and its variance, frequencies by outputs by inputs."""
    width = max(part.instruments.shape[1] for part in parts)
    bins = np.concatenate([np.fft.rfftfreq(len(window)) for window in windows])
    order = np.argsort(bins)

    def transformed(name: str, columns: int) -> Complexes:
        signals = [getattr(part, name) for part in parts]
        signals = [np.pad(s, ((0, 0), (0, columns - s.shape[1]))) for s in signals]
        pairs = zip(signals, windows, strict=True)
        return np.vstack([np.fft.rfft(s * w[:, None], axis=0, norm="ortho") for s, w in pairs])[
            order
        ]

    m, p = parts[0].inputs.shape[1], parts[0].errors.shape[1]
    E, U, Z = transformed("errors", p), transformed("inputs", m), transformed("instruments", width)
    sizes = np.abs(U).max(axis=0) + 1e-100
    U, Z, bins, fewest = U / sizes, Z / (np.abs(Z).max(axis=0) + 1e-100), bins[order], 2 * width + 4
    biases, variances = [], []
    for centre in cycles:
        low, high = np.searchsorted(bins, [centre / _HALF_WIDTH, centre * _HALF_WIDTH]).tolist()
        missing = max(fewest - (high - low), 0)
        low = max(min(low - missing // 2, len(bins) - fewest), 0)
        band = slice(low, max(high, low + fewest))
        driven = Z[band] @ np.linalg.lstsq(Z[band], U[band], rcond=1e-9)[0]
        inverse = np.linalg.inv(driven.conj().T @ driven + 1e-14 * np.eye(m))
        error = inverse @ driven.conj().T @ E[band]
        left = np.sum(np.abs(E[band] - U[band] @ error) ** 2, axis=0) / max(len(driven) - m, 1)
        biases.append(np.abs(error.T) ** 2)
        variances.append(np.outer(left, np.abs(inverse.diagonal())))
    return np.array(biases) / sizes**2, np.array(variances) / sizes**2


def _noise_filter(model: Model, hertz: Floats, point: Floats) -> Floats:
    """|I + C (z - 1 - A)^-1 K| squared, which takes one-step errors to errors of the output."""
    A, _, C, _ = matrices(model, point)
    gain = kalman_gain(model) if model.predictor is None else model.predictor
    noise = Model(model.period, Region(A, gain, np.zeros(len(A))), C, np.eye(len(C)))
    return np.abs(response_at(noise, hertz)) ** 2
