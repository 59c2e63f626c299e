"""Turns a program's simultaneous blocks into operations that run one after another."""

from dataclasses import dataclass
from typing import Any

from plantfit.blocks.affine import Affine, Signal, affine
from plantfit.blocks.program import Block, Delay, Play, Product, Rows, Step
from plantfit.models.tree import Split, leaves, mapped, splits


@dataclass(frozen=True, eq=False)
class Row:
    """With `mixed`, the row gives only its leaf's share of the target.

    `stands_for` is the signal whose next value a spare target holds.
    """

    target: Signal
    value: Affine
    stands_for: Signal | None = None
    mixed: bool = False


@dataclass(frozen=True, eq=False)
class Branch:
    """A split on one signal. A ramp lies within that signal's range."""

    signal: Signal
    threshold: float
    width: float
    below: list[Operation]
    above: list[Operation]


@dataclass(frozen=True, eq=False)
class Tree:
    operations: list[Operation]
    blends: bool


type Operation = Row | Branch | Tree | Product | Delay | Play


def lowered(steps: list[Step]) -> list[Operation]:
    return [o for s in steps for o in (_block(s.tree) if isinstance(s, Block) else [s])]


def _block(tree: Any) -> list[Operation]:
    if not isinstance(tree, Split):
        return _in_order(tree)
    if not any(split.width for split in splits(tree)):
        return [Tree(_branches(mapped(tree, _in_order), {}), blends=False)]

    # Two leaves may run in one tick, so neither may overwrite what the other reads.
    targets = list({target: None for rows in leaves(tree) for target in rows})
    tree = mapped(tree, lambda rows: {t: rows.get(t, affine(t)) for t in targets})
    first, *others = leaves(tree)
    after = {t: first[t] for t in targets if all(_same(first[t], rows[t]) for rows in others)}
    read = {s for rows in leaves(tree) for row in rows.values() for s in row.terms}
    read |= {s for split in splits(tree) for s in split.on.terms}
    holders = {t: _spare(t) if t in read else t for t in targets if t not in after}
    after |= {t: affine(holder) for t, holder in holders.items() if holder is not t}
    mixed = mapped(tree, lambda rows: [Row(h, rows[t], t, True) for t, h in holders.items()])
    return [Tree(_branches(mixed, {}), blends=True), *_in_order(after)]


def _same(one: Affine, other: Affine) -> bool:
    return one.terms == other.terms and one.constant == other.constant


def _spare(signal: Signal) -> Signal:
    return Signal(f"next {signal.name}", signal.low, signal.high, fault=signal.fault)


def _in_order(rows: Rows) -> list[Operation]:
    """Each signal is written after all that read it; a cycle is broken with a spare signal."""
    waiting = {t: row for t, row in rows.items() if not _same(row, affine(t))}
    operations: list[Operation] = []
    copies: list[Operation] = []
    while waiting:
        readers = {t: sum(t in r.terms for o, r in waiting.items() if o is not t) for t in waiting}
        target = min(waiting, key=readers.__getitem__)
        if readers[target]:
            target = max(waiting, key=lambda t: sum(s in waiting for s in waiting[t].terms))
            spare = _spare(target)
            operations.append(Row(spare, waiting.pop(target), target))
            copies.append(Row(target, affine(spare)))
        else:
            operations.append(Row(target, waiting.pop(target)))
    return operations + copies


def _branches(node: Any, known: dict[Any, Signal]) -> list[Operation]:
    """`known` holds the combinations of signals that the splits above have worked out."""
    if not isinstance(node, Split):
        return list(node)
    on: Affine = node.on
    before: list[Operation] = []
    threshold, width, factor = node.threshold - on.constant, node.width, 1.0
    key = tuple(on.terms.items())
    if len(key) == 1:
        signal, factor = key[0]
        threshold, width = threshold / factor, width / abs(factor)
    elif key in known:
        signal = known[key]
    else:
        combination = on - on.constant
        signal = Signal("schedule", *combination.bounds())
        before.append(Row(signal, combination))
        known = {**known, key: signal}
    low, high = threshold - width / 2, threshold + width / 2
    if width and (low < signal.low or high > signal.high):
        ramp = Signal("ramp", low - width / 8, high + width / 8)
        before.append(Row(ramp, affine(signal)))
        signal = ramp
    below, above = _branches(node.below, known), _branches(node.above, known)
    if factor < 0:
        below, above = above, below
    return [*before, Branch(signal, threshold, width, below, above)]
