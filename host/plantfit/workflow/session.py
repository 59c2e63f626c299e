"""One run of a table on a board, from its start to its record."""

import math
import struct
import sys
from collections import deque
from collections.abc import Callable, Generator, Mapping
from contextlib import ExitStack, closing, suppress
from dataclasses import replace
from itertools import takewhile
from typing import Any

import numpy as np

from plantfit.arrays import Floats
from plantfit.device.board import EXPLANATIONS, Board
from plantfit.device.preparing import send
from plantfit.device.stream import Stream
from plantfit.errors import BoardError, RigError
from plantfit.records.channels import squeezed
from plantfit.records.file_writer import RecordWriter
from plantfit.records.record import Record
from plantfit.rigs.rig import Rig
from plantfit.storage import PathLike, require_writable
from plantfit.tables.channel_ports import columns, named_setpoints
from plantfit.tables.checked import Compilable, compile_table
from plantfit.tables.linking import Plan, check_setpoints, link
from plantfit.tables.table import Table
from plantfit.workflow.channels.ending import WindingDown, with_ending
from plantfit_wire import layout, messages

MOST_KEPT = 10_000_000  # Samples held in memory; a longer run's file still has them all.
type Watch = Callable[["Session"], object]


class FaultError(BoardError):
    """A guard on the board ended the run, and the output is safe. `stop` clears the fault.

    Attributes:
        fault: The fault's name, as in docs/safety.md.
        record: The samples until then.

    >>> wrong = plantfit.from_continuous([2], [0.1, 1], "10ms", input_range=(0, 3.3))
    >>> try:
    ...     plantfit.track("emulator:rc", wrong, trip=1.0, duration="1s")
    ... except plantfit.FaultError as error:
    ...     print(error.fault, len(error.record) < 100)
    model_mismatch True
    """

    def __init__(self, fault: str, record: Record) -> None:
        super().__init__(
            f"The board stopped with the fault '{fault}' after {len(record):,} samples, and the "
            f"output is safe. {EXPLANATIONS[fault]} `plantfit stop` clears the fault."
        )
        self.fault, self.record = fault, record


class Interrupted(KeyboardInterrupt):
    """Ctrl-C ended the run. `record` holds the samples until then."""

    def __init__(self, record: Record) -> None:
        self.record = record


def start(board: Board, table: Table, plan: Plan) -> Table:
    """Returns the table as the board has it."""
    return send(board, messages.START, link(table, board.rig(), with_ending(table, plan)))


class Session:
    """What a `watch` function is given, many times a second: the run so far, and its controls."""

    def __init__(self, board: Board, table: Table, plan: Plan, info: Mapping[str, Any]) -> None:
        self._board, self._table, self._plan = board, table, plan
        self._rig = rig = board.rig()
        self.input, self.output = map(squeezed, rig.recorded)
        self.period, self.total = table.period, plan.samples
        self._chunks: deque[tuple[int, Floats]] = deque()
        self._setpoint = plan.setpoint
        self._info = {**record_info(rig, table.kind, table.period), **info}
        self._info["board"] = board.identity["machine"]
        self.columns = columns(table, rig, plan.excited)
        self._given_up = False
        self._winding: WindingDown | None = None
        self._end = sys.maxsize  # Later samples are of the plant winding down, and are not kept.
        self._stream: Stream
        self._started: Table

    @property
    def count(self) -> int:
        return min(self._stream.count, self._end)

    @property
    def lost(self) -> int:
        return self._stream.lost

    @property
    def fault(self) -> str | None:
        return self._stream.fault

    @property
    def finished(self) -> bool:
        return self._stream.finished

    @property
    def took_over(self) -> int | None:
        """The first sample of the latest table, once it has arrived."""
        return self._stream.took_over

    @property
    def logging(self) -> str:
        """How the samples are kept, where the link cannot carry them as they come."""
        every = self._info.get("logged_every")
        return f"logging 1 in {every}" if every else "burst" if "burst" in self._info else ""

    @property
    def reach(self) -> list[float] | None:
        """The outputs that the drive can hold, by the controller's model, where that is bounded."""
        reach: list[float] | None = self._table.description.get("design", {}).get("reach")
        return reach

    def recent(self, samples: int) -> Floats:
        """The last rows received, as `columns` names them."""
        taken, count = [np.empty((0, len(self.columns)))], 0
        for _, rows in reversed(self._chunks):
            if count >= samples:
                break
            taken.append(rows)
            count += len(rows)
        return np.concatenate(taken[::-1])[-samples:]

    def set(self, setpoint: float | Mapping[str, float]) -> None:
        """With several outputs, give those that are to change by name."""
        if not self._rig.siso:
            return self._set_by_name(named_setpoints(self._table, setpoint))
        if isinstance(setpoint, Mapping):
            raise RigError("This rig has one loop, so its setpoint takes no name.")
        check_setpoints(self._table, self._rig, (setpoint, setpoint))
        word = self._table.ports["setpoint"].word(setpoint)
        self._board.link.request(messages.SET, struct.pack(messages.WORD, word))
        self._setpoint = setpoint

    def _set_by_name(self, setpoints: Mapping[str, float]) -> None:
        payload = b""
        for name, value in setpoints.items():
            check_setpoints(self._table, self._rig, (value, value), name)
            slot = self._table.ports[f"setpoint {name}"]
            payload += struct.pack(messages.PLACED_WORD, slot.place, slot.word(value))
        self._board.link.request(messages.SET, payload)
        self._plan = replace(self._plan, setpoints={**self._plan.setpoints, **setpoints})

    def swap(self, controller: Compilable, plan: Plan | None = None) -> None:
        """Put another controller in charge between two ticks, without a bump.

        With `plan`, its setpoint and its test signal take over too.
        """
        if self._plan.profile or any(name.startswith("setpoint") for name in self._plan.signals):
            raise RigError("A run that plays steps or a profile cannot swap its controller.")
        table = compile_table(controller)
        self._setpoint = plan.setpoint if plan else self._setpoint
        stamp = (self._plan.stamp + 1) & layout.STAMP_MASK
        plan = replace(plan or self._plan, setpoint=self._setpoint, stamp=stamp)
        linked = link(table, self._rig, plan)
        self._stream.expect(linked.description)
        send(self._board, messages.SWAP, linked, like=self._started)
        self._table, self._plan = table, plan

    def stop(self) -> None:
        self._wind_down()
        self._board.link.request(messages.STOP)

    def _wind_down(self) -> None:
        """Where switching off at once would pass a `keep`, let the table take the drives off."""
        if self._winding and not self.finished:
            slot, self._end = self._started.ports["ending"], self.count
            payload = struct.pack(messages.PLACED_WORD, slot.place, slot.word(1))
            self._board.link.request(messages.SET, payload, tries=2)
            for _, rows in self._stream:
                if self._winding.is_over(rows):
                    break

    def complete(self, out: PathLike | None = None, watch: Watch | None = None) -> Record:
        """Start, and receive until the end. However that comes, the loop is stopped."""
        with closing(self.receiving(out, watch)) as receiving:
            try:
                for _ in receiving:
                    pass
            except KeyboardInterrupt:
                raise Interrupted(self.record()) from None
        return self.record()

    def receiving(self, out: PathLike | None, watch: Watch | None) -> Generator[None]:
        """Start, and pause after each frame from the board. Closing this stops the loop."""
        require_writable(out)
        self._started = linked = start(self._board, self._table, self._plan)
        self._info |= logging_info(linked.description)
        self.period *= (every := linked.description["plan"]["every"])
        self.total = math.ceil(self._plan.samples / every)
        if ticks := linked.description.get("winding_down"):
            self._winding, self._end = (
                WindingDown(self._rig, ticks / every),
                self.total or self._end,
            )
        self._stream = Stream(self._board.link, linked.description)
        with ExitStack() as stack:
            writer = None
            stack.callback(self._give_up)
            if out is not None:
                channels = self.period, self.input, self.output, _extras(self.columns, self._rig)
                writer = stack.enter_context(RecordWriter(out, *channels, self._info))
                stack.callback(lambda: writer.note(self._outcome()))
            stack.callback(self._give_up)  # Before the file is closed, which may take time
            for first, received in self._stream:
                if len(rows := received[: max(0, self._end - first)]):
                    self._keep(first, rows)
                    if writer:
                        writer.append(first, rows)
                if first >= self._end and self._winding and self._winding.is_over(received):
                    self._board.link.request(messages.STOP)
                if watch:
                    watch(self)
                yield
        if watch:
            watch(self)
        if self.fault:
            raise FaultError(self.fault, self.record())

    def _give_up(self) -> None:
        if not (self.finished or self._given_up):
            self._given_up = True
            with suppress(BoardError):  # Without a link, the board's lease ends the run.
                try:
                    self._wind_down()
                finally:  # A second Ctrl-C stops it at once.
                    self._board.link.request(messages.STOP, tries=2)

    def _keep(self, first: int, rows: Floats) -> None:
        self._chunks.append((first, rows))
        while first - self._chunks[0][0] > MOST_KEPT:
            self._chunks.popleft()

    def _outcome(self) -> dict[str, Any]:
        return {"fault": self.fault, "samples_lost": self.lost}

    def record(self, start: int = 0) -> Record:
        """The run so far, from the sample `start` on."""
        info, start = self._info | self._outcome(), max(start, self.count - MOST_KEPT)
        kept = takewhile(lambda chunk: chunk[0] + len(chunk[1]) > start, reversed(self._chunks))
        own = [(max(first, start), rows[max(0, start - first) :]) for first, rows in kept]
        # Samples lost at either end of the run keep their place too.
        nothing = np.empty((0, len(self.columns)))
        chunks = [(start, nothing), *own, (self.count, nothing)]
        return gathered(chunks, self.columns, self.period, self._rig, info)


def _extras(logged: list[str], rig: Rig) -> list[str]:
    """What a record calls its further columns. Those of a lone output go without its name."""
    inputs, outputs = rig.recorded
    names = logged[len(inputs) + len(outputs) :]
    lone = len(outputs) == 1
    return [n.split(" ")[0] if lone and n.endswith(f" {outputs[0].name}") else n for n in names]


def record_info(rig: Rig, kind: str, period: float) -> dict[str, Any]:
    """What the rig knows that helps a fit. Several channels have a list of each."""
    loops, (inputs, outputs) = {loop.sensor.name: loop for loop in rig.loops}, rig.recorded
    sensed = [loops[channel.name] for channel in outputs]
    measured = [loops[channel.name].allowed(period) for channel in inputs if channel.disturbance]
    listed: dict[str, list[Any]] = {
        "input_limits": [list(ends) for ends in [drive.limits for drive in rig.drives] + measured],
        "sensor_limits": [list(loop.sensor_range(period)) for loop in sensed],
        "output_limits": [list(loop.allowed(period)) for loop in sensed],
        "resolution": [loop.resolution(period) for loop in sensed],
        "motion": [loop.motion for loop in sensed],
    }
    return {
        "kind": kind,
        "closed_loop": kind == "controller",
        **{key: values if len(values) > 1 else values[0] for key, values in listed.items()},
        **({"rest_input": rig.drive.safe_value} if len(inputs) == 1 else {}),
    }


def logging_info(description: Mapping[str, Any]) -> dict[str, Any]:
    """How a loop too quick for its link was logged."""
    plan = description["plan"]
    if plan.get("every", 1) > 1:
        return {"logged_every": plan["every"], "loop_period_s": description["period_s"]}
    return {"burst": True} if plan.get("burst") else {}


def gathered(
    chunks: list[tuple[int, Floats]],
    columns: list[str],
    period: float,
    rig: Rig,
    info: Mapping[str, Any],
) -> Record:
    """A stream's chunks as one record, with NaN where samples were lost."""
    start = min((first for first, _ in chunks), default=0)
    end = max((first + len(rows) for first, rows in chunks), default=0)
    values = np.full((end - start, len(columns)), np.nan)
    for first, rows in chunks:
        values[first - start : first - start + len(rows)] = rows
    inputs, outputs = rig.recorded
    u, y, others = np.split(values, [len(inputs), len(inputs) + len(outputs)], axis=1)
    extras = dict(zip(_extras(columns, rig), others.T, strict=True))
    return Record(u, y, period, squeezed(inputs), squeezed(outputs), extras, info)
