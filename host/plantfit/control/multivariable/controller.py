"""A designed controller of several sensors or drives, and its file."""

import json
from dataclasses import dataclass, fields
from importlib import import_module
from typing import Any

import msgspec
import numpy as np

from plantfit.blocks.program import Program
from plantfit.control.multivariable.cross_check import cross_check
from plantfit.control.multivariable.feedback import Margins
from plantfit.control.multivariable.guards import add_guards
from plantfit.control.multivariable.law import Builder, Law
from plantfit.control.multivariable.lookahead import Lookahead
from plantfit.control.multivariable.specification import Specification, Step
from plantfit.json_values import to_json_values
from plantfit.models import files as model_files
from plantfit.models.model import Model
from plantfit.storage import PathLike, write_whole
from plantfit.units import time_text

FORMAT, VERSION = "plantfit multivariable controller", 1


@dataclass(frozen=True, eq=False)
class MultivariableController:
    """What `design` gives for a model of several channels, or with a bound to keep.

    Attributes:
        model: The model that it was designed for.
        specification: What was asked, with the defaults filled in.
        law: The observer and the state feedback.
        weights: The regulator's, on each output's error.
        lookahead: The predictions with which it keeps bounds.
        margins: For all loops at once, in the middle of the setpoints and at their ends.
        drive_noise: Each drive's standard deviation from the sensors' noise, by name.
        predicted: Each output's checked step on the model, by name.
        full_moves: Likewise from end to end of its setpoints, or as far as the drives can hold it.
        centre: The setpoints at which the other outputs are held meanwhile.
        precise: Whether its table needs coefficients of 32 bits.

    >>> model = plantfit.from_continuous([1], [0.1, 1], "10ms", input_range=(0, 3.3))
    >>> controller = plantfit.design(model, settling="300ms", keep={"y": (0, 3)})
    >>> isinstance(controller, plantfit.MultivariableController), list(controller.predicted)
    (True, ['y'])
    """

    model: Model
    specification: Specification
    law: Law
    weights: tuple[float, ...]
    lookahead: Lookahead
    margins: Margins
    drive_noise: dict[str, float]
    predicted: dict[str, Step]
    full_moves: dict[str, Step]
    centre: dict[str, float]
    precise: bool = False

    @property
    def period(self) -> float:
        """Seconds between ticks."""
        return self.model.period

    def program(self, guarded: bool = False) -> Program:
        """The law alone or, if `guarded`, as its table holds it."""
        bandwidth, noise = self.margins.bandwidth * self.period, list(self.drive_noise.values())
        builder = Builder(self.model, self.specification, self.law)
        if guarded:
            cross_check(builder, bandwidth)
        program = builder.build(
            (lambda built: add_guards(built, bandwidth, noise)) if guarded else None
        )
        program.notes["design"] = self._asked()
        return program

    def _asked(self) -> dict[str, Any]:
        """What a run is judged by, with an entry for each sensor."""
        asked, steps = self.specification, self.predicted
        names = [channel.name for channel in self.model.outputs]
        per_sensor: dict[str, Any] = {
            "settling": [asked.settling.get(name) for name in names],
            "overshoot": [steps[name].overshoot if name in steps else None for name in names],
            "by_size": [self._by_size(name) if name in steps else None for name in names],
        }
        if len(names) == 1:
            per_sensor = {key: values[0] for key, values in per_sensor.items()}
        longest = max(step.longest for step in (*steps.values(), *self.full_moves.values()))
        limits = list(asked.limits.values())
        return per_sensor | {"limits": limits, "keep": asked.keep, "full_move": longest}

    def _by_size(self, name: str) -> list[list[float]]:
        """The sizes of the checked step and the full move, and their slower settling times."""
        both = self.predicted[name], self.full_moves[name]
        return [[abs(s.target - s.start) for s in both], [s.longest for s in both]]

    def save(self, path: PathLike) -> None:
        """Write the controller to `path` as JSON, which `plantfit.load_controller` opens."""
        content = {"format": FORMAT, "version": VERSION}
        content |= {f.name: _as_data(getattr(self, f.name)) for f in fields(self)[1:]}
        content["model"] = model_files.to_dict(self.model)
        write_whole(path, (json.dumps(content, indent=1) + "\n").encode())

    def summary(self) -> dict[str, Any]:
        """The design's figures, as plain JSON values."""
        shown = [f.name for f in fields(self) if f.name not in ("model", "law")]
        figures = {name: _as_data(getattr(self, name)) for name in shown}
        return {"period_s": self.period, "steps": figures.pop("predicted"), **figures}

    def __str__(self) -> str:
        asked, margins, model = self.specification, self.margins, self.model
        lines = [
            f"Controller of {', '.join(asked.setpoints)} by {', '.join(asked.limits)}, "
            f"every {time_text(self.period)}",
            "  output              from         to   settling  overshoot  others move",
        ]
        for name in asked.setpoints:
            for label, step in ((name, self.predicted[name]), ("", self.full_moves[name])):
                lines.append(
                    f"  {label:12}{step.start:12.4g}{step.target:11.4g}"
                    f"{time_text(step.settling or 0):>11}{step.overshoot:10.1f}%"
                    + f"{step.coupling:12.1f}%"
                    * (len(asked.setpoints) > 1)
                )
        for name, (low, high) in asked.limits.items():
            rate = f", {asked.rate_limit[name]:g} a second" if name in asked.rate_limit else ""
            noise = self.drive_noise[name]
            lines.append(
                f"  drive      {name}: {low:g} to {high:g}{rate}, with noise of {noise:.2g}"
            )
        lines += [f"  keeps      {n}: {low:g} to {high:g}" for n, (low, high) in asked.keep.items()]
        if fed := [channel.name for channel in model.inputs if channel.disturbance]:
            lines.append(f"  forward    from {', '.join(fed)}")
        lines += [
            f"  feedback   {margins.bandwidth:.3g} rad/s, with integral action",
            f"  all loops  sensitivity peak {margins.sensitivity_peak:.2f}, gain margin x "
            f"{margins.gain:.3g}, phase margin {margins.phase:.0f} deg",
        ]
        return "\n".join(lines)

    def _repr_html_(self) -> str:
        return str(import_module("plantfit").notebook_html(self))


def from_dict(content: dict[str, Any]) -> MultivariableController:
    """Raises ValueError or LookupError if the content is damaged."""
    parts = {
        f.name: msgspec.convert(content[f.name], f.type, dec_hook=_array)
        for f in fields(MultivariableController)[1:]
    }
    controller = MultivariableController(model_files.from_dict(content["model"]), **parts)
    try:
        controller.program(guarded=True)
    except TypeError as error:
        raise ValueError(error) from None
    return controller


def _as_data(value: Any) -> Any:
    def listed(array: Any) -> Any:
        return [array.shape, array.ravel().tolist()] if array.ndim else array.item()

    return to_json_values(msgspec.to_builtins(value, enc_hook=listed))


def _array(_: Any, stored: Any) -> Any:
    shape, values = stored
    return np.asarray_chkfinite(values, dtype=float).reshape(shape)
