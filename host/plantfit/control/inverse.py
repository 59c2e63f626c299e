"""The model turned round: the drive that makes the plant move as wanted.

A linear model is a chain of integrators in its flat output s (u / denominator, scaled to equal the
output at rest), so the drive is affine in s, its differences, and the push on the last of them.
What a nonlinear model adds to its typical region is referred to the input, and fitted with the
model's own splits. Splits on the drive become one static curve.
"""

from dataclasses import dataclass, replace
from itertools import count
from typing import Any, TypeAlias

import numpy as np
from scipy.optimize import isotonic_regression

from plantfit.arrays import Floats
from plantfit.control import survey
from plantfit.control.curves import Curve
from plantfit.control.transfer import Coefficients, Transfer, coefficients, flat_form
from plantfit.errors import DesignError
from plantfit.models.equilibria import linearise
from plantfit.models.model import Model, Region
from plantfit.models.tree import Split, leaves, mapped, splits, weighted

InverseTree: TypeAlias = Split[Coefficients, Coefficients] | Coefficients

_LEAST_SLOPE = 0.03
_LIVE_SLOPE = 0.15
_SAME_GAIN = 0.15


@dataclass(frozen=True, eq=False)
class Inverse:
    """The effective drive is the blend of the leaves, each over (s, its differences, push, 1).

    Splits are on (s, its differences, push). `curve` takes the drive to the effective drive.
    """

    plant: Transfer
    tree: InverseTree
    curve: Curve | None = None

    def effective(self, limits: tuple[float, float]) -> tuple[float, float]:
        """The effective drive at the limits that the inverse was made for."""
        return limits if self.curve is None else (self.curve.y[0], self.curve.y[-1])

    def at_rest(self, output: float) -> tuple[float, float]:
        """The effective drive that holds this output, and its slope by the push."""
        blend = list(weighted(self.tree, lambda on: on[0] * output))
        hold = sum(weight * (leaf[0] * output + leaf[-1]) for weight, leaf in blend)
        return hold, sum(weight * leaf[-2] for weight, leaf in blend)


@dataclass(frozen=True)
class Local:
    """What the feedback meets in one region: None where the drive does nothing, or nothing goes.

    The plant can stay in a `lasting` region, and only passes through the others.
    """

    plant: Transfer | None
    lasting: bool


def invert(model: Model, limits: tuple[float, float]) -> tuple[Inverse, list[Local]]:
    model = survey.strictly_proper(model)
    if len(model.regions) == 1:
        base = _Base(model, model.regions[0])
        inverse = Inverse(base.plant, base.in_chain(np.eye(model.states + 2)[-2]))
        return inverse, [Local(base.plant, True)]
    visited = survey.visited(model)
    base = _Base(model, survey.typical_region(model, visited))
    points = np.vstack([visited, survey.near_splits(model, visited)])
    spread = visited.std(axis=0)
    shape = _on_states(model.tree, spread)
    curve = _input_curve(base, visited, limits, alone=shape is None)
    drive = points[:, -1] if curve is None else curve(points[:, -1])
    known = np.column_stack([points[:, :-1], base.effort(points), np.ones(len(points))])
    tree = np.eye(model.states + 2)[-2] if shape is None else _fitted(shape, known, drive)
    tree = _bumpless(tree, tree, known, 0.002 * (limits[1] - limits[0]))

    gains = np.array([leaf[-2] for leaf in leaves(tree)])
    usual = survey.shares(tree, visited).mean(axis=1) > 0.1
    scheduled = abs(gains[usual] - 1).max(initial=0.0) > _SAME_GAIN
    gains = np.clip(gains, 0.1, 10) if scheduled else np.ones(len(gains))
    inverse = Inverse(base.plant, base.tree_in_chain(tree, iter(gains.tolist())), curve)
    resting = base.resting(inverse, visited)
    points = np.vstack([resting, points])
    scheduled_gains = gains @ survey.shares(tree, points)
    return inverse, _locals(base, curve, points, scheduled_gains, len(resting), len(visited))


def _locals(
    base: "_Base", curve: Curve | None, points: Floats, gains: Floats, resting: int, visited: int
) -> list[Local]:
    """`points` starts with so many `resting` ones, then so many `visited`; each has its gain."""
    model = base.model
    # A region is judged where it weighs most: if it can be, at rest and outside a dead zone.
    live = np.array([curve is None or curve.slope(u) > _LIVE_SLOPE for u in points[:, -1]])
    found = []
    for weights in survey.shares(model.tree, points):
        chosen = np.argmax(weights.round(2) + live / 1000)
        point = points[chosen]
        at_rest, moving = np.split(weights[: resting + visited], [resting])
        slopes = linearise(model, point[:-1], point[-1])[1]
        slope = 1.0 if curve is None else curve.slope(point[-1])
        gain = float(gains[chosen]) / slope
        if curve is not None:
            slope = min(slope, float(base.to_input @ slopes[:, -1]))
        plant = flat_form(slopes[:, :-1], slopes[:, -1] * gain, model.C, model.input_lag)[0]
        strength = abs(plant.numerator[0] / base.plant.numerator[0])
        acts = weights.max() > 0 and slope > _LIVE_SLOPE and strength > _LEAST_SLOPE
        lasting = at_rest.max() > 0.5 or moving.mean() > 0.05
        found.append(Local(plant if acts else None, bool(lasting)))
    return found


class _Base:
    """One linear region, and its chain of integrators."""

    def __init__(self, model: Model, region: Region) -> None:
        self.model, self.region = model, region
        self.plant, basis = flat_form(region.A, region.B, model.C, model.input_lag)
        system = np.vstack([np.column_stack([region.A, region.B]), np.append(model.C, 0)])
        try:
            inverse = np.linalg.inv(system)
        except np.linalg.LinAlgError:
            inverse = np.full_like(system, np.nan)
        blocks_rest = not self.plant.numerator[0] or (abs(self.plant.zeros) < 1e-9).any()
        if blocks_rest or not np.isfinite(inverse).all():
            raise DesignError(
                "In this model a steady input has no lasting effect on the output, so no "
                "controller can hold a setpoint. Check that the right columns were fitted."
            )
        self.rest = inverse @ -np.append(region.b, model.d)
        # A change of the state has the same lasting effect as this much input.
        self.to_input = inverse[-1, :-1]
        self.basis = np.vstack([basis, self.plant.denominator[:-1]]) / self.plant.numerator[0]

    def effort(self, points: Floats) -> Floats:
        """The input that has, on the base, the effect that each point has on the model."""
        rows = [np.column_stack([r.A - self.region.A, r.B, r.b]) for r in self.model.regions]
        each = self.to_input @ np.array(rows) @ np.vstack([points.T, np.ones(len(points))])
        blend: Floats = (survey.shares(self.model.tree, points) * each).sum(axis=0)
        return blend - float(self.to_input @ self.region.b)

    def in_chain(self, leaf: Floats, gain: float = 1.0) -> Coefficients:
        """A leaf over (x, effort, 1) as one over (chain, push, 1)."""
        return coefficients([*leaf[:-1] @ self.basis, gain, leaf[:-1] @ self.rest + leaf[-1]])

    def tree_in_chain(self, tree: Any, gains: Any) -> InverseTree:
        if not isinstance(tree, Split):
            return self.in_chain(tree, next(gains))
        on = np.array(tree.on)
        below, above = self.tree_in_chain(tree.below, gains), self.tree_in_chain(tree.above, gains)
        threshold = float(tree.threshold - on @ self.rest)
        return Split(coefficients([*on @ self.basis, on[-1]]), threshold, tree.width, below, above)

    def resting(self, inverse: Inverse, visited: Floats) -> Floats:
        """Points at which the controller holds the outputs that were visited."""
        outputs = np.quantile(visited[:, :-1] @ self.model.C + self.model.d, np.arange(1, 20) / 20)
        points: Floats = self.rest + np.outer(outputs, self.basis[:, 0])
        holds = np.array([inverse.at_rest(output)[0] for output in outputs])
        points[:, -1] = holds if inverse.curve is None else inverse.curve.inverse()(holds)
        return points


def _on_drive(split: Split[Any, Any], spread: Floats) -> bool:
    parts = abs(np.array(split.on)) * spread
    return bool(parts[-1] > np.linalg.norm(parts[:-1]))


def _input_curve(
    base: _Base, visited: Floats, limits: tuple[float, float], alone: bool
) -> Curve | None:
    """The drive's effect, made to rise everywhere so that it has an inverse.

    A curve that is `alone` must get every steady state right. Beside splits on the states, it is
    the mean over them.
    """
    spread = visited.std(axis=0)
    on_drive = [split for split in splits(base.model.tree) if _on_drive(split, spread)]
    if not on_drive:
        return None
    knots = [
        (s.threshold + side * s.width) / s.on[-1] for s in on_drive for side in (-0.5, 0.0, 0.5)
    ]
    u = np.unique(np.clip(np.append(np.linspace(*limits, 200), knots), *limits).round(12))
    if alone:
        effect = base.effort(survey.settled(base.model, u))
    else:
        states = visited[::8, :-1]
        effect = np.array([base.effort(np.insert(states, len(spread) - 1, v, 1)).mean() for v in u])
    effect = isotonic_regression(effect).x
    # A flat stretch gets a slope, but so little that it adds under 1% to the whole effect.
    flat = np.diff(u)[np.diff(effect) < _LEAST_SLOPE * np.diff(u)].sum()
    least = min(_LEAST_SLOPE, 0.01 * np.ptp(effect) / flat) if flat else 0.0
    effect = isotonic_regression(effect - least * u).x + least * u
    if not np.ptp(effect):
        raise DesignError("Within these limits the drive has no effect. Widen the limits.")
    return Curve.through(u, effect, 0.002 * float(np.ptp(effect)))


def _on_states(tree: Any, spread: Floats) -> Any:
    """The splits that are mainly on states, over empty leaves. Effort stands in for the drive."""
    if not isinstance(tree, Split):
        return None
    below, above = _on_states(tree.below, spread), _on_states(tree.above, spread)
    if _on_drive(tree, spread):
        return max(below, above, key=lambda branch: len(list(leaves(branch))))
    return replace(tree, below=below, above=above)


def _fitted(shape: Any, known: Floats, drive: Floats) -> Any:
    """Leaves over (x, effort, 1) that give the drive; with no evidence, drive = effort."""
    centre, size = known.mean(axis=0), known.std(axis=0)
    centre[-1], size[size == 0] = 0.0, 1.0
    weights, width = survey.shares(shape, known), known.shape[1]
    regressors = np.hstack([w[:, None] * (known - centre) / size for w in weights])
    rows = np.linalg.lstsq(regressors, drive - known[:, -2], rcond=1e-9)[0].reshape(-1, width)
    rows /= size
    rows[:, -1] -= rows @ centre
    rows[:, -2] += 1
    numbers = count()
    return mapped(shape, lambda _: rows[next(numbers)])


def _bumpless(tree: Any, whole: Any, known: Floats, allowed: float) -> Any:
    """Give a narrow ramp to each hard split across which the drive would jump."""
    if not isinstance(tree, Split) or not len(known):
        return tree
    on = np.append(tree.on, 0)
    z, direction = known @ on - tree.threshold, on * known.var(axis=0)
    width = tree.width
    if width == 0 and direction @ on > 0:
        edge = (known - np.outer(z, direction / (direction @ on)))[np.argsort(abs(z))[:20]]
        sides = [
            (survey.shares(side, edge) * (np.array(list(leaves(side))) @ edge.T)).sum(axis=0)
            for side in (tree.below, tree.above)
        ]
        if np.median(abs(sides[1] - sides[0])) > allowed:
            width = min(0.02 * float(np.ptp(z)), survey.clearance(whole, tree) / 2)
    below = _bumpless(tree.below, whole, known[z < 0], allowed)
    above = _bumpless(tree.above, whole, known[z >= 0], allowed)
    return replace(tree, width=width, below=below, above=above)
