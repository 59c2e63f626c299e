"""Predicts what a program costs the kernel in its worst tick, on an RP2040 at 125 MHz.

tools/benchmarks/board_speed.py compares these predictions with the emulated chip.
"""

import math

from plantfit.blocks.affine import Signal
from plantfit.blocks.lowering import Branch, Operation, Row, Tree, lowered
from plantfit.blocks.model_program import model_program
from plantfit.blocks.program import Delay, Play, Product
from plantfit.models.model import Model

CALL = 4.5e-6
_ROW = 0.78e-6
_TERM = 0.50e-6
_SPLIT = 0.60e-6  # With the ELSE that ends its first side
_RAMP = 0.60e-6
_MIX = 0.60e-6
_JOIN = 0.35e-6
_OTHERS = {Product: 1.4e-6, Delay: 1.0e-6, Play: 1.7e-6}
_SPEED_UP = 4.0
_SEARCHED_RAMPS = 8  # Deeper than this, every ramp is taken to be entered.

_Known = dict[Signal, tuple[float, float]]


def model_seconds(model: Model) -> float:
    return CALL + seconds(lowered(model_program(model).steps))


def in_machine_code(step_seconds: float) -> float:
    """From the viper kernel's cost, its call included."""
    return (step_seconds - CALL) / _SPEED_UP


def seconds(operations: list[Operation]) -> float:
    return _cost(operations, {}, 0, False)


def _cost(operations: list[Operation], known: _Known, ramps: int, mixing: bool) -> float:
    total = 0.0
    for operation in operations:
        if isinstance(operation, Row):
            terms = operation.value.terms.values()
            free = any(math.frexp(coefficient)[0] == 0.5 for coefficient in terms)
            total += _ROW + _TERM * (len(terms) - free) + _MIX * (mixing and operation.mixed)
        elif isinstance(operation, Tree):
            total += _cost(operation.operations, {}, 0, False) + _JOIN * operation.blends
        elif isinstance(operation, Branch):
            total += _SPLIT + _branch_cost(operation, known, ramps, mixing)
        else:
            total += _OTHERS[type(operation)]
    return total


def _branch_cost(branch: Branch, known: _Known, ramps: int, mixing: bool) -> float:
    """The dearest way through that the splits above leave open."""
    least, most = known.get(branch.signal, (-math.inf, math.inf))
    start, end = branch.threshold - branch.width / 2, branch.threshold + branch.width / 2
    ramps += branch.width > 0
    if branch.width and ramps > _SEARCHED_RAMPS:
        return _RAMP + _cost(branch.below + branch.above, known, ramps, True)
    ways = (
        (-math.inf, start, branch.below, False),
        (end, math.inf, branch.above, False),
        (start, end, branch.below + branch.above, True),
    )
    costs = [0.0]
    for low, high, operations, blend in ways:
        within = max(low, least), min(high, most)
        if within[0] < within[1]:
            narrowed = {**known, branch.signal: within}
            costs.append(_RAMP * blend + _cost(operations, narrowed, ramps, mixing or blend))
    return max(costs)
