"""What the board holds (a rig, a loop, tables) and what may be done with it while a loop runs."""

import struct

from plantfit_board import store, watchdog
from plantfit_board.loop import Loop
from plantfit_wire import layout, messages

if False:
    from typing import Any, Callable


_STARTING_BYTES = 8000  # For the modules that start or store an upload


class Station:
    """A request that cannot be met raises ValueError, with the reason for the user."""

    def __init__(self) -> None:
        self.watchdog = watchdog.Watchdog()
        self.loop: Loop | None = None
        self.rig_crc = 0
        self.problem = ""  # Why the stored rig or table could not be used at power-up
        self.plan: dict[str, Any] = {}
        self._description = b""
        self.standalone = False

    def wired(self) -> Loop:
        if not self.loop:
            raise ValueError("it has no usable rig; give --rig FILE. " + self.problem)
        return self.loop

    def running(self) -> bool:
        return bool(self.loop and self.loop.guard.armed)

    def allocate(self, size: int) -> bytearray:
        """The last run's log gives way to an upload that would not fit beside it."""
        try:
            upload = bytearray(size)
            if not self.running():
                bytearray(_STARTING_BYTES)
            return upload
        except MemoryError:
            if self.running() or not self.loop:
                raise
        upload, self.plan = bytearray(), {}
        self.loop.forget()
        return bytearray(size)

    def described(self, table: bytearray) -> "dict[str, Any]":
        description = layout.description_of(table)
        if description.get("plan", {}).get("rig") != self.rig_crc:
            raise ValueError("the table was made for another rig; upload it again")
        return description

    def swap(self, table: bytearray, meanwhile: "Callable[[], object]") -> None:
        """Checking instructions takes a good part of a second, so it calls `meanwhile` often."""
        description = self.described(table)
        if not self.running():
            raise ValueError("no loop is running")
        if messages.run_words(description["plan"]) != messages.run_words(self.plan):
            raise ValueError("the new table has another period; stop the loop and start that one")
        self.wired().swap(table, description, meanwhile)
        self.keep_description(table)

    def keep_description(self, table: bytearray) -> None:
        start = struct.unpack_from("<I", table, 4 * layout.DESCRIPTION)[0]
        self._description = bytes(table[start:-4])

    def loaded_description(self, offset: int, most: int) -> bytes:
        return self._description[offset : offset + most] if self.plan else b""

    def service(self) -> None:
        self.watchdog.feed()
        if self.loop:
            self.loop.service()
            if self.standalone and not self.loop.guard.armed:
                # Nobody saw this, so the fault must outlast a reset that would restart the loop.
                self.standalone = False
                self.loop.stop()
                self.watchdog.release()
                if self.loop.guard.fault:
                    store.write(store.FAULT, bytes([self.loop.guard.fault]))

    def close(self) -> None:
        loop, self.loop, self.rig_crc, self.plan = self.loop, None, 0, {}
        if loop:
            loop.close()
