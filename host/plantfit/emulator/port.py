"""An emulated board as a pyserial port, in this process or over TCP."""

import select
import socket
import time
from collections.abc import Callable
from typing import Any

import serial

from plantfit.device.ports import READ_SECONDS
from plantfit.emulator.board import Emulator

_SLICE = 0.01
_FAST_LEAD = 0.3  # Board seconds that one message from the host buys; well within the lease.


class EmulatedPort(serial.SerialBase):
    """The board's time passes only while a read waits. With `speed` 1 that takes real time."""

    def __init__(self, emulator: Emulator, name: str = "emulator", speed: float = 0) -> None:
        super().__init__(timeout=READ_SECONDS)
        self.emulator, self.name, self.is_open = emulator, name, True
        self._speed, self._due = speed, time.monotonic()

    @property
    def waits_for_host(self) -> bool:
        """Whether the plant stands still while the host works."""
        return not self._speed

    def _reconfigure_port(self) -> None:
        pass

    @property
    def in_waiting(self) -> int:
        return len(self.emulator.outgoing)

    def read(self, size: int | None = 1) -> bytes:
        emulator, size = self.emulator, size or 1
        if len(emulator.outgoing) < size:
            before = emulator.time
            emulator.run(self.timeout or 0, size)
            if self._speed:
                now = time.monotonic()
                self._due = max(self._due, now - 0.2) + (emulator.time - before) / self._speed
                time.sleep(max(0.0, self._due - now))
        data = bytes(emulator.outgoing[:size])
        del emulator.outgoing[:size]
        return data

    def write(self, data: Any) -> int:
        self.emulator.incoming += data
        return len(data)

    def close(self) -> None:
        if self.is_open:
            self.is_open = False
            self.emulator.close()


def serve(
    emulator: Emulator,
    port: int = 0,
    fast: bool = False,
    ready: Callable[[str], object] = print,
    stop: Callable[[], bool] = lambda: False,
) -> None:
    """Serve one client at a time on this machine, in real time. `ready` is given the port's URL.

    With `fast`, the board also runs ahead for as long as a host keeps talking to it.
    """
    with socket.create_server(("127.0.0.1", port)) as listener:
        ready(f"socket://127.0.0.1:{listener.getsockname()[1]}")
        client: socket.socket | None = None
        last, lead = time.monotonic(), 0.0
        while not stop():
            waiting = [listener] + ([client] if client else [])
            readable = select.select(waiting, [], [], 0 if lead > 0 else _SLICE)[0]
            try:
                if client in readable and client:
                    data = client.recv(4096)
                    if not data:
                        raise ConnectionResetError
                    emulator.incoming += data
                    lead = _FAST_LEAD * fast
                elif listener in readable:
                    caller = listener.accept()[0]
                    if client:
                        caller.close()
                    else:
                        client = caller
                        client.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
                        client.setblocking(False)
                now = time.monotonic()
                # A desktop that falls behind slows the board; catching up would starve the host.
                step = min(5 * _SLICE, max(now - last, lead, 1e-4))
                last, lead = now, lead - step
                emulator.run(step)
                sent = client.send(emulator.outgoing) if client else len(emulator.outgoing)
                del emulator.outgoing[:sent]
            except BlockingIOError:
                pass
            except ConnectionError:
                if client:
                    client.close()
                client = None
        if client:
            client.close()
