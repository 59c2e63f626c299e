"""The emulated board: boots the firmware in a thread that runs only when it is given time."""

import threading
from collections.abc import Callable
from functools import partial
from itertools import count
from pathlib import Path
from types import SimpleNamespace
from typing import Any

from plantfit.emulator.chip import POWER_ON, Chip, Reset
from plantfit.emulator.flash import Flash
from plantfit.emulator.plant import Plant
from plantfit.emulator.wiring import Wiring
from plantfit.rigs import parts
from plantfit.rigs.rig import Rig
from plantfit.tables.native import host
from plantfit.viper import Firmware, micropython_module

_BLOCKED_WRITE_MS = 500
_FREE_BYTES = 200_000


class Emulator:
    """Put bytes in `incoming`, `run` for a while, and take bytes from `outgoing`.

    The board and its caller take turns, so a run is repeatable and as quick as the desktop allows.
    `ticks_start` is the first value of `ticks_us`. Once `capacity` bytes lie unread, a write blocks
    for half a second and comes up short, as on USB. The kernel runs as machine code made from
    its source, unless `interpret` is set.
    """

    def __init__(
        self,
        plant: Plant,
        rig: Rig,
        seed: int = 0,
        folder: Path | None = None,
        ticks_start: int = 0,
        capacity: int = 1 << 16,
        interpret: bool = False,
    ) -> None:
        self.wiring = Wiring(plant, rig, seed)
        self.flash = Flash(folder)
        self.incoming, self.outgoing = bytearray(), bytearray()
        self.events: list[tuple[float, Callable[[], object]]] = []  # (board time, what to do then)
        self.hung = False  # Set it to stop the main loop, but not the timers
        self.chip = Chip(self.wiring, 0, ticks_start, POWER_ON)
        self._ticks_start, self._capacity = ticks_start, capacity
        self._interpret = interpret
        self._turn = threading.Condition()
        self._boards_turn = self._closed = False
        self._until_us, self._wanted = 0, 0
        self._crash: BaseException | None = None
        self.flash.put("plantfit.rig", rig.stored())
        threading.Thread(target=self._live, daemon=True).start()

    @property
    def time(self) -> float:
        return self.chip.now_us / 1e6

    def run(self, seconds: float, wanted: int = 1 << 62) -> None:
        """Let the board run for this long, or until `outgoing` holds `wanted` bytes."""
        with self._turn:
            self._turn.wait_for(lambda: not self._boards_turn)
            if not self._closed:
                self._until_us, self._wanted = self.chip.now_us + round(seconds * 1e6), wanted
                self._boards_turn = True
                self._turn.notify()
                self._turn.wait_for(lambda: not self._boards_turn)
        if error := self.wiring.error or self._crash:
            raise error

    def power_cycle(self) -> None:
        self.chip.next_cause = POWER_ON
        self.run(0)

    def close(self) -> None:
        with self._turn:
            self._turn.wait_for(lambda: not self._boards_turn)
            self._closed, self.chip.next_cause = True, POWER_ON
            self._turn.notify()

    # The rest runs in the board's thread.

    def _live(self) -> None:
        with self._turn:
            try:
                self._turn.wait_for(lambda: self._boards_turn or self._closed)
                while not self._closed:
                    self._run_until_reset()
                    for pin in [pin for drive in self.wiring.rig.drives for pin in drive.pins]:
                        self.wiring.set_pin(pin, 0.0, self.time)
                    self.hung = False
                    cause = self.chip.next_cause or POWER_ON
                    self.chip = Chip(self.wiring, self.chip.now_us, self._ticks_start, cause)
            except BaseException as error:
                self._crash = error
            finally:
                self._closed, self._boards_turn = True, False
                self._turn.notify()

    def _run_until_reset(self) -> None:
        self.flash.powered = self.chip.require_power
        server = self.firmware().load("plantfit_board.server")
        try:
            for calls in count():
                try:
                    server.main(resume=not calls)
                except Exception as error:
                    self._write(f"Traceback (most recent call last):\r\n{error!r}\r\n".encode())
                self._repl()
        except Reset:
            pass

    def _repl(self) -> None:
        """All of a REPL that a host needs: a line that names the firmware starts it again."""
        self._write(b">>> ")
        line = bytearray()
        while not (line.endswith(b"\r") and b"plantfit_board" in line):
            if self._poll(1000):
                line = line[-200:] + self.incoming[:1]
                self._write(bytes(line[-1:]) if 32 <= line[-1] < 127 else b"")
                del self.incoming[:1]

    def firmware(self) -> Firmware:
        """A fresh copy of the firmware on this board's chip and flash."""
        chip = self.chip
        poller = SimpleNamespace(register=lambda *_: None, ipoll=lambda ms: (1,) * self._poll(ms))
        stdin = SimpleNamespace(buffer=SimpleNamespace(readinto=self._read_byte))
        modules = {
            "machine": chip.machine_module(),
            "time": chip.time_module(lambda us: self._wait(us, False)),
            "os": self.flash.os_module(),
            "gc": SimpleNamespace(collect=lambda: None, mem_free=lambda: _FREE_BYTES),
            "select": SimpleNamespace(poll=lambda: poller, POLLIN=1),
            "micropython": micropython_module(
                kbd_intr=lambda _: None, schedule=lambda *call: chip.scheduled.append(call)
            ),
            "sys": SimpleNamespace(
                platform="emulator",
                implementation=SimpleNamespace(_machine="plantfit emulator", version=(1, 29, 0)),
                modules={},
                stdin=stdin,
                stdout=SimpleNamespace(buffer=SimpleNamespace(write=self._write)),
            ),
        }
        self._add_users_modules(modules)
        firmware = Firmware(modules, {"open": self.flash.open})
        if not self._interpret:
            firmware.load("plantfit_board.kernel").run = host.run
        return firmware

    def _add_users_modules(self, modules: dict[str, Any]) -> None:
        """Stand-ins for the functions that the rig names, wired to the plant."""
        wiring = self.wiring

        def call(part: parts.ModuleSensor | parts.ModuleDrive, *value: float) -> float | None:
            self.chip.require_power()
            if isinstance(part, parts.ModuleSensor):
                return wiring.read_value(part, self.time)
            wiring.set_value(part, value[0], self.time)
            return None

        for part in (*wiring.rig.sensors, *wiring.rig.drives):
            if isinstance(part, parts.ModuleSensor | parts.ModuleDrive):
                module = modules.setdefault(part.module, SimpleNamespace())
                setattr(module, part.function, partial(call, part))

    def _read_byte(self, buffer: bytearray) -> int:
        buffer[0] = self.incoming.pop(0)
        return 1

    def _poll(self, milliseconds: int) -> bool:
        if milliseconds and not self.incoming:
            self._wait(1000 * milliseconds, True)
        while self.hung:
            self._wait(1000, False)
        return bool(self.incoming)

    def _write(self, data: bytes) -> int:
        self.chip.require_power()
        for _ in range(_BLOCKED_WRITE_MS):
            if len(self.outgoing) + len(data) <= self._capacity:
                break
            self._wait(1000, False)
        taken = data[: max(0, self._capacity - len(self.outgoing))]
        self.outgoing += taken
        return len(taken)

    def _wait(self, microseconds: int, for_input: bool) -> None:
        chip = self.chip
        end = chip.now_us + microseconds
        while chip.now_us < end and not (for_input and self.incoming):
            if chip.now_us >= self._until_us or len(self.outgoing) >= self._wanted:
                self._boards_turn = False
                self._turn.notify()
                self._turn.wait_for(lambda: self._boards_turn or self._closed)
                chip.require_power()
                continue
            chip.pass_time(min(end, self._until_us, *(round(t * 1e6) for t, _ in self.events)))
            for event in [e for e in self.events if round(e[0] * 1e6) <= chip.now_us]:
                self.events.remove(event)
                event[1]()
