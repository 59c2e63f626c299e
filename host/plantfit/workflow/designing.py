"""Designs a controller, and proves it in the board's arithmetic before anything moves."""

from dataclasses import replace
from typing import Any

from plantfit.control.controller import Controller
from plantfit.control.design import design_controller
from plantfit.control.designer import shortfall
from plantfit.control.multivariable.specification import is_multivariable
from plantfit.errors import DesignError
from plantfit.models.model import Model
from plantfit.tables.checked import compile_table
from plantfit.workflow.channels.designing import design_channels


def design(model: Model, **options: Any) -> Controller | Any:
    """A controller for the model, whose `predicted` step comes from the board's own kernel.

    The options are those of `plantfit.control.design.design_controller`: settling, overshoot,
    reference, step, limits, rate_limit, setpoints, feedback, adapt and trip.

    A model of several channels, or with `keep` bounds by name, gives a `MultivariableController`.
    That takes settling, overshoot, step, limits, rate_limit and setpoints, each for all channels
    or as a mapping by name, and `states`: the outputs that take no setpoint.

    >>> controller = plantfit.design(model, settling="500ms")  # doctest: +SKIP
    """
    if is_multivariable(model, options.get("keep")):
        return design_channels(model, **options)
    if options.pop("states", None):
        raise DesignError("This model has one output, so there is no other to be a state.")
    options.pop("keep", None)
    controller = design_controller(model, **options)
    predicted = controller.measure_step(compile_table(controller).start())
    if missed := shortfall(controller.specification, predicted, controller.period):
        raise DesignError(
            f"The design holds in floats, but in the board's fixed point {missed}. "
            "Give a narrower range of setpoints, or fit at a longer period."
        )
    return replace(controller, predicted=predicted)
