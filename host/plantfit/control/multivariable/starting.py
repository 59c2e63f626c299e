"""The observer's first estimates, and how large its estimates can get."""

import numpy as np

from plantfit.arrays import Floats
from plantfit.control.multivariable.plant import Plant

STARTING = 5  # Ticks in which the first estimates and the bends come to agree


def first_estimates(plant: Plant, slowest: float) -> Floats:
    """(x, d) over (w, inputs, readings): at rest under a load or, if it cannot rest, with none.

    `slowest` is the rate of the slowest reference model.
    """
    n, p = len(plant.A), len(plant.C)
    given = np.block(
        [[-plant.G, -plant.B, np.zeros((n, p))], [0 * plant.C @ plant.G, -plant.D, np.eye(p)]]
    )
    if np.linalg.eigvals(plant.A).real.max() > slowest / 10:
        # The readings are as they are, and as nearly still as can be.
        whole = np.vstack([1e3 * plant.C, plant.C @ plant.A, 1e-3 * plant.A])
        states = np.linalg.pinv(whole)[:, :p] @ (1e3 * given[n:])
        return np.vstack([states, np.zeros((p, given.shape[1]))])
    whole = np.block([[plant.A, plant.E], [plant.C, plant.F]])
    rows = np.linalg.norm(whole, axis=1, keepdims=True) + 1e-300
    return np.asarray(np.linalg.pinv(whole / rows, rcond=1e-12) @ (given / rows))


def estimate_sizes(plant: Plant, slowest: float, most: list[float]) -> Floats:
    """What standing still, or a full step, makes of (x, d). `most` is of (inputs, readings)."""
    sizes = abs(first_estimates(plant, slowest))[:, -len(most) :] @ most
    step = np.eye(len(plant.A)) + plant.A
    step, moved = step / abs(np.linalg.eigvals(step)).max(initial=1), plant.B
    for _ in range(round(np.log2(8 / slowest))):
        moved, step = moved + step @ moved, step @ step
        sizes[: len(step)] = np.maximum(sizes[: len(step)], 2 * abs(moved).sum(axis=1))
    sizes[: len(step)] = np.maximum(sizes[: len(step)], 1e-3 * sizes[: len(step)].max())
    sizes[len(step) :] = np.maximum(sizes[len(step) :], 1.0)
    return np.asarray(sizes)
