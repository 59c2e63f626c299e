"""Opens a controller file: versioned JSON that holds the model and every designed number."""

import json
from dataclasses import MISSING, dataclass, replace
from pathlib import Path
from typing import Any

import msgspec

from plantfit.blocks.curves import Curve
from plantfit.control.controller import FORMAT, VERSION, Controller, stored_fields
from plantfit.control.inverse import Inverse
from plantfit.control.multivariable import controller as multivariable
from plantfit.control.specification import recoverable
from plantfit.control.transfer import Coefficients, Transfer
from plantfit.errors import DataError, PlantfitError
from plantfit.models import files as model_files
from plantfit.models.file_format import tree_from
from plantfit.models.model import Model
from plantfit.storage import PathLike, require_version

_VERSIONS = {FORMAT: VERSION, multivariable.FORMAT: multivariable.VERSION}
_REMEDY = "Make one with `plantfit design MODEL -o FILE`."


@dataclass
class _Split:
    on: Coefficients
    threshold: float
    width: float
    below: _Split | Coefficients
    above: _Split | Coefficients


@dataclass
class _Inverse:
    plant: Transfer
    tree: _Split | Coefficients
    curve: Curve | None


def load_controller(path: PathLike) -> Controller | Any:
    """Read the controller file at `path`.

    Returns:
        A `Controller`, or for several channels a `MultivariableController`.

    >>> model = plantfit.from_continuous([1], [0.1, 1], "10ms", input_range=(0, 3.3))
    >>> controller = plantfit.design(model, settling="300ms")
    >>> controller.save("rc.controller.json")
    >>> plantfit.load_controller("rc.controller.json").period
    0.01
    """
    try:
        content = json.loads(Path(path).read_bytes())
    except OSError as error:
        raise DataError(f"Cannot open {path}: {error.strerror}.") from None
    except ValueError, RecursionError:
        content = None
    if not isinstance(content, dict) or content.get("format") not in list(_VERSIONS):
        raise DataError(f"{path} is not a controller file. {_REMEDY}")
    require_version(str(path), content.get("version"), _VERSIONS[content["format"]])
    try:
        if content["format"] == multivariable.FORMAT:
            return multivariable.from_dict(content)
        parts = {
            f.name: msgspec.convert(content[f.name], f.type)
            for f in stored_fields()
            if f.name in content or f.default is MISSING
        }
        stored = msgspec.convert(content["inverse"], _Inverse)
        inverse = Inverse(stored.plant, tree_from(stored.tree, tuple), stored.curve)
        controller = Controller(model_files.from_dict(content["model"]), inverse=inverse, **parts)
        asked = controller.specification
        transfers = inverse.plant, controller.feedback.law, controller.response.reference
        if not asked.settling or min(transfer.lag for transfer in transfers) < 0:
            raise ValueError("a settling time or a lag is not positive")
        setpoints = recoverable(asked.setpoints, inverse.plant, controller.extent.reach)
        controller = replace(controller, specification=replace(asked, setpoints=setpoints))
        controller.program()
    except (LookupError, ValueError, ArithmeticError, RecursionError, PlantfitError) as error:
        raise DataError(f"The controller in {path} is damaged ({error}). {_REMEDY}") from None
    return controller


def load_model_or_controller(path: PathLike) -> Model | Controller:
    try:
        kind = json.loads(Path(path).read_bytes())["format"]
    except OSError, ValueError, LookupError, TypeError, RecursionError:
        kind = None  # `load` names the cause.
    return (
        load_controller(path) if kind in (FORMAT, multivariable.FORMAT) else model_files.load(path)
    )
