"""Reaching a board by name."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import TYPE_CHECKING

import serial

from plantfit.device.board import Board, Status
from plantfit.device.ports import find_port, open_port
from plantfit.rigs.rig import Rig, find_rig
from plantfit.storage import PathLike
from plantfit_wire import messages

if TYPE_CHECKING:
    from plantfit.emulator.plant import Plant

type Where = "Board | serial.SerialBase | Plant | str | None"
type RigLike = Rig | PathLike | None
_EMULATOR = "emulator:"


def connect(
    port: Where = None, rig: RigLike = None, speed: float = 0, rewire: bool = False
) -> Board:
    """Open a board.

    Args:
        port: A device, a pyserial URL, "emulator:PLANT" or a `Plant`; by default, the lone board.
        rig: The rig or its file; by default rig.toml (unless `port` is already open), or else the
            board's own. It is stored with the first job that passes its checks.
        speed: The pace of an emulated board: 1 is real time, and 0 is as quick as can be.
        rewire: Allow a rig with other pins or another safe output than the board's own.

    Returns:
        A `Board`. Use it in a `with` statement, or `close()` it.

    >>> with plantfit.connect("emulator:rc") as board:
    ...     plantfit.status(board).running
    False
    """
    if isinstance(port, Board):
        port.wanted_rig = port.wanted_rig if rig is None else find_rig(rig)
        port.may_rewire |= rewire
        return port
    chosen = None if rig is None and isinstance(port, serial.SerialBase) else find_rig(rig)
    if port is None or (isinstance(port, str) and not port.startswith(_EMULATOR)):
        port = open_port(port or find_port())
    elif not isinstance(port, serial.SerialBase):
        from plantfit.emulator.choosing import emulate

        plant = port.removeprefix(_EMULATOR) if isinstance(port, str) else port
        port = emulate(plant, chosen, keep=True, speed=speed)
    board = Board(port)
    board.wanted_rig, board.may_rewire = chosen, rewire
    return board


@contextmanager
def opened(where: Where, rig: RigLike = None) -> Iterator[Board]:
    """A board for one job. One that the caller had open stays open."""
    board = connect(where, rig)
    try:
        yield board
    finally:
        if board is not where:
            board.close()


@contextmanager
def _regardless_of_rig(where: Where) -> Iterator[Board]:
    """A mistake in rig.toml must not stand between a user and a running heater."""
    if where is None or (isinstance(where, str) and not where.startswith(_EMULATOR)):
        with Board(open_port(where or find_port())) as board:
            yield board
    else:
        with opened(where) as board:
            yield board


def status(board: Where = None) -> Status:
    """What `board` is doing. It is an open board, or anything that `connect` takes.

    Returns:
        A `Status`, with `running`, any latched `fault`, `has_table`, and the latest run's
        `samples`, `period_s` and `jitter_us`.

    >>> now = plantfit.status("emulator:rc")
    >>> now.running, now.fault
    (False, None)
    """
    with _regardless_of_rig(board) as reached:
        return reached.status()


def stop(board: Where = None, for_good: bool = False) -> Status:
    """End any loop, make the output safe and clear a latched fault.

    Args:
        board: An open board, or anything that `connect` takes.
        for_good: Keep the stored table, but no longer start it at power-up.

    Returns:
        The `Status` from before it stopped.

    >>> plantfit.stop("emulator:rc").running
    False
    """
    with _regardless_of_rig(board) as reached:
        before = reached.stop()
        if for_good and before.has_table:
            from plantfit.tables.linking import without_autostart
            from plantfit.tables.table import Table

            table = without_autostart(Table(reached.read(messages.TABLE)))
            reached.upload(messages.STORE, table.content)
        return before


def zero(board: Where = None) -> None:
    """Make the encoder's present position zero: the point from which travel limits count.

    `board` is as for `connect`. It is refused while a loop runs.

    >>> plantfit.zero("emulator:arm")
    """
    with _regardless_of_rig(board) as reached:
        reached.zero()
