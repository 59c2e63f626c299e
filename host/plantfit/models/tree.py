"""The binary tree of ramps that divides a model, or a block of a program, into regions."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Any, Generic, TypeVar

On = TypeVar("On")
Leaf = TypeVar("Leaf")


@dataclass(frozen=True, eq=False)
class Split(Generic[On, Leaf]):
    """A ramp on the scheduling signal z that `on` describes.

    `above` has the weight clip((z - threshold) / width + 1/2, 0, 1) and `below` has the rest.
    With zero width, `above` has all of it where z >= threshold.
    """

    on: On
    threshold: float
    width: float
    below: "Split[On, Leaf] | Leaf"
    above: "Split[On, Leaf] | Leaf"

    def share_above(self, z: float) -> float:
        if self.width == 0:
            return float(z >= self.threshold)
        return min(1.0, max(0.0, (z - self.threshold) / self.width + 0.5))


def leaves(tree: Any) -> Iterator[Any]:
    """The leaves in order, `below` first."""
    if isinstance(tree, Split):
        yield from leaves(tree.below)
        yield from leaves(tree.above)
    else:
        yield tree


def splits(tree: Any) -> Iterator[Split[Any, Any]]:
    """The splits in order, each before those under it."""
    if isinstance(tree, Split):
        yield tree
        yield from splits(tree.below)
        yield from splits(tree.above)


def mapped(tree: Any, leaf: Callable[[Any], Any], on: Callable[[Any], Any] = lambda z: z) -> Any:
    """The same tree with `leaf` applied to each leaf and `on` to each scheduling signal."""
    if not isinstance(tree, Split):
        return leaf(tree)
    below, above = mapped(tree.below, leaf, on), mapped(tree.above, leaf, on)
    return Split(on(tree.on), tree.threshold, tree.width, below, above)


def weighted(
    tree: Split[On, Leaf] | Leaf, signal: Callable[[On], float], weight: float = 1.0
) -> Iterator[tuple[float, Leaf]]:
    """The leaves that count where the scheduling signals are `signal(on)`, with their weights."""
    if not isinstance(tree, Split):
        yield weight, tree
        return
    share = tree.share_above(signal(tree.on))
    if share < 1:
        yield from weighted(tree.below, signal, weight * (1 - share))
    if share > 0:
        yield from weighted(tree.above, signal, weight * share)
