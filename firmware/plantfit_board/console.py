"""Frames over the REPL's port, with Ctrl-C kept as the way back to the REPL."""

import select
import sys
from time import sleep_us, ticks_add, ticks_diff, ticks_ms, ticks_us

from plantfit_board.drivers import ESP32, STM32
from plantfit_wire import frames

_STALE_MS = 300  # A frame that stalls for this long has lost bytes.
_CALM_MS = 1000
_BAUD = 115200
_BYTE_US = 87
_PIECE = 64  # Half of the ESP32's transmit FIFO


def baud() -> int:
    """The rate of the UART that all output goes through, or 0 where there is only USB."""
    if STM32:
        import pyb

        return _BAUD if pyb.repl_uart() else 0
    return _BAUD if ESP32 else 0  # Builds with native USB copy their output to the UART too.


class Console:
    """0x03 is data inside a frame and noise among damaged ones. Anywhere else it is Ctrl-C."""

    def __init__(self) -> None:
        self._write = sys.stdout.buffer.write
        self.write = self._write_in_pieces if ESP32 else self._write
        self._drained = ticks_us()  # When the UART will have sent all that it was given
        self._read = sys.stdin.buffer.readinto
        self._poll = select.poll()
        self._poll.register(sys.stdin, select.POLLIN)
        self._decoder = frames.Decoder()
        self._byte = bytearray(1)
        self._buffer = memoryview(bytearray(256))
        self._heard = ticks_ms()
        self._calm = True  # No frame and no noise for a while
        self._noisy = False
        self._after_return = False

    def _write_in_pieces(self, data: bytes) -> int:
        """An ESP32 runs no timer callback while a write waits for the UART, but does in a sleep."""
        for at in range(0, len(data), _PIECE):
            piece = data[at : at + _PIECE]
            backlog = ticks_diff(self._drained, ticks_us())
            if (
                not 0 < backlog <= 2 * _PIECE * _BYTE_US
            ):  # After a long rest, the ticks have wrapped.
                backlog = 0
            self._drained = ticks_add(ticks_us(), backlog + len(piece) * _BYTE_US)
            sleep_us(max(0, backlog - _PIECE * _BYTE_US))
            self._write(piece)
        return len(data)

    def _ready(self, wait_ms: int) -> bool:
        for _ in self._poll.ipoll(wait_ms):
            return True
        return False

    def receive(self, wait_ms: int) -> "tuple[int, int, bytes] | None":
        """The next frame, if one is complete. Raises KeyboardInterrupt on Ctrl-C."""
        decoder, byte = self._decoder, self._byte
        frame = decoder.next() if decoder.held else None
        if frame is None and self._ready(wait_ms):
            if not self._read(byte):
                raise EOFError
            if not decoder.held and byte[0] in b"\r\n\x01\x02\x03\x04":
                # Tools send a return first. Nothing past the Ctrl-C is read: it is the REPL's.
                if byte[0] == 3 and not self._noisy and (self._calm or self._after_return):
                    raise KeyboardInterrupt
                self._after_return = byte[0] == 13
                return None
            frame = self._take()
        elif frame is None and not self._calm:
            quiet = ticks_diff(ticks_ms(), self._heard)
            if decoder.held and quiet > _STALE_MS:
                decoder.skip()
            elif quiet > _CALM_MS:
                self._calm, self._noisy = True, False
        if frame:
            self._noisy = False
        return frame

    def _take(self) -> "tuple[int, int, bytes] | None":
        """Feed the byte just read, and those waiting that its frame needs."""
        decoder, byte, buffer = self._decoder, self._byte, self._buffer
        self._heard, self._calm, self._noisy, self._after_return = ticks_ms(), False, True, False
        buffer[0], count = byte[0], 1
        most = min(decoder.needed, len(buffer)) if decoder.held or byte[0] == frames.SYNC[0] else 1
        while count < most and self._ready(0) and self._read(byte):
            buffer[count] = byte[0]
            count += 1
        decoder.feed(bytes(buffer[:count]))
        return decoder.next()
