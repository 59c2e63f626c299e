"""The model as the law sees it: linear, scaled, and with loads that explain an offset."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from plantfit.arrays import Floats
from plantfit.control.multivariable.specification import Specification
from plantfit.control.specification import span
from plantfit.errors import DesignError
from plantfit.models.equilibria import Equilibrium, equilibrium
from plantfit.models.linear import matrices
from plantfit.models.model import Model, Region

_SAMPLED_POINTS = 300
_MOST_LAGS = 100
_UNKNOWN_NOISE = 1e-3  # Of a sensor's scale
_LEAST_GAIN = 1e-3  # In its weakest direction, over the strongest


@dataclass(frozen=True, eq=False)
class Plant:
    """x moves by A x + B v + E d in a tick, and y = C x + D v + F d; v is the inputs, each lagged.

    An input or a reading is its `origin` plus its `scale` times the value here. d holds a load at
    the drives for each output, then a bias for each other sensor. `drives` and `outputs` index the
    inputs and the sensors, and `noise` is each sensor's standard deviation.
    """

    A: Floats
    B: Floats
    C: Floats
    D: Floats
    E: Floats
    F: Floats
    lags: tuple[int, ...]
    drives: tuple[int, ...]
    outputs: tuple[int, ...]
    input_origin: Floats
    input_scale: Floats
    origin: Floats
    scale: Floats
    noise: Floats

    @property
    def disturbances(self) -> list[int]:
        return [index for index in range(len(self.lags)) if index not in self.drives]

    @cached_property
    def steady(self) -> Floats:
        """The (x, drives) that hold the outputs at r most cheaply, over (d, disturbances, r).

        A further column for each spare drive shifts the work among them, and moves no output.
        """
        u, w, y = list(self.drives), self.disturbances, list(self.outputs)
        moved = np.block([[self.A, self.B[:, u]], [self.C[y], self.D[y][:, u]]])
        given = np.block(
            [
                [-self.E, -self.B[:, w], np.zeros((len(self.A), len(y)))],
                [-self.F[y], -self.D[y][:, w], np.eye(len(y))],
            ]
        )
        rows = np.linalg.norm(moved, axis=1, keepdims=True)
        found = np.linalg.pinv(moved / rows, rcond=1e-13) @ (given / rows)
        if spare := len(u) - len(y):
            free = np.linalg.svd(moved / rows)[2][-spare:].T
            found -= free @ np.linalg.pinv(free[len(self.A) :]) @ found[len(self.A) :]
            found = np.hstack([found, free / np.linalg.norm(free[len(self.A) :], axis=0)])
        return np.asarray(found)


def held(model: Model, asked: Specification, setpoints: Floats) -> Equilibrium:
    """The steady state at these setpoints, with each disturbance in the middle of its data."""
    given = dict(zip(asked.setpoints, setpoints, strict=True))
    middles = zip(model.inputs, model.input_ranges.mean(axis=1), strict=True)
    return equilibrium(
        model,
        input=[middle if channel.disturbance else np.nan for channel, middle in middles],
        output=[given.get(channel.name, np.nan) for channel in model.outputs],
    )


def middle(asked: Specification) -> Floats:
    return np.asarray(np.mean(list(asked.setpoints.values()), axis=1))


def averaged(model: Model, asked: Specification) -> Model:
    """The linear model with a polytopic one's mean slopes, and its steady state at the middle.

    Slopes at rest mislead where friction or a dead zone lies just there.
    """
    centre = held(model, asked, middle(asked))
    point = np.append(centre.state, centre.input)
    states = np.column_stack([centre.state] * 2) if model.state_range is None else model.state_range
    low, high = np.vstack([states, model.input_ranges]).T
    samples = np.random.default_rng(0).uniform(low, high, (_SAMPLED_POINTS, len(point)))
    slopes = np.mean([np.hstack(matrices(model, each)[:2]) for each in samples], axis=0)
    return replace(model, tree=Region.from_rows(np.column_stack([slopes, -slopes @ point])))


def linearised(model: Model, asked: Specification) -> Plant:
    """About the middle of the setpoints."""
    if sum(model.lags) > _MOST_LAGS:
        raise DesignError(
            f"The inputs' delays add up to {sum(model.lags)} samples, and this law takes "
            f"{_MOST_LAGS}. Record at a longer period."
        )
    centre = held(model, asked, middle(asked))
    A, B, C, D = matrices(model, np.append(centre.state, centre.input))
    drives = [i for i, one in enumerate(model.inputs) if one.name in asked.limits]
    outputs = [i for i, one in enumerate(model.outputs) if one.name in asked.setpoints]
    input_scale, scale = _scales(model, asked)
    A, B, C = _triangular(A, B * input_scale, C / scale[:, None])
    D = D * input_scale / scale[:, None]
    loads = _load_directions(A, B[:, drives], C[outputs], D[outputs][:, drives], centre.exact)
    biases = np.delete(np.eye(len(C)), outputs, axis=1)
    noise = _UNKNOWN_NOISE * scale if model.evidence.noise is None else model.evidence.noise
    noise = np.maximum(np.maximum(noise, np.divide(model.resolution, 12**0.5)) / scale, 1e-6)
    return Plant(
        *(A, B, C, D),
        np.hstack([B[:, drives] @ loads, np.zeros((len(A), biases.shape[1]))]),
        np.hstack([D[:, drives] @ loads, biases]),
        model.lags,
        tuple(drives),
        tuple(outputs),
        *(np.atleast_1d(centre.input), input_scale, np.atleast_1d(centre.output), scale, noise),
    )


def _scales(model: Model, asked: Specification) -> tuple[Floats, Floats]:
    """Half of what each input and each reading is to span."""
    inputs = zip(model.inputs, model.input_ranges, strict=True)
    seen = [(-1, 1)] * len(model.outputs) if model.output_ranges is None else model.output_ranges
    wanted = asked.keep | asked.setpoints
    spans = (
        [span(asked.limits.get(channel.name, ends)) for channel, ends in inputs],
        [span(wanted.get(c.name, ends)) for c, ends in zip(model.outputs, seen, strict=True)],
    )
    first, second = (np.where(np.array(each) > 0, each, 2.0) / 2 for each in spans)
    return first, second


def _triangular(A: Floats, B: Floats, C: Floats) -> tuple[Floats, Floats, Floats]:
    """Balanced, and in Schur form, which halves the terms that the board must work out."""
    from scipy.linalg import matrix_balance, schur

    n = len(A)
    whole = np.zeros((n + 1, n + 1))
    whole[:n, :n], whole[n, :n] = A, np.linalg.norm(C, axis=0)
    whole[:n, n] = np.linalg.norm(B, axis=1)
    sizes = matrix_balance(whole, permute=False, separate=True)[1][0]
    sizes = sizes[:n] / sizes[n]
    T, basis = schur(A / sizes[:, None] * sizes)
    return T, basis.T @ (B / sizes[:, None]), C * sizes @ basis


def _load_directions(A: Floats, B: Floats, C: Floats, D: Floats, stands: bool) -> Floats:
    """One combination of the drives for each output, such that together they move them all."""
    slow = 1e-7j * np.eye(len(A))
    gain = C @ np.linalg.solve(slow - A, B) + D
    gain /= np.linalg.norm(gain, axis=1, keepdims=True) + 1e-300
    # An integrator that two outputs share makes their rows alike, but only by that frequency.
    integrates = abs(np.linalg.eigvals(A)).min() < 1e-4
    if not stands or np.linalg.svd(gain)[1].min() < (1e-9 if integrates else _LEAST_GAIN):
        raise DesignError(
            "By the model, the drives cannot hold the outputs at independent setpoints: two have "
            "nearly the same effect, or one output answers to none. Move a drive, or give an "
            'output role = "state".'
        )
    if len(C) == B.shape[1]:
        return np.eye(len(C))
    return np.asarray(np.linalg.svd(np.vstack([gain.real, gain.imag]))[2][: len(C)].T)
