"""Lines typed during a run: a new setpoint, or the file of a controller to swap in."""

import os
import threading
from contextlib import suppress
from queue import SimpleQueue
from typing import Any

import click

from plantfit.cli.boards import Setpoints
from plantfit.cli.common import say
from plantfit.control.metrics import out_of_reach
from plantfit.errors import PlantfitError
from plantfit.tables.checked import compile_table
from plantfit.tables.table import Table
from plantfit.workflow.session import Session, Watch


def with_typing(watch: Watch) -> Watch:
    wishes: SimpleQueue[Any] = SimpleQueue()
    threading.Thread(target=_listen, args=(wishes,), daemon=True).start()

    said: set[str | None] = {None}

    def watch_and_obey(session: Session) -> None:
        hint = None if session.total else "Running until Ctrl-C."
        setpoint = session.recent(1)[:, 2:3] if "setpoint" in session.columns else ()
        for message in {hint, out_of_reach(setpoint, session.reach)} - said:
            said.add(message)
            say(str(message))
        while not wishes.empty() and not session.finished:
            wish = wishes.get()
            try:
                session.swap(wish) if isinstance(wish, Table) else session.set(wish)
            except PlantfitError as error:
                say(str(error))
        watch(session)

    return watch_and_obey


def _listen(wishes: SimpleQueue[Any]) -> None:
    """Compiles here, off the thread that must keep the board's lease."""
    # Unbuffered, because a thread blocked in sys.stdin would hold its lock at exit.
    with suppress(OSError), open(0, "rb", buffering=0, closefd=False) as keyboard:
        for line in keyboard:
            if text := os.fsdecode(line).strip():
                try:
                    wishes.put(
                        compile_table(text)
                        if os.path.isfile(text)
                        else Setpoints().convert(text, None, None)
                    )
                except click.BadParameter:
                    say(f"{text!r} is neither a setpoint nor a controller's file.")
                except PlantfitError as error:
                    say(str(error))
