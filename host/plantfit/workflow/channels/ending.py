"""The end of a run whose table winds the plant down, since letting go would pass a `keep`."""

from dataclasses import replace

import numpy as np

from plantfit.arrays import Floats
from plantfit.blocks.excitations import Excitation
from plantfit.rigs.rig import Rig
from plantfit.tables.linking import Plan
from plantfit.tables.table import Table

_COASTING = 0.25  # Of the time allowed, so that the next run finds the plant at rest


def with_ending(table: Table, plan: Plan) -> Plan:
    """A run of a set length goes on for as long as its table may take."""
    ticks = table.description.get("winding_down")
    if not (ticks and plan.samples):
        return plan
    ending = Excitation("sequence", 0, 0, plan.samples + ticks, plan.samples, values=(0, 1))
    return replace(plan, samples=ending.samples, signals={**plan.signals, "ending": ending})


class WindingDown:
    """Follows the rows that come after a run's end. At most `samples` of them are waited for."""

    def __init__(self, rig: Rig, samples: float) -> None:
        self._drives, self._samples = rig.drives, samples
        self._seen = self._off = 0

    def is_over(self, rows: Floats) -> bool:
        apart = abs(rows[:, : len(self._drives)] - [drive.rest for drive in self._drives])
        on = np.flatnonzero((apart > [drive.per_level for drive in self._drives]).any(axis=1))
        self._off = len(rows) - 1 - int(on[-1]) if len(on) else self._off + len(rows)
        self._seen += len(rows)
        return self._off > _COASTING * self._samples or self._seen >= self._samples
