"""Finding and opening a board's serial port."""

import errno

import serial

from plantfit.errors import BoardError

BAUD = 115200
READ_SECONDS = 0.1

# Raspberry Pi, MicroPython, Espressif and ST, then the usual USB-serial bridges of ESP32 boards.
_VENDORS = {0x2E8A, 0xF055, 0x303A, 0x0483, 0x10C4, 0x1A86, 0x0403}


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
    try:
        return serial.serial_for_url(
            name, BAUD, timeout=READ_SECONDS, write_timeout=2.0, exclusive=True
        )
    except (serial.SerialException, ValueError) as error:
        code = getattr(error, "errno", None)
        if code in (errno.EBUSY, errno.EAGAIN) or "Access is denied" in str(error):
            remedy = "It is busy: close Thonny, mpremote or the other plantfit that has it open."
        elif code == errno.EACCES:
            remedy = "You may not use it: on Linux, join the dialout group and log in again."
        else:
            remedy = f"Check its name and the cable. ({error})"
        raise BoardError(f"Cannot open the port {name}. {remedy}") from None
