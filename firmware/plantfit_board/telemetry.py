"""Sends the ring buffer's samples to the host. Samples overwritten before that show as a gap."""

import struct

from plantfit_board import shared
from plantfit_board.loop import Loop
from plantfit_wire import frames, messages

if False:
    from typing import Any, Callable

_FIRST = frames.HEAD + 4
_UART_BYTES = 2048
_USUAL_SAMPLES = 50
_MASK = messages.COUNT_MASK


class Telemetry:
    def __init__(self, write: "Callable[[Any], object]", on_uart: bool) -> None:
        self._write = write
        self._frame = memoryview(bytearray())
        # Python's share of a frame costs as much as 2 KB of USB, but a UART must not be held long.
        self._most_bytes = _UART_BYTES if on_uart else frames.MAX_PAYLOAD - 4
        self._bytes = self._sent = 0
        self._tag = 0
        self.on = False

    def follow(self, tag: int, first: int, channels: int, quick: bool = False) -> None:
        usual = min(4 * channels * _USUAL_SAMPLES, self._most_bytes)
        self._bytes = self._most_bytes if quick else usual
        self._tag, self._sent, self.on = tag, first & _MASK, True
        self._frame = memoryview(bytearray(_FIRST + self._bytes + frames.TAIL))

    def end(self) -> None:
        self._frame, self.on = memoryview(bytearray()), False

    def due(self, loop: Loop) -> bool:
        """Whether a full frame is waiting."""
        return 4 * loop.channels * ((shared.count() - self._sent) & _MASK) >= self._bytes

    def send(self, loop: Loop) -> bool:
        """Send one frame's worth. Returns whether a further full frame is waiting."""
        running = loop.guard.armed  # Read before the count, so that no last sample is missed.
        waiting = (shared.count() - self._sent) & _MASK
        if waiting > loop.slots:
            kept = loop.slots // 2 if running else loop.slots
            self._sent = (self._sent + waiting - kept) & _MASK
            waiting = kept
        size = 4 * loop.channels
        most = self._bytes // size
        slot = self._sent % loop.slots
        count = min(waiting, most, loop.slots - slot, shared.PAGE - slot % shared.PAGE)
        if count:
            page, start, length = (
                shared.ring[slot // shared.PAGE],
                slot % shared.PAGE * size,
                count * size,
            )
            self._frame[_FIRST : _FIRST + length] = memoryview(page)[start : start + length]
            if (shared.count() - self._sent) & _MASK > loop.slots:
                return True  # The tick overtook the copy.
            struct.pack_into(messages.WORD, self._frame, frames.HEAD, self._sent)
            self._write(frames.seal(self._frame, messages.SAMPLES, self._tag, 4 + length))
            self._sent = (self._sent + count) & _MASK
        if not running and count == waiting:
            self.end()
            self.report(loop)
        return waiting - count >= (most if running else 1)

    def report(self, loop: Loop) -> None:
        busy = self.on or loop.guard.armed
        fields = struct.pack(messages.PROGRESS_FIELDS, busy, loop.guard.fault, shared.count())
        self._write(frames.encode(messages.PROGRESS, self._tag, fields))
