"""The best PID for a model, beside plantfit's own controller."""

from contextlib import suppress

from plantfit.errors import DesignError, TableError
from plantfit.models.model import Model
from plantfit.pid.export import Pid, best_pid, drive_limits
from plantfit.pid.search import MOST_PEAK
from plantfit.tables.checked import compile_table
from plantfit.workflow.designing import design


def design_pid(
    model: Model, *, peak: float | None = None, limits: tuple[float, float] | None = None
) -> Pid:
    """The PID with the least error after steps and a load, at a stated robustness.

    Args:
        model: Of one input and one output.
        peak: The largest sensitivity allowed, from 1.1 to 4. 1.4 is cautious and 2 is brisk. By
            default 2, or more on a plant where no PID gets far below that.
        limits: The drive's lowest and highest value; by default the rig's, or else the data's.

    Returns:
        A `Pid`, whose `gains` are in parallel form, in the model's units and seconds.

    >>> motor = plantfit.from_continuous([2], [0.1, 1, 0], "5ms", input_range=(-12, 12))
    >>> pid = plantfit.design_pid(motor, peak=1.5)
    >>> round(pid.sensitivity_peak, 1), round(pid.motor.kv, 2), round(pid.motor.ka, 3)
    (1.5, 0.5, 0.05)
    """
    if peak is not None and not 1.1 <= peak <= MOST_PEAK:
        raise DesignError(f"Give a sensitivity peak from 1.1 to 4, not {peak:g}.")
    limits = drive_limits(model, limits)
    if model.evidence.poor:
        said = " ".join(f"{f.message} {f.advice}".strip() for f in model.evidence.findings)
        raise DesignError(f"The model is too poor to tune a PID on. {said}".strip())
    own = None
    with suppress(DesignError, TableError):
        controller = design(model, limits=limits)
        own = controller, compile_table(controller).start()
    return best_pid(model, own, peak, limits)
