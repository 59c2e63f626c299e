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
    """Design a controller for a model, and check it in the board's fixed-point arithmetic.

    Args:
        model: The plant's model.
        options: Any of the following.
        settling: The time to come within 2%, in seconds or as text; by default the quickest that
            holds.
        overshoot: In percent; by default none.
        reference: The wanted response as (numerator, denominator) in s, in place of those two.
        step: The size of step for which the response must hold, in the output's unit.
        limits: The drive's (low, high); by default the rig's, or else the data's.
        rate_limit: The drive's largest change in a second.
        setpoints: The (low, high) that the board will accept.
        feedback: Fixes the feedback's bandwidth, in rad/s.
        adapt: Whether to learn a changed load or supply while running.
        trip: Stop the loop when the output is this far from the model's.
        keep: Bounds (low, high) that outputs must stay inside, by name.
        states: The names of outputs that take no setpoint.

    Returns:
        A `Controller`, whose `predicted` step comes from the board's own kernel. Several channels,
        or `keep`, give a `MultivariableController`. That takes `settling`, `overshoot`, `step`,
        `limits`, `rate_limit` and `setpoints` for all channels or as a mapping by name, and none of
        `reference`, `feedback`, `adapt` and `trip`.

    Raises:
        DesignError: The specification is out of reach. The message says what would do.

    >>> model = plantfit.from_continuous([1], [0.1, 1], "10ms", input_range=(0, 3.3))
    >>> round(plantfit.design(model, settling="500ms").predicted.settling, 1)
    0.5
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
