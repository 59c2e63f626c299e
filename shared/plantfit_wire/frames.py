"""Frames: A5 5A, kind, tag, length, inverted length, payload, CRC-32 of all before it."""

import struct
from binascii import crc32

SYNC = b"\xa5\x5a"
HEAD = 8
TAIL = 4
MAX_PAYLOAD = 6148


def seal(buffer: memoryview, kind: int, tag: int, length: int) -> memoryview:
    """Make a frame, in place, of the payload that lies at buffer[HEAD:]."""
    end = HEAD + length
    struct.pack_into("<2sBBHH", buffer, 0, SYNC, kind, tag, length, length ^ 0xFFFF)
    struct.pack_into("<I", buffer, end, crc32(buffer[:end]))
    return buffer[: end + TAIL]


def encode(kind: int, tag: int, payload: bytes = b"") -> bytes:
    buffer = memoryview(bytearray(HEAD + len(payload) + TAIL))
    buffer[HEAD : HEAD + len(payload)] = payload
    return bytes(seal(buffer, kind, tag, len(payload)))


class Decoder:
    """Finds the sound frames in a stream that may hold anything else between them."""

    def __init__(self) -> None:
        self.held = b""
        self.needed = HEAD + TAIL  # No frame can be complete with fewer further bytes.
        self.skipped = 0

    def feed(self, data: bytes) -> None:
        self.held += data

    def skip(self) -> None:
        """Give up on the frame that seems to start here; a sound one may start inside it."""
        start = self.held.find(SYNC[:1], 1)
        count = start if start > 0 else len(self.held)
        self.held = self.held[count:]
        self.skipped += count

    def next(self) -> "tuple[int, int, bytes] | None":
        """The next frame's kind, tag and payload."""
        while True:
            held = self.held
            if not SYNC.startswith(held[:2]):
                self.skip()
                continue
            self.needed = HEAD + TAIL - len(held)
            if len(held) < HEAD:
                return None
            kind, tag, length, inverted = struct.unpack_from("<BBHH", held, 2)
            if length ^ inverted == 0xFFFF and length <= MAX_PAYLOAD:
                self.needed += length
                if self.needed > 0:
                    return None
                end = HEAD + length
                if crc32(held[:end]) == struct.unpack_from("<I", held, end)[0]:
                    self.held = held[end + TAIL :]
                    self.needed = max(1, HEAD + TAIL - len(self.held))
                    return kind, tag, held[HEAD:end]
            self.skip()
