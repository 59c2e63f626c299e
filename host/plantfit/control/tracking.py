"""The model, run beside the plant, to see when the plant stops behaving like it."""

import numpy as np

from plantfit.arrays import Floats
from plantfit.blocks import model_program
from plantfit.blocks.affine import Signal
from plantfit.blocks.program import Program
from plantfit.control import survey
from plantfit.control.specification import Range, check_positive, span, widened
from plantfit.control.transfer import continuous
from plantfit.errors import DesignError
from plantfit.models.equilibria import equilibrium
from plantfit.models.model import Model, Region, require_siso
from plantfit_wire import faults

_SLOWER_BY = 4
_STANDS_STILL = 1e-5


def tracking_program(model: Model, trip: float | None = None) -> Program:
    """No control: "dither" passes to "drive", and "prediction" is the model's output.

    With `trip`, a reading that far from the prediction stops the run.
    """
    require_siso(model, "tracking on a board")
    check_positive(trip=trip)
    program = Program(model.period)
    limits = model.input_limits or model_program.input_span(model)
    proper = survey.strictly_proper(model)
    spans = model_program.state_spans(proper, model_program.input_span(model))
    ends = np.sort(proper.C[:, None] * spans).sum(axis=0) + model.d
    measured = program.port("measured", *widened((ends[0], ends[1]), 0.5))
    dither, drive = program.port("dither", *limits), program.port("drive", *limits)
    prediction = watch(program, model, measured, drive, trip)
    program.ports["prediction"] = prediction
    program.set({drive: dither})
    return program


def watch(
    program: Program, model: Model, measured: Signal, drive: Signal, trip: float | None
) -> Signal:
    """Add a slow observer, at a point of the tick where `drive` is still the last tick's.

    Returns its prediction of `measured`.
    """
    model = survey.strictly_proper(model)
    spans = model_program.state_spans(model, (drive.low, drive.high))
    outputs = measured.low, measured.high
    rest, per_output = _rest_line(model)
    ends = np.column_stack([spans, *(rest + per_output * y for y in outputs)])
    if model.state_limits is not None:
        ends = np.clip(ends, *model.state_limits.T[:, :, None])
    states = [program.signal(f"tracked {i + 1}", e.min(), e.max()) for i, e in enumerate(ends)]
    around = -span(outputs), span(outputs)
    bias, first_drive = program.signal("bias", *around), program.signal("first drive", *_of(drive))
    limits, fault = (around, 0) if trip is None else ((-trip, trip), faults.MODEL_MISMATCH)
    residual = program.signal("residual", *limits, fault=fault)
    gains, bias_gain = _observer_gains(model)

    begin = {
        x: measured * slope + at for x, slope, at in zip(states, per_output, rest, strict=True)
    }
    program.at_start({**begin, first_drive: drive})
    acting = drive.as_affine()
    if model.input_lag:
        change = program.let("drive change", drive - first_drive)
        acting = program.delay("late drive change", change, model.input_lag) + first_drive
    model_program.advance(program, model, states, acting, [residual * g for g in gains])
    if bias_gain:
        program.set({bias: bias + residual * bias_gain})
    modelled = model_program.output(model, states, 0.0) + (bias if bias_gain else 0.0)
    prediction = program.let("tracked output", modelled, outputs)
    program.set({residual: measured - prediction})
    return prediction


def _of(signal: Signal) -> Range:
    return signal.low, signal.high


def _rest_line(model: Model) -> tuple[Floats, Floats]:
    """The state at rest for an output of zero, and its slope by the output."""
    low, high = model.output_range or (model.d - 1, model.d + 1)
    near, far = (low + share * (high - low) for share in (0.1, 0.9))
    first, second = (equilibrium(model, output=y).state for y in (near, far))
    slope = (second - first) / ((far - near) or 1.0)
    return first - slope * near, slope


def _observer_gains(model: Model) -> tuple[Floats, float]:
    """Gains on the states and on an output bias, slow enough that a fault shows before it fades.

    A model that forgets by itself gets only the bias. Otherwise the gains are the least that make
    its slow modes decay.
    """
    from scipy.linalg import (
        solve_discrete_are,  # Slow to load, and running a table needs none of it
    )

    region: Region = model.regions[0]
    if len(model.regions) > 1:
        region = survey.typical_region(model, survey.visited(model))
    poles = continuous(np.linalg.eigvals(region.A))
    decays = -poles.real[poles.real < -_STANDS_STILL]
    rate = min(decays.min() if len(decays) else 0.02, 0.1) / _SLOWER_BY
    if len(decays) == model.states:
        return np.zeros(model.states), rate
    # Dividing by the radius makes the modes slower than it unstable, and Riccati mirrors those.
    radius = np.exp(-rate / 2)
    a, c = (np.eye(model.states) + region.A) / radius, model.C[None]
    try:
        spread = solve_discrete_are(a.T, c.T, np.zeros_like(a), np.eye(1))
    except np.linalg.LinAlgError, ValueError:
        raise DesignError(
            "The model has a drifting state that the output does not show. Fit fewer states."
        ) from None
    return (radius * a @ spread @ c.T / (c @ spread @ c.T + 1))[:, 0], 0.0
