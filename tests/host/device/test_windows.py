"""Opening a port on Windows, against a mock of pyserial's port there."""

from types import SimpleNamespace

import pytest
import serial

from plantfit.device import ports
from plantfit.errors import BoardError


class WindowsSerial(serial.SerialBase):
    """A CP210x just plugged in: opening sets RTS before DTR, and closing clears it last."""

    resets = 0
    _pins = {"dtr": False, "rts": False}  # noqa: RUF012

    def _move(self, **pin):
        self._pins = self._pins | pin
        self.resets += self._pins == {"dtr": False, "rts": True}

    def _update_dtr_state(self):
        self._move(dtr=self._dtr_state)

    def _update_rts_state(self):
        self._move(rts=self._rts_state)

    def open(self):
        if self.port == "COM9":
            cause = "PermissionError(13, 'Zugriff verweigert', None, 5)"
            raise serial.SerialException(f"could not open port 'COM9': {cause}")
        self._update_rts_state()
        self._update_dtr_state()
        self.is_open = True

    def close(self):
        self._move(dtr=False)
        self._move(rts=False)
        self.is_open = False


@pytest.fixture(autouse=True)
def windows(monkeypatch):
    listed = [SimpleNamespace(device="COM3", vid=0x10C4)]
    monkeypatch.setattr(ports, "_WINDOWS", True)
    monkeypatch.setattr(serial, "Serial", WindowsSerial)
    monkeypatch.setattr("serial.tools.list_ports.comports", lambda: listed)


def test_neither_opening_nor_closing_resets_an_esp32():
    naive = WindowsSerial("COM3")
    naive.close()
    assert naive.resets == 2
    port = ports.open_port("com3")
    assert port._pins == {"dtr": True, "rts": True}  # A Pico sends nothing without DTR.
    port.close()
    assert port.resets == 0


def test_a_busy_port_is_known_in_any_language():
    with pytest.raises(BoardError, match="It is busy"):
        ports.open_port("COM9")
