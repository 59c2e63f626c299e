"""Receiving a running loop's samples, while showing the board that the host is alive."""

import struct
import time
from collections.abc import Iterator, Mapping
from typing import Any

import numpy as np

from plantfit.arrays import Floats
from plantfit.device.link import PING_SECONDS, Link, NoAnswer
from plantfit.device.ports import READ_SECONDS
from plantfit.tables.scaling import Slot
from plantfit_wire import faults, layout, messages

_QUICK = 0.001
_SILENT_READS = 40
_STAMPED = layout.DRIVE - layout.MEASURED  # Of the words logged
_ORDER = ("drive", "measured", "setpoint", "reference", "prediction", "dither")


class Stream:
    """Yields (index of the first sample, rows of `columns`), and empty rows while nothing comes.

    It follows the link's last request, a START or a REPLAY, of the table so described.
    """

    def __init__(self, link: Link, description: Mapping[str, Any], first: int = 0) -> None:
        self._link, self._tag = link, link.tag
        self._channels = description["plan"]["channels"]
        self._period = description["plan"]["period_us"] / 1e6 * description["plan"].get("every", 1)
        self._slots: dict[int, list[Slot]] = {}
        ports = description["ports"]
        logged = range(layout.MEASURED, layout.MEASURED + self._channels)
        self.columns = [name for name in _ORDER if name in ports and ports[name][0] in logged]
        self._first_place = layout.LOGGED if "drives" in description else layout.MEASURED
        self.columns = description["plan"].get("columns", self.columns)
        drives = [ports[name][0] for name in self.columns if name.split(" ")[0] == "drive"]
        self._drives = [_STAMPED, *(place - self._first_place for place in drives)]
        self.expect(description)
        self._first = first
        self.count = 0  # Samples taken so far, those lost included
        self.lost = 0
        self.fault: str | None = None
        self.finished = False

    def expect(self, description: Mapping[str, Any]) -> None:
        """Learn the scales of a table that is about to be swapped in."""
        ports = description["ports"]
        missing = [self._first_place, float("nan"), 0.0, 0]
        slots = [Slot(*ports.get(name, missing)) for name in self.columns]
        self._newest = description["plan"]["stamp"]
        self._slots[self._newest] = slots
        self.took_over: int | None = None  # The index of that table's first sample

    def __iter__(self) -> Iterator[tuple[int, Floats]]:
        link, nothing = self._link, np.empty((0, len(self.columns)))
        pinged, pinged_count, silent = time.monotonic(), 0, 0
        while not self.finished:
            frame = link.unasked.popleft() if link.unasked else link.receive()
            silent = 0 if frame else silent + 1
            if silent > _SILENT_READS + 2 * self._period / READ_SECONDS:
                raise NoAnswer(
                    "The board fell silent during the run. It may have reset; check its supply."
                )
            if silent > 5:
                link.resynchronise()
            passed = max(time.monotonic() - pinged, (self.count - pinged_count) * self._period)
            # A quick loop sends all the time. If it does not, more pings would only pile up.
            piling = self._period <= _QUICK and silent % 5 > 0
            if (frame is None or passed >= PING_SECONDS) and not piling:
                link.send(messages.PING)
                pinged, pinged_count = time.monotonic(), self.count
            if frame is None:
                yield self.count, nothing
            elif frame.kind == messages.SAMPLES and frame.tag == self._tag:
                yield self._samples(frame.payload)
            elif frame.kind == messages.PROGRESS:
                self._progress(frame.tag, frame.payload)

    def _ahead(self, counter: int) -> int:
        """How far a wrapping counter is past the samples accounted for; negative if behind."""
        half = (messages.COUNT_MASK + 1) // 2
        return ((counter - self._first - self.count + half) & messages.COUNT_MASK) - half

    def _samples(self, payload: bytes) -> tuple[int, Floats]:
        words = np.frombuffer(payload, "<u4", offset=4).reshape(-1, self._channels)
        ahead = self._ahead(struct.unpack_from(messages.WORD, payload)[0])
        words, gap = words[max(0, -ahead) :], max(0, ahead)
        first = self.count + gap
        self.lost += gap
        self.count = first + len(words)
        words = words.astype(np.int64)
        stamps = words[:, _STAMPED] & layout.STAMP_MASK
        words[:, self._drives] &= ~layout.STAMP_MASK  # Of every drive, so that all round alike
        if self.took_over is None and self._newest in stamps:
            self.took_over = first + int(np.argmax(stamps == self._newest))
        rows = np.full((len(words), len(self.columns)), np.nan)
        for stamp, slots in self._slots.items():
            own = stamps == stamp
            places, origins, scales, _ = zip(*slots, strict=True)
            rows[own] = words[own][:, np.subtract(places, self._first_place)] * scales + origins
        return first, rows

    def _progress(self, tag: int, payload: bytes) -> None:
        busy, fault, taken = struct.unpack(messages.PROGRESS_FIELDS, payload)
        if tag != self._tag:
            if self.count:
                raise NoAnswer("The board was reset during the run. Check its supply.")
        elif not busy:
            missing = max(0, self._ahead(taken))
            self.lost += missing
            self.count += missing
            self.fault = faults.NAMES[fault] if fault else None
            self.finished = True
