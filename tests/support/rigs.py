"""Emulated boards and controllers for them."""

from functools import cache

import msgspec

import hand_models
import plantfit
from plantfit.rigs.templates import template


def varied(name, **changes):
    """A template with keys changed: varied("rc", limits={"max": 2})."""
    values = msgspec.to_builtins(template(name))
    for key, change in changes.items():
        fresh = not isinstance(change, dict) or "kind" in change
        values[key] = change if fresh else values[key] | change
    return msgspec.convert(values, plantfit.Rig)


def board_with(plant, rig=None):
    port = plantfit.emulate(plant, rig)
    return plantfit.connect(port), port.emulator


@cache
def rc_controller(settling=0.3, **options):
    ranges = {"input_range": (0, 3.3), "output_range": (0, 3.3)}
    model = plantfit.from_continuous([1], [0.1, 1], 0.005, **ranges)
    return plantfit.design(model, settling=settling, **options)


@cache
def heater_controller(**options):

    return plantfit.design(hand_models.heater(), **options)


def watch_input(emulator, period):
    """A list that fills with (time, the plant's input) as the board's time passes."""
    seen = []

    def note():
        seen.append((emulator.time, emulator.wiring.input))
        emulator.events.append((emulator.time + period, note))

    note()
    return seen
