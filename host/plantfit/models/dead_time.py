"""Starting a delayed model from measured outputs, which answer inputs from before the log."""

from dataclasses import replace

import numpy as np
from numpy.typing import ArrayLike

from plantfit.arrays import Floats, by_channel
from plantfit.models.equilibria import equilibrium
from plantfit.models.simulation import columns, first_known, lagged, output_scales, simulate
from plantfit.models.state_space import StateSpace

_ENOUGH = 10


def simulate_delayed(model: StateSpace, u: ArrayLike, y0: ArrayLike) -> Floats:
    """Before the log the input was u[0], or what holds the first output: whichever suits `y0`.

    Where `y0` reaches well past the dead time, the run from there on needs neither guess.
    """
    plain = simulate(model, u, y0)  # This also checks the arguments.
    inputs, outputs = columns(u, "u", len(model.inputs)), columns(y0, "y0", len(model.outputs))
    if not len(inputs):
        return plain
    prompt, lag = replace(model, input_lag=0), max(model.lags)
    v = lagged(inputs, model.lags, equilibrium(model, output=first_known(outputs)).input)
    resting = simulate(prompt, v, outputs)
    errors = [
        np.nansum(((by_channel(run)[: len(outputs)] - outputs) / output_scales(model)) ** 2)
        for run in (plain, resting)
    ]
    best = resting if errors[1] < errors[0] / 2 and np.isfinite(resting).all() else plain
    if np.isfinite(outputs[lag:]).sum() >= max(_ENOUGH, 2 * model.states):
        best[lag:] = simulate(prompt, v[lag:], outputs[lag:])
    return best
