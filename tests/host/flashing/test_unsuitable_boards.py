"""Boards that lack room, pins that must not be used, and an STM32's fragile volume."""

import sys
from types import SimpleNamespace

import pytest

import plantfit
from plantfit.device.pins import require_usable_pins
from plantfit.errors import BoardError, RigError
from plantfit.flashing import firmware, stm32_volume
from plantfit.flashing.room import require_room
from plantfit.rigs.rig import parse_rig
from plantfit.rigs.templates import PINS, template_text

FACTORY = {
    "boot.py": b"# boot.py\r\n\r\nimport machine\r\nimport pyb\r\n#pyb.usb_mode('VCP+MSC')\r\n",
    "main.py": b"# main.py -- put your code here!\r\n",
    "README.txt": b"",
    "pybcdc.inf": b"",
}


class Stm32Repl:
    """A FAT of 512-byte clusters, which keeps 17 KB of the flash for itself."""

    def __init__(self, flash_kb=112, heap_kb=100, **files):
        self.files, clusters = FACTORY | files, 2 * (flash_kb - 17)
        self.scope = {
            "gc": SimpleNamespace(mem_free=lambda: 1024 * heap_kb, mem_alloc=lambda: 0),
            "pyb": SimpleNamespace(usb_mode=None),
            "os": SimpleNamespace(
                statvfs=lambda _: (512, 512, clusters, clusters - 9),
                listdir=lambda _: list(self.files),
            ),
        }
        self.exec, self.eval = lambda _: None, lambda text: eval(text, self.scope)
        self.fs_exists, self.fs_readfile = self.files.__contains__, self.files.__getitem__
        self.fs_writefile = self.files.__setitem__


@pytest.fixture(scope="module")
def sizes():
    return [len(content) for content in firmware.compiled("armv7emsp", "pyboard").values()]


def test_the_firmware_fits_a_pyboard(sizes):
    require_room(Stm32Repl(), "/flash/lib", sizes, [])


@pytest.mark.parametrize(
    ("heap_kb", "lack"), [(90, "room for 43 KB of files.*larger board"), (56, "57 KB of memory")]
)
def test_a_small_nucleo_or_blackpill_is_refused(sizes, heap_kb, lack):
    with pytest.raises(BoardError, match=lack):
        require_room(Stm32Repl(64, heap_kb), "/flash/lib", sizes, [])


@pytest.mark.parametrize(
    ("files", "at_risk"),
    [
        ({}, "controller\\. "),
        ({"main.py": b"import plantfit_board.boot\n", "plantfit.rig": b""}, "controller\\. "),
        ({"data.csv": b"1"}, "your data.csv"),
        ({"main.py": b"x = 1"}, "your main.py"),
    ],
)
def test_internal_flash_is_refused_unless_its_risk_is_accepted(files, at_risk):
    repl, asked = Stm32Repl(**files), []
    with pytest.raises(BoardError, match=f"power cut.*{at_risk}.*SD card.*--yes"):
        stm32_volume.require_consent(repl, lambda _: False)
    stm32_volume.require_consent(repl, lambda question: not asked.append(question))
    assert len(asked) == 1 and repl.files == FACTORY | files


def test_the_usb_drive_is_turned_off_unless_boot_py_is_the_users():
    repl = Stm32Repl()
    assert stm32_volume.hide_from_usb(repl) and stm32_volume.hide_from_usb(repl)
    assert repl.files["boot.py"].count(b'\npyb.usb_mode("VCP")') == 1
    own = Stm32Repl(**{"boot.py": b"pyb.usb_mode('VCP+MSC')"})
    assert not stm32_volume.hide_from_usb(own)
    assert own.files["boot.py"] == b"pyb.usb_mode('VCP+MSC')"


@pytest.mark.parametrize("pin", ["B6", "PB7", "X9", "Y10"])
def test_a_drive_on_a_pyboards_pull_ups_is_refused(pin):
    text = template_text("heater", "stm32")
    require_usable_pins("PYBv1.1 with STM32F405RG", parse_rig(text))
    pulled_up = parse_rig(text.replace("PB0", pin))
    require_usable_pins("NUCLEO-L476RG with STM32L476RG", pulled_up)
    with pytest.raises(RigError, match=f"pulls {pin} up"):
        require_usable_pins("PYBv1.1 with STM32F405RG", pulled_up)


def test_such_a_rig_is_neither_run_nor_stored():
    rig = parse_rig(template_text("heater", "stm32").replace("PB0", "B6"))
    with plantfit.connect(plantfit.emulate("heater"), rig) as board:
        board.identity["machine"] = "PYBv1.1 with STM32F405RG"
        with pytest.raises(RigError, match="pulls B6 up"):
            plantfit.record(board, samples=10)
        assert board.stored_rig() != rig


# From MicroPython's machine_pin.h and machine_adc.c, less the pins of USB and of the flash
GPIO = {"s2": range(19), "s3": range(19), "c3": range(11), "c6": [*range(12), *range(14, 24)]}
GPIO["c5"] = [*range(13), *range(23, 29)]
ADC1 = {"s2": range(1, 11), "s3": range(1, 11), "c3": range(5), "c5": range(1, 7), "c6": range(7)}


@pytest.mark.parametrize("chip", GPIO)
def test_each_esp32_gets_pins_that_it_has(chip):
    pins = {role: int(pin) for role, pin in PINS[f"esp32-{chip}"].items()}
    assert set(pins.values()) <= set(GPIO[chip]) and pins["adc"] in ADC1[chip]


def test_the_classic_esp32s_encoder_pins_are_usb_on_an_s3():
    rig = parse_rig(template_text("motor", "esp32"))
    require_usable_pins("Generic ESP32 module with ESP32", rig)
    with pytest.raises(RigError, match=r"19 is USB.*--board esp32-s3"):
        require_usable_pins("Generic ESP32S3 module with ESP32S3", rig)


def test_without_the_mpy_cross_package_only_flashing_is_refused(monkeypatch):
    monkeypatch.setitem(sys.modules, "mpy_cross", None)
    monkeypatch.setenv("PATH", "")
    with pytest.raises(BoardError, match="x64 Python"):
        firmware.compiled("armv6m")
