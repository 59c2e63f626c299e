"""A model's step response and its static curve."""

from dataclasses import replace

import numpy as np

from plantfit.arrays import Floats
from plantfit.identify.diagnosis import integrates
from plantfit.identify.runs import horizon_for
from plantfit.models.equilibria import equilibrium
from plantfit.models.model import Model
from plantfit.models.simulation import simulate
from plantfit.records.record import Channel, Record
from plantfit.report.chart import ORANGE, TIME, Chart, Panel, Series, colour
from plantfit.report.frequency_charts import ratio_unit

_LONGEST = 200_000
_TIME_CONSTANTS = 7
_LEVELS = 81
_STILL = 1e-9
_FAR = 20  # Widths of the data.


def keeps_moving(model: Model) -> bool:
    """Whether the model integrates, or has regions whose slowest poles stand for an integrator."""
    if not model.siso:
        return integrates(model)
    ends = [equilibrium(model, input=u) for u in model.input_range]
    if integrates(model) or not any(end.exact for end in ends):
        return True
    if (len(model.regions) == 1 and model.state_limits is None) or model.output_range is None:
        return False
    return bool(abs(ends[1].output - ends[0].output) > _FAR * np.ptp(model.output_range))


def step_chart(model: Model) -> Chart:
    """A polytopic model takes steps of several sizes, to show how they differ."""
    if _is_unstable(model):
        return _growth_chart(model)
    low, high = model.input_range
    base = 0.0 if low <= 0 <= high else (low + high) / 2
    ends = sorted((low - base, high - base), key=abs)
    sizes = [(ends[1] or 1.0) * share for share in (0.25, 0.5, 1.0)]
    sizes += [ends[0]] * (abs(ends[0]) > abs(ends[1]) / 4)
    linear = len(model.regions) == 1
    moves = keeps_moving(model)
    samples, state = settling_samples(model, moves), equilibrium(model, input=base).state
    if moves:
        model, state = replace(model, state_limits=None), _standstill(model)
    idle, series = simulate(model, np.full(samples + 1, base), state=state), []
    for i, size in enumerate(sizes[2:3] if linear else sizes):
        u = np.append(base, np.full(samples, base + size))
        change = (simulate(model, u, state=state) - idle)[1:] / size
        name = "" if linear else f"{'step ' * (not i)}{size:+.3g} {model.input.unit}".rstrip()
        series.append(
            Series(
                name, np.arange(samples, dtype=float) * model.period, change, colour(i), even=True
            )
        )
    panel = Panel(f"change ({ratio_unit(model.output, model.input)})", series)
    caption = f"Steps from {base:.3g}, each divided by its size. A linear plant gives one curve."
    return Chart("Step response", TIME, [panel], "" if linear else caption)


def _is_unstable(model: Model) -> bool:
    return horizon_for(model, _LONGEST) is not None


def _growth_chart(model: Model) -> Chart:
    """A large step would only show the bounds at which the model's states are held."""
    model = replace(model, state_limits=None)
    rest = equilibrium(model, output=float(np.mean(model.output_range or 0.0)))
    samples = max(20, 4 * (horizon_for(model, _LONGEST) or 0)) + max(model.lags)
    size = 1e-4 * (np.ptp(model.input_range) or 1.0)
    idle, moved = (
        simulate(model, np.append(rest.input, np.full(samples, u)), state=rest.state)
        for u in (rest.input, rest.input + size)
    )
    series = Series(
        "", np.arange(samples, dtype=float) * model.period, (moved - idle)[1:] / size, even=True
    )
    panel = Panel(f"change ({ratio_unit(model.output, model.input)})", [series])
    caption = "The plant is unstable. This is a small step from balance, in the middle of the data."
    return Chart("Step response", TIME, [panel], caption)


def static_chart(model: Model, record: Record | None) -> Chart | None:
    """Where each constant input takes the output or, with an integrator, the output's speed."""
    low, high = model.input_range
    levels = np.linspace(low, high, 2 if model.linear else _LEVELS)
    moves = keeps_moving(model)
    samples = settling_samples(model, moves)
    if moves:
        free, start = replace(model, state_limits=None), _standstill(model)
        settled = np.array([_steady_speed(free, start, u, samples) for u in levels.tolist()])
        label = Channel(f"speed of {model.output.name}", f"{model.output.unit or '1'}/s").label
    else:
        found = [equilibrium(model, input=u) for u in levels.tolist()]
        settled = np.array([point.output if point.exact else np.nan for point in found])
        label = model.output.label
    caption = "Where the plant settles under a constant input."
    if _is_unstable(model):
        caption = "Where a constant input balances the plant. Only feedback holds it there."
        if model.output_range and not (moves or model.linear):
            settled[settled != settled.clip(*model.output_range)] = np.nan
    if np.isfinite(settled).sum() < 2 or not np.ptp(levels):
        return None
    series = [Series("model", levels, settled, width=1.6)]
    if record is not None and len((held := _held(record, samples // 2, moves))[0]):
        series.append(Series("end of each long hold", *held, ORANGE, "rings"))
    return Chart("Static curve", model.input.label, [Panel(label, series)], caption)


def _standstill(model: Model) -> Floats:
    return equilibrium(model, output=float(np.mean(model.output_range or 0.0))).state


def settling_samples(model: Model, moves: bool) -> int:
    """Long enough for the slowest mode of most regions, and short of an unstable one's overflow."""
    lengths = []
    for region in model.regions:
        changes = np.array(sorted(np.linalg.eigvals(region.A), key=abs)[moves:])
        changes = changes[(abs(changes) >= _STILL) & (abs(1 + changes) > _STILL)]
        rates = np.log1p(changes.astype(complex))
        decay = np.maximum(abs(rates.real), abs(rates.imag) / 30)
        growing = rates.real > _STILL
        if len(rates):
            lengths.append(decay[growing].max() * 2 if growing.any() else decay.min())
    rate = float(np.quantile(lengths, 0.25)) if lengths else 0.1
    return int(np.clip(_TIME_CONSTANTS / rate, 20, _LONGEST)) + min(max(model.lags) + 1, _LONGEST)


def _steady_speed(model: Model, start: Floats, u: float, samples: int) -> float:
    y = simulate(model, np.full(3 * samples + 1, u), state=start)
    early, late = np.diff(y[samples::samples]) / (samples * model.period)
    rounding = 1e-3 * np.ptp(model.output_range or y) / (samples * model.period)
    return float(late) if abs(late - early) <= 0.1 * abs(late) + rounding else np.nan


def _held(record: Record, samples: int, speed: bool) -> tuple[Floats, Floats]:
    """The input and the output, or its speed, late in each hold of at least so many samples."""
    edges = np.flatnonzero(np.diff(record.u, prepend=np.nan, append=np.nan) != 0)
    last = edges[1:][np.diff(edges) >= samples][: _LEVELS * 4] - 1
    window = max(1, samples // 5)
    tails = record.y[last[:, None] - np.arange(window + 1)]
    found = (tails[:, 0] - tails[:, -1]) / (window * record.period) if speed else tails.mean(axis=1)
    return record.u[last], found
