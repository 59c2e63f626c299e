"""Puts a model into a program."""

from collections.abc import Sequence

import numpy as np

from plantfit.arrays import Floats
from plantfit.blocks.affine import Expression, Signal, dot
from plantfit.blocks.program import Program
from plantfit.models.equilibria import resting_state
from plantfit.models.model import Model, Region
from plantfit.models.tree import mapped

# How far past its data a state may go where nothing bounds it. Each doubling costs one bit of 30.
_ROOM = 32.0


def model_program(model: Model) -> Program:
    """The model as a plant: "measured" is its input and "drive" its output."""
    program = Program(model.period)
    inputs = input_span(model)
    source = program.port("measured", *inputs)
    rest = resting_state(model)
    states = [
        program.port(f"x{i + 1}", low, high, rest[i])
        for i, (low, high) in enumerate(state_spans(model, inputs))
    ]
    acting = program.delay("delayed input", source, model.input_lag)
    program.ports["drive"] = program.let("drive", output(model, states, acting))
    advance(program, model, states, acting)
    return program


def output(model: Model, states: Sequence[Expression], acting: Expression) -> Expression:
    return dot([*model.C, model.D], [*states, acting]) + model.d


def advance(
    program: Program,
    model: Model,
    states: Sequence[Signal],
    acting: Expression,
    corrections: Sequence[Expression] | None = None,
) -> None:
    """Move `states` on by one sample, plus `corrections`. `acting` is the delayed input."""
    point = [*states, acting]

    def rows(region: Region) -> dict[Signal, Expression]:
        return {
            state: dot([*region.A[i], region.B[i]], point)
            + (state + float(region.b[i]))
            + (corrections[i] if corrections else 0.0)
            for i, state in enumerate(states)
        }

    program.set(mapped(model.tree, rows, lambda on: dot(on, point)))


def input_span(model: Model) -> tuple[float, float]:
    """The inputs of the data, of the drive and of rest, and as much again on either side."""
    ends = [*model.input_range, *(model.input_limits or ()), 0.0]
    width = (max(ends) - min(ends)) or 1.0
    return min(ends) - width, max(ends) + width


def state_spans(model: Model, inputs: tuple[float, float]) -> Floats:
    """A range for each state, one row each, that inputs in the given range stay inside."""
    rest = resting_state(model)
    seen = np.column_stack(
        [rest, rest] + ([] if model.state_range is None else [model.state_range])
    )
    low, high = seen.min(axis=1), seen.max(axis=1)
    largest = max(-inputs[0], inputs[1])
    reach = _stable_reach(model.regions[0]) if len(model.regions) == 1 else None
    if reach is not None:
        room = largest * reach + 2 * (high - low)
    elif model.state_range is not None:
        room = _ROOM * (high - low)
    else:
        room = _ROOM * largest * np.max([_step_reach(region) for region in model.regions], axis=0)
    room = np.where(room > 0, room, np.maximum(np.abs(high), 1.0))
    spans = np.column_stack([low - room, high + room])
    limits = model.state_limits
    return spans if limits is None else np.where(np.isfinite(limits), limits, spans)


def _stable_reach(region: Region) -> Floats | None:
    """A bound on each state for an input within +-1, by Cauchy-Schwarz on the impulse response."""
    transition = np.eye(len(region.B)) + region.A
    radius = np.abs(np.linalg.eigvals(transition)).max(initial=0.0)
    if radius > 1 - 1e-7:
        return None
    decay = (1 + radius) / 2
    power, energy = transition / decay, np.outer(region.B, region.B)
    for _ in range(32):  # Each round doubles the samples summed.
        energy, power = energy + power @ energy @ power.T, power @ power
    reach: Floats = np.sqrt(np.abs(np.diag(energy)) / (1 - decay**2))
    return reach if np.isfinite(reach).all() else None


def _step_reach(region: Region) -> Floats:
    """How far a unit step takes each state in 1,000 samples, or until it plainly diverges."""
    state = reach = np.zeros(len(region.B))
    for _ in range(1000):
        state = state + region.A @ state + region.B
        if np.abs(state).max() > 1e7 * np.abs(region.B).max():
            break
        reach = np.maximum(reach, np.abs(state))
    return reach
