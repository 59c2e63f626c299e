"""What control engineers ask of a linear model."""

from dataclasses import replace
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from plantfit.arrays import Complexes, Floats
from plantfit.errors import PlantfitError
from plantfit.models.equilibria import linearise
from plantfit.models.evidence import Evidence
from plantfit.models.state_space import Region, StateSpace, only_region
from plantfit.models.transfer import monic, numerator_of, transfer_of
from plantfit.models.tree import mapped

_INTEGRATOR = 1e-12  # A pole this near to z = 1 is on it.
_MOST_DELAY_STATES = 4096


def matrices(model: StateSpace, point: ArrayLike | None = None) -> tuple[Floats, ...]:
    """(A, B, C, D) in increment form, of a linear model or at the `point` (states, inputs)."""
    n = model.states
    if point is None:
        slopes = only_region(model).rows[:, :-1]
    else:
        slopes = linearise(model, *np.split(np.asarray(point, dtype=float), [n]))[1]
    return slopes[:, :n], slopes[:, n:], model.reading[:, :n], model.reading[:, n:-1]


def gain(model: StateSpace) -> Any:
    A, B, C, D = matrices(model)
    rates = np.abs(np.linalg.eigvals(A))
    if rates.min() > _INTEGRATOR:
        gains = D - C @ np.linalg.solve(A, B)
    else:  # Only the gains that an integrator reaches keep growing as the frequency falls.
        low = 1e-6 * rates[rates > _INTEGRATOR].min(initial=1.0)
        slow, slower = _response(A, B, C, D, np.array([low, low / 10])).real
        settled = slower + (slower - slow) / 9
        gains = np.where(np.abs(slower) > 3 * np.abs(slow), np.copysign(np.inf, slower), settled)
    return gains.item() if model.siso else gains


def poles(model: StateSpace) -> Complexes:
    return _slowest_first(1 + np.linalg.eigvals(only_region(model).A))


def zeros(model: StateSpace) -> Complexes:
    roots = 1 + (transfer_of(model).zeros if model.siso else _transmission_zeros(model))
    return _slowest_first(roots[np.abs(roots) > 1e-9])


def _transmission_zeros(model: StateSpace) -> Complexes:
    """A plant that is not square has the zeros that two random square blends of it share."""
    from scipy.linalg import eigvals

    A, B, C, D = matrices(model)
    size, random, found = min(D.shape), np.random.default_rng(0), []
    for _ in range(2):
        left, right = random.normal(size=(size, len(D))), random.normal(size=(D.shape[1], size))
        system = np.block([[A, B @ right], [left @ C, left @ D @ right]])
        roots = eigvals(system, np.diag(np.arange(len(system)) < len(A)).astype(float))
        found.append(roots[np.abs(roots) < 1e6])
    shared = np.isclose(found[0][:, None], found[1], rtol=1e-6, atol=1e-12).any(axis=1)
    return np.asarray(found[0][shared])


def response_at(model: StateSpace, hertz: ArrayLike, point: ArrayLike | None = None) -> Complexes:
    """Frequencies by outputs by inputs, with the delays. A polytopic model needs a `point`."""
    turn = 2j * np.pi * np.ravel(np.asarray(hertz, dtype=float)) * model.period
    A, B, C, D = matrices(model, point)
    with np.errstate(invalid="ignore"):
        late = np.exp(-np.outer(turn, model.lags))[:, None]
        return np.asarray(_response(A, B, C, D, np.expm1(turn)) * late)


def frequency_response(model: StateSpace, hertz: ArrayLike) -> Complexes:
    response = response_at(model, hertz)
    return response.reshape(np.shape(hertz) + (() if model.siso else response.shape[1:]))


def _response(A: Floats, B: Floats, C: Floats, D: Floats, deltas: Any) -> Complexes:
    """By back-substitution on the Schur form: no polynomial, and no failure on a pole."""
    from scipy.linalg import schur

    T, basis = schur(A, output="complex")
    states = np.repeat((basis.conj().T @ B)[:, None], len(deltas), axis=1)
    with np.errstate(divide="ignore", invalid="ignore"):
        for i in reversed(range(len(A))):
            states[i] += np.tensordot(T[i, i + 1 :], states[i + 1 :], 1)
            states[i] /= (deltas - T[i, i])[:, None]
        return np.asarray(np.tensordot(C @ basis, states, 1).swapaxes(0, 1) + D)


def channel[AnyModel: StateSpace](model: AnyModel, input: int | str, output: int | str) -> AnyModel:
    """One pair of the model, with the other inputs held at zero."""
    j, i = _index(model.inputs, input, "input"), _index(model.outputs, output, "output")
    n, evidence, known = model.states, model.evidence, model.uncertainty
    kept = [*range(n), n + j]

    def picked(values: Any, index: int, *shape: int) -> Any:
        return None if values is None else np.reshape(values, (-1, *shape))[index]

    if known:
        points = None if known.points is None else known.points[:, kept]
        known = replace(known, error=known.error[:, :, i : i + 1, j : j + 1], points=points)
    return replace(
        model,
        tree=mapped(
            model.tree,
            lambda region: Region.from_rows(region.rows[:, [*kept, -1]]),
            lambda on: tuple(on[k] for k in kept),
        ),
        C=model.reading[i, :n],
        D=model.reading[i, n + j],
        d=model.reading[i, -1],
        input_lag=model.lags[j],
        input=model.inputs[j],
        output=model.outputs[i],
        input_range=model.input_ranges[j],
        output_range=picked(model.output_range, i, 2),
        input_limits=picked(model.input_limits, j, 2),
        output_limits=picked(model.output_limits, i, 2),
        resolution=picked(model.resolution, i),
        predictor=None,
        uncertainty=known,
        evidence=Evidence(evidence.method, noise=picked(evidence.noise, i), poor=evidence.poor),
    )


def _index(channels: Any, wanted: int | str, role: str) -> int:
    names = [each.name for each in channels]
    if wanted in names:
        return names.index(wanted)
    if isinstance(wanted, str) or not 0 <= wanted < len(names):
        raise PlantfitError(f"The model has no {role} {wanted!r}. It has {', '.join(names)}.")
    return wanted


def difference_equation(model: StateSpace) -> tuple[Floats, Floats, float]:
    """(b, a, offset), in powers of 1/z as scipy.signal.lfilter takes them."""
    lag, region = transfer_of(model).lag, only_region(model)
    a = monic(1 + np.linalg.eigvals(region.A))
    b = numerator_of(a, np.eye(model.states) + region.A, region.B, model.C, model.D)
    offset = np.linalg.det(np.block([[-region.A, region.b[:, None]], [-model.C, model.d]]))
    b, a = (np.where(np.abs(p) < 1e-13 * np.abs(p).max(), 0, p)[::-1] for p in (b, a))
    return np.pad(np.trim_zeros(b, "b"), (lag, 0)), np.trim_zeros(a, "b"), float(offset) + 0.0


def to_scipy(model: StateSpace) -> Any:
    from scipy.signal import dlti

    return dlti(*(_in_powers_of_z(model) if model.siso else _with_delays(model)), dt=model.period)


def to_control(model: StateSpace) -> Any:
    try:
        import control
    except ImportError:
        raise PlantfitError("This needs python-control: pip install control.") from None
    if model.siso:
        return control.tf(*_in_powers_of_z(model), model.period)
    # python-control keeps the dot for naming a subsystem's signals.
    inputs, outputs = ([c.name.replace(".", "_") for c in s] for s in (model.inputs, model.outputs))
    return control.ss(*_with_delays(model), model.period, inputs=inputs, outputs=outputs)


def _with_delays(model: StateSpace) -> tuple[Floats, ...]:
    """The usual (A, B, C, D), with a further state for each sample of each input's lag."""
    if sum(model.lags) > _MOST_DELAY_STATES:
        raise PlantfitError(
            f"The delays would add {sum(model.lags)} states, and {_MOST_DELAY_STATES} are allowed. "
            "Convert dataclasses.replace(model, input_lag=0), and add model.lags yourself."
        )
    A, B, C, D = matrices(model)
    n, size = len(A), len(A) + sum(model.lags)
    signals = np.eye(size + len(model.lags))  # The states, and then the inputs
    shifts, acting = [], []
    for j, lag in enumerate(model.lags):
        first = n + sum(model.lags[:j])
        *earlier, last = size + j, *range(first, first + lag)
        shifts += earlier
        acting.append(last)
    moves = np.vstack([(np.eye(n) + A) @ signals[:n] + B @ signals[acting], signals[shifts]])
    reading = C @ signals[:n] + D @ signals[acting]
    return moves[:, :size], moves[:, size:], reading[:, :size], reading[:, size:]


def _in_powers_of_z(model: StateSpace) -> tuple[Floats, Floats]:
    b, a, _ = difference_equation(model)
    b, a = (np.pad(p, (0, max(len(a), len(b)) - len(p))) for p in (b, a))
    return np.trim_zeros(b, "f"), a


def _slowest_first(roots: Any) -> Complexes:
    """A real array, if every root is real."""
    return np.real_if_close(roots[np.lexsort((-roots.imag, -np.abs(roots)))])
