"""The rig files that `plantfit init` writes, and that wire the emulated plants."""

from pathlib import Path

from plantfit.errors import RigError
from plantfit.rigs.choices import PINS, TEMPLATE_FOLDER, TEMPLATES
from plantfit.rigs.rig import DEFAULT_FILE, Rig, parse_rig
from plantfit.storage import PathLike


def template_text(name: str, board: str = "pico") -> str:
    if name not in TEMPLATES or board not in PINS:
        raise RigError(
            f"Choose a rig from {', '.join(TEMPLATES)} and a board from {', '.join(PINS)}."
        )
    text = (TEMPLATE_FOLDER / f"{name}.toml").read_text(encoding="utf-8")
    if "{encoder_a}" in text and "encoder_a" not in PINS[board]:
        raise RigError(f"An {board.upper()} cannot count an encoder. Use another board.")
    soft = board.startswith("esp32")  # Its timer holds no period under 10 ms.
    periods = {"quick_period": "1ms", "swift_period": "2ms", "brisk_period": "5ms"}
    return text.format(**PINS[board], **(dict.fromkeys(periods, "10ms") if soft else periods))


def template(name: str) -> Rig:
    return parse_rig(template_text(name))


def init(name: str, board: str = "pico", path: PathLike = DEFAULT_FILE) -> Path:
    """Write a commented rig file to edit, and return its path. No file is ever overwritten.

    Args:
        name: The template, such as "rc", "motor", "heater" or "generic".
        board: Whose pins to use, such as "pico", "stm32" or "esp32".
        path: The file to write.

    >>> plantfit.init("motor", board="esp32").name
    'rig.toml'
    """
    text = template_text(name, board)
    try:
        with Path(path).open("x", encoding="utf-8") as file:
            file.write(text)
    except FileExistsError:
        raise RigError(f"{path} exists already. Edit it, or name another file with -o.") from None
    return Path(path)
