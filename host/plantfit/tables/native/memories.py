"""What the specialiser may assume about the words that a function reads."""

import struct
from collections.abc import Container, Sequence
from dataclasses import dataclass
from typing import Literal

from plantfit.tables.native.form import Operation, Value, Word
from plantfit_wire import layout

# All the values that a word can hold, or failing that, what they have in common
type Possible = frozenset[int] | Literal["positive", "any"]


@dataclass(frozen=True)
class Memory:
    """`words` are the first values. Other code may change the `shared` places, and any beyond."""

    words: Sequence[int] = ()
    shared: Container[int] = ()


def table_memory(content: bytes, signals: int) -> Memory:
    """A table at its first tick, whose first `signals` words are its header and signals."""
    words = struct.unpack_from(f"<{len(content) // 4}i", content)
    return Memory(words, range(layout.ZERO + 1, signals))


class Assumptions:
    """Starts by taking each word for a constant, and gives that up as stores are found.

    A pass over the source is right once it has left `settled` true.
    """

    def __init__(self, memories: dict[str, Memory]) -> None:
        self.memories = memories
        self.settled = True
        self._stored: dict[Word, Possible] = {}

    def possible(self, word: Word) -> Possible:
        memory = self.memories.get(word.memory)
        if (
            memory is None
            or word.beyond != 0
            or word.place >= len(memory.words)
            or word.place in memory.shared
        ):
            return "any"
        return self._stored.get(word) or frozenset([memory.words[word.place]])

    def store(self, word: Word, value: Value) -> None:
        """A word that is stored to by a varying index must not also be read by a fixed one."""
        before = self.possible(word)
        after: Possible
        if isinstance(before, frozenset) and isinstance(value, int):
            after = before | {value}
        else:
            after = "positive" if self.is_positive(word) and self.is_positive(value) else "any"
        if after != before:
            self._stored[word], self.settled = after, False

    def is_positive(self, value: Value) -> bool:
        match value:
            case int():
                return value > 0
            case Word():
                known = self.possible(value)
                return min(known) > 0 if isinstance(known, frozenset) else known == "positive"
            case Operation("+", Operation("&", int(mask), _), 1):
                return 0 <= mask < 1 << 30
        return False
