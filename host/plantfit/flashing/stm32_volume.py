"""An STM32's internal flash, where every write first erases the sector that holds the FAT."""

from collections.abc import Callable

from plantfit.errors import BoardError
from plantfit.flashing.copying import START_LINE
from plantfit.flashing.repl import Interpreter, Repl

USB_LINE = 'pyb.usb_mode("VCP")'

_OUR_LINES = {USB_LINE, START_LINE}
_NOT_THE_USERS = {"boot.py", "main.py", "README.txt", "pybcdc.inf", "lib"}
_NOT_THE_USERS |= {"System Volume Information"}


def is_internal(interpreter: Interpreter) -> bool:
    return interpreter.platform == "pyboard" and interpreter.library() == "/flash/lib"


def require_consent(repl: Repl, confirm: Callable[[str], bool]) -> None:
    """No software can make a store safe there, so the board is refused unless the user agrees."""
    repl.exec("import os")
    names = repl.eval("os.listdir('/flash')")
    libraries = repl.eval("os.listdir('/flash/lib')") if "lib" in names else []
    own = [name for name in names + libraries if name not in _NOT_THE_USERS]
    own = [name for name in own if not name.startswith((".", "plantfit"))]
    own += [name for name in ("boot.py", "main.py") if set(_code(repl, name)) - _OUR_LINES]
    yours = f", and your {', '.join(own[:4])} (`mpremote cp -r : backup` saves them)" * bool(own)
    why = (
        "On this board's internal flash, a power cut while plantfit stores a rig, a table or a "
        f"fault can erase every file: the firmware and a stored controller{yours}. The board then "
        "starts with no pin driven. An SD card avoids that."
    )
    if not confirm(f"{why} Install all the same?"):
        raise BoardError(f"{why} Insert one and flash again, or give --yes to accept the risk.")


def hide_from_usb(repl: Repl) -> bool:
    """A host that has the volume mounted writes to it too. Returns whether boot.py stops that."""
    repl.exec("import pyb")
    if not repl.eval("hasattr(pyb, 'usb_mode')"):
        return True
    if code := _code(repl, "boot.py"):
        return any("usb_mode(" in line and "MSC" not in line for line in code)
    old = bytes(repl.fs_readfile("boot.py")) if repl.fs_exists("boot.py") else b""
    repl.fs_writefile("boot.py", old + f"\nimport pyb\n{USB_LINE}  # No USB drive\n".encode())
    return True


def _code(repl: Repl, name: str) -> list[str]:
    """The lines of a script that the factory's own version lacks."""
    text = bytes(repl.fs_readfile(name)).decode(errors="replace") if repl.fs_exists(name) else ""
    lines = (line.split("#")[0].strip() for line in text.splitlines())
    return [line for line in lines if line not in ("", "import machine", "import pyb")]
