"""Runs a table's own handler from RAM, on the RP2040's alarm 0, which MicroPython leaves free.

The alarm is the non-maskable interrupt. An ordinary one would wait for several microseconds
whenever MicroPython missed the flash cache with interrupts off. MicroPython knows nothing of the
handler, and a soft reset would free its memory: call `deinit`.
"""

import struct
from array import array

from machine import mem32
from micropython import const
from uctypes import addressof

from plantfit_board import shared

if False:
    from typing import Any

_NMI_SOURCES = const(0x40004000)
_ALARM = const(0x40054010)
_ARMED = const(0x40054020)
_NOW = const(0x40054028)
_RAISED = const(0x40054034)
_ENABLE_SET = const(0x40056038)  # The atomic aliases, since MicroPython's alarms share the register
_ENABLE_CLEAR = const(0x40057038)
_VECTOR = mem32[0xE000ED08] + 8  # The table of vectors is in RAM.
_ADDRESSES = const(8)  # Where the handler looks for those of the state, the table and the pages
_LEAD_US = const(3000)  # Far longer than the rest of `start` takes


class Alarm:
    def __init__(self) -> None:
        self._before = mem32[_VECTOR]
        self._pages = array("I", map(addressof, shared.ring))
        self._held: dict[int, bytearray] = {}  # By handler. The collector sees no other claim.

    def _take(self, table: bytearray, machine: "dict[str, Any]") -> "tuple[bytearray, int]":
        """The words that the code works on, and its handler."""
        at, end = machine["at"]
        if machine["own_bytes"]:
            table, at = table[at:end], machine["own_bytes"]
        addresses = map(addressof, (shared.state, table, self._pages))
        struct.pack_into("<3I", table, at + _ADDRESSES, *addresses)
        handler = addressof(table) + at + 1  # The lowest bit marks Thumb code.
        self._held[handler] = table
        return table, handler

    def start(self, table: bytearray, machine: "dict[str, Any]") -> None:
        self.deinit()
        shared.table, mem32[_VECTOR] = self._take(table, machine)
        mem32[_ENABLE_SET] = 1
        mem32[_NMI_SOURCES] |= 1
        first = mem32[_NOW] + _LEAD_US
        shared.expect(first)
        mem32[_ALARM] = first

    def swap(self, table: bytearray, machine: "dict[str, Any]") -> None:
        shared.hold_swap()
        running = mem32[_VECTOR]
        self._held = {running: self._held[running]}
        table, handler = self._take(table, machine)
        shared.swap(table, addressof(table), handler)

    def deinit(self) -> None:
        mem32[_NMI_SOURCES] &= ~1
        mem32[_ENABLE_CLEAR] = mem32[_ARMED] = mem32[_RAISED] = 1
        mem32[_VECTOR] = self._before
