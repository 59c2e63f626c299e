"""The templates and boards that `plantfit init` offers. `--help` loads this, so it stays light."""

import json
from pathlib import Path

TEMPLATE_FOLDER = Path(__file__).with_name("files")
TEMPLATES = tuple(sorted(file.stem for file in TEMPLATE_FOLDER.glob("*.toml")))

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
