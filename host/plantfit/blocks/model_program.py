"""Puts a model into a program."""

from collections.abc import Sequence

import numpy as np
from numpy.typing import ArrayLike

from plantfit.arrays import Floats, by_channel
from plantfit.blocks.affine import Expression, Signal, dot
from plantfit.blocks.program import Program
from plantfit.models.equilibria import resting_state
from plantfit.models.model import Model, Region
from plantfit.models.tree import mapped
from plantfit.records.channels import each

# How far past its data a state may go where nothing bounds it. Each doubling costs one bit of 30.
_ROOM = 32.0

type Acting = Expression | Sequence[Expression]  # The delayed input, or each of several


def model_program(model: Model) -> Program:
    """The model as a plant, with the ports of `port_names`."""
    program, spans, rest = Program(model.period), input_spans(model), resting_state(model)
    sources, results = port_names(len(model.inputs), len(model.outputs))
    inputs = [program.port(name, *span) for name, span in zip(sources, spans, strict=True)]
    states = [
        program.port(f"x{i + 1}", low, high, rest[i])
        for i, (low, high) in enumerate(state_spans(model, spans))
    ]
    acting = [
        program.delay(f"delayed input {j + 1}", source, lag)
        for j, (source, lag) in enumerate(zip(inputs, model.lags, strict=True))
    ]
    for i, name in enumerate(results):
        program.ports[name] = program.let(name, output(model, states, acting, i))
    advance(program, model, states, acting)
    return program


def port_names(inputs: int, outputs: int) -> tuple[list[str], list[str]]:
    """A model in a plant's place measures its input and drives its output. Further channels are
    "measured2", "drive2" and so on."""
    sources, results = (
        [name + str(number) * (number > 1) for number in range(1, count + 1)]
        for name, count in (("measured", inputs), ("drive", outputs))
    )
    return sources, results


def output(
    model: Model, states: Sequence[Expression], acting: Acting, index: int = 0
) -> Expression:
    *slopes, offset = model.reading[index].tolist()
    return dot(slopes, [*states, *each(acting)]) + float(offset)


def advance(
    program: Program,
    model: Model,
    states: Sequence[Signal],
    acting: Acting,
    corrections: Sequence[Expression] | None = None,
) -> None:
    """Move `states` on by one sample, plus `corrections`."""
    point = [*states, *each(acting)]

    def rows(region: Region) -> dict[Signal, Expression]:
        return {
            state: dot(region.rows[i, :-1].tolist(), point)
            + (state + float(region.b[i]))
            + (corrections[i] if corrections else 0.0)
            for i, state in enumerate(states)
        }

    program.set(mapped(model.tree, rows, lambda on: dot(on, point)))


def input_spans(model: Model) -> Floats:
    """The inputs of the data, of the drive and of rest, and as much again on either side."""
    seen = model.input_ranges
    limits = seen if model.input_limits is None else np.reshape(model.input_limits, (-1, 2))
    ends = np.hstack([seen, np.where(np.isfinite(limits), limits, seen), 0 * seen])
    width = np.where(np.ptp(ends, axis=1) > 0, np.ptp(ends, axis=1), 1.0)
    return np.column_stack([ends.min(axis=1) - width, ends.max(axis=1) + width])


def input_span(model: Model) -> tuple[float, float]:
    """The same for a single input."""
    ((low, high),) = input_spans(model).tolist()
    return low, high


def state_spans(model: Model, inputs: ArrayLike) -> Floats:
    """A range for each state, one row each, that inputs in the given ranges stay inside."""
    rest = resting_state(model)
    seen = np.column_stack(
        [rest, rest] + ([] if model.state_range is None else [model.state_range])
    )
    low, high = seen.min(axis=1), seen.max(axis=1)
    largest = np.abs(np.reshape(inputs, (-1, 2))).max(axis=1)
    reach = _stable_reach(model.regions[0], largest) if model.linear else None
    if reach is not None:
        room = reach + 2 * (high - low)
    elif model.state_range is not None:
        room = _ROOM * (high - low)
    else:
        room = _ROOM * np.max([_step_reach(region) @ largest for region in model.regions], axis=0)
    room = np.where(room > 0, room, np.maximum(np.abs(high), 1.0))
    spans = np.column_stack([low - room, high + room])
    limits = model.state_limits
    return spans if limits is None else np.where(np.isfinite(limits), limits, spans)


def _stable_reach(region: Region, largest: Floats) -> Floats | None:
    """A bound on each state for inputs within +-`largest`, by Cauchy-Schwarz on the impulse
    response. None if the region is not stable."""
    from scipy.linalg import solve_discrete_lyapunov

    transition = np.eye(len(region.A)) + region.A
    radius = np.abs(np.linalg.eigvals(transition)).max(initial=0.0)
    if radius > 1 - 1e-7:
        return None
    decay, entries = (1 + radius) / 2, by_channel(region.B) * largest
    energy = solve_discrete_lyapunov(transition / decay, entries @ entries.T, "bilinear")
    reach: Floats = np.sqrt(len(largest) * np.abs(np.diag(energy)) / (1 - decay**2))
    return reach if np.isfinite(reach).all() else None


def _step_reach(region: Region) -> Floats:
    """How far each input's unit step takes each state in 1,000 samples.

    An unstable region gets only the time in which it grows ten times: no input could bring it back
    from much further.
    """
    entries, radius = by_channel(region.B), np.abs(1 + np.linalg.eigvals(region.A)).max()
    state = reach = np.zeros(entries.shape)
    for sample in range(1000):
        state = state + region.A @ state + entries
        reach = np.maximum(reach, np.abs(state))
        if sample >= len(entries) and radius**sample > 10:
            break
    return reach
