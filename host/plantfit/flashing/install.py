"""From a board in any state to one that answers plantfit."""

from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

from plantfit import __version__
from plantfit.device.board import Board
from plantfit.device.pins import require_usable_pins
from plantfit.device.ports import find_port, open_port
from plantfit.errors import BoardError
from plantfit.flashing import copying, firmware, stm32_volume
from plantfit.flashing.interpreter import Installer, waiting_bootloader
from plantfit.flashing.repl import Interpreter, NoRepl, forget_modules, identify, raw_repl
from plantfit.rigs.rig import Rig, find_rig
from plantfit.storage import PathLike

_FIRST_START_SECONDS = 20  # A new MicroPython formats its flash first.
_HOLD_STORED_CONTROLLER = "from plantfit_board import store; store.write(store.PAUSE, b'')"


@dataclass(frozen=True)
class Flashed:
    """`starts_at_power_up` is False when the user's own main.py does not start the firmware.

    `usb_drive` is True when the user's own boot.py lets the host write to an STM32's files.
    """

    port: str
    machine: str
    micropython: str
    micropython_installed: bool
    firmware: str
    files_written: int
    starts_at_power_up: bool
    usb_drive: bool = False

    def __str__(self) -> str:
        text = (
            f"{self.machine} on {self.port} runs plantfit {self.firmware} on MicroPython "
            f"{self.micropython} ({self.files_written} files written)."
        )
        if not self.starts_at_power_up:
            text += (
                "\nYour main.py is as it was. For a stored controller to start at power-up, "
                f"end it with this line:\n    {copying.START_LINE}"
            )
        if self.usb_drive:
            text += (
                "\nYour boot.py is as it was. A host that writes to the board's USB drive can "
                f"destroy its files, so end it with this line:\n    {stm32_volume.USB_LINE}"
            )
        return text


def flash(
    port: str | None = None,
    *,
    rig: Rig | PathLike | None = None,
    image: PathLike | None = None,
    board: str | None = None,
    rewire: bool = False,
    confirm: Callable[[str], bool] = lambda question: False,
    progress: Callable[[str], None] = lambda message: None,
) -> Flashed:
    """Install the firmware on one board, and MicroPython first if it is missing or too old.

    Any running loop is stopped, and a stored controller waits for the next reset.

    Args:
        port: A device, a pyserial URL, a UF2 drive's folder or "dfu:SERIAL"; by default, the lone
            board.
        rig: The rig or its file, for the board to store; by default rig.toml, if there is one.
        image: A MicroPython image file; by default the official download.
        board: MicroPython's name for the board, which chooses that download.
        rewire: Allow a rig with other pins or another safe output than the board's own.
        confirm: Given a question. MicroPython is installed, or an STM32's internal flash used, only
            if it returns true.
        progress: Called with a few words at each stage.

    Returns:
        A `Flashed`, with the `port`, the `machine` and the versions now on it.

    >>> plantfit.flash("emulator:rc")
    Traceback (most recent call last):
    plantfit.errors.BoardError: An emulated board needs no flashing: it always has this firmware.
    """
    if port and port.startswith("emulator:"):
        raise BoardError("An emulated board needs no flashing: it always has this firmware.")
    rig = find_rig(rig)
    installer = Installer(Path(image) if image else None, board, confirm, progress)
    port, installed = _with_micropython(port, installer)
    with raw_repl(port, _FIRST_START_SECONDS) as repl:
        found = identify(repl)
        if found.is_outdated:
            raise BoardError(
                f"The image is {found.name} {found.release}, which plantfit cannot use. "
                "Flash again with a newer one, or without --image."
            )
        if rig:
            require_usable_pins(found.machine, rig)
        if stm32_volume.is_internal(found):
            stm32_volume.require_consent(repl, confirm)
        files = firmware.compiled(found.architecture(), found.platform)
        written = copying.copy_firmware(repl, found.library(), files, progress)
        starts = copying.start_at_power_up(repl)
        usb_drive = found.platform == "pyboard" and not stm32_volume.hide_from_usb(repl)
        forget_modules(repl, found)
        repl.exec(_HOLD_STORED_CONTROLLER)
    progress("Verifying")
    with Board(open_port(port)) as serving:  # Starts the firmware, and compares its version.
        if rig:
            serving.wanted_rig, serving.may_rewire = rig, rewire
            serving.store_rig()
    versions = found.release, installed, __version__
    return Flashed(port, found.machine, *versions, written, starts, usb_drive)


def _with_micropython(port: str | None, installer: Installer) -> tuple[str, bool]:
    """The serial port of a board whose MicroPython will do, and whether that is new."""
    if loader := waiting_bootloader(port):
        return installer.through(loader), True
    port = port or _lone_port()
    present = _interpreter_on(port)
    if present is None:
        return installer.on_silent_port(port), True
    if present.is_outdated:
        return installer.upgrade(port, present), True
    installer.progress(f"Keeping MicroPython {present.release} on {port}")
    return port, False


def _lone_port() -> str:
    try:
        return find_port()
    except BoardError as error:
        raise BoardError(
            f"{error}\nA board with no MicroPython must be in its bootloader: for a Pico, hold "
            "BOOTSEL while you plug it in, and open the drive that appears."
        ) from None


def _interpreter_on(port: str) -> Interpreter | None:
    try:
        with raw_repl(port) as repl:
            return identify(repl)
    except NoRepl:
        return None
