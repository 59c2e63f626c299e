"""Requests and replies over a port that may lose or damage bytes."""

import math
import time
from collections import deque
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import NamedTuple

import serial

from plantfit.device.ports import READ_SECONDS
from plantfit.errors import BoardError
from plantfit_wire import frames, messages

_RETRY_READS = 4  # Empty reads before a request is sent again; well within the board's lease.
PING_SECONDS = 0.15


class NoAnswer(BoardError):
    pass


class Frame(NamedTuple):
    kind: int
    tag: int
    payload: bytes


class Link:
    """Waiting is counted in reads that time out, so it follows the port's own notion of time."""

    def __init__(self, port: serial.SerialBase) -> None:
        self.port = port
        self.unasked: deque[Frame] = deque()  # Samples and progress that came during a request
        self.tag = 0
        self.chatter = b""  # The last bytes received, for telling what a mute board is doing
        self._decoder = frames.Decoder()

    @contextmanager
    def _connection(self) -> Iterator[None]:
        try:
            yield
        except OSError as error:
            raise BoardError(
                f"Lost the connection to {self.port.name} ({error}). Check the cable. An "
                "experiment ends by itself, with the output safe, within a second."
            ) from None

    def write(self, data: bytes) -> None:
        with self._connection():
            self.port.write(data)

    def send(self, kind: int, payload: bytes = b"") -> None:
        self.write(frames.encode(kind, self.tag, payload))

    def receive(self) -> Frame | None:
        """The next frame, or None once a read has timed out or only noise has come for as long."""
        decoder, deadline = self._decoder, time.monotonic() + READ_SECONDS
        timed_out = False
        while (found := decoder.next()) is None:
            if timed_out:
                return None
            wanted, skipped = decoder.needed, decoder.skipped
            with self._connection():
                data = self.port.read(wanted)
            self.chatter = (self.chatter + data)[-400:] if data else self.chatter
            decoder.feed(data)
            noise = bool(skipped) and not decoder.held.startswith(frames.SYNC)
            timed_out = len(data) < wanted or (noise and time.monotonic() > deadline)
        return Frame(*found)

    def keep_alive(self, busy: Callable[[], bool]) -> None:
        """Keep a running loop's lease, and its samples, for as long as another thread is `busy`."""
        pinged = -math.inf
        while busy():
            if time.monotonic() - pinged > PING_SECONDS:
                self.send(messages.PING)
                pinged = time.monotonic()
            if frame := self.receive():
                self.unasked.append(frame)

    def resynchronise(self) -> None:
        """After a long silence, stop waiting for the rest of a frame that has lost bytes."""
        if self._decoder.held:
            self._decoder.skip()

    def request(self, kind: int, payload: bytes = b"", tries: int = 25) -> bytes:
        self.tag = messages.HELLO_TAG if kind == messages.HELLO else (self.tag + 1) % 256
        for attempt in range(tries):
            self.send(kind, payload)
            empty, deadline = 0, time.monotonic() + _RETRY_READS * READ_SECONDS
            frames_seen, heard = 0, self.chatter
            while empty < _RETRY_READS and frames_seen < 8 * (attempt + 1):
                frame = self.receive()
                if frame is None:
                    empty += 1
                elif frame.kind in (messages.SAMPLES, messages.PROGRESS):
                    self.unasked.append(frame)
                    frames_seen += 1
                elif frame.tag == self.tag and frame.kind == messages.OK:
                    return frame.payload
                elif frame.tag == self.tag and frame.kind == messages.REFUSED:
                    raise BoardError(f"The board refused: {frame.payload.decode(errors='replace')}")
                if frame and time.monotonic() > deadline:
                    break
            if empty == _RETRY_READS and attempt and self.chatter is heard:
                self.resynchronise()
        raise NoAnswer(
            f"The board on {self.port.name} has stopped answering. Reset it and try again."
        )
