"""From a name such as `arm?inertia=2&seed=3` or `my_plant.py:tank` to an emulated board."""

import inspect
import os
import re
import runpy
from collections.abc import Callable
from dataclasses import replace
from hashlib import sha256
from pathlib import Path
from typing import Any
from urllib.parse import parse_qsl

from platformdirs import user_cache_path

from plantfit.emulator.board import Emulator
from plantfit.emulator.coupled_plants import COUPLED_PLANTS
from plantfit.emulator.mystery import reveal
from plantfit.emulator.plant import Plant
from plantfit.emulator.plants import PLANTS
from plantfit.emulator.port import EmulatedPort
from plantfit.errors import PlantfitError
from plantfit.rigs.rig import Rig
from plantfit.rigs.templates import template

_MOST_STATES = 16
_NAMED = PLANTS | COUPLED_PLANTS


def emulate(
    plant: str | Plant, rig: Rig | None = None, keep: bool = False, speed: float = 0
) -> EmulatedPort:
    """An emulated board that runs the real firmware, wired to a simulated plant.

    Args:
        plant: A `Plant`, or a name with any options, such as "rc" or "motor?seed=2".
        rig: Its wiring; by default the plant's own template.
        keep: Whether what is stored on a named plant's board is still there next time.
        speed: Its pace: 1 is real time, and 0 is as quick as can be.

    Returns:
        A serial port, to give wherever a board is asked for.

    >>> plantfit.record(plantfit.emulate("rc?seed=2"), samples=20).y.shape
    (20,)
    """
    if isinstance(plant, Plant):
        return EmulatedPort(Emulator(plant, rig or template(plant.rig)), speed=speed)
    name, _, query = plant.partition("?")
    options = dict(parse_qsl(query.replace(",", "&"), keep_blank_values=True))
    broken = options.pop("break", None)
    numbers = {key: _number(key, value) for key, value in options.items()}
    seed, speed = int(numbers.pop("seed", 0)), numbers.pop("speed", speed)
    interpret = bool(numbers.pop("interpret", 0))
    chosen = find_plant(name, **numbers)
    folder = _folder(name) if keep else None
    emulator = Emulator(chosen, rig or template(chosen.rig), seed, folder, interpret=interpret)
    if broken is not None:
        kind, _, when = broken.partition("@")
        emulator.wiring.require_break(kind)
        time = _number("break", when or "0")
        emulator.events.append((time, lambda: setattr(emulator.wiring, "broken", kind)))
    return EmulatedPort(emulator, f"emulator:{plant}", speed)


def find_plant(name: str, **parameters: float) -> Plant:
    if name.startswith("mystery"):
        plant = reveal(name).plant
        return _built(name, lambda: plant, parameters)
    if name.lower() in _NAMED:
        return _built(name, _NAMED[name.lower()], parameters)
    if own := re.fullmatch(r"(.+\.py)(?::(\w+))?", name):
        return _users_plant(Path(own[1]), own[2] or "plant", parameters)
    raise PlantfitError(
        f"There is no plant {name!r}. Choose from {', '.join(_NAMED)} and mystery-N, "
        "or give your own as FILE.py:FUNCTION."
    )


def _number(key: str, text: str) -> float:
    try:
        return float(text)
    except ValueError:
        raise PlantfitError(f"The plant's option {key} needs a number, not {text!r}.") from None


def _built(name: str, make: Callable[..., Plant], parameters: dict[str, float]) -> Plant:
    known = [*inspect.signature(make).parameters]
    noise = (
        {} if "noise" in known or "noise" not in parameters else {"noise": parameters.pop("noise")}
    )
    if unknown := [key for key in parameters if key not in known]:
        options = ", ".join(dict.fromkeys([*known, "noise", "seed", "speed", "break"]))
        raise PlantfitError(f"The plant {name} has no option {unknown[0]!r}. It has {options}.")
    try:
        return replace(make(**parameters), **noise)  # type: ignore[arg-type]
    except Exception as error:
        raise PlantfitError(f"Cannot make the plant {name}: {error}.") from None


def _users_plant(path: Path, name: str, parameters: dict[str, float]) -> Plant:
    """A Plant, a function that returns one, or a function dx/dt = f(x, u) that starts at zero."""
    try:
        found: Any = runpy.run_path(str(path)).get(name)
    except Exception as error:
        raise PlantfitError(f"Cannot run {path}: {error}.") from None
    if isinstance(found, Plant):
        return _built(name, lambda: found, parameters)
    if not callable(found):
        raise PlantfitError(f"{path} has no function {name!r}. Name it, as in {path}:FUNCTION.")
    arguments = inspect.signature(found).parameters.values()
    if sum(argument.default is argument.empty for argument in arguments) != 2:
        return _built(name, found, parameters)
    return _built(name, lambda: Plant(found, _rest(found)), parameters)


def _rest(derivative: Callable[..., Any]) -> tuple[float, ...]:
    failure: object = "it must return a list with one derivative for each state"
    for count in range(1, _MOST_STATES + 1):
        try:
            if len(derivative([0.0] * count, 0.0)) == count:
                return (0.0,) * count
        except IndexError:
            continue
        except ValueError as error:  # Also what unpacking too few states raises
            failure = error
    raise ValueError(failure)


def _folder(name: str) -> Path:
    home = os.environ.get("PLANTFIT_EMULATOR_HOME") or user_cache_path("plantfit") / "emulator"
    return Path(home) / (name if name in _NAMED else sha256(name.encode()).hexdigest()[:16])
