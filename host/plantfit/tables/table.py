"""A compiled table: the bytes that the board runs, and what their words mean."""

# Some names are imported only for type checking, and `inspect.signature` would evaluate them.
from __future__ import annotations

import json
import struct
from binascii import crc32
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from plantfit.blocks import cost
from plantfit.errors import TableError
from plantfit.storage import PathLike, write_whole
from plantfit.tables.scaling import Slot
from plantfit.viper import Memory
from plantfit_wire import layout

if TYPE_CHECKING:
    from numpy.typing import ArrayLike

    from plantfit.arrays import Floats
    from plantfit.models.model import Model

type Words = tuple[int, ...]

_BATCH = 16384  # Ticks whose words fit the processor's cache


@dataclass(frozen=True)
class Table:
    """A controller or a model in the board's fixed-point format, as `compile_table` gives it.

    Attributes:
        content: The bytes that a board stores and runs.
        model: What a model's table was compiled from; it is not part of the file.

    >>> model = plantfit.from_continuous([1], [0.1, 1], "10ms", input_range=(0, 3.3))
    >>> table = plantfit.compile_table(model)
    >>> table.kind, table.period, table.simulate([1, 1, 1]).round(2).tolist()
    ('model', 0.01, [0.0, 0.1, 0.18])
    """

    content: bytes = field(repr=False)
    model: Model | None = field(default=None, repr=False, compare=False)
    description: Mapping[str, Any] = field(init=False, repr=False, compare=False)

    def __post_init__(self) -> None:
        try:
            object.__setattr__(self, "description", layout.describe(self.content))
        except ValueError as error:
            raise TableError(f"Cannot use the table: {error}. Compile it again.") from None

    @classmethod
    def assemble(
        cls,
        words: Sequence[int],
        code: tuple[Sequence[int], Sequence[int], Sequence[int]],
        description: Mapping[str, Any],
        machine_code: Mapping[str, Any] | None = None,
    ) -> Table:
        """From the header and signals, and the code before the body, of it and after it.

        `machine_code` describes any that is among the words.
        """
        before, body, after = code
        entry = 4 * len(words)
        start = entry + 4 * len(before)
        everything = [*words, *before, *body, *after, layout.END]
        everything[1:4] = layout.VERSION, entry, 4 * len(everything)
        described = {**description, "body": [start, start + 4 * len(body)]}
        described.pop("machine", None)  # It would be another table's.
        if machine_code:
            described["machine"] = dict(machine_code)
        content = layout.MAGIC + struct.pack(f"<{len(everything) - 1}I", *everything[1:])
        content += json.dumps(described, separators=(",", ":")).encode()
        if len(content) + 4 > layout.MAX_BYTES:
            raise TableError(
                f"The table needs {len(content):,} bytes and a board takes {layout.MAX_BYTES:,}. "
                "Use fewer regions or states, a shorter sequence, or a longer period."
            )
        return cls(content + struct.pack("<I", crc32(content)))

    @property
    def kind(self) -> str:
        """One of "controller", "tracking", "model" and "experiment"."""
        return str(self.description["kind"])

    @property
    def period(self) -> float:
        return float(self.description["period_s"])

    @property
    def size(self) -> int:
        return len(self.content)

    @property
    def step_seconds(self) -> float:
        """The predicted worst-case cost of one step on an RP2040 at 125 MHz, without a rig."""
        return float(self.description["step_s"])

    @property
    def machine_seconds(self) -> float:
        """The same as machine code; `step_seconds` is the viper kernel's."""
        at_most = (self.step_seconds - cost.CALL) / cost.LEAST_SPEED_UP
        return float(self.description.get("machine_s", at_most))

    @property
    def ports(self) -> dict[str, Slot]:
        return {name: Slot(*slot) for name, slot in self.description["ports"].items()}

    def words(self, start: int, end: int) -> tuple[int, ...]:
        """The words between two offsets in bytes."""
        return struct.unpack_from(f"<{(end - start) // 4}I", self.content, start)

    def parts(self) -> tuple[Words, tuple[Words, Words, Words], dict[str, Any]]:
        """What `assemble` would make this table from, less any machine code."""
        entry, end = self.words(4 * layout.ENTRY, 4 * layout.DESCRIPTION + 4)
        description = dict(self.description)
        if machine := description.pop("machine", None):
            end = machine["at"][0] - layout.MACHINE_HEAD
        start, stop = description["body"]
        code = self.words(entry, start), self.words(start, stop), self.words(stop, end - 4)
        return self.words(0, entry), code, description

    def save(self, path: PathLike) -> None:
        write_whole(path, self.content)

    def start(self) -> KernelRun:
        return KernelRun(self)

    def simulate(self, u: ArrayLike, y0: ArrayLike | None = None) -> Floats:
        """A model table's free run through the board's kernel, as `Model.simulate` gives it."""
        from plantfit.tables.model_run import simulate

        return simulate(self.start(), self.description, self.model, u, y0)


def load_table(path: PathLike) -> Table:
    """Read the table file at `path`, verify its checksum, and return the `Table`.

    >>> model = plantfit.from_continuous([1], [0.1, 1], "10ms", input_range=(0, 3.3))
    >>> plantfit.compile_table(model).save("rc.table")
    >>> plantfit.load_table("rc.table").kind
    'model'
    """
    with Path(path).open("rb") as file:
        return Table(file.read(layout.MAX_BYTES + 1))


class KernelRun:
    """The board's own kernel on the desktop. Write ports by name, `step()`, then read them."""

    def __init__(self, table: Table) -> None:
        from plantfit.tables.native import host  # LLVM is slow to load, and few commands need it.

        self._ports, self._signals = table.ports, table.description["signals"]
        self._memory = Memory(table.content)
        layout.isolate_body(self._memory, table.description["body"])
        self._at_first = bytes(self._memory)
        self.words = memoryview(self._memory)[: table.size // 4 * 4].cast("i")
        self._step = host.stepper(self._memory)

    def __getitem__(self, port: str) -> float:
        slot = self._ports[port]
        return slot.value(self.words[slot.place])

    def __setitem__(self, port: str, value: float) -> None:
        slot = self._ports[port]
        self.words[slot.place] = slot.word(float(value))

    def step(self) -> int:
        """Run one tick. Returns the code of the fault that ended it, or 0."""
        return self._step()

    def machine(self, ports: Sequence[str]) -> tuple[int, Any, Floats]:
        """For compiled callers: the kernel's address, the words, and these ports' slots."""
        from plantfit.tables.native import host

        slots = np.array([self._ports[name] for name in ports], dtype=float)
        return host.kernel_address(), np.frombuffer(self.words, np.int32), slots

    def play(self, given: Mapping[str, Floats], wanted: Sequence[str]) -> tuple[Floats, int]:
        """A tick for each of the values `given` to some ports, all in machine code.

        Returns a row of the `wanted` ports for each tick completed, and the fault or 0.
        """
        from plantfit.tables.native import host

        writes, reads = ([self._ports[name] for name in names] for names in (given, wanted))
        ticks = min(map(len, given.values()))
        inputs, outputs = ([slot.place for slot in slots] for slots in (writes, reads))
        play = host.player(self._at_first, self._signals, inputs, outputs, ticks)
        rows = np.empty((ticks, len(reads)))
        for start in range(0, ticks, _BATCH):
            end = min(ticks, start + _BATCH)
            columns = zip(writes, given.values(), strict=True)
            words = np.column_stack([slot.words(values[start:end]) for slot, values in columns])
            taken, fault = play(self._memory, words)
            for column, slot in enumerate(reads):
                rows[start : start + len(taken), column] = (
                    taken[:, column] * slot.scale + slot.origin
                )
            if fault:
                return rows[: start + len(taken)], fault
        return rows, 0
