"""The model's inverse: the feedforward drive that makes the plant move as wanted.

A linear model is a chain of integrators in its flat output s (u / denominator, scaled to equal the
output at rest), so the drive is affine in s, its differences, and the virtual input v at the
head of the chain. What a nonlinear model adds to its typical region is referred to the input, and
fitted with the model's own splits. Splits on the drive become one static curve.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import count
from typing import Any

import numpy as np

from plantfit.arrays import Floats
from plantfit.blocks.curves import Curve
from plantfit.control import survey
from plantfit.control.transfer import Coefficients, Transfer, coefficients, continuous, flat_form
from plantfit.errors import DesignError
from plantfit.models.equilibria import linearise
from plantfit.models.model import Model, Region
from plantfit.models.tree import Split, leaves, mapped, splits, weighted

type InverseTree = Split[Coefficients, Coefficients] | Coefficients

_STANDS_STILL = 1e-4
_LEAST_SLOPE = 0.03
_LIVE_SLOPE = 0.15
_SAME_GAIN = 0.15


@dataclass(frozen=True, eq=False)
class Inverse:
    """The effective drive is the blend of the leaves, each over (s, its differences, v, 1).

    Splits are on (s, its differences, v). `curve` takes the drive to the effective drive.
    """

    plant: Transfer
    tree: InverseTree
    curve: Curve | None = None

    def effective(self, limits: tuple[float, float]) -> tuple[float, float]:
        """The effective drive at the limits that the inverse was made for."""
        return limits if self.curve is None else (self.curve.y[0], self.curve.y[-1])

    def at_rest(self, output: float) -> tuple[float, float]:
        """The effective drive that holds this output, and its slope by the virtual input."""
        blend = list(weighted(self.tree, lambda on: on[0] * output))
        hold = sum(weight * (leaf[0] * output + leaf[-1]) for weight, leaf in blend)
        return hold, sum(weight * leaf[-2] for weight, leaf in blend)


@dataclass(frozen=True)
class Inversion:
    """An inverse, and the plants that the feedback meets through it.

    `regions` has one for each of the model's, or None where the drive does next to nothing.
    `at_equilibria` has the linearisations at steady operating points, as against transients.
    `reach` is the range of steady outputs, where the inverse alone would not tell it exactly.
    """

    inverse: Inverse
    regions: Sequence[Transfer | None]
    at_equilibria: Sequence[Transfer]
    reach: tuple[float, float] | None = None


def inversions(model: Model, limits: tuple[float, float]) -> Iterator[Inversion]:
    """The inverse with the model's splits and, for a plant that settles, one without them.

    That one is only a curve through the steady states. It is coarser in a move, but right at rest
    however the regions differ.
    """
    model = survey.strictly_proper(model)
    if len(model.regions) == 1:
        base = _Base(model, model.regions[0])
        yield Inversion(Inverse(base.plant, base.in_chain(base.unchanged)), [base.plant], [])
        return
    visited = survey.visited(model)
    base = _Base(model, survey.typical_region(model, visited))
    spread = visited.std(axis=0)
    shape = _on_states(model.tree, spread)
    knots = [
        (split.threshold + side * split.width) / split.on[-1]
        for split in splits(model.tree)
        if _on_drive(split, spread)
        for side in (-0.5, 0.0, 0.5)
    ]
    u = np.unique(np.clip(np.append(np.linspace(*limits, 200), knots), *limits).round(12))
    steady = survey.settled(model, u)
    if base.settles:
        # Most inputs may lead to one end, such as a full tank; setpoints are spread over outputs.
        spread_out = _Base(model, survey.typical_region(model, survey.by_output(model, steady)))
        base = spread_out if spread_out.settles else base
    if shape is not None:
        curve = None
        if knots:
            states = visited[::8, :-1]
            effects = [base.effort(np.insert(states, model.states, v, 1)).mean() for v in u]
            curve = _rising(u, np.array(effects))
        yield _inversion(base, shape, curve, visited, steady)
    if shape is None or base.settles:
        yield _inversion(base, None, _rising(u, base.effort(steady)), visited, steady)


def _inversion(
    base: _Base, shape: Any, curve: Curve | None, visited: Floats, steady: Floats
) -> Inversion:
    points = np.vstack([visited, survey.near_splits(base.model, visited)])
    tree = base.unchanged
    if shape is not None:
        drive = points[:, -1] if curve is None else curve(points[:, -1])
        known = np.column_stack([points[:, :-1], base.effort(points), np.ones(len(points))])
        tree = _fitted(shape, known, drive)
        tree = _bumpless(tree, tree, known, 0.002 * float(np.ptp(steady[:, -1])))
    gains = np.array([leaf[-2] for leaf in leaves(tree)])
    usual = survey.shares(tree, visited).mean(axis=1) > 0.1
    scheduled = abs(gains[usual] - 1).max(initial=0.0) > _SAME_GAIN
    gains = np.clip(gains, 0.1, 10) if scheduled else np.ones(len(gains))
    inverse = Inverse(base.plant, base.tree_in_chain(tree, iter(gains.tolist())), curve)

    def met(point: Floats) -> Transfer | None:
        return base.local(point, curve, float(gains @ survey.shares(tree, point[None])[:, 0]))

    low, high = base.model.input_range
    resting = steady[(steady[:, -1] >= low) & (steady[:, -1] <= high)][::10]
    resting = resting if base.settles else base.resting(inverse, visited)
    at_equilibria = [met(point) for point in resting]
    points = np.vstack([resting, points])
    # A region is judged where it weighs most: if it can be, at rest and outside a dead zone.
    live = np.array([curve is None or curve.slope(u) > _LIVE_SLOPE for u in points[:, -1]])
    regions = [
        met(points[np.argmax(weights.round(2) + live / 1000)]) if weights.any() else None
        for weights in survey.shares(base.model.tree, points)
    ]
    if not base.settles:
        # Such a plant can also stay in motion, at the speeds that it was seen to keep.
        dwell = survey.shares(base.model.tree, visited).mean(axis=1)
        at_equilibria += [
            plant for plant, share in zip(regions, dwell, strict=True) if share > 0.05
        ]
    outputs = steady[:, :-1] @ base.model.C + base.model.d
    reach = (float(outputs.min()), float(outputs.max())) if shape and base.settles else None
    return Inversion(inverse, regions, list(dict.fromkeys(filter(None, at_equilibria))), reach)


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
        # The input with the same steady-state effect as a change of the state
        self.to_input = inverse[-1, :-1]
        self.basis = np.vstack([basis, self.plant.denominator[:-1]]) / self.plant.numerator[0]
        self.unchanged = np.eye(model.states + 2)[-2]
        self.settles = bool((continuous(self.plant.poles).real < -_STANDS_STILL).all())

    def local(self, point: Floats, curve: Curve | None, gain: float) -> Transfer | None:
        """The model's slopes at a point, behind a gain and the inverse of the curve."""
        slopes, model = linearise(self.model, point[:-1], point[-1])[1], self.model
        if curve is not None:
            if min(curve.slope(point[-1]), float(self.to_input @ slopes[:, -1])) < _LIVE_SLOPE:
                return None
            gain /= curve.slope(point[-1])
        plant = flat_form(slopes[:, :-1], slopes[:, -1] * gain, model.C, model.input_lag)[0]
        return plant if abs(plant.numerator[0] / self.plant.numerator[0]) > _LEAST_SLOPE else None

    def effort(self, points: Floats) -> Floats:
        """The input that has, on the base, the effect that each point has on the model."""
        rows = [np.column_stack([r.A - self.region.A, r.B, r.b]) for r in self.model.regions]
        each = self.to_input @ np.array(rows) @ np.vstack([points.T, np.ones(len(points))])
        blend: Floats = (survey.shares(self.model.tree, points) * each).sum(axis=0)
        return blend - float(self.to_input @ self.region.b)

    def in_chain(self, leaf: Floats, gain: float = 1.0) -> Coefficients:
        """A leaf over (x, effort, 1) as one over (chain, v, 1)."""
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


def _rising(u: Floats, effect: Floats) -> Curve:
    """The drive's effect, made to rise everywhere so that it has an inverse."""
    from scipy.optimize import (
        isotonic_regression,  # Slow to load, and running a table needs none of it
    )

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
