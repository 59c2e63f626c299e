"""Setpoints by name, as a plan for a table of several channels."""

from typing import Any

import numpy as np

from plantfit.blocks.excitations import Excitation
from plantfit.errors import RigError
from plantfit.tables.channel_ports import named_setpoints
from plantfit.tables.linking import Plan
from plantfit.tables.table import Table


def by_output(table: Table, setpoint: Any) -> dict[str, list[float]]:
    """Each output's setpoints in turn. A lone output needs no name; a lone value lasts."""
    outputs = table.description["outputs"]
    setpoint = {} if setpoint is None else named_setpoints(table, setpoint)
    if set(setpoint) != set(outputs):
        example = ",".join(f"{name}=VALUE" for name in outputs)
        raise RigError(f"Give a setpoint for each of {', '.join(outputs)}: --setpoint {example}.")
    try:
        lists = np.broadcast_arrays(*(np.array(setpoint[n], float, ndmin=1) for n in outputs))
    except TypeError, ValueError:
        lists = ()
    if not lists or lists[0].ndim != 1 or not lists[0].size:
        raise RigError("Give each output one setpoint, or as many as the others have.")
    return {name: values.tolist() for name, values in zip(outputs, lists, strict=True)}


def held(table: Table, setpoint: Any) -> dict[str, float]:
    lists = by_output(table, setpoint)
    if any(len(values) > 1 for values in lists.values()):
        raise RigError("Give just one setpoint for each output.")
    return {name: values[0] for name, values in lists.items()}


def control_plan(table: Table, setpoint: Any, hold: int | None, samples: int) -> Plan:
    """`hold` is in ticks. Without it, the steps share `samples`, or each gets time to settle."""
    if setpoint is None:
        setpoint = table.description.get("plan", {}).get("setpoints") or None
    lists = by_output(table, setpoint)
    count = len(next(iter(lists.values())))
    if count == 1 and hold is None:
        return Plan(samples, setpoints=held(table, lists))
    if hold is None:
        usual = round(3 * table.description["design"]["full_move"] / table.period)
        hold = samples // count if samples else usual
    hold = max(1, hold)
    profiles = {
        f"setpoint {name}": Excitation("sequence", 0, 0, samples, hold, values=values)
        for name, values in lists.items()
    }
    return Plan(samples or hold * count, signals=profiles)
