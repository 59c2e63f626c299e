"""A model's table run over an input, through the board's own kernel."""

from collections.abc import Mapping
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from plantfit.arrays import Floats, as_given
from plantfit.blocks.model_program import port_names
from plantfit.errors import TableError
from plantfit.models.model import Model
from plantfit.tables.scaling import Slot


def simulate(
    run: Any,
    description: Mapping[str, Any],
    model: Model | None,
    u: ArrayLike,
    y0: ArrayLike | None,
) -> Floats:
    """`run` is a fresh `KernelRun` of the table, and `model` what it was compiled from."""
    if (kind := description["kind"]) != "model":
        raise TableError(f"Only a model's table can be simulated; this is a {kind}'s.")
    sources, results = port_names(
        *(len(description.get(side, "1")) for side in ("inputs", "outputs"))
    )
    inputs, slots = (
        np.asarray(u, dtype=float),
        [Slot(*description["ports"][name]) for name in sources],
    )
    inputs = inputs[:, None] if inputs.ndim == 1 else inputs
    low, high = np.array([(slot.origin, slot.high) for slot in slots]).T
    if inputs.shape[1:] != low.shape or not ((inputs >= low) & (inputs <= high)).all():
        ranges = " and ".join(f"from {slot.origin:.4g} to {slot.high:.4g}" for slot in slots)
        raise TableError(
            f"The table takes a column for each input: inputs {ranges}. Fit the model on data "
            "that covers yours."
        )
    if y0 is not None:
        if model is None:
            raise TableError("A table from a file starts from rest. To use y0, compile its model.")
        from plantfit.models.simulation import initial_state

        for name, value in zip(sources, inputs[0], strict=True):
            run[name] = value
        for _ in range(max(model.lags)):
            run.step()
        for index, value in enumerate(initial_state(model, inputs, y0)):
            run[f"x{index + 1}"] = value
    return as_given(run.play(dict(zip(sources, inputs.T, strict=True)), results)[0])
