"""Many ticks in one call. Like the kernel, this is source for the specialiser."""

from typing import Any

from plantfit.tables.native.host import run


def play(table: Any, places: Any, given: Any, taken: Any, ticks: int) -> int:
    """Returns the ticks completed, and leaves any fault in the first word of `taken`'s next row.

    `places` holds the widths of a row of `given` and of `taken`, then the signals of their columns.
    """
    tick = 0
    while tick < ticks:
        column = 0
        while column < places[0]:
            table[places[column + 2]] = given[tick * places[0] + column]
            column += 1
        fault = run(table)
        if fault:
            taken[tick * places[1]] = fault
            return tick
        column = 0
        while column < places[1]:
            taken[tick * places[1] + column] = table[places[places[0] + column + 2]]
            column += 1
        tick += 1
    return tick
