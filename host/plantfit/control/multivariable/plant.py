"""The model as the law sees it: linear, scaled, and with loads that explain an offset."""

from dataclasses import dataclass, replace
from functools import cached_property, lru_cache

import numpy as np

from plantfit.arrays import Floats
from plantfit.control.multivariable.bends import Bend, bends, sampled_points
from plantfit.control.multivariable.specification import Specification
from plantfit.control.specification import span
from plantfit.errors import DesignError
from plantfit.models.equilibria import Equilibrium, equilibrium
from plantfit.models.linear import matrices
from plantfit.models.model import Model, Region

_MOST_LAGS = 100
_UNKNOWN_NOISE = 1e-3  # Of a sensor's scale
_LEAST_GAIN = 1e-3  # In its weakest direction, over the strongest


@dataclass(frozen=True, eq=False)
class Plant:
    """x moves by A x + B v + E d in a tick, and y = C x + D v + F d; v is the inputs, each lagged.

    An input or a reading is its `origin` plus its `scale` times the value here. d holds a load at
    the drives for each output, then a bias for each other sensor. `drives` and `outputs` index the
    inputs and the sensors, and `noise` is each sensor's standard deviation.

    A polytopic model's `bends` move x by G w more. `points` holds the (x, v) at which it stands
    still, in the middle of the setpoints and at their ends.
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
    bends: tuple[Bend, ...]
    points: Floats

    @cached_property
    def G(self) -> Floats:
        return np.hstack([np.zeros((len(self.A), 0)), *(bend.entry for bend in self.bends)])

    @property
    def loads(self) -> Floats:
        """The drives that do as much as each output's load."""
        return np.linalg.pinv(self.B[:, list(self.drives)]) @ self.E[:, : len(self.outputs)]

    @property
    def disturbances(self) -> list[int]:
        return [index for index in range(len(self.lags)) if index not in self.drives]

    @cached_property
    def steady(self) -> Floats:
        """The (x, drives) that hold the outputs at r most cheaply, over (d, w, disturbances, r).

        A further column for each spare drive shifts the work among them, and moves no output.
        """
        u, w, y = list(self.drives), self.disturbances, list(self.outputs)
        moved = np.block([[self.A, self.B[:, u]], [self.C[y], self.D[y][:, u]]])
        given = np.block(
            [
                [-self.E, -self.G, -self.B[:, w], np.zeros((len(self.A), len(y)))],
                [-self.F[y], 0 * self.C[y] @ self.G, -self.D[y][:, w], np.eye(len(y))],
            ]
        )
        rows = np.linalg.norm(moved, axis=1, keepdims=True)
        found = np.linalg.pinv(moved / rows, rcond=1e-13) @ (given / rows)
        if spare := len(u) - len(y):
            free = np.linalg.svd(moved / rows)[2][-spare:].T
            found -= free @ np.linalg.pinv(free[len(self.A) :]) @ found[len(self.A) :]
            found = np.hstack([found, free / np.linalg.norm(free[len(self.A) :], axis=0)])
        return np.asarray(found)


def step_responses(plant: Plant, ticks: int) -> Floats:
    """Ticks by sensors by drives, without the delays. Growth that would never end is taken out."""
    step = np.eye(len(plant.A)) + plant.A
    step /= abs(np.linalg.eigvals(step)).max(initial=1)
    states = np.zeros((ticks, len(step), len(plant.drives)))
    for tick in range(1, ticks):
        states[tick] = step @ states[tick - 1] + plant.B[:, list(plant.drives)]
    return np.asarray(plant.C @ states)


def held(model: Model, asked: Specification, setpoints: Floats) -> Equilibrium:
    """The steady state at these setpoints, with each disturbance in the middle of its data."""
    return _held(model, tuple(asked.setpoints), tuple(map(float, setpoints)))


@lru_cache(maxsize=64)
def _held(model: Model, names: tuple[str, ...], setpoints: tuple[float, ...]) -> Equilibrium:
    """Every candidate law starts from the same few, which take longer to find than to run from."""
    given = dict(zip(names, setpoints, strict=True))
    middles = zip(model.inputs, model.input_ranges.mean(axis=1), strict=True)
    return equilibrium(
        model,
        input=[middle if channel.disturbance else np.nan for channel, middle in middles],
        output=[given.get(channel.name, np.nan) for channel in model.outputs],
    )


def middle(asked: Specification) -> Floats:
    return np.asarray(np.mean(list(asked.setpoints.values()), axis=1))


def operating_points(model: Model, asked: Specification) -> Floats:
    """The (states, inputs) in the middle of the setpoints and, if it matters, at their ends."""
    ends = [] if model.linear else list(np.transpose(list(asked.setpoints.values())))
    first, *others = (held(model, asked, setpoints) for setpoints in (middle(asked), *ends))
    steadies = [first, *(each for each in others if each.exact)]
    return np.array([np.append(each.state, each.input) for each in steadies])


def averaged(model: Model, asked: Specification) -> Model:
    """The linear model with a polytopic one's mean slopes, and its steady state at the middle.

    Slopes at rest mislead where friction or a dead zone lies just there.
    """
    point = operating_points(model, asked)[0]
    samples = sampled_points(model, point)
    slopes = np.mean([np.hstack(matrices(model, each)[:2]) for each in samples], axis=0)
    return replace(model, tree=Region.from_rows(np.column_stack([slopes, -slopes @ point])))


def linearised(model: Model, asked: Specification, mean: bool = False) -> Plant:
    """About the middle of the setpoints: with the slopes there, or with the `mean` ones."""
    if sum(model.lags) > _MOST_LAGS:
        raise DesignError(
            f"The inputs' delays add up to {sum(model.lags)} samples, and this law takes "
            f"{_MOST_LAGS}. Record at a longer period."
        )
    centre = held(model, asked, middle(asked))
    points = operating_points(model, asked)
    A, B, C, D = matrices(averaged(model, asked) if mean else model, points[0])
    drives = [i for i, one in enumerate(model.inputs) if one.name in asked.limits]
    outputs = [i for i, one in enumerate(model.outputs) if one.name in asked.setpoints]
    input_scale, scale = _scales(model, asked)
    A, B, C, states = _triangular(A, B * input_scale, C / scale[:, None])
    D = D * input_scale / scale[:, None]
    loads = _load_directions(A, B[:, drives], C[outputs], D[outputs][:, drives], centre.exact)
    biases = np.delete(np.eye(len(C)), outputs, axis=1)
    noise = _UNKNOWN_NOISE * scale if model.evidence.noise is None else model.evidence.noise
    noise = np.maximum(np.maximum(noise, np.divide(model.resolution, 12**0.5)) / scale, 1e-6)
    basis = np.diag(np.append(np.ones(len(A)), input_scale))
    basis[: len(A), : len(A)] = states
    sloped = sampled_points(model, points[0]) if mean else points[:1]
    return Plant(
        *(A, B, C, D),
        np.hstack([B[:, drives] @ loads, np.zeros((len(A), biases.shape[1]))]),
        np.hstack([D[:, drives] @ loads, biases]),
        model.lags,
        tuple(drives),
        tuple(outputs),
        *(np.atleast_1d(centre.input), input_scale, np.atleast_1d(centre.output), scale, noise),
        tuple(bends(model, sloped, points[0], basis)),
        np.linalg.solve(basis, (points - points[0]).T).T,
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


def _triangular(A: Floats, B: Floats, C: Floats) -> tuple[Floats, ...]:
    """Balanced, and in Schur form, which halves the board's terms; then the old x by the new."""
    from scipy.linalg import matrix_balance, schur

    n = len(A)
    whole = np.zeros((n + 1, n + 1))
    whole[:n, :n], whole[n, :n] = A, np.linalg.norm(C, axis=0)
    whole[:n, n] = np.linalg.norm(B, axis=1)
    sizes = matrix_balance(whole, permute=False, separate=True)[1][0]
    sizes = sizes[:n] / sizes[n]
    T, basis = schur(A / sizes[:, None] * sizes)
    return T, basis.T @ (B / sizes[:, None]), C * sizes @ basis, sizes[:, None] * basis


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
