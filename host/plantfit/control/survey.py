"""Where a model goes: sample points, the regions' weights there, and its typical slopes."""

from dataclasses import replace
from typing import Any

import numpy as np

from plantfit.arrays import Floats
from plantfit.models.equilibria import linearise
from plantfit.models.model import Model, Region
from plantfit.models.tree import Split, fold, mapped, splits

_HOLDS = 400
_STAIR = 1000
_POINTS_A_SPLIT = 40


def strictly_proper(model: Model) -> Model:
    """The model as a loop meets it, with a direct term as one more state.

    A tick reads the sensor before it writes the drive, so no reading can show its own tick's drive.
    """
    if model.D == 0:
        return model
    n, late = model.states, model.input_lag > 0

    def widened(region: Region) -> Region:
        a = np.zeros((n + 1, n + 1))
        a[:n, : n + late] = np.column_stack([region.A, region.B])[:, : n + late]
        a[n, n] = -1
        return Region(a, np.append(0 * region.B if late else region.B, 1), np.append(region.b, 0))

    def with_row(table: Floats | None, row: tuple[float, float]) -> Floats | None:
        return None if table is None else np.vstack([table, row])

    return replace(
        model,
        tree=mapped(model.tree, widened, lambda on: (*on, 0.0) if late else (*on[:n], 0.0, on[n])),
        C=np.append(model.C, model.D),
        D=0.0,
        input_lag=model.input_lag - late,
        state_range=with_row(model.state_range, model.input_range),
        state_limits=with_row(model.state_limits, (-np.inf, np.inf)),
    )


def visited(model: Model) -> Floats:
    """Points (x, u), one a row, from a run with holds of all lengths and sizes."""
    rng = np.random.default_rng(0)
    low, high = model.input_range
    levels = (low + high + (high - low) * rng.uniform(-1, 1, _HOLDS)) / 2
    holds = np.geomspace(2, 2000, _HOLDS).astype(int)
    rng.shuffle(holds)
    ends = np.cumsum(holds)
    points = _run(model, np.repeat(levels, holds), 0.0)[np.append(ends - 1, ends - holds)]
    finite: Floats = points[np.isfinite(points).all(axis=1)]
    return finite


def settled(model: Model, levels: Floats) -> Floats:
    """The point that each of these rising inputs leads to, on a slow staircase."""
    points = _run(model, np.repeat(np.append([levels[0]] * 10, levels), _STAIR), 2.0)
    return np.nan_to_num(points[11 * _STAIR - 1 :: _STAIR])


def by_output(model: Model, points: Floats) -> Floats:
    """Those of the points, with repeats, that lie most evenly over the data's outputs."""
    outputs = points[:, :-1] @ model.C + model.d
    ends = np.clip([outputs.min(), outputs.max()], *(model.output_range or (None, None)))
    nearest = abs(outputs - np.linspace(ends[0], ends[1], 200)[:, None]).argmin(axis=1)
    chosen: Floats = points[nearest]
    return chosen


def _run(model: Model, u: Floats, room: float) -> Floats:
    """Points from a run that stays within the data's states, and `room` times as much again."""
    from plantfit.models.simulation import trajectory

    bounds = model.state_limits
    if model.state_range is not None:
        wider = model.state_range + np.outer(np.ptp(model.state_range, axis=1), [-room, room])
        bounds = wider if bounds is None else np.clip(wider, *bounds.T[:, :, None])
    return np.column_stack([trajectory(replace(model, input_lag=0, state_limits=bounds), u), u])


def near_splits(model: Model, points: Floats) -> Floats:
    """Some of the points, moved to either side of each split, so that no region is missed."""
    rng, spread = np.random.default_rng(1), points.std(axis=0)
    moved = [points[:0]]
    for split in splits(model.tree):
        on = np.array(split.on)
        direction, z = on * spread**2, points @ on
        if direction @ on > 0:
            gap = max(split.width, min(clearance(model.tree, split), z.std()))
            chosen = rng.choice(len(points), _POINTS_A_SPLIT)
            shift = split.threshold + gap * rng.uniform(-1, 1, len(chosen)) - z[chosen]
            moved.append(points[chosen] + np.outer(shift, direction / (direction @ on)))
    return np.vstack(moved)


def clearance(tree: Any, split: Split[Any, Any]) -> float:
    """The distance to the nearest other threshold on the same signal."""
    gaps = [abs(s.threshold - split.threshold) for s in splits(tree) if s.on == split.on]
    return min((gap for gap in gaps if gap > 0), default=np.inf)


def shares(tree: Any, points: Floats) -> Floats:
    """Each leaf's weight (a row) at each point (a column)."""

    def divided(split: Split[Any, Any], below: Floats, above: Floats) -> Floats:
        z = points[:, : len(split.on)] @ np.array(split.on) - split.threshold
        share = np.clip(z / split.width + 0.5, 0, 1) if split.width else 1.0 * (z >= 0)
        return np.vstack([below * (1 - share), above * share])

    return fold(tree, lambda _: np.ones((1, len(points))), divided)


def typical_region(model: Model, points: Floats) -> Region:
    """The local slopes that are most like all others, among those where the drive acts."""
    n, size = model.states, points.std(axis=0) + 1e-300
    local = [linearise(model, point[:n], point[n]) for point in points[::4]]
    changes, slopes = np.array([c for c, _ in local]), np.array([s for _, s in local])
    scaled = slopes * size / size[:n, None]
    effect = np.linalg.norm(scaled[:, :, n], axis=1)
    acting = np.flatnonzero(effect >= 0.3 * np.quantile(effect, 0.75))
    distances = [abs(scaled[acting] - scaled[i]).sum() for i in acting]
    chosen = slopes[acting[np.argmin(distances)]]
    return Region(chosen[:, :n], chosen[:, n], (changes - points[::4] @ chosen.T).mean(axis=0))
