"""The binary tree of ramps that divides a model, or a block of a program, into regions."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

type Path = tuple[tuple["Split[Any, Any]", bool], ...]


@dataclass(frozen=True, eq=False)
class Split[On, Leaf]:
    """A ramp on the scheduling signal z that `on` describes.

    `above` has the weight clip((z - threshold) / width + 1/2, 0, 1) and `below` has the rest.
    With zero width, `above` has all of it where z >= threshold.
    """

    on: On
    threshold: float
    width: float
    below: Split[On, Leaf] | Leaf
    above: Split[On, Leaf] | Leaf

    def share_above(self, z: float) -> float:
        if self.width == 0:
            return float(z >= self.threshold)
        return min(1.0, max(0.0, (z - self.threshold) / self.width + 0.5))


def fold[Result](tree: Any, leaf: Callable[[Any], Result], split: Callable[..., Result]) -> Result:
    """`leaf(node)` for each leaf, joined upwards by `split(node, below's result, above's)`."""
    if not isinstance(tree, Split):
        return leaf(tree)
    return split(tree, fold(tree.below, leaf, split), fold(tree.above, leaf, split))


def paths(tree: Any) -> list[tuple[Path, Any]]:
    """Each leaf in order, after the splits that lead to it and whether it is above each."""

    def joined(node: Split[Any, Any], *sides: list[tuple[Path, Any]]) -> list[tuple[Path, Any]]:
        return [
            (((node, above), *path), leaf)
            for above, side in zip((False, True), sides, strict=True)
            for path, leaf in side
        ]

    return fold(tree, lambda leaf: [((), leaf)], joined)


def leaves(tree: Any) -> list[Any]:
    """The leaves in order, `below` first."""
    return fold(tree, lambda leaf: [leaf], lambda _, below, above: below + above)


def splits(tree: Any) -> list[Split[Any, Any]]:
    """The splits in order, each before those under it."""
    return fold(tree, lambda _: [], lambda node, below, above: [node, *below, *above])


def mapped(tree: Any, leaf: Callable[[Any], Any], on: Callable[[Any], Any] = lambda z: z) -> Any:
    """The same tree with `leaf` applied to each leaf and `on` to each scheduling signal."""
    return fold(tree, leaf, lambda s, *sides: Split(on(s.on), s.threshold, s.width, *sides))


def blend[Result](
    tree: Any,
    signal: Callable[[Any], float],
    leaf: Callable[[Any], Result],
    mix: Callable[[Split[Any, Any], float, Result, Result], Result],
) -> Result:
    """A `fold` over only the leaves that count where the scheduling signals are `signal(on)`.

    On a ramp, `mix(node, share above, below's result, above's)` joins the two sides.
    """
    if not isinstance(tree, Split):
        return leaf(tree)
    share = tree.share_above(signal(tree.on))
    if share in (0, 1):
        return blend(tree.above if share else tree.below, signal, leaf, mix)
    return mix(tree, share, *(blend(side, signal, leaf, mix) for side in (tree.below, tree.above)))


def weighted[On, Leaf](
    tree: Split[On, Leaf] | Leaf, signal: Callable[[On], float]
) -> list[tuple[float, Leaf]]:
    """The leaves that count where the scheduling signals are `signal(on)`, with their weights."""

    def mix(_: Any, share: float, below: Any, above: Any) -> list[tuple[float, Leaf]]:
        sides = (1 - share, below), (share, above)
        return [(part * weight, leaf) for part, side in sides for weight, leaf in side]

    return blend(tree, signal, lambda leaf: [(1.0, leaf)], mix)
