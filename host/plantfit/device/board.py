"""A board that runs plantfit's firmware."""

import json
import struct
from binascii import crc32
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from typing import Any, Self

import serial

from plantfit import __version__
from plantfit.device.link import Link, NoAnswer
from plantfit.errors import BoardError, PlantfitError, RigError
from plantfit.rigs.rig import Rig, stored_rig
from plantfit_wire import faults, messages

_GREETINGS = 30  # Each waits 0.4 s.
_BOOT_GREETINGS = 7
_ECHO = bytes([messages.HELLO, messages.HELLO_TAG])

# Ctrl-C, then Ctrl-B to leave any raw REPL.
_START_SERVER = b"\x03\r\x03\x02import plantfit_board.server as _s; _s.main()\r"

EXPLANATIONS = {
    "sensor": "The reading left the sensor's valid range, or jumped as no plant could. Look for an "
    "open or shorted sensor.",
    "limit": "The reading passed a limit of the rig or of the controller. Use less drive, or a "
    "nearer setpoint.",
    "speed": "The plant moved faster than limits.max_speed. Use less drive.",
    "no_response": "The reading did not answer the drive. Look for a frozen or loose sensor, a "
    "lost supply or a jam; for an experiment on a slow plant raise limits.response_time.",
    "model_mismatch": "The plant strayed from its model. Look for a loose sensor, a dead or "
    "reversed drive, or a load too heavy to hold; if the plant has changed, tune it again.",
    "ringing": "The drive kept swinging with no new setpoint. The plant is not as its model has "
    "it: tune it again, or design for a longer settling time.",
    "overrun": "A tick came too late. Use a longer period or a smaller model.",
    "host_silent": "The host fell silent during the run. Check the cable and the host's load.",
    "exception": "The firmware or a driver raised an exception. Check the rig's pins.",
    "watchdog": "The board hung, and its watchdog reset it.",
    "setpoint": "The setpoint was not a number.",
}


@dataclass(frozen=True)
class Status:
    """`jitter_us` and `cost_us` are the last run's; the cost is measured only by `check`.

    `machine_code` says how much of that run was: the whole "tick", the "kernel", or nothing.
    """

    running: bool
    standalone: bool
    fault: str | None
    samples: int
    period_s: float | None
    has_rig: bool
    has_table: bool
    problem: str
    free_bytes: int
    jitter_us: int
    cost_us: int
    machine_code: str
    board: dict[str, Any]


class Board:
    """Use it as a context manager, or `close()` it. A loop that is not standalone ends with it."""

    def __init__(self, port: serial.SerialBase) -> None:
        self.link = Link(port)
        self.wanted_rig: Rig | None = None
        self.may_rewire = False
        try:
            self.identity = self._greet()
        except BaseException:
            port.close()
            raise

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *details: object) -> None:
        self.close()

    def close(self) -> None:
        self.link.port.close()

    def _hello(self) -> dict[str, Any]:
        link, started = self.link, None
        for attempt in range(_GREETINGS):
            with suppress(NoAnswer):
                return dict(json.loads(link.request(messages.HELLO, tries=1)))
            if b"no module named" in link.chatter:
                raise BoardError("The board has no plantfit firmware. Run `plantfit flash`.")
            # A REPL shows itself by its echo. A mute board may only be booting, as an ESP32 does
            # when its port opens, so it gets time before it is interrupted.
            at_prompt = _ECHO in link.chatter or link.chatter.endswith(b">>> ")
            if (at_prompt or attempt >= _BOOT_GREETINGS) and (
                started is None or attempt > started + 15
            ):
                link.write(_START_SERVER)
                link.chatter, started = b"", attempt
        raise BoardError(
            f"No plantfit firmware answers on {link.port.name}. Check that it is the board's "
            "port, then run `plantfit flash`."
        )

    def _greet(self) -> dict[str, Any]:
        identity = self._hello()
        if (identity.get("protocol"), identity.get("firmware")) != (messages.PROTOCOL, __version__):
            raise BoardError(
                f"The board has firmware {identity.get('firmware')} and this is plantfit "
                f"{__version__}. Run `plantfit flash` to bring them in step."
            )
        return identity

    def report(self) -> dict[str, Any]:
        report: dict[str, Any] = json.loads(self.link.request(messages.STATUS))
        return report

    def status(self) -> Status:
        report = self.report()
        return Status(
            running=report["running"],
            standalone=report["running"] and report["standalone"],
            fault=faults.NAMES[report["fault"]] if report["fault"] else None,
            samples=report["samples"] * report["every"],
            period_s=report["period_us"] and report["period_us"] / 1e6,
            has_rig=bool(report["rig"]),
            has_table=report["table"],
            problem=report["problem"],
            free_bytes=report["free_bytes"],
            jitter_us=report.get("jitter_us", 0),
            cost_us=report.get("cost_us", 0),
            machine_code=report.get("machine_code", ""),
            board=self.identity,
        )

    def stop(self) -> Status:
        """End any loop and clear a latched fault. Returns the status from before."""
        before = self.status()
        self.link.request(messages.STOP)
        if before.has_rig:
            self.link.request(messages.CLEAR)
        return before

    def zero(self) -> None:
        """Make the encoder's present position zero. It is refused while a loop runs."""
        self.link.request(messages.ZERO)

    def rig(self) -> Rig:
        """The rig in use: the one given on connecting, or else the board's own."""
        self.wanted_rig = self.wanted_rig or self.stored_rig()
        return self.wanted_rig

    def rewiring(self) -> str:
        """What the user must agree to before that rig is stored, if anything."""
        if not self.wanted_rig or self.report()["rig"] in (0, self.wanted_rig.checksum):
            return ""
        changes = self.wanted_rig.rewiring(self.stored_rig())
        return f"This rig changes {', and '.join(changes)}." if changes else ""

    def store_rig(self) -> None:
        if not self.may_rewire and (changes := self.rewiring()):
            raise RigError(
                f"{changes} The board keeps the rig that it has. If it is really wired this way, "
                "give --rewire, or rewire=True."
            )
        if self.report()["rig"] != self.rig().checksum:
            self.upload(messages.STORE, self.rig().stored(), messages.RIG)

    @contextmanager
    def taking_rig(self, action: int) -> Iterator[None]:
        """Round the sending of a table: stores its rig, and puts the old one back on a refusal."""
        report, rig = self.report(), self.rig()
        if report["rig"] == rig.checksum:
            yield
            return
        if action == messages.START and report["fault"]:
            name = faults.NAMES[report["fault"]]
            raise BoardError(f"The fault '{name}' is latched; `plantfit stop` clears it.")
        before = self.read(messages.RIG)
        self.store_rig()
        try:
            yield
        except PlantfitError:
            with suppress(BoardError):
                if before:
                    self.upload(messages.STORE, before, messages.RIG)
            raise

    def stored_rig(self) -> Rig:
        content = self.read(messages.RIG)
        if not content:
            raise RigError("The board has no rig. Write one with `plantfit init`, and edit it.")
        return stored_rig(content)

    def upload(self, action: int, content: bytes, what: int = messages.TABLE) -> None:
        """Send `content`, then have the board check it and store, start or swap it in."""
        request = self.link.request
        request(messages.BEGIN, struct.pack(messages.WORD, len(content)))
        for at in range(0, len(content), messages.CHUNK_BYTES):
            chunk = content[at : at + messages.CHUNK_BYTES]
            request(messages.CHUNK, struct.pack(messages.WORD, at) + chunk)
        request(action, struct.pack(messages.SEALED, what, crc32(content)))

    def read(self, what: int) -> bytes:
        content = b""
        while chunk := self.link.request(
            messages.READ, struct.pack(messages.SEALED, what, len(content))
        ):
            content += chunk
        return content
