"""The main loop: answers the host and streams samples, until Ctrl-C."""

import gc
import json
import struct
import sys
from binascii import crc32
from time import ticks_diff, ticks_ms

import machine
import micropython

from plantfit_board import VERSION, native, shared, store
from plantfit_board.console import Console, baud
from plantfit_board.drivers import HARD_TIMER
from plantfit_board.station import Station
from plantfit_board.telemetry import Telemetry
from plantfit_wire import faults, frames, layout, messages

if False:
    from typing import Any

_READ_BYTES = 1024
_QUICK_US = 1000
_MOST_FRAMES = 6  # Sent in one go; the host repeats a request after eight.
# Modules that a running loop does without. None may hold viper code, which an ESP32 never frees.
_SET_UP = "starting", "wiring", "drivers.opening", "drivers.pwm_rp2", "drivers.quadrature_rp2"


class Server:
    def __init__(self, station: Station) -> None:
        self._station = station
        self._console = Console()
        self._telemetry = Telemetry(self._console.write, bool(baud()))
        self._upload = bytearray()
        self._request: tuple[int, int, bytes] | None = None
        self._reply = b""
        self._heard = ticks_ms()

    def serve(self) -> None:
        station, telemetry, behind = self._station, self._telemetry, False
        while True:
            quick = station.running() and station.plan["service_often"]
            frame = self._console.receive(0 if behind else 10 if quick else 50)
            if frame:
                self._heard = ticks_ms()
                if station.loop:
                    station.loop.renew()
                self._answer(frame)
                if frame[0] == messages.CHUNK:
                    self._keep_up()
            station.service()
            silent = ticks_diff(ticks_ms(), self._heard) > 2 * messages.LEASE_MS
            if telemetry.on and (silent or not station.plan):
                telemetry.end()
            behind = bool(telemetry.on and station.loop and telemetry.send(station.loop))

    def _answer(self, request: "tuple[int, int, bytes]") -> None:
        kind, tag, payload = request
        if kind >= messages.OK:
            return
        if kind == messages.PING:
            if self._station.loop and not self._telemetry.on:
                self._telemetry.report(self._station.loop)
            return
        # A retry gets the same reply again, and does nothing twice.
        if request != self._request or kind == messages.HELLO:
            try:
                reply = frames.encode(messages.OK, tag, self._do(kind, tag, payload) or b"")
            except Exception as error:
                reason = str(error) if isinstance(error, ValueError) else repr(error)
                reply = frames.encode(messages.REFUSED, tag, reason[:300].encode())
            self._request, self._reply = request, reply
        self._console.write(self._reply)

    def _do(self, kind: int, tag: int, payload: bytes) -> "bytes | None":
        station = self._station
        if kind == messages.HELLO:
            return json.dumps(_identity()).encode()
        if kind == messages.STATUS:
            return json.dumps(self._status()).encode()
        if kind == messages.READ:
            what, offset = struct.unpack(messages.SEALED, payload)
            if what == messages.LOADED_DESCRIPTION:
                return station.loaded_description(offset, _READ_BYTES)
            return bytes(store.read((store.RIG, store.TABLE)[what], offset, _READ_BYTES))
        if kind == messages.BEGIN:
            size = struct.unpack(messages.WORD, payload)[0]
            if size > layout.MAX_BYTES:
                raise ValueError("the upload is too large")
            self._upload = bytearray()
            self._upload = station.allocate(size)
        elif kind == messages.CHUNK:
            offset = struct.unpack_from(messages.WORD, payload)[0]
            if offset + len(payload) - 4 > len(self._upload):
                raise ValueError("a chunk lies outside the upload")
            self._upload[offset : offset + len(payload) - 4] = payload[4:]
        elif kind == messages.SWAP:
            station.swap(self._uploaded(payload), self._keep_up)
        elif kind == messages.SET:
            if len(payload) == 4:
                payload = struct.pack(messages.WORD, layout.SETPOINT) + payload
            for at in range(0, len(payload), 8):
                station.wired().set_signal(*struct.unpack_from(messages.PLACED_WORD, payload, at))
        elif kind == messages.REPLAY:
            if not station.plan:
                raise ValueError("nothing has run since it was switched on")
            loop = station.wired()
            first = max(0, shared.count() - loop.slots)
            self._telemetry.follow(tag, first, loop.channels)
            return struct.pack(messages.WORD, first)
        elif kind == messages.STOP:
            if station.loop:
                station.loop.stop()
        elif kind in (messages.STORE, messages.START, messages.CLEAR, messages.ZERO):
            self._do_at_rest(kind, tag, payload)
        else:
            raise ValueError("unknown request")
        return None

    def _do_at_rest(self, kind: int, tag: int, payload: bytes) -> None:
        station = self._station
        upload = (
            self._uploaded(payload) if kind in (messages.STORE, messages.START) else bytearray()
        )
        if station.running():
            raise ValueError("a loop is running; end it with `plantfit stop [--for-good]`")
        try:
            from plantfit_board.starting import do

            do(station, kind, payload, upload)
        finally:
            _unload_set_up()
        if kind == messages.START:
            plan = station.plan
            self._telemetry.follow(tag, 0, plan["channels"], plan["period_us"] < _QUICK_US)
            if plan["standalone"]:
                self._telemetry.end()

    def _keep_up(self) -> None:
        """While a table comes in and is checked. The host waits for that, so it is not silent."""
        station, telemetry = self._station, self._telemetry
        station.service()
        if station.loop:
            station.loop.renew()
            self._heard = ticks_ms()
            for _ in range(_MOST_FRAMES):
                if telemetry.on and telemetry.due(station.loop):
                    telemetry.send(station.loop)

    def _uploaded(self, payload: bytes) -> bytearray:
        upload, self._upload = self._upload, bytearray()
        if not upload or crc32(upload) != struct.unpack(messages.SEALED, payload)[1]:
            raise ValueError("the upload is incomplete; send it again")
        return upload

    def _status(self) -> "dict[str, Any]":
        station, loop = self._station, self._station.loop
        if not station.running():
            gc.collect()
        status = {
            "running": station.running(),
            "standalone": bool(station.plan.get("standalone")),
            "period_us": station.plan.get("period_us"),
            "rig": station.rig_crc,
            "table": store.exists(store.TABLE),
            "problem": station.problem[:200],
            "fault": loop.guard.fault if loop else 0,
            "samples": shared.count() if station.plan else 0,
            "every": station.plan.get("every", 1),
            "free_bytes": gc.mem_free(),
            "log_bytes": sum(map(len, shared.ring)),
        }
        if loop:
            status.update(shared.timing())
            status.update({"wiring": shared.wiring(), "machine_code": loop.machine_code})
            if loop.guard.error:
                status["problem"] = repr(loop.guard.error)[:200]
        return status


def _identity() -> "dict[str, Any]":
    speed = machine.freq() if hasattr(machine, "freq") else 0
    return {
        "protocol": messages.PROTOCOL,
        "firmware": VERSION,
        "platform": sys.platform,
        "machine": sys.implementation._machine,
        "micropython": ".".join(str(part) for part in sys.implementation.version[:3]),
        "clock_hz": speed[0] if isinstance(speed, tuple) else speed,
        "hard_timer": HARD_TIMER,
        "baud": baud(),
        "chip": native.chip(),
    }


def _power_up(station: Station, resume: bool) -> None:
    from plantfit_board.starting import power_up

    power_up(station, resume)
    _unload_set_up()


def _unload_set_up() -> None:
    for name in _SET_UP:
        if sys.modules.pop("plantfit_board." + name, None):
            package, module = ("plantfit_board." + name).rsplit(".", 1)
            delattr(sys.modules[package], module)


def main(resume: bool = False) -> None:
    """Serve the host. However this ends, the output is left safe and the REPL works.

    With `resume`, a stored standalone table starts. That is for power-up, never for a host's call.
    """
    station = Station()
    fault = faults.EXCEPTION
    try:
        micropython.kbd_intr(-1)
        _power_up(station, resume)
        Server(station).serve()
    except (KeyboardInterrupt, EOFError):
        fault = 0
    finally:
        if station.loop:
            station.loop.stop(fault)
        micropython.kbd_intr(3)
        station.service()
        station.close()  # A soft reset would freeze a running PWM, perhaps high.
        if not station.watchdog.release():
            # Only a reset stops this chip's watchdog. Come back without the stored controller.
            store.write(store.PAUSE, b"")
            machine.reset()
