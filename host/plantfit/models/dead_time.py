"""Starting a delayed model from measured outputs, which answer inputs from before the log."""

from dataclasses import replace

import numpy as np
from numpy.typing import ArrayLike

from plantfit.arrays import Floats
from plantfit.models.equilibria import equilibrium
from plantfit.models.model import Model
from plantfit.models.simulation import lagged, simulate

_ENOUGH = 10


def simulate_delayed(model: Model, u: ArrayLike, y0: ArrayLike) -> Floats:
    """Before the log the input was u[0], or what holds the first output: whichever suits `y0`.

    Where `y0` reaches well past the dead time, the run from there on needs neither guess.
    """
    plain = simulate(model, u, y0)  # This also checks the arguments.
    inputs, outputs = (np.ravel(np.asarray(signal, dtype=float)) for signal in (u, y0))
    if not len(inputs):
        return plain
    prompt, lag, known = replace(model, input_lag=0), model.input_lag, np.isfinite(outputs)
    holding = equilibrium(model, output=float(outputs[known][0])).input
    resting = simulate(prompt, lagged(inputs, lag, holding), outputs)
    errors = [np.sum((run[: len(outputs)] - outputs)[known] ** 2) for run in (plain, resting)]
    best = resting if errors[1] < errors[0] / 2 else plain
    if known[lag:].sum() >= max(_ENOUGH, 2 * model.states):
        best[lag:] = simulate(prompt, inputs[:-lag], outputs[lag:])
    return best
