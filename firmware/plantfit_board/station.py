"""What the board holds (a rig, a loop, tables) and what may be done with it."""

import json
import struct
from binascii import crc32

from plantfit_board import native, store, watchdog
from plantfit_board.loop import Loop
from plantfit_wire import faults, layout, messages

if False:
    from typing import Any, Callable


def _description_text(table: bytearray) -> bytes:
    return bytes(table[struct.unpack_from("<I", table, 4 * layout.DESCRIPTION)[0] : -4])


class Station:
    """A request that cannot be met raises ValueError, with the reason for the user."""

    def __init__(self) -> None:
        self.watchdog = watchdog.Watchdog()
        self.loop: Loop | None = None
        self.rig_crc = 0
        self.problem = ""  # Why the stored rig or table could not be used at power-up
        self.plan: dict[str, Any] = {}
        self._description = b""
        self._standalone = False

    def power_up(self, resume: bool) -> None:
        fired, paused = watchdog.fired(), store.exists(store.PAUSE)
        store.remove(store.PAUSE)
        try:
            if store.exists(store.RIG):
                self._open(store.read(store.RIG))
                self._resume(fired, paused or not resume)
        except Exception as error:
            self.problem = repr(error)

    def _resume(self, fired: bool, paused: bool) -> None:
        loop = self.wired()
        if fired:
            store.write(store.FAULT, bytes([faults.WATCHDOG]))
        latched = store.read(store.FAULT)
        if latched:
            loop.stop(latched[0])
        elif store.exists(store.TABLE) and not paused:
            table = store.read(store.TABLE)
            if layout.description_of(table).get("plan", {}).get("standalone"):
                self.start(table)

    def _open(self, content: bytearray) -> None:
        rig = json.loads(bytes(content))["board"]
        if self.loop:
            self.loop.rewire(rig)
        else:
            self.loop = Loop(rig)
        self.rig_crc, self.problem, self.plan = crc32(content), "", {}

    def wired(self) -> Loop:
        if not self.loop:
            raise ValueError("it has no usable rig; give --rig FILE. " + self.problem)
        return self.loop

    def running(self) -> bool:
        return bool(self.loop and self.loop.guard.armed)

    def _require_rest(self) -> None:
        if self.running():
            raise ValueError("a loop is running; end it with `plantfit stop [--for-good]`")

    def store_rig(self, content: bytearray) -> None:
        self._require_rest()
        self._open(content)
        store.write(store.RIG, content)

    def store_table(self, table: bytearray) -> None:
        self._require_rest()
        if not native.usable(layout.description_of(table)):
            layout.describe(table)
        store.write(store.TABLE, table)

    def zero(self) -> None:
        self._require_rest()
        self.wired().zero()

    def allocate(self, size: int) -> bytearray:
        """The last run's log gives way to an upload that would not fit beside it."""
        try:
            return bytearray(size)
        except MemoryError:
            if self.running() or not self.loop:
                raise
        self.plan = {}
        self.loop.forget()
        return bytearray(size)

    def _described(self, table: bytearray) -> "dict[str, Any]":
        description = layout.description_of(table)
        if description.get("plan", {}).get("rig") != self.rig_crc:
            raise ValueError("the table was made for another rig; upload it again")
        return description

    def start(self, table: bytearray) -> None:
        self._require_rest()
        loop, description = self.wired(), self._described(table)
        loop.guard.require_clear()
        self.plan = {}
        if description["plan"]["standalone"]:
            self.watchdog.arm()
            self._standalone = True
        self._description = _description_text(table)
        loop.start(table, description)
        self.plan = description["plan"]

    def swap(self, table: bytearray, meanwhile: "Callable[[], object]") -> None:
        """Checking instructions takes a good part of a second, so it calls `meanwhile` often."""
        description = self._described(table)
        if not self.running():
            raise ValueError("no loop is running")
        if messages.run_words(description["plan"]) != messages.run_words(self.plan):
            raise ValueError("the new table has another period; stop the loop and start that one")
        self.wired().swap(table, description, meanwhile)
        self._description = _description_text(table)

    def loaded_description(self, offset: int, most: int) -> bytes:
        return self._description[offset : offset + most] if self.plan else b""

    def clear(self) -> None:
        self._require_rest()
        self.service()
        self.wired().guard.clear()
        store.remove(store.FAULT)

    def service(self) -> None:
        self.watchdog.feed()
        if self.loop:
            self.loop.service()
            if self._standalone and not self.loop.guard.armed:
                # Nobody saw this, so the fault must outlast a reset that would restart the loop.
                self._standalone = False
                self.loop.stop()
                self.watchdog.release()
                if self.loop.guard.fault:
                    store.write(store.FAULT, bytes([self.loop.guard.fault]))

    def close(self) -> None:
        loop, self.loop, self.rig_crc, self.plan = self.loop, None, 0, {}
        if loop:
            loop.close()
