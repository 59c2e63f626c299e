"""What a polytopic model adds to its linear part, as a sum of small trees.

A fit nests a few independent curves and gates, so that their regions multiply. Taken apart again,
each depends on a signal or two and pushes the state one way, which costs a board little.
"""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from plantfit.arrays import Floats
from plantfit.models.equilibria import linearise
from plantfit.models.model import Model, Region
from plantfit.models.tree import Split, fold, leaves, mapped, splits, weighted

_ROUNDING = 1e-9
_REACH = 4.0  # Of the data's extent; beyond it the linear part carries on alone.
_MOST_RESCALING = 4.0
_SLIGHT = 0.15  # A change of the drives' gain that the feedback can be left with


@dataclass(frozen=True, eq=False)
class Bend:
    """The state moves by `entry` w more in a tick. Each of w lies between -1 and 1.

    w is a tree over s = `signals` (x, v), which is clamped to -1 and 1 too. Each leaf has its
    `rows` over (s, 1). `nodes` holds each split's (signal, threshold, width, leaves below it).
    """

    entry: Floats
    signals: Floats
    rows: Floats
    nodes: Floats

    def tree(self, ramps: bool = True) -> Any:
        """Its splits are on indices of s, and its leaves are indices of `rows`."""
        nodes = iter(self.nodes.tolist())

        def between(first: int, end: int) -> Any:
            if end - first == 1:
                return first
            signal, threshold, width, below = next(nodes)
            middle = first + round(below)
            sides = between(first, middle), between(middle, end)
            return Split(round(signal), threshold, width * ramps, *sides)

        return between(0, len(self.rows))

    def blended(self, values: Floats, point: Floats, ramps: bool = True) -> Floats:
        """Of one of `values` for each leaf, at the point (x, v)."""
        shares: list[tuple[float, int]] = weighted(self.tree(ramps), (self.signals @ point).item)
        return np.asarray(sum(share * values[leaf] for share, leaf in shares))

    def slopes(self, point: Floats) -> Floats:
        """Of w by (x, v)."""
        nudged = point + 1e-6 * np.eye(len(point) + 1, len(point))
        w = np.array([self.blended(self.rows, p) @ np.append(self.signals @ p, 1) for p in nudged])
        return np.asarray((w[:-1] - w[-1]).T / 1e-6)

    def rescalings(self, as_drives: Floats, columns: list[int]) -> Floats | None:
        """For each leaf, what makes up for its gain from the drives; None if that hardly changes.

        `as_drives` takes w to the drives that would do as much, which are `columns` of (x, v).
        """
        changes = as_drives @ self.rows[..., :-1] @ self.signals[:, columns]
        if abs(changes).max() < _SLIGHT:
            return None
        left, gains, right = np.linalg.svd(np.eye(len(columns)) + changes)
        gains = np.maximum(gains, 1 / _MOST_RESCALING)
        inverses, same = np.linalg.inv(left * gains[:, None] @ right), np.eye(len(columns))
        return np.where(abs(inverses - same) < _SLIGHT / 5, same, inverses)


def bends(model: Model, points: Floats, centre: Floats, basis: Floats) -> Iterator[Bend]:
    """Beyond the mean slopes at `points`. The model's (x, v) is `centre` plus `basis` of theirs."""
    n, inverse = model.states, np.linalg.inv(basis)
    seen = abs((sampled_points(model, centre) - centre) @ inverse.T).max(axis=0)

    def beyond_linear(part: Any) -> Any:
        alone = replace(model, tree=mapped(part, Region.from_rows))
        slopes = np.mean([linearise(alone, p[:n], p[n:])[1] for p in points], axis=0)
        at_centre = linearise(alone, centre[:n], centre[n:])[0]

        def leaf(rows: Floats) -> Floats:
            level = rows @ np.append(centre, 1) - at_centre
            own = np.column_stack([(rows[:, :-1] - slopes) @ basis, level])
            return np.asarray(inverse[:n, :n] @ own)

        def split(node: Split[Any, Any], *sides: Any) -> Any:
            return Split(node.on @ basis, node.threshold - node.on @ centre, node.width, *sides)

        return fold(part, leaf, split)

    for part in _parts(mapped(model.tree, lambda region: region.rows)):
        if bend := _reduced(beyond_linear(part), _REACH * np.maximum(seen, 1)):
            yield bend


def sampled_points(model: Model, centre: Floats) -> Floats:
    """(x, v) all over the data."""
    states = model.state_range
    states = np.column_stack([centre[: model.states]] * 2) if states is None else states
    low, high = np.vstack([states, model.input_ranges]).T
    return np.random.default_rng(0).uniform(low, high, (300, len(centre)))


def _reduced(tree: Any, reach: Floats) -> Bend | None:
    """From rows over (x, v, 1), where each of (x, v) stays within its `reach`."""
    rows, nodes = np.array(leaves(tree)), splits(tree)
    sizes = np.append(reach, 1)
    entry = _span(np.hstack(rows * sizes).T, float(abs(rows * sizes).max())).T
    if not entry.size:
        return None
    ons = np.array([node.on * reach for node in nodes])
    lengths = abs(ons).sum(axis=1)
    signals, which = np.unique(ons / lengths[:, None], axis=0, return_inverse=True)
    rows = entry.T @ rows * sizes
    slopes = np.vstack(rows[..., :-1])
    more = _span(slopes - slopes @ np.linalg.pinv(signals) @ signals, float(abs(slopes).max()))
    signals = np.vstack([signals, more / abs(more).sum(axis=1, keepdims=True)])
    rows = np.dstack([rows[..., :-1] @ np.linalg.pinv(signals), rows[..., -1]])
    most = abs(rows).sum(axis=2).max(axis=0)
    listed = [
        (signal, node.threshold / length, node.width / length, len(leaves(node.below)))
        for node, signal, length in zip(nodes, which, lengths, strict=True)
    ]
    return Bend(entry * most, signals / reach, rows / most[:, None], np.array(listed))


def _span(rows: Floats, size: float) -> Floats:
    """Orthonormal rows that span these, but for the rounding of numbers of this `size`."""
    _, values, right = np.linalg.svd(rows, full_matrices=False)
    return np.asarray(right[values > _ROUNDING * size])


def _parts(tree: Any) -> list[Any]:
    """Trees of rows whose sum is this one, but for a linear model."""
    if not isinstance(tree, Split):
        return []
    inner = tree.below
    while isinstance(inner, Split):
        if (outer := _around(tree, inner)) is not None:
            return _parts(outer) + _parts(inner)
        inner = inner.below
    return [tree]


def _around(tree: Any, inner: Any) -> Any:
    """The tree of rows that, with `inner` added under each leaf, gives `tree`; or None."""
    if not isinstance(tree, Split):
        return None
    if _shape(tree) == _shape(inner):
        own = np.array(leaves(tree))
        added = own - leaves(inner)
        return added[0] if (abs(added - added[0]) <= 1e-11 * abs(own).max()).all() else None
    sides = [_around(side, inner) for side in (tree.below, tree.above)]
    if any(side is None for side in sides):
        return None
    return Split(tree.on, tree.threshold, tree.width, *sides)


def _shape(tree: Any) -> list[Any]:
    return [(tuple(s.on), s.threshold, s.width, len(leaves(s.below))) for s in splits(tree)]
