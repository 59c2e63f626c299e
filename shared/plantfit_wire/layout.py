"""The layout of a table, and the check that makes it safe to run. docs/tables.md explains both.

A table is little-endian words (header, signals, code), a JSON description and a CRC-32. Every word
is below 2^31, so it reads the same whether a machine extends its sign or not.
"""

import json
import struct
from binascii import crc32

if False:
    from typing import Any

MAGIC = b"PFTB"
VERSION = 1
MAX_BYTES = 131072
FULL_SCALE = 0x3FFFFFFF  # Signals run from 0 to this at most; a row's constant is stored plus this.
MANTISSA_BIAS = 65536
MACHINE_VERSION = 1  # Of how machine code is called, and of the words that it shares with firmware
MACHINE_HEAD = 20  # Bytes between the END of the instructions and any machine code

# Header words, after the magic and the version. Both are offsets in bytes.
ENTRY = 2
DESCRIPTION = 3

# Signals that every table has. The log takes the first few, from MEASURED on.
ZERO = 4
MEASURED = 5
DRIVE = 6
SETPOINT = 7
REFERENCE = 8
PREDICTION = 9
DITHER = 10
STAMP = 11  # Logged in the drive's lowest bits, to tell this table's samples from the last one's
RAW = 12
LEVEL = 13  # This and the rest up to FIRST_FREE belong to the rig, and survive a swap.
FIRST_FREE = 24
STAMP_MASK = 15
# With several channels, these take the place of RAW, LEVEL and the ports from MEASURED on.
RAWS = 24
LEVELS = 32
LOGGED = 36
LEVEL_SHIFT = 13  # The drive's level is the LEVEL signal shifted right by this.

ROW = 0
SPLIT = 1
ELSE = 2
END = 3
JOIN = 4
PRODUCT = 5
DELAY = 6
PLAY = 7
ENTER = 8

# An instruction's fields: any number, a signal to read, a signal to write, a shift, a jump in
# bytes, a jump back to a SPLIT, and 0, 1 or a signal to write. A ROW goes on with terms, a zero
# and a tail; DELAY and PLAY with as many words as their last field says.
_FIELDS = ("n", "rnnjsnn", "bjj", "", "", "wrnrnnn", "wrnn", "wnnnnnnn", "")
_TERM = "rns"
_TAIL = "snrsnnwsm"


def describe(table: "bytes | bytearray", meanwhile: "Any" = None) -> "dict[str, Any]":
    """Check a table and return its description. ValueError says what is wrong.

    A table that passes touches no memory but its own, and ends, since it only jumps forward.
    `meanwhile` is called before each instruction.
    """
    size = len(table)
    if not 4 * FIRST_FREE + 8 <= size <= MAX_BYTES or bytes(table[:4]) != MAGIC:
        raise ValueError("it is not a plantfit table")
    view = memoryview(table)
    version, entry, end = struct.unpack_from("<III", view, 4)
    if version != VERSION:
        raise ValueError("its format version is " + str(version) + ", not " + str(VERSION))
    if crc32(view[: size - 4]) != struct.unpack_from("<I", view, size - 4)[0]:
        raise ValueError("it is damaged: the checksum is wrong")
    _require(4 * FIRST_FREE <= entry < end <= size - 4 and (entry | end) % 4 == 0)
    starts = _check_code(view, entry, end, meanwhile)
    description = json.loads(bytes(view[end : size - 4]))
    _require(isinstance(description, dict))
    body = description.get("body")
    _require(isinstance(body, list) and len(body) == 2)
    for offset in body:
        _require(isinstance(offset, int) and entry <= offset < end and offset % 4 == 0)
        _require(starts[offset // 4] != 0)
    return description  # type: ignore[no-any-return]


def isolate_body(table: bytearray, body: "list[int]") -> None:
    """Make a copy of a table run its body alone, without the code of any rig linked to it."""
    struct.pack_into("<I", table, 4 * ENTRY, body[0])
    struct.pack_into("<I", table, body[1], END)


def _require(condition: bool) -> None:
    if not condition:
        raise ValueError("its code is malformed")


def _check_code(view: memoryview, entry: int, end: int, meanwhile: "Any") -> bytearray:
    """Returns, for each word, one more than the instruction that starts there, or else zero."""
    starts = bytearray(end // 4)
    targets: list[int] = []

    def take(at: int, kinds: str) -> "tuple[int, ...]":
        _require(at + 4 * len(kinds) <= end)
        values = struct.unpack_from("<" + "I" * len(kinds), view, at)
        for index, kind in enumerate(kinds):
            value = values[index]
            if kind in "rw" or (kind == "m" and value > 1):
                _require((ZERO if kind == "r" else ZERO + 1) <= value < entry // 4)
            elif kind == "j":
                _require(0 < value < end - start and value % 4 == 0)
                targets.append(start + value)
            elif kind == "b":
                _require(0 < value <= start - entry and value % 4 == 0)
                _require(starts[(start - value) // 4] == SPLIT + 1)
            else:
                _require(value >> (5 if kind == "s" else 31) == 0)
        return values

    at, op = entry, ROW
    while at < end:
        if meanwhile:
            meanwhile()
        start = at
        op = take(at, "n")[0]
        _require(op < len(_FIELDS))
        starts[at // 4] = op + 1
        fields = take(at + 4, _FIELDS[op])
        at += 4 + 4 * len(fields)
        if op == ROW:
            while take(at, "n")[0]:
                at += 4 * len(take(at, _TERM))
            at += 4 + 4 * len(take(at + 4, _TAIL))
        elif op == DELAY:
            _require(fields[2] < fields[3] <= end // 4)
            at += 4 * fields[3]
        elif op == PLAY:
            # Bounded steps keep the shift register's loop short; the mask keeps it in the values.
            _require(fields[5] <= 8 and fields[6] < fields[7] <= end // 4)
            at += 4 * fields[7]
    _require(at == end and op == END)
    for target in targets:
        _require(starts[target // 4] != 0)
    return starts
