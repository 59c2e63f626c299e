"""Writes operations as the kernel's words."""

import math
from collections.abc import Callable, Iterable

from plantfit.blocks.affine import Signal
from plantfit.blocks.lowering import Branch, Operation, Row, Tree
from plantfit.blocks.program import Delay, Play, Product
from plantfit.errors import TableError
from plantfit.tables.scaling import Slot, scale_row
from plantfit_wire import layout


class _Slots(dict[Signal, Slot]):
    """Gives a signal the next free word when it is first used."""

    def __init__(self, words: list[int]) -> None:
        self.words = words

    def __missing__(self, signal: Signal) -> Slot:
        self.words.append(0)
        return self.pin(signal, Slot.of(signal, len(self.words) - 1))

    def pin(self, signal: Signal, slot: Slot) -> Slot:
        self[signal] = slot
        self.words[slot.place] = slot.word(signal.initial)
        return slot


class Assembler:
    """`words` is the header and the signals so far. Code is relative, so pieces can be joined.

    Rows whose target is `precise` get coefficients of 32 bits.
    """

    def __init__(self, words: Iterable[int], precise: Callable[[Signal], bool]) -> None:
        self.words = list(words)
        self.slots = _Slots(self.words)
        self.precise = precise
        self._remainders: dict[Signal, int] = {}

    def code(self, operations: list[Operation], to_end: int = 0) -> list[int]:
        """`to_end` is the number of words from these operations' end to their tree's end."""
        words: list[int] = []
        for operation in reversed(operations):
            words = self._operation(operation, to_end + len(words)) + words
        return words

    def _operation(self, operation: Operation, to_end: int) -> list[int]:
        match operation:
            case Row():
                return self._row(operation)
            case Tree(operations, blends):
                return self.code(operations, int(blends)) + [layout.JOIN] * blends
            case Branch():
                return self._branch(operation, to_end)
            case Product():
                return self._product(operation)
            case Delay(result, source, ticks):
                slot = self.slots[result]
                line = [slot.word(result.initial)] * ticks
                return [layout.DELAY, slot.place, self.slots[source].place, 0, ticks, *line]
            case Play(result, values, hold, taps, seed):
                slot, count = self.slots[result], len(values)
                register = [seed, taps, count.bit_length() - 1, count - 1] if taps else [0] * 4
                head = [layout.PLAY, slot.place, 0, hold - 1, *register, count]
                return head + [slot.word(value) for value in values]

    def _row(self, row: Row) -> list[int]:
        if not all(map(math.isfinite, [row.value.constant, *row.value.terms.values()])):
            raise TableError(f"The row for {row.target.name!r} holds a value that is not finite.")
        target = self.slots[row.target]
        scaled = scale_row(row, self.slots, self.precise(row.target))
        words = [layout.ROW, scaled.constant + layout.FULL_SCALE]
        for term in scaled.terms:
            words += [term.source.place, term.mantissa + layout.MANTISSA_BIAS, term.shift]
        remainder = 1 + (1 << scaled.down >> 1) if scaled.carries else 0
        words += [0, scaled.down, remainder, scaled.base, scaled.base_shift]
        words += [target.span >> scaled.up, row.target.fault]
        return [*words, target.place, scaled.up, self._remainder(row.target) if row.mixed else 0]

    def _remainder(self, target: Signal) -> int:
        """The word in which the leaves of a blend pass on the low bits of their shares."""
        if target not in self._remainders:
            self._remainders[target] = len(self.words)
            self.words.append(0)
        return self._remainders[target]

    def _branch(self, branch: Branch, to_end: int) -> list[int]:
        slot = self.slots[branch.signal]
        exact = (branch.threshold - branch.width / 2 - slot.origin) / slot.scale
        start = math.ceil(min(slot.span + 1, max(0.0, exact)))
        width = min(round(branch.width / slot.scale), layout.FULL_SCALE)
        shift = max(0, width.bit_length() - 15)
        slope = (1 << (30 + shift)) // width if width else 0
        above = self.code(branch.above, to_end)
        below = self.code(branch.below, to_end + len(above) + 4)
        back, skip = 4 * (8 + len(below)), 4 * (4 + len(above))
        split = [layout.SPLIT, slot.place, start, width, back + 16, shift, slope, 0]
        return [*split, *below, layout.ELSE, back, skip, skip + 4 * to_end, *above]

    def _product(self, product: Product) -> list[int]:
        factors = []
        for signal in (product.left, product.right):
            slot = self.slots[signal]
            if not slot.origin <= 0 <= slot.high:
                raise TableError(f"{signal.name!r} is multiplied, so its range must include 0.")
            factors += [slot.place, slot.word(0.0)]
        # The kernel gives the product over 2^31; a row then puts that on the result's scale.
        scale = self.slots[product.left].scale * self.slots[product.right].scale * 2**31
        middle = 1 << 29
        whole = Signal("product", -middle * scale, (middle - 1) * scale)
        self.words.append(0)
        slot = self.slots.pin(whole, Slot(len(self.words) - 1, whole.low, scale, layout.FULL_SCALE))
        multiply = [layout.PRODUCT, slot.place, *factors, middle, slot.span]
        return multiply + self._row(Row(product.result, whole.as_affine()))
