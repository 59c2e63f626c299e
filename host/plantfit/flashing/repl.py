"""A board's raw REPL, through mpremote, and what the board says of itself there."""

import io
import time
from collections.abc import Iterator
from contextlib import contextmanager, redirect_stdout, suppress
from dataclasses import dataclass
from typing import Any

from mpremote.transport import TransportError, TransportExecError
from mpremote.transport_serial import SerialTransport

from plantfit.device.ports import open_port
from plantfit.errors import BoardError

type Repl = Any  # mpremote's SerialTransport, which has no annotations

_OLDEST = (1, 26, 0)  # For a hard timer on rp2, and an encoder on ESP32
_OLDEST_STM32 = (1, 28, 0)  # For machine.PWM
_MPY_FORMAT = 0x306  # Version 6.3, which is what our mpy-cross writes
_ARCHITECTURES = (
    *(None, "x86", "x64", "armv6", "armv6m", "armv7m", "armv7em", "armv7emsp", "armv7emdp"),
    *("xtensa", "xtensawin", "rv32imc", "rv64imc"),
)
_ENTRY_SECONDS = 2
_IDENTITY = """(sys.implementation.name, tuple(sys.implementation.version[:3]), sys.platform,
getattr(sys.implementation, "_machine", ""), getattr(sys.implementation, "_build", ""),
getattr(sys.implementation, "_mpy", 0), sys.path)"""


class NoRepl(BoardError):
    pass


@dataclass(frozen=True)
class Interpreter:
    name: str
    version: tuple[int, ...]
    platform: str
    machine: str
    build: str  # The board's name in the official downloads, from MicroPython 1.25 on
    mpy: int
    path: list[str]

    @property
    def release(self) -> str:
        return ".".join(map(str, self.version))

    @property
    def is_outdated(self) -> bool:
        oldest = _OLDEST_STM32 if self.platform == "pyboard" else _OLDEST
        return self.name != "micropython" or self.version < oldest

    def architecture(self) -> str:
        index = self.mpy >> 10 & 15
        found = _ARCHITECTURES[index] if index < len(_ARCHITECTURES) else None
        if not found:
            raise BoardError(
                f"This build of MicroPython ({self.machine}) runs no native code, which plantfit's "
                "loop needs. Install one that does, or use another board."
            )
        if self.mpy & 0x3FF != _MPY_FORMAT:
            raise BoardError(
                f"MicroPython {self.release} needs a newer mpy-cross than this plantfit uses. "
                "Upgrade plantfit, or install MicroPython 1.28."
            )
        return found

    def library(self) -> str:
        for folder in self.path:
            if folder.endswith("/lib") and not folder.startswith("/rom"):
                return folder
        raise BoardError("The board has no lib folder in sys.path. Check what its boot.py does.")


def identify(repl: Repl) -> Interpreter:
    repl.exec("import sys")
    return Interpreter(*repl.eval(_IDENTITY))


def forget_modules(repl: Repl, interpreter: Interpreter) -> None:
    """A soft reset in the raw REPL runs no main.py. The unix port would quit on one."""
    if interpreter.platform in ("linux", "darwin"):
        repl.exec("import sys; sys.modules.clear()")
    else:
        repl.enter_raw_repl(soft_reset=True)


@contextmanager
def raw_repl(port: str, patience: float = 7) -> Iterator[Repl]:
    """Interrupt whatever the board is running. Raises NoRepl if no MicroPython answers."""
    with redirect_stdout(io.StringIO()):  # mpremote prints what it did not expect.
        repl = _enter(port, time.monotonic() + patience)
    try:
        yield repl
    except TransportExecError as error:
        raise BoardError(f"The board reported: {error.error_output.splitlines()[-1]}") from None
    except (TransportError, OSError) as error:
        raise BoardError(
            f"Lost the board on {port} ({error}). Check the cable, and run `plantfit flash` again."
        ) from None
    finally:
        with suppress(OSError):
            repl.exit_raw_repl()
        _close(repl)


def _enter(port: str, deadline: float) -> Repl:
    """A board may restart when its port opens or its loop ends, and its port may go meanwhile."""
    repl, was_open = None, False
    while True:
        try:
            repl = repl or SerialTransport(port, timeout=_ENTRY_SECONDS)
            was_open = True
            repl.enter_raw_repl(soft_reset=False, timeout_overall=_ENTRY_SECONDS)
            return repl
        except (TransportError, OSError, ValueError) as error:
            if not was_open:
                open_port(port).close()  # For its explanation of why a port does not open
            if repl and not isinstance(error, TransportError):
                _close(repl)
                repl = None
        if time.monotonic() > deadline:
            _close(repl)
            raise NoRepl(f"No MicroPython answers on {port}.")
        time.sleep(0.2)


def _close(repl: Repl | None) -> None:
    if repl:
        with suppress(OSError):
            repl.close()
        repl.serial.close()
