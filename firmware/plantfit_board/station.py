"""What the board holds (a rig, a loop, tables) and what may be done with it."""

import gc
import json
import struct
from binascii import crc32

from plantfit_board import store, tick, watchdog
from plantfit_board.loop import Loop
from plantfit_wire import faults, layout

if False:
    from typing import Any


class Station:
    """A request that cannot be met raises ValueError, with the reason for the user."""

    def __init__(self) -> None:
        self.watchdog = watchdog.Watchdog()
        self.loop: Loop | None = None
        self.rig_crc = 0
        self.problem = ""  # Why the stored rig or table could not be used at power-up
        self.plan: dict[str, Any] = {}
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
            if layout.describe(table).get("plan", {}).get("standalone"):
                self.start(table)

    def _open(self, content: bytearray) -> None:
        rig = json.loads(bytes(content))["board"]
        fault = self.loop.guard.fault if self.loop else 0
        self.close()
        gc.collect()
        self.loop = Loop(rig)
        self.loop.stop(fault)
        self.rig_crc, self.problem = crc32(content), ""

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
        layout.describe(table)
        store.write(store.TABLE, table)

    def _plan_of(self, table: bytearray) -> "dict[str, Any]":
        plan = layout.describe(table).get("plan")
        if not plan or plan["rig"] != self.rig_crc:
            raise ValueError("the table was made for another rig; upload it again")
        return plan  # type: ignore[no-any-return]

    def start(self, table: bytearray) -> None:
        self._require_rest()
        loop, plan = self.wired(), self._plan_of(table)
        gc.collect()
        if plan["standalone"] and not loop.guard.fault:
            self.watchdog.arm()
            self._standalone = True
        self.plan = plan
        loop.start(table, plan)

    def swap(self, table: bytearray) -> None:
        if not self.running():
            raise ValueError("no loop is running")
        plan = self._plan_of(table)
        if (plan["period_us"], plan["channels"]) != (self.plan["period_us"], self.plan["channels"]):
            raise ValueError("the new table has another period; stop the loop and start that one")
        tick.swap(table)

    def loaded_description(self, offset: int, most: int) -> bytes:
        table = tick.incoming
        start = struct.unpack_from("<I", table, 4 * layout.DESCRIPTION)[0] + offset
        return bytes(table[start : min(start + most, len(table) - 4)]) if self.plan else b""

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
