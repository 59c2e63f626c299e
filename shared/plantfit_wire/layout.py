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
MACHINE_VERSION = 2  # Of how machine code is called, and of the words that it shares with firmware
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


def describe(table: "bytes | bytearray", meanwhile: "Any" = None) -> "dict[str, Any]":
    """Check a table and return its description. ValueError says what is wrong.

    The instructions of a table that passes touch no memory but its own, and end, since they only
    jump forward. `meanwhile` is called before each is checked.
    """
    from plantfit_wire.instructions import check  # A board that runs machine code never loads it.

    description = description_of(table)
    check(table, description.get("body"), meanwhile)
    return description


def description_of(table: "bytes | bytearray") -> "dict[str, Any]":
    """The same without looking at the instructions, for a table whose machine code will run."""
    size = len(table)
    if not 4 * FIRST_FREE + 8 <= size <= MAX_BYTES or bytes(table[:4]) != MAGIC:
        raise ValueError("it is not a plantfit table")
    view = memoryview(table)
    version, entry, end = struct.unpack_from("<III", view, 4)
    if version != VERSION:
        raise ValueError("its format version is " + str(version) + ", not " + str(VERSION))
    if crc32(view[: size - 4]) != struct.unpack_from("<I", view, size - 4)[0]:
        raise ValueError("it is damaged: the checksum is wrong")
    require(4 * FIRST_FREE <= entry < end <= size - 4 and (entry | end) % 4 == 0)
    description = json.loads(bytes(view[end : size - 4]))
    require(isinstance(description, dict))
    return description  # type: ignore[no-any-return]


def isolate_body(table: bytearray, body: "list[int]") -> None:
    """Make a copy of a table run its body alone, without the code of any rig linked to it."""
    struct.pack_into("<I", table, 4 * ENTRY, body[0])
    struct.pack_into("<I", table, body[1], END)


def require(condition: bool) -> None:
    if not condition:
        raise ValueError("its code is malformed")
