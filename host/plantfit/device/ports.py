"""Finding and opening a board's serial port."""

import errno
import os
from contextlib import suppress
from typing import Any

import serial

from plantfit.errors import BoardError

BAUD = 115200
READ_SECONDS = 0.1

# Raspberry Pi, MicroPython, Espressif and ST, then the usual USB-serial bridges of ESP32 boards.
_VENDORS = {0x2E8A, 0xF055, 0x303A, 0x0483, 0x10C4, 0x1A86, 0x0403}
_CP210X = 0x10C4
_WINDOWS = os.name == "nt"


def find_port() -> str:
    """The one board that is plugged in."""
    from serial.tools.list_ports import comports

    found = sorted(port.device for port in comports() if port.vid in _VENDORS)
    if len(found) == 1:
        return found[0]
    if found:
        raise BoardError(
            f"Several boards are plugged in: {', '.join(found)}. Name one with --port."
        )
    raise BoardError(
        "No board found. Plug one in with a data cable, name it with --port, "
        "or try an emulated one: --port emulator:rc"
    )


def open_port(name: str) -> serial.SerialBase:
    settings: dict[str, Any] = {"timeout": READ_SECONDS, "write_timeout": 2.0, "exclusive": True}
    try:
        if _WINDOWS and "://" not in name:
            return _windows_port(name, settings)
        return serial.serial_for_url(name, BAUD, **settings)
    except (serial.SerialException, ValueError) as error:
        code = getattr(error, "errno", None)
        # On Windows pyserial keeps only the repr of the cause, in the user's language.
        if code in (errno.EBUSY, errno.EAGAIN) or "PermissionError(" in str(error):
            remedy = "It is busy: close Thonny, mpremote or the other plantfit that has it open."
        elif code == errno.EACCES:
            remedy = "You may not use it: on Linux, join the dialout group and log in again."
        else:
            remedy = f"Check its name and the cable. ({error})"
        raise BoardError(f"Cannot open the port {name}. {remedy}") from None


def _windows_port(name: str, settings: dict[str, Any]) -> serial.SerialBase:
    """An ESP32 resets while RTS is set and DTR is not, and Windows moves the two one by one.

    It does so on every close, and on a CP210x's first open. Here they move in the safe order.
    """
    from serial.tools.list_ports import comports

    class Port(serial.Serial):
        def close(self) -> None:
            if self.is_open:
                with suppress(OSError):  # The board may be gone.
                    self.rts = False
                    self.dtr = False
            super().close()

    port = Port(None, BAUD, **settings)
    port.port = name
    if any(each.vid == _CP210X and each.device.upper() == name.upper() for each in comports()):
        port.dtr = port.rts = False
    port.open()
    port.dtr = True
    port.rts = True
    return port
