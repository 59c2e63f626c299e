"""Guards that set a reading which stands still against the sensors that take no setpoint."""

from typing import Any

import numpy as np

from plantfit.blocks.affine import Signal
from plantfit.blocks.program import Program, switch
from plantfit.control.multivariable.law import Builder
from plantfit.control.multivariable.plant import Plant
from plantfit_wire import faults

_MEMORY = 8  # Ticks over which a still sensor's surprises add up
_UNANSWERED = 0.5  # Of that sensor's scale
_TURNS = 3.5  # Of a state, while the output stands still. A falling plant makes one or two.


def watch_states(built: Builder) -> None:
    plant = built.law.plant
    states = [i for i in range(len(plant.C)) if i not in plant.outputs]
    for sensor in states:
        _require_answer(built, sensor)
    if states and len(plant.drives) == 1 and (rate := _falling_rate(plant)):
        _require_balancing(built, states, rate)


def _band(built: Builder, sensor: int) -> float:
    plant, resolution = built.law.plant, np.ravel(built.model.resolution)[sensor]
    return float(max(5 * plant.noise[sensor] * plant.scale[sensor], 1.5 * resolution))


def _if_still(built: Builder, sensor: int, band: float, still: Any, moved: Any) -> None:
    """Set the rows `moved` whenever the reading has gone further than `band`."""
    reading = built.readings[sensor]
    anchor = built.program.signal("last moved", reading.low, reading.high)
    moved, change = {**moved, anchor: reading}, reading - anchor
    built.program.set(switch(change, band, switch(change, -band, moved, still), moved))


def _require_answer(built: Builder, sensor: int) -> None:
    """A state may not stand still while the model keeps saying that it moved."""
    most = _UNANSWERED + 20 * built.law.plant.noise[sensor]
    missed = built.program.signal("unanswered", -most, most, fault=faults.NO_RESPONSE)
    still = {missed: missed * (1 - 1 / _MEMORY) + built.surprises[sensor]}
    _if_still(built, sensor, _band(built, sensor), still, {missed: 0.0})


def _falling_rate(plant: Plant) -> float:
    """In a tick, for an unstable plant that holding its output still would not hold; else 0."""
    from scipy.linalg import eigvals

    n, y, u = len(plant.A), list(plant.outputs), list(plant.drives)
    system = np.block([[plant.A, plant.B[:, u]], [plant.C[y], plant.D[y][:, u]]])
    zeros = eigvals(system, np.diag([*np.ones(n), 0.0]))
    growth = np.linalg.eigvals(plant.A).real.max()
    # Those far from the unstable pole come from sampling, or from the fit.
    near = [z.real for z in zeros if growth / 3 < z.real <= abs(z) < 3 * growth]
    return float(max(near, default=0.0))


def _require_balancing(built: Builder, states: list[int], rate: float) -> None:
    """A pendulum is balanced only by moving its cart, so a cart that reads still is not believed.

    The load would show it too late: a cart runs off its track on a small share of the drive.
    """
    plant, program = built.law.plant, built.program
    (output,), turn = plant.outputs, 1j * rate * np.eye(len(plant.A))
    sizes = (
        abs(plant.C @ np.linalg.solve(turn - plant.A, plant.B[:, plant.drives[0]])) * plant.scale
    )
    band = _band(built, output)
    turns = program.signal("turns", 0, _TURNS, fault=faults.NO_RESPONSE)
    for sensor in states:  # Each must move by enough for the output to show it.
        least = _band(built, sensor) + 2 * band * sizes[sensor] / sizes[output]
        program.set(_turning(program, built.readings[sensor], least, turns))
    _if_still(built, output, band, {}, {turns: 0.0})


def _turning(program: Program, reading: Signal, least: float, turns: Signal) -> Any:
    """A tree that counts the times that the reading goes back by `least` from its extreme."""
    extreme = program.signal("extreme", reading.low, reading.high)
    rising = program.signal("rising", 0, 1)

    def going(sign: int) -> Any:
        ahead = (reading - extreme) * sign
        turn = {extreme: reading, rising: float(sign < 0), turns: turns + 1}
        return switch(ahead, 0.0, switch(ahead, -least, turn, {}), {extreme: reading})

    return switch(rising, 0.5, going(-1), going(1))
