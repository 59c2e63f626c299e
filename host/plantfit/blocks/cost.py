"""Predicts what a program costs in its worst tick, on an RP2040 at 125 MHz.

tools/benchmarks/code_speed.py and board_speed.py compare these predictions with the emulated chip.
"""

import math
from typing import NamedTuple

from plantfit.blocks.affine import Signal
from plantfit.blocks.lowering import Branch, Operation, Row, Tree, lowered
from plantfit.blocks.model_program import model_program
from plantfit.blocks.program import Delay, Play, Product
from plantfit.models.model import Model


class Costs(NamedTuple):
    """In microseconds. A `shift` is a term whose coefficient is a power of two."""

    row: float
    term: float
    shift: float
    split: float  # With the ELSE that ends its first side
    ramp: float
    mix: float
    join: float
    others: dict[type, float]


VIPER = Costs(0.78, 0.50, 0.50, 0.60, 0.60, 0.60, 0.35, {Product: 1.4, Delay: 1.0, Play: 1.7})
MACHINE = Costs(0.11, 0.115, 0.04, 0.07, 0.30, 0.19, 0.0, {Product: 0.4, Delay: 0.2, Play: 0.45})
CALL = 4.5e-6  # Of the viper kernel
LEAST_SPEED_UP = 4.0  # Of machine code over viper, on any kind of table
_SEARCHED_RAMPS = 8  # Deeper than this, every ramp is taken to be entered.

_Known = dict[Signal, tuple[float, float]]


def model_seconds(model: Model) -> float:
    """One step of the model, as machine code."""
    return seconds(lowered(model_program(model).steps), MACHINE)


def seconds(operations: list[Operation], costs: Costs = VIPER, precise: bool = False) -> float:
    if precise:
        costs = costs._replace(term=2 * costs.term)
    return _cost(costs, operations, {}, 0, False) / 1e6


def _cost(
    costs: Costs, operations: list[Operation], known: _Known, ramps: int, mixing: bool
) -> float:
    total = 0.0
    for operation in operations:
        if isinstance(operation, Row):
            total += _row_cost(costs, operation) + costs.mix * (mixing and operation.mixed)
        elif isinstance(operation, Tree):
            total += _cost(costs, operation.operations, {}, 0, False)
            total += costs.join * operation.blends
        elif isinstance(operation, Branch):
            total += costs.split + _branch_cost(costs, operation, known, ramps, mixing)
        else:
            total += costs.others[type(operation)]
    return total


def _row_cost(costs: Costs, row: Row) -> float:
    """One signal with a positive power of two is the row's base, which is not a term."""
    fractions = [math.frexp(coefficient)[0] for coefficient in row.value.terms.values()]
    shifts = sum(abs(fraction) == 0.5 for fraction in fractions)
    terms = costs.term * (len(fractions) - shifts)
    return costs.row + terms + costs.shift * (shifts - (0.5 in fractions))


def _branch_cost(costs: Costs, branch: Branch, known: _Known, ramps: int, mixing: bool) -> float:
    """The dearest way through that the splits above leave open."""
    least, most = known.get(branch.signal, (-math.inf, math.inf))
    start, end = branch.threshold - branch.width / 2, branch.threshold + branch.width / 2
    ramps += branch.width > 0
    if branch.width and ramps > _SEARCHED_RAMPS:
        return costs.ramp + _cost(costs, branch.below + branch.above, known, ramps, True)
    ways = (
        (-math.inf, start, branch.below, False),
        (end, math.inf, branch.above, False),
        (start, end, branch.below + branch.above, True),
    )
    totals = [0.0]
    for low, high, operations, blend in ways:
        within = max(low, least), min(high, most)
        if within[0] < within[1]:
            narrowed = {**known, branch.signal: within}
            totals.append(
                costs.ramp * blend + _cost(costs, operations, narrowed, ramps, mixing or blend)
            )
    return max(totals)
