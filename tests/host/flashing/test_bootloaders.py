"""UF2 against a folder, esptool and dfu-util against scripts that answer as they do."""

import struct
import sys
import threading
from binascii import crc32
from contextlib import nullcontext
from functools import partial
from http.server import HTTPServer, SimpleHTTPRequestHandler
from pathlib import Path
from types import SimpleNamespace

import pytest

import plantfit
from plantfit.errors import BoardError
from plantfit.flashing import dfu, esp32, images, interpreter, uf2
from plantfit.flashing.interpreter import Installer, waiting_bootloader
from plantfit.flashing.repl import Interpreter

RP2040, RP2350, ABSOLUTE = 0xE48BFF56, 0xE48BFF59, 0xE48BFF57
SUFFIX = "-20260406-v1.28.0"


def uf2_image(family, blocks=3):
    heads = (
        struct.pack("<8I", 0x0A324655, 0x9E5D5157, 0x2000, 256 * n, 256, n, blocks, family)
        for n in range(blocks)
    )
    return b"".join(head + bytes(476) + struct.pack("<I", 0x0AB16F30) for head in heads)


def esp_image(chip, offset):
    return (b"\xe9" + bytes(11) + bytes([chip, 0])).ljust(0x8000 - offset, b"\xff") + b"\xaaP"


def dfu_image():
    body = b"DfuSe\x01" + bytes(40) + b"UFD\x10"
    return body + struct.pack("<I", crc32(body) ^ 0xFFFFFFFF)


def saved(name, content):
    Path(name).parent.mkdir(exist_ok=True)
    Path(name).write_bytes(content)
    return Path(name)


def drive(name="RPI-RP2", board_id="RPI-RP2"):
    Path("media").mkdir(exist_ok=True)
    info = f"UF2 Bootloader v3.0\nModel: Raspberry Pi RP2\nBoard-ID: {board_id}\n"
    return saved(f"media/{name}/INFO_UF2.TXT", info.encode()).parent.resolve()


def installer(image=None, board=None):
    return Installer(image, board, lambda question: True, lambda message: None)


def old(platform, machine, build=""):
    return Interpreter("micropython", (1, 22, 2), platform, machine, build, 0, [])


def port(device, vendor=0x2E8A, product=5):
    return SimpleNamespace(device=device, vid=vendor, pid=product)


@pytest.fixture
def appears(monkeypatch):
    """Make a serial port appear once a file exists, beside one that was there all along."""

    def arrange(device, once):
        def listing():
            return [port("/other/board"), *([port(device)] if once.exists() else [])]

        monkeypatch.setattr(interpreter, "comports", listing)

    return arrange


@pytest.fixture
def website(tmp_path, monkeypatch):
    (tmp_path / "site").mkdir()
    server = HTTPServer(("127.0.0.1", 0), partial(SimpleHTTPRequestHandler, directory="site"))
    threading.Thread(target=server.serve_forever, args=(0.01,)).start()
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    monkeypatch.setattr(images, "_DOWNLOADS", f"http://127.0.0.1:{server.server_port}")
    yield
    server.shutdown()
    server.server_close()


def test_from_the_box_to_a_verified_board(website, appears, unix_board):
    saved(f"site/RPI_PICO{SUFFIX}.uf2", uf2_image(RP2040))
    copy = drive() / "micropython.uf2"
    appears(unix_board.port, once=copy)
    flashed = plantfit.flash(confirm=lambda question: "RPI_PICO" in question)
    assert copy.read_bytes() == uf2_image(RP2040)
    assert (flashed.port, flashed.micropython_installed) == (unix_board.port, True)


def test_nothing_is_written_without_consent():
    folder = drive()
    with pytest.raises(BoardError, match="Nothing has been changed; --yes"):
        plantfit.flash(image=saved("a.uf2", uf2_image(RP2040)))
    assert len(list(folder.iterdir())) == 1


@pytest.mark.parametrize(
    ("content", "complaint"),
    [
        (uf2_image(RP2350), "another chip"),
        (uf2_image(RP2040)[:1024], "cut short"),
        (uf2_image(RP2040)[:1000], "not a whole UF2"),
        (b"<html>".ljust(512), "not a whole UF2"),
        (b"", "not a whole UF2"),
    ],
    ids=["family", "blocks", "bytes", "page", "empty"],
)
def test_an_image_that_the_bootloader_would_ignore_is_refused(content, complaint):
    folder = drive()
    with pytest.raises(BoardError, match=complaint):
        plantfit.flash(str(folder), image=saved("a.uf2", content), confirm=bool)
    assert len(list(folder.iterdir())) == 1


def test_an_rp2350_image_may_start_with_the_errata_block():
    chip = uf2.drive_at(str(drive(board_id="RP2350"))).chip
    chip.check(uf2_image(ABSOLUTE, 2)[:512] + uf2_image(RP2350))
    assert chip.usual_board == "RPI_PICO2"


def test_only_one_board_is_touched():
    first, _ = drive("one"), drive("two")
    with pytest.raises(BoardError, match=r"Several boards.*one.*two"):
        waiting_bootloader(None)
    assert waiting_bootloader(str(first)).place == str(first)
    with pytest.raises(BoardError, match="not the drive of an RP2040"):
        waiting_bootloader(str(drive("three", "SAMD21G18A-Feather")))


def test_a_download_is_checked_before_it_is_kept(website):
    fetch = partial(images.download, "RPI_PICO", ".uf2", uf2.RP2040.check)
    with pytest.raises(BoardError, match="Check the board's name"):
        fetch()
    served = saved(f"site/RPI_PICO{SUFFIX}.uf2", b"<html>Sign in to the hotel's network")
    with pytest.raises(BoardError, match="not a whole UF2"):
        fetch()
    served.write_bytes(uf2_image(RP2040))
    fetch()
    served.unlink()
    assert fetch().read_bytes() == uf2_image(RP2040)
    with pytest.raises(BoardError, match="no board's name"):
        images.official_name("../pico")


def test_an_old_pico_w_gets_its_own_build_and_a_waiting_neighbour_nothing(appears, monkeypatch):
    neighbour = drive("neighbour")
    saved(f"downloads/RPI_PICO_W{SUFFIX}.uf2", uf2_image(RP2040))
    repl = SimpleNamespace(exec_raw_no_follow=lambda code: "bootloader()" in code and drive())
    monkeypatch.setattr(interpreter, "raw_repl", lambda name: nullcontext(repl))
    appears("/back", once=Path("media/RPI-RP2/micropython.uf2"))
    assert installer().upgrade("/old", old("rp2", "Raspberry Pi Pico W with RP2040")) == "/back"
    assert len(list(neighbour.iterdir())) == 1
    with pytest.raises(BoardError, match="--board"):
        installer().upgrade("/old", old("rp2", "Pimoroni Tiny2040 with RP2040"))


@pytest.fixture
def esptool(tmp_path, monkeypatch):
    """Returns the arguments of the last call."""
    script = """
import os, sys
open("calls", "w").write(" ".join(sys.argv[1:]))
print(f"esptool v5.1.0\\nConnected to {os.environ['CHIP']} on /esp:")
sys.exit("A fatal error occurred: No serial data received." if os.environ["CHIP"] == "none" else 0)
"""
    saved("tools/esptool.py", script.encode())
    monkeypatch.syspath_prepend(tmp_path / "tools")
    monkeypatch.setenv("PYTHONPATH", str(tmp_path / "tools"))
    return lambda: Path("calls").read_text().split()[:-1]


@pytest.mark.parametrize(
    ("chip", "build", "number", "offset"),
    [("", "", 0, 0x1000), ("-S3", "_S3", 9, 0), ("-C5", "_C5", 23, 0x2000)],
)
def test_a_blank_esp32_is_erased_and_written_at_its_chips_offset(
    esptool, usb, monkeypatch, chip, build, number, offset
):
    monkeypatch.setenv("CHIP", "ESP32" + chip)
    usb.append(port("/esp", 0x10C4))
    saved(f"downloads/ESP32_GENERIC{build}{SUFFIX}.bin", esp_image(number, offset))
    assert installer().on_silent_port("/esp") == "/esp"
    assert esptool()[0] == "--port=/esp"
    assert esptool()[-3:] == ["write-flash", "--erase-all", hex(offset)]


def test_an_esp32_upgrade_keeps_the_files_and_checks_the_chip(esptool, monkeypatch):
    monkeypatch.setenv("CHIP", "ESP32-C3")
    before = old("esp32", "ESP32C3 module with ESP32C3")
    for content, complaint in ((esp_image(9, 0), "another chip"), (b"\xe9" * 40000, "app-bin")):
        with pytest.raises(BoardError, match=complaint):
            installer(saved("a.bin", content)).upgrade("/esp", before)
    installer(saved("a.bin", esp_image(5, 0))).upgrade("/esp", before)
    assert esptool()[-2:] == ["write-flash", "0x0"]
    monkeypatch.setenv("CHIP", "none")
    with pytest.raises(BoardError, match=r"No serial data received.*BOOT button"):
        installer(board="esp32").on_silent_port("/esp")


@pytest.fixture
def own_usb(monkeypatch):
    """An ESP32 on its own USB, whose ROM and MicroPython are two devices, and esptool for it."""
    board = SimpleNamespace(chip="ESP32-S3", runs="ROM", written=False, looks=0)
    devices = {"ROM": port("/rom", 0x303A, 0x1001), "MicroPython": port("/python", 0x303A, 0x4001)}

    def run_tool(*command):
        if board.runs != "ROM" or "--port=/rom" not in command:
            return False, "A fatal error occurred: Could not open the port"
        board.written |= "write-flash" in command
        after = command[command.index("--after") + 1] if "--after" in command else "hard-reset"
        # On an S2 esptool's hard reset goes through the watchdog. On an S3 it leaves BOOT latched.
        if after == "watchdog-reset" or (after, board.chip) == ("hard-reset", "ESP32-S2"):
            board.runs, board.looks = "starting" if board.written else "the old program", 0
        return True, f"Connected to {board.chip} on /rom:\nUSB mode:           USB-OTG"

    def listing():
        board.looks += 1
        if board.runs == "starting" and board.looks > 1:
            board.runs = "MicroPython"
        return [devices.get(board.runs, devices["ROM"])]

    monkeypatch.setattr(esp32, "find_spec", bool)
    monkeypatch.setattr(esp32, "run_tool", run_tool)
    monkeypatch.setattr(interpreter, "comports", listing)
    monkeypatch.setattr(interpreter, "_call_bootloader", lambda _: setattr(board, "runs", "ROM"))
    return board


@pytest.mark.parametrize(("chip", "number", "offset"), [("S2", 2, 0x1000), ("S3", 9, 0)])
def test_an_esp32_on_its_own_usb_is_written_and_found_under_its_new_name(
    own_usb, chip, number, offset
):
    own_usb.chip, image = f"ESP32-{chip}", saved("a.bin", esp_image(number, offset))
    assert installer(image).on_silent_port("/rom") == "/python"
    own_usb.written = False
    before = old("esp32", f"Generic module with ESP32{chip}")
    assert installer(image).upgrade("/python", before) == "/python"
    assert own_usb.written


def test_an_esp32_that_is_not_to_be_written_leaves_its_bootloader(own_usb):
    declining = Installer(saved("a.bin", esp_image(9, 0)), None, lambda _: False, print)
    with pytest.raises(BoardError, match="Nothing has been changed"):
        declining.on_silent_port("/rom")
    assert own_usb.runs == "the old program"


def test_a_build_with_too_little_flash_is_refused_before_it_is_written():
    with pytest.raises(BoardError, match="64 KB for files"):
        installer(board="nucleo_f446re").through(dfu.Device("A1"))


def test_a_silent_pico_is_not_taken_for_an_esp32(usb):
    usb.append(port("/pico"))
    with pytest.raises(BoardError, match="BOOTSEL"):
        installer().on_silent_port("/pico")


def test_an_stm32_is_written_by_its_serial_number(appears, monkeypatch):
    line = 'Found DFU: [0483:df11] ver=2200, path="1-1", alt=%d, name="@Flash", serial="%s"'
    script = f"""#!{sys.executable}
import sys
if "--list" in sys.argv:
    print(*({line!r} % (alt, serial) for serial in ("A1", "B2") for alt in (1, 0)), sep="\\n")
else:
    open("calls", "w").write(" ".join(sys.argv[1:]))
    print("Done parsing DfuSe file\\ndfu-util: Error during download get_status")
    sys.exit(74)
"""
    program = saved("dfu-util", script.encode()).resolve()
    program.chmod(0o755)
    monkeypatch.setattr(dfu.shutil, "which", lambda name: str(program))
    appears("/pyboard", once=Path("calls"))
    with pytest.raises(BoardError, match="dfu:A1, dfu:B2"):
        waiting_bootloader(None)
    loader = waiting_bootloader("dfu:B2")
    with pytest.raises(BoardError, match="--board"):
        installer().through(loader)
    with pytest.raises(BoardError, match=r"not a whole \.dfu"):
        installer(saved("a.dfu", dfu_image()[:-1])).through(loader)
    saved(f"downloads/PYBV11{SUFFIX}.dfu", dfu_image())
    assert installer(board="pyboard").through(loader) == "/pyboard"
    assert "--serial B2 --alt 0 --dfuse-address :leave" in Path("calls").read_text()


@pytest.mark.parametrize(
    ("mpy", "complaint"), [(0x306, "runs no native code"), (0x1307, "newer mpy-cross")]
)
def test_an_interpreter_that_cannot_load_the_firmware_is_named(mpy, complaint):
    with pytest.raises(BoardError, match=complaint):
        Interpreter("micropython", (1, 28, 0), "esp32", "C3", "", mpy, []).architecture()
