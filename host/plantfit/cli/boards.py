"""What the commands that reach a board share."""

# Some names are imported only for type checking, and `inspect.signature` would evaluate them.
from __future__ import annotations

import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from plantfit.cli.common import FILE

if TYPE_CHECKING:
    from plantfit.device.board import Board, Status
    from plantfit.records.record import Record
    from plantfit.workflow.session import Watch

port_option = click.option(
    "--port",
    "-p",
    envvar="PLANTFIT_PORT",
    help="A device, a pyserial URL or emulator:PLANT. Default: the one board plugged in.",
)


def rig_option(function: Any) -> Any:
    rig = click.option(
        "--rig", type=FILE, help="The rig file. Default: rig.toml, or else the board's own copy."
    )
    rewire = click.option(
        "--rewire",
        is_flag=True,
        expose_value=False,
        callback=lambda context, _, given: context.meta.update(rewire=given),
        help="Agree to a rig with other pins or another safe output than the board has.",
    )
    return rig(rewire(function))


@contextmanager
def connected(port: str | None, rig: Path | None, speed: float = 0) -> Iterator[Board]:
    """Someone at a terminal is asked about a rig that rewires the board."""
    import plantfit

    with plantfit.connect(port, rig, speed, click.get_current_context().meta["rewire"]) as board:
        if not board.may_rewire and sys.stdin.isatty() and (changes := board.rewiring()):
            board.may_rewire = agreed(f"{changes} Is the board wired that way now?")
        yield board


def agreed(question: str) -> bool:
    try:
        return click.confirm(question, err=True)
    except click.Abort:
        return False


class Listed(click.ParamType):  # type: ignore[type-arg]
    """Values with commas between them."""

    name = "a,b,..."

    def __init__(self, each: click.ParamType, count: int = 0) -> None:  # type: ignore[type-arg]
        self._each, self._count = each, count

    def convert(self, value: Any, param: click.Parameter | None, ctx: click.Context | None) -> Any:
        if self._count and value.count(",") + 1 != self._count:
            self.fail(f"give {self._count} numbers, with commas between them", param, ctx)
        return [self._each.convert(part.strip(), param, ctx) for part in value.split(",")]


def parse_setpoints(text: str) -> Any:
    """From "40", "40,60" or, for several outputs, "T1=40,60,T2=45". Raises ValueError."""
    named: dict[str, list[float]] = {}
    name = ""
    for part in text.split(","):
        new, equals, value = part.rpartition("=")
        name = new.strip() if equals else name
        if (equals and name in named) or (name and "" in named):
            raise ValueError(text)
        named.setdefault(name, []).append(float(value))
    values = {name: each[0] if len(each) == 1 else each for name, each in named.items()}
    return values.get("", values)


class Setpoints(click.ParamType):  # type: ignore[type-arg]
    """One value or, with `several`, a list of them; for each of several outputs, by name."""

    def __init__(self, several: bool = False) -> None:
        self.name, self._several = "a,b,..." if several else "value", several

    def convert(self, value: Any, param: click.Parameter | None, ctx: click.Context | None) -> Any:
        example = "1,2.5 or T1=40,60,T2=45" if self._several else "2.5 or T1=40,T2=45"
        try:
            parsed = parse_setpoints(value)
        except ValueError:
            self.fail(f"write it as {example}.", param, ctx)
        each = parsed.values() if isinstance(parsed, dict) else [parsed]
        if not self._several and any(isinstance(values, list) for values in each):
            self.fail(f"write it as {example}.", param, ctx)
        return [parsed] if self._several and isinstance(parsed, float) else parsed


@contextmanager
def watching() -> Iterator[Watch]:
    from plantfit.cli.live import live_view

    with live_view(click.get_current_context().params["as_json"]) as watch:
        yield watch


@dataclass(frozen=True)
class Ending:
    """How a run ended. A fault or a Ctrl-C still leaves its samples."""

    record: Record
    error: str = ""
    interrupted: bool = False

    def data(self, path: Path) -> dict[str, Any]:
        info = self.record.info
        return {
            "file": path if len(self.record) else None,
            "samples": len(self.record),
            "period_s": self.record.period,
            "samples_lost": info["samples_lost"],
            "logged_every": info.get("logged_every", 1),
            "burst": info.get("burst", False),
            "fault": info["fault"],
            "interrupted": self.interrupted,
        } | ({"error": self.error} if self.error else {})

    def text(self, path: Path) -> str:
        from plantfit.units import time_text

        record = self.record
        if not len(record):
            return f"{self.error}\nNo sample was taken, so {path} was not written.".lstrip()
        return (
            f"{self.error}\n" * bool(self.error)
            + "Stopped; the output is safe. " * self.interrupted
            + f"{len(record):,} samples, {time_text(record.period)} apart, are in {path}; "
            + f"{record.info['samples_lost'] or 'none'} lost."
            + self._logging()
        )

    def _logging(self) -> str:
        from plantfit.units import time_text

        info = self.record.info
        if "logged_every" in info:
            return (
                f"\nThe loop ran every {time_text(info['loop_period_s'])}, too quickly for the "
                f"link, so one sample in {info['logged_every']} was logged. A run short enough for "
                "the board's RAM keeps them all."
            )
        return "\nThey came too quickly for the link, so the board's RAM held them as a burst." * (
            "burst" in info
        )


def to_the_end(job: Callable[[Watch], Record]) -> Ending:
    from plantfit.workflow.session import FaultError, Interrupted

    try:
        with watching() as watch:
            return Ending(job(watch))
    except FaultError as error:
        return Ending(error.record, str(error))
    except Interrupted as interruption:
        return Ending(interruption.record, interrupted=True)


def fault_text(status: Status) -> str:
    from plantfit.device.board import EXPLANATIONS

    return f"'{status.fault}'. {EXPLANATIONS[status.fault or '']}"
