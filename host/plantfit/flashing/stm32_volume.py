"""An STM32's internal flash, where every write first erases the sector that holds the FAT."""

from collections.abc import Callable

from plantfit.errors import BoardError
from plantfit.flashing.repl import Interpreter, Repl

USB_LINE = 'pyb.usb_mode("VCP")'

_NOT_THE_USERS = {"boot.py", "main.py", "README.txt", "pybcdc.inf", "lib"}
_NOT_THE_USERS |= {"System Volume Information"}


def is_internal(interpreter: Interpreter) -> bool:
    return interpreter.platform == "pyboard" and interpreter.library() == "/flash/lib"


def ask_about_own_files(repl: Repl, confirm: Callable[[str], bool]) -> None:
    """No software can make a store safe there, so nothing irreplaceable is risked unasked."""
    repl.exec("import os")
    names = repl.eval("os.listdir('/flash')")
    libraries = repl.eval("os.listdir('/flash/lib')") if "lib" in names else []
    if "plantfit_board" in libraries:
        return
    own = [name for name in names + libraries if name not in _NOT_THE_USERS]
    own = [name for name in own if not name.startswith((".", "plantfit"))]
    own += [name for name in ("boot.py", "main.py") if _code(repl, name)]
    question = (
        "A power cut while plantfit stores a rig, a table or a fault can erase this board's whole "
        f"flash, with your {', '.join(own[:4])}. An SD card avoids that, and `mpremote cp -r : "
        "backup` saves them. Install all the same?"
    )
    if own and not confirm(question):
        raise BoardError(f"{question} Nothing has been changed; --yes agrees.")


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
