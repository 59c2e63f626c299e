"""Dry friction on a plant that only feedback holds, where a search for regions finds too little.

The direction of travel is known from the encoder, so a linear fit can take it as one more input.
"""

from dataclasses import replace

import numpy as np

from plantfit.identify.fitting import fit
from plantfit.models.model import Model, Region
from plantfit.models.tree import Split
from plantfit.records.channels import Channel
from plantfit.records.record import Record

_DAMPING = 0.15  # The share of the speed that the ramp through zero takes off in a tick


def with_friction(records: list[Record], order: int) -> Model | None:
    """On the first output that is a position. None if there is none, or nothing rubs."""
    first = records[0]
    kinds = zip(first.outputs, np.atleast_1d(first.info.get("motion", "")), strict=False)
    index = next(
        (i for i, (c, kind) in enumerate(kinds) if kind == "position" and not c.state), None
    )
    if index is None or not first.info.get("closed_loop"):
        return None
    # Further states would only learn the next reading from its direction.
    wider = fit([_with_direction(record, index) for record in records], "linear", max_order=order)
    n, m, rows = wider.states, len(first.inputs), wider.regions[0].rows
    speed, rubbing = wider.reading[index, :n] @ rows[:, :n], rows[:, n + m]
    if (slowing := -float(speed @ rubbing)) <= 0:
        return None
    A, B, b = rows[:, :n], rows[:, n : n + m], rows[:, -1]
    sides = (Region(A, B, b + way * rubbing) for way in (-1, 1))
    return replace(
        wider,
        tree=Split((*speed.tolist(), *[0.0] * m), 0.0, 2 * slowing / _DAMPING, *sides),
        D=wider.reading[:, n : n + m],
        input_lag=wider.lags[:m],
        input=first.inputs,
        input_range=wider.input_ranges[:m],
        input_limits=first.info.get("input_limits"),
        uncertainty=None,  # It would show the errors of direction at each turn, not the dynamics.
    )


def _with_direction(record: Record, index: int) -> Record:
    y = record.Y[:, index]
    direction = np.sign(np.diff(y, append=y[-1]))
    return replace(
        record,
        u=np.column_stack([record.U, direction]),
        input=(*record.inputs, Channel("direction", disturbance=True)),
        info={key: value for key, value in record.info.items() if "input" not in key},
    )
