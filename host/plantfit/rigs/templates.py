"""The rig files that `plantfit init` writes, and that wire the emulated plants."""

import json
from importlib.resources import files
from pathlib import Path

from plantfit.errors import RigError
from plantfit.rigs.rig import DEFAULT_FILE, Rig, parse_rig
from plantfit.storage import PathLike

TEMPLATES: tuple[str, ...] = ("rc", "motor", "heater", "arm", "msd", "generic")
TEMPLATES += ("tanks", "beam", "maglev", "belt")
TEMPLATES += ("two-heaters", "hot-end", "four-tanks", "motor-current", "pendulum")

_ROLES = "adc", "out_a", "out_b", "encoder_a", "encoder_b"
# No drive pin is pulled up, straps the chip or is USB. An ESP32's sensor is on ADC1, which works
# with Wi-Fi on. An STM32's encoder is on timer 2 and its drive on timer 3. A C3 has no counter.
_PINS: dict[str, tuple[int | str, ...]] = {
    "pico": (26, 0, 1, 2, 3),
    "pico2": (26, 0, 1, 2, 3),
    "esp32": (34, 25, 26, 18, 19),
    "esp32-s2": (4, 5, 6, 7, 8),
    "esp32-s3": (4, 5, 6, 7, 8),
    "esp32-c3": (3, 4, 5),
    "esp32-c5": (1, 8, 9, 23, 24),
    "esp32-c6": (2, 0, 1, 18, 19),
    "stm32": ("PA1", "PB0", "PB1", "PA0", "PA1"),
}
_FURTHER_ROLES = "adc_2", "encoder_c", "encoder_d"
_FURTHER_PINS: dict[str, tuple[int | str, ...]] = {
    "pico": (27, 4, 5),
    "pico2": (27, 4, 5),
    "esp32": (35, 21, 22),
    "esp32-s2": (9, 10, 11),
    "esp32-s3": (9, 10, 11),
    "esp32-c3": (1,),
    "esp32-c5": (6, 0, 10),
    "esp32-c6": (3, 20, 21),
    "stm32": ("PA4", "PB6", "PB7"),
}
PINS = {
    board: {
        role: json.dumps(pin)
        for roles, pins in ((_ROLES, _PINS[board]), (_FURTHER_ROLES, _FURTHER_PINS[board]))
        for role, pin in zip(roles, pins, strict=False)
    }
    for board in _PINS
}


def template_text(name: str, board: str = "pico") -> str:
    if name not in TEMPLATES or board not in PINS:
        raise RigError(
            f"Choose a rig from {', '.join(TEMPLATES)} and a board from {', '.join(PINS)}."
        )
    text = files("plantfit.rigs").joinpath("files", f"{name}.toml").read_text(encoding="utf-8")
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
