"""A run as it happens, on standard error: a plot on a terminal, and plain lines elsewhere."""

import sys
from collections.abc import Iterator
from concurrent.futures import Future, ThreadPoolExecutor, wait
from contextlib import contextmanager
from time import monotonic

import numpy as np
from rich.cells import set_cell_size
from rich.console import Console

from plantfit.records.channels import each
from plantfit.report.terminal import MARGIN, braille, coloured
from plantfit.workflow.session import Session, Watch

_FRAME_SECONDS, _LINE_SECONDS = 0.2, 2.0
_FEWEST_SHOWN, _MOST_SHOWN = 200, 10_000
_SMALLEST = 40, 14
_WIDEST, _TALLEST = 160, 24
_CURVES = {"setpoint": "90", "reference": "32", "prediction": "33", "measured": "36"}
_DRIVE, _ALARM = "35", "1;31"
_KEY_WIDTH = 47
_CLOSEST_ZOOM = 0.25
# Lines left free under the cursor: one for a typed Enter, and one for an answer to it.
_FREE = 2


@contextmanager
def live_view(json_mode: bool) -> Iterator[Watch]:
    """A `watch` for any number of runs, one after another. With `json_mode` it shows nothing."""
    if json_mode:
        yield lambda _: None
        return
    # A full pipe or a paused terminal must not hold up the thread that keeps the board's lease.
    with ThreadPoolExecutor(1) as writer:
        view = _View(Console(stderr=True), writer)
        try:
            yield view.watch
        finally:
            view.close()


class _View:
    def __init__(self, console: Console, writer: ThreadPoolExecutor) -> None:
        self._console, self._writer = console, writer
        self._draws = (
            sys.stderr.isatty()
            and console.encoding.startswith("utf")
            and not (console.is_dumb_terminal or console.legacy_windows)
            and all(np.greater_equal(console.size, _SMALLEST))
        )
        self._plot: Plot | None = None
        self._writing: Future[None] | None = None
        self._due, self._ended = 0.0, False

    def watch(self, session: Session) -> None:
        now = monotonic()
        if self._plot is None or session is not self._plot.session:
            self._plot, self._ended = Plot(session, not self._console.no_color), False
            self._due = now if self._draws else now + _LINE_SECONDS
        if session.finished:
            if not self._ended:
                self._ended = True
                self._write("\x1b[J" if self._draws else status(session) + "\n", and_wait=True)
        elif now >= self._due and (self._writing is None or self._writing.done()):
            self._due = now + (_FRAME_SECONDS if self._draws else _LINE_SECONDS)
            self._write(
                _under_cursor(self._frame(self._plot)) if self._draws else status(session) + "\n"
            )

    def close(self) -> None:
        """The last run's plot stays on the screen."""
        if self._draws and self._plot is not None:
            self._write("\r\x1b[J" + "\n".join(self._frame(self._plot)) + "\n", and_wait=True)

    def _write(self, text: str, and_wait: bool = False) -> None:
        self._writing = self._writer.submit(print, text, end="", file=sys.stderr, flush=True)
        if and_wait:
            wait([self._writing])

    def _frame(self, plot: Plot) -> list[str]:
        width, height = np.clip(self._console.size, _SMALLEST, (_WIDEST, _TALLEST + 4)).tolist()
        return plot.frame(width - 1, height - _FREE - 2)


def status(session: Session) -> str:
    """Progress, time left, lost samples and any fault, and then the latest values."""
    count, total = session.count, session.total
    parts = [f"FAULT: {session.fault}"] if session.fault else []
    parts.append(f"{count:,} of {total:,} samples" if total else f"{count:,} samples")
    if total and not session.finished:
        parts.append(f"{_clock(max(total - count, 0) * session.period)} left")
    else:
        parts.append(f"{_clock(count * session.period)} run")
    parts.append(f"{session.lost:,} lost")
    if session.logging:
        parts.append(session.logging)
    for row in session.recent(1):
        values = dict(zip(session.columns, row, strict=True))
        inputs = each(session.input)
        for output, value in zip(each(session.output), row[len(inputs) :], strict=False):
            parts.append(f"{output.name} {value:.5g} {output.unit}")
            wanted = values.get("setpoint", values.get(f"setpoint {output.name}"))
            parts += [] if wanted is None else [f"setpoint {wanted:.5g}"]
        parts += [f"{c.name} {value:.4g} {c.unit}" for c, value in zip(inputs, row, strict=False)]
    return _printable(", ".join(part.rstrip() for part in parts))


class Plot:
    """One run's frames. It remembers how far the signals went, so that noise stays small."""

    def __init__(self, session: Session, colours: bool) -> None:
        self.session, self._colours = session, colours
        self._least = np.zeros(len(session.columns))

    def frame(self, width: int, height: int) -> list[str]:
        session, colours = self.session, self._colours
        span = min(session.total or max(session.count, _FEWEST_SHOWN), _MOST_SHOWN)
        rows = session.recent(span)
        if len(rows):
            self._least = np.fmax(self._least, _CLOSEST_ZOOM * np.ptp(rows, axis=0))
        # Of several channels, the first drive and the first output are drawn.
        drive, output = each(session.input)[0], each(session.output)[0]
        names = [
            name.removesuffix(f" {drive.name}").removesuffix(f" {output.name}")
            for name in session.columns
        ]
        columns = dict(zip(names, rows.T, strict=True))
        least = dict(zip(names, self._least, strict=True))
        shown = {name: code * colours for name, code in _CURVES.items() if name in columns}
        outputs, low = [(columns[name], code) for name, code in shown.items()], max(2, height // 5)
        key = "".join(f"   {coloured(name, code)}" for name, code in shown.items())
        key *= len(shown) > 1 and width > 1.5 * _KEY_WIDTH
        start = (session.count - len(rows)) * session.period
        first, last = f"{start:.5g} s", f"{start + span * session.period:.5g} s"
        alarm = _ALARM * (colours and bool(session.fault or session.lost))
        return [
            _fitted(output.label, width - _KEY_WIDTH * bool(key)) + key,
            *braille(outputs, span, width, height - low - 4, least["measured"]),
            _fitted(drive.label, width),
            *braille([(columns["drive"], _DRIVE * colours)], span, width, low, least["drive"]),
            " " * MARGIN + first + last.rjust(width - MARGIN - len(first)),
            coloured(_fitted(status(session), width), alarm),
        ]


def _under_cursor(lines: list[str]) -> str:
    """Draw below the cursor and put it back, so that typing and messages go on above the plot."""
    below = [""] * _FREE + lines
    room = "\x1bD" * len(below) + f"\x1b[{len(below)}A"
    return f"{room}\x1b7\x1b[K" + "".join(f"\r\n{line}\x1b[K" for line in below) + "\x1b[J\x1b8"


def _clock(seconds: float) -> str:
    if seconds < 59.95:
        return f"{seconds:.1f} s"
    minutes, rest = divmod(round(seconds), 60)
    return f"{minutes // 60}:{minutes % 60:02}:{rest:02}"


def _fitted(text: str, width: int) -> str:
    return set_cell_size(_printable(text), width).rstrip()


def _printable(text: str) -> str:
    """A name from a rig file cannot steer the terminal."""
    return "".join(character if character.isprintable() else "?" for character in text)
