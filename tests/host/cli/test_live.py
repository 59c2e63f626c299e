import io
import re
import sys
import threading
from types import SimpleNamespace

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from rich.cells import cell_len

from plantfit import Channel
from plantfit.cli import live
from plantfit.report.terminal import MARGIN, braille

COLUMNS = ["drive", "measured", "setpoint", "reference", "prediction"]


def session(rows=None, **given):
    rows = np.tile(np.linspace(0, 1, 500), (5, 1)).T if rows is None else rows
    usual = {
        "count": len(rows),
        "total": 2000,
        "period": 0.1,
        "logging": "",
        "lost": 0,
        "fault": None,
    }
    usual |= {"input": Channel("power", "%"), "output": Channel("heat", "K"), "finished": False}
    return SimpleNamespace(columns=COLUMNS, recent=lambda n: rows[-n:], **(usual | given))


class Terminal(io.StringIO):
    encoding = "utf-8"

    def __init__(self):
        super().__init__()
        self.flowing = threading.Event()
        self.flowing.set()

    def isatty(self):
        return True

    def write(self, text):
        assert self.flowing.wait(30)
        return super().write(text)


@pytest.fixture
def clock(monkeypatch):
    now = SimpleNamespace(seconds=0.0)
    monkeypatch.setattr(live, "monotonic", lambda: now.seconds)
    for name, value in {"TERM": "xterm", "COLUMNS": "80", "LINES": "24"}.items():
        monkeypatch.setenv(name, value)
    return now


def test_a_pipe_gets_a_plain_line_every_two_seconds_and_one_at_the_end(clock, capsys):
    running = session(lost=3)
    with live.live_view(False) as watch:
        for clock.seconds in np.arange(0, 3, 0.01):
            watch(running)
        running.finished, running.fault = True, "sensor"
        watch(running)
        watch(running)
    out, err = capsys.readouterr()
    assert not out and err.splitlines() == [
        "500 of 2,000 samples, 0:02:30 left, 3 lost, heat 1 K, setpoint 1, power 1 %",
        "FAULT: sensor, 500 of 2,000 samples, 50.0 s run, 3 lost, heat 1 K, setpoint 1, power 1 %",
    ]


def test_json_mode_is_silent(capsys):
    with live.live_view(True) as watch:
        watch(session(finished=True))
    assert capsys.readouterr() == ("", "")


@pytest.mark.skipif(sys.platform == "win32", reason="a stand-in terminal is no Windows console")
def test_a_paused_terminal_holds_nothing_up_and_the_cursor_goes_back(clock, monkeypatch):
    monkeypatch.setattr(sys, "stderr", terminal := Terminal())
    terminal.flowing.clear()
    running = session()
    with live.live_view(False) as watch:
        for clock.seconds in range(100):
            watch(running)
        assert terminal.getvalue() == ""
        terminal.flowing.set()
    frame, last = terminal.getvalue().split("\x1b8")
    below = frame.split("\x1b7")[1].count("\n")
    assert frame.startswith("\x1bD" * below + f"\x1b[{below}A\x1b7") and below < 24
    assert "0:02:30 left" in frame and "heat (K)" in last and last.endswith("\n")


@given(
    st.integers(39, 160),
    st.integers(10, 24),
    st.lists(st.floats(-1e12, 1e12) | st.just(np.nan), max_size=300),
    st.text(),
    st.sampled_from([0, 300, 10**7]),
)
def test_a_frame_fits_the_terminal_whatever_it_shows(width, height, values, name, total):
    rows = np.tile(np.array(values, float), (5, 1)).T
    shown = session(rows, total=total, output=Channel(name + "\x1b[2J\n"))
    lines = [re.sub(r"\x1b\[[\d;]+m", "", x) for x in live.Plot(shown, True).frame(width, height)]
    assert len(lines) == height
    assert all(cell_len(line) <= width and line.isprintable() for line in lines)


def test_braille_puts_a_step_where_it_is_and_leaves_the_future_blank():
    top, bottom = braille([(np.repeat([0.0, 1.0], 4), "")], 12, MARGIN + 6, 2)
    assert (top, bottom) == ("        1 ┤  ⡏⠉  ", "        0 ┤⣀⣀⡇   ")
