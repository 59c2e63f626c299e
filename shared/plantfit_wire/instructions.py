"""The check that makes a table's instructions safe to run."""

import struct

from plantfit_wire.layout import DELAY, END, ENTRY, PLAY, ROW, SPLIT, ZERO, require

if False:
    from typing import Any

# An instruction's fields: any number, a signal to read, a signal to write, a shift, a jump in
# bytes, a jump back to a SPLIT, and 0, 1 or a signal to write. A ROW goes on with terms, a zero
# and a tail; DELAY and PLAY with as many words as their last field says.
_FIELDS = ("n", "rnnjsnn", "bjj", "", "", "wrnrnnn", "wrnn", "wnnnnnnn", "")
_TERM = "rns"
_TAIL = "snrsnnwsm"


def check(table: "bytes | bytearray", body: "Any", meanwhile: "Any") -> None:
    """`body` should be the offsets of two instructions."""
    entry, end = struct.unpack_from("<II", table, 4 * ENTRY)
    starts = _starts(memoryview(table), entry, end, meanwhile)
    require(isinstance(body, list) and len(body) == 2)
    for offset in body:
        require(isinstance(offset, int) and entry <= offset < end and offset % 4 == 0)
        require(starts[offset // 4] != 0)


def _starts(view: memoryview, entry: int, end: int, meanwhile: "Any") -> bytearray:
    """Returns, for each word, one more than the instruction that starts there, or else zero."""
    starts = bytearray(end // 4)
    targets: list[int] = []

    def take(at: int, kinds: str) -> "tuple[int, ...]":
        require(at + 4 * len(kinds) <= end)
        values = struct.unpack_from("<" + "I" * len(kinds), view, at)
        for index, kind in enumerate(kinds):
            value = values[index]
            if kind in "rw" or (kind == "m" and value > 1):
                require((ZERO if kind == "r" else ZERO + 1) <= value < entry // 4)
            elif kind == "j":
                require(0 < value < end - start and value % 4 == 0)
                targets.append(start + value)
            elif kind == "b":
                require(0 < value <= start - entry and value % 4 == 0)
                require(starts[(start - value) // 4] == SPLIT + 1)
            else:
                require(value >> (5 if kind == "s" else 31) == 0)
        return values

    at, op = entry, ROW
    while at < end:
        if meanwhile:
            meanwhile()
        start = at
        op = take(at, "n")[0]
        require(op < len(_FIELDS))
        starts[at // 4] = op + 1
        fields = take(at + 4, _FIELDS[op])
        at += 4 + 4 * len(fields)
        if op == ROW:
            while take(at, "n")[0]:
                at += 4 * len(take(at, _TERM))
            at += 4 + 4 * len(take(at + 4, _TAIL))
        elif op == DELAY:
            require(fields[2] < fields[3] <= end // 4)
            at += 4 * fields[3]
        elif op == PLAY:
            # Bounded steps keep the shift register's loop short; the mask keeps it in the values.
            require(fields[5] <= 8 and fields[6] < fields[7] <= end // 4)
            at += 4 * fields[7]
    require(at == end and op == END)
    for target in targets:
        require(starts[target // 4] != 0)
    return starts
