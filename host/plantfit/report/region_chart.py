"""A model's regions over the trajectory, coloured by error, as Tebbens draws them."""

from collections import Counter
from collections.abc import Iterator

import numpy as np

from plantfit.arrays import Floats
from plantfit.control.survey import shares
from plantfit.identify.holdout import WARM_UP
from plantfit.identify.runs import horizon_for, stretches
from plantfit.models.model import Model, Region, RegionTree
from plantfit.models.simulation import lagged, trajectory
from plantfit.models.tree import Split, splits
from plantfit.records.record import Channel, Record
from plantfit.report.chart import INK, Cell, Chart, Panel, Series
from plantfit.report.model_charts import keeps_moving
from plantfit.report.region_tables import Signals, likely_points

_MOST_SAMPLES = 200_000
_MOST_POINTS = 6000
_SPEED_WINDOW = 10
_FURTHEST = 100  # Times the record's own reach


def region_chart(model: Model, record: Record | None) -> Chart | None:
    if len(model.regions) == 1:
        return None
    errors = np.array([np.nan if r.error is None else r.error for r in model.regions])
    measure, series = "largest error in the fit", []
    start, stop = max(
        stretches(record) if record else [], key=lambda s: s[1] - s[0], default=(0, 0)
    )
    traced = stop - start > 2 * _SPEED_WINDOW and not horizon_for(model, stop - start)
    if record and traced:
        u, y = (side[start:stop][:_MOST_SAMPLES] for side in (record.U, record.Y))
        states = trajectory(model, u, y[: WARM_UP + np.isfinite(y).any(axis=1).argmax()])
        points = np.column_stack([states, lagged(u, model.lags, u[0])])
        # A model may grow in some regions only, and such a run says nothing of any.
        strays = abs(points @ model.reading[0, :-1] + model.reading[0, -1] - np.nanmean(y[:, 0]))
        traced = bool(strays.max() <= _FURTHEST * np.nanmax(abs(y[:, 0] - np.nanmean(y[:, 0]))))
        if traced and np.isnan(errors).all():
            errors, measure = _errors(model, points, y[:, 0])
    if not traced:
        points = likely_points(model)
    points = points[np.isfinite(points).all(axis=1)]
    plane = _plane(model, points)
    seen = points @ plane.T
    signals = Signals(model)
    axes = [signals.of(signal) for signal in plane]
    scale, shift = np.array([(axis.scale, axis.shift) for axis in axes]).T

    def shown(box: Floats) -> Floats:
        return np.asarray(np.sort(box * scale[:, None] + shift[:, None]))

    if traced:
        # A stride short enough to keep the curve's shape, on as much of it as that allows.
        stride = min(5, 1 + len(seen) // _MOST_POINTS)
        across, up = (seen[::stride][:_MOST_POINTS] * scale + shift).T
        series.append(Series("free run", across, up, INK + "99", width=0.5))
    bounds = np.column_stack([seen.min(axis=0), seen.max(axis=0)])
    for split in splits(model.tree):
        if found := _edge(split, plane):
            axis, edge, _ = found
            bounds[axis] = min(bounds[axis, 0], edge), max(bounds[axis, 1], edge)
    bounds += np.outer(np.ptp(bounds, axis=1) + 1e-12, (-0.04, 0.04))
    cells = []
    for box, region in _boxes(model.tree, plane, bounds, points):
        number = model.regions.index(region)
        across, up = shown(box)
        cells.append(Cell(tuple(across), tuple(up), errors[number], str(number + 1)))
    bounds = shown(bounds)
    caption = "Each region is a linear model, numbered as in the table."
    caption += "".join(f" Here {a.channel.name} is {a.meaning}." for a in axes if a.meaning)
    if np.isnan(errors).any() and (traced or not record):
        caption += " The record misses the grey ones." if traced else " Give a record for errors."
    if not all(_edge(split, plane) for split in splits(model.tree)):
        caption += " Other signals divide the model too: this is a slice through the most data."
    label, limits = axes[1].channel.label, tuple(bounds[1])
    measure = measure if np.isfinite(errors).any() else ""
    panel = Panel(label, series, 2.9, limits=limits, cells=cells, cell_label=measure)
    return Chart("Regions", axes[0].channel.label, [panel], caption, limits=tuple(bounds[0]))


def _errors(model: Model, points: Floats, y: Floats) -> tuple[Floats, str]:
    """The RMS residual in each region. An integrator keeps old errors, so its speed counts."""
    residual = np.nan_to_num(y - points @ model.reading[0, :-1] - model.reading[0, -1])
    measure = Channel("RMS residual", model.outputs[0].unit)
    if keeps_moving(model):
        half = _SPEED_WINDOW // 2
        residual = (residual[2 * half :] - residual[: -2 * half]) / (2 * half * model.period)
        points = points[half:-half]
        measure = Channel("RMS residual in speed", f"{model.outputs[0].unit or '1'}/s")
    weights = shares(model.tree, points)
    with np.errstate(invalid="ignore"):
        return np.sqrt(weights @ residual**2 / weights.sum(axis=1)), measure.label


def _plane(model: Model, points: Floats) -> Floats:
    """The two signals to draw, as rows over (x, u): those that split most, then the output."""
    used = Counter(tuple(np.round(_direction(split.on), 9)) for split in splits(model.tree))
    wanted = [np.array(on) for on, _ in used.most_common()]
    wanted += [model.reading[0, :-1], *np.eye(model.states + len(model.inputs))[::-1]]
    scaled = np.array(wanted) * np.where(np.ptp(points, axis=0), points.std(axis=0), 1.0)
    scaled /= np.linalg.norm(scaled, axis=1, keepdims=True) + 1e-300
    other = wanted[np.flatnonzero((abs(scaled @ scaled[0]) < 1 - 1e-12) & scaled.any(axis=1))[0]]
    pair = [other, wanted[0]]
    return np.array(pair[::-1] if _is_output(model, pair[1]) else pair)


def _direction(on: tuple[float, ...]) -> Floats:
    return np.array(on, dtype=np.float64) / (max(on, key=abs) or 1.0)


def _edge(split: Split[tuple[float, ...], Region], plane: Floats) -> tuple[int, float, bool] | None:
    """The axis that a split cuts, where, and whether `above` is its high side."""
    on = np.array(split.on)
    for axis, signal in enumerate(plane):
        scale = float(on @ signal / (signal @ signal))
        if scale and np.allclose(on / scale, signal, rtol=1e-6, atol=1e-8 * abs(signal).max()):
            return axis, split.threshold / scale, scale > 0
    return None


def _boxes(
    node: RegionTree, plane: Floats, box: Floats, points: Floats
) -> Iterator[tuple[Floats, RegionTree]]:
    if not isinstance(node, Split):
        yield box, node
        return
    above = points @ np.array(node.on) >= node.threshold
    sides = [(node.below, points[~above]), (node.above, points[above])]
    found = _edge(node, plane)
    if found is None:
        child, inside = max(sides, key=lambda side: len(side[1]))
        yield from _boxes(child, plane, box, inside)
        return
    axis, edge, rising = found
    for end, (child, inside) in zip((1, 0) if rising else (0, 1), sides, strict=True):
        part = box.copy()
        part[axis, end] = np.clip(edge, *box[axis])
        if np.ptp(part[axis]):
            yield from _boxes(child, plane, part, inside)


def _is_output(model: Model, signal: Floats) -> bool:
    return np.allclose(signal, model.reading[0, :-1])
