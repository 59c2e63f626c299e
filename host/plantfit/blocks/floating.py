"""Runs a program in floats: the meaning that a compiled table must match."""

from collections import deque
from collections.abc import Iterator
from copy import copy
from itertools import tee
from typing import Self

from plantfit.blocks.affine import Signal
from plantfit.blocks.program import Block, Delay, Play, Product, Program
from plantfit.models.tree import weighted


class FloatRun:
    """Write ports by name, `step()`, then read ports by name."""

    def __init__(self, program: Program) -> None:
        self._program = program
        self.values = {signal: signal.initial for signal in program.signals}
        self._lines = {
            step: deque([step.result.initial] * step.ticks)
            for step in program.steps
            if isinstance(step, Delay)
        }
        self._players = {step: _played(step) for step in program.steps if isinstance(step, Play)}

    def copy(self) -> Self:
        """A run that goes on from here without moving this one."""
        other = copy(self)
        other.values, other._players = dict(self.values), {}
        other._lines = {step: line.copy() for step, line in self._lines.items()}
        for step, player in self._players.items():
            self._players[step], other._players[step] = tee(player)
        return other

    def __getitem__(self, port: str) -> float:
        return self.values[self._program.ports[port]]

    def __setitem__(self, port: str, value: float) -> None:
        signal = self._program.ports[port]
        self.values[signal] = signal.clamp(float(value))

    def step(self) -> int:
        """Run one tick. Returns the code of the fault that ended it, or 0."""
        values = self.values
        for step in self._program.steps:
            if isinstance(step, Product):
                values[step.result] = values[step.left] * values[step.right]
            elif isinstance(step, Delay):
                self._lines[step].append(values[step.source])
                values[step.result] = self._lines[step].popleft()
            elif isinstance(step, Play):
                if (value := next(self._players[step], None)) is not None:
                    values[step.result] = step.result.clamp(value)
            elif fault := self._run_block(step):
                return fault
        return 0

    def _run_block(self, block: Block) -> int:
        values = self.values
        changes: dict[Signal, float] = {}
        for weight, rows in weighted(block.tree, lambda on: on.value(values)):
            for signal, row in rows.items():
                value = row.value(values)
                if not signal.low <= value <= signal.high:
                    if signal.fault:
                        return signal.fault
                    value = signal.clamp(value)
                changes[signal] = changes.get(signal, 0.0) + weight * (value - values[signal])
        for signal, change in changes.items():
            values[signal] += change
        return 0


def _played(play: Play) -> Iterator[float | None]:
    """Each tick's new value, or None while one is held."""
    register, count = play.seed, len(play.values)
    while play.taps or register < count:
        if play.taps:
            for _ in range(count.bit_length() - 1):
                register = (register >> 1) ^ (play.taps * (register & 1))
        yield play.values[register % count]
        register += not play.taps
        yield from (None for _ in range(play.hold - 1))
