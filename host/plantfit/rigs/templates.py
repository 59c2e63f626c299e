"""The rig files that `plantfit init` writes, and that wire the emulated plants."""

from importlib.resources import files
from pathlib import Path

from plantfit.errors import RigError
from plantfit.rigs.rig import DEFAULT_FILE, Rig, parse_rig
from plantfit.storage import PathLike

TEMPLATES = ("rc", "motor", "heater", "arm", "msd", "generic")

# The ESP32's ADC pin is on ADC1, which works with Wi-Fi on. The pyboard's encoder is on timer 2.
PINS = {
    "pico": {"adc": "26", "out_a": "0", "out_b": "1", "encoder_a": "2", "encoder_b": "3"},
    "esp32": {"adc": "34", "out_a": "25", "out_b": "26", "encoder_a": "18", "encoder_b": "19"},
    "stm32": {
        "adc": '"C0"',
        "out_a": '"B6"',
        "out_b": '"B7"',
        "encoder_a": '"A0"',
        "encoder_b": '"A1"',
    },
}
PINS["pico2"] = PINS["pico"]


def template_text(name: str, board: str = "pico") -> str:
    if name not in TEMPLATES or board not in PINS:
        raise RigError(
            f"Choose a rig from {', '.join(TEMPLATES)} and a board from {', '.join(PINS)}."
        )
    text = files("plantfit.rigs").joinpath("files", f"{name}.toml").read_text(encoding="utf-8")
    # The ESP32's timer is soft, and holds no period under 10 ms.
    quick = {"quick_period": "10ms" if board == "esp32" else "1ms"}
    quick["brisk_period"] = "10ms" if board == "esp32" else "5ms"
    return text.format(**PINS[board], **quick)


def template(name: str) -> Rig:
    return parse_rig(template_text(name))


def init(name: str, board: str = "pico", path: PathLike = DEFAULT_FILE) -> Path:
    """Write a commented rig file to edit. An existing file is never overwritten."""
    text = template_text(name, board)
    try:
        with Path(path).open("x", encoding="utf-8") as file:
            file.write(text)
    except FileExistsError:
        raise RigError(f"{path} exists already. Edit it, or name another file with -o.") from None
    return Path(path)
