"""A program: steps that run in order, once a tick, over one set of signals."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any

from plantfit.blocks.affine import Affine, Expression, Signal, affine
from plantfit.models.tree import Split, leaves, mapped

type Rows = Mapping[Signal, Affine]


@dataclass(frozen=True, eq=False)
class Block:
    """Sets signals from the values that all had before the block.

    Each leaf's rows are clamped to their signals' ranges, then blended by the tree's weights. A
    leaf that does not name a signal leaves it as it was.
    """

    tree: Split[Affine, Rows] | Rows


@dataclass(frozen=True, eq=False)
class Product:
    result: Signal
    left: Signal
    right: Signal


@dataclass(frozen=True, eq=False)
class Delay:
    """`result` is what `source` was `ticks` ticks ago, and its own initial value until then."""

    result: Signal
    source: Signal
    ticks: int


@dataclass(frozen=True, eq=False)
class Play:
    """Sets `result` every `hold` ticks: to each value in turn, and after the last no more.

    With `taps`, a Galois shift register that starts at `seed` picks the values instead, for ever.
    It shifts once for each bit of an index, so there must be a power of two of them.
    """

    result: Signal
    values: tuple[float, ...]
    hold: int = 1
    taps: int = 0
    seed: int = 0


type Step = Block | Product | Delay | Play


def switch(on: Expression, threshold: float, below: Any, above: Any) -> Any:
    """A hard split between rows, or between trees of them."""
    return Split(on, threshold, 0.0, below, above)


class Program:
    """Builds a program step by step.

    `ports` names the signals that the outside writes or reads; docs/tables.md lists the names
    that the board knows. `notes` go into its table's description. A control law's `with_guards`
    builds the program that a board should get.
    """

    def __init__(self, period: float) -> None:
        self.period = period
        self.signals: list[Signal] = []
        self.steps: list[Step] = []
        self.ports: dict[str, Signal] = {}
        self.notes: dict[str, Any] = {}
        self.with_guards: Callable[[], Program] = lambda: self

    def signal(
        self, name: str, low: float, high: float, initial: float = 0.0, fault: int = 0
    ) -> Signal:
        low, high = float(low), float(high)
        signal = Signal(name, low, high, min(high, max(low, float(initial))), fault)
        self.signals.append(signal)
        return signal

    def port(
        self, name: str, low: float, high: float, initial: float = 0.0, fault: int = 0
    ) -> Signal:
        self.ports[name] = self.signal(name, low, high, initial, fault)
        return self.ports[name]

    def set(self, tree: Any) -> None:
        """Add a block: a mapping of signals to expressions, or a tree of `Split`s over such."""
        rows = mapped(tree, lambda leaf: {s: affine(e) for s, e in leaf.items()}, affine)
        self.steps.append(Block(rows))

    def let(
        self, name: str, tree: Any, within: tuple[float, float] | None = None, fault: int = 0
    ) -> Signal:
        """A new signal, set to an expression or a tree of them. By default it is never clamped."""
        if within is None:
            ends = [end for leaf in leaves(tree) for end in affine(leaf).bounds()]
            within = min(ends), max(ends)
        signal = self.signal(name, *within, fault=fault)
        self.set(mapped(tree, lambda leaf: {signal: leaf}))
        return signal

    def product(self, name: str, left: Signal, right: Signal) -> Signal:
        largest = max(-left.low, left.high) * max(-right.low, right.high)
        result = self.signal(name, -largest, largest)
        self.steps.append(Product(result, left, right))
        return result

    def delay(self, name: str, source: Signal, ticks: int) -> Signal:
        if ticks == 0:
            return source
        result = self.signal(name, source.low, source.high, source.initial)
        self.steps.append(Delay(result, source, ticks))
        return result

    def at_start(self, rows: Mapping[Signal, Expression]) -> None:
        """Add a block that runs on the first tick only."""
        started = self.signal("started", 0, 1)
        self.set(Split(started, 0.5, 0.0, {**rows, started: 1.0}, {}))
