"""One unbroken run, in which table follows table, so that the plant is never left to itself."""

from collections.abc import Callable, Generator
from concurrent.futures import ThreadPoolExecutor
from typing import Self

import numpy as np

from plantfit.arrays import Floats
from plantfit.blocks.excitations import Excitation
from plantfit.device.board import Board
from plantfit.records.record import Record
from plantfit.storage import PathLike
from plantfit.tables.linking import Plan
from plantfit.tables.table import Table
from plantfit.workflow.session import Interrupted, Session, Watch

type Until = Callable[[], object]
_MOST_RECENT = 20_000
_NO_DITHER = Excitation("sequence", 0, 0, 1, values=[0.0])


class Bench:
    """Use it as a context manager: however that ends, the output is left safe.

    `out` names a file for each unbroken run. After a fault, `begin` starts another.
    """

    def __init__(
        self, board: Board, out: Callable[[], PathLike | None], watch: Watch | None
    ) -> None:
        self.rig, self._board, self._out, self._watch = board.rig(), board, out, watch
        self._session: Session
        self._receiving: Generator[None] | None = None
        self._began = self._seen = 0
        self._latest = np.empty((0, 6))

    def __enter__(self) -> Self:
        return self

    def __exit__(self, kind: object, *details: object) -> None:
        self.stop()
        if kind is KeyboardInterrupt and hasattr(self, "_session"):
            raise Interrupted(self._session.record()) from None

    @property
    def period(self) -> float:
        return self._session.period

    @property
    def count(self) -> int:
        return self._session.count

    @property
    def ticks(self) -> int:
        """Since the present table took over."""
        return self._session.count - self._began

    def begin(self, table: Table, setpoint: float, dither: Excitation | None = None) -> None:
        plan = Plan(setpoint=setpoint, dither=dither or _NO_DITHER)
        if self._receiving is None or self._session.finished:
            if self._receiving is not None:
                self._board.stop()
            self._session = Session(self._board, table, plan, {"closed_loop": True})
            self._receiving = self._session.receiving(self._out(), self._watch)
            next(self._receiving)
        else:
            self._session.swap(table, plan)
        while (began := self._session.took_over) is None:
            next(self._receiving)
        self._began, self._seen = began, 0

    def set(self, setpoint: float) -> None:
        self._session.set(setpoint)

    def wait(self, ticks: float, until: Until = bool) -> bool:
        """For so many ticks more, or less if `until` comes true first. Says whether it did."""
        assert self._receiving
        end = self._session.count + ticks
        while self._session.count < end:
            before = self._session.count
            next(self._receiving)
            if self._session.count > before and until():
                return True
        return False

    def recent(self, name: str, ticks: float) -> Floats:
        """A column's latest values under the present table."""
        if new := self.ticks - self._seen:
            rows = self._session.recent(new)
            self._latest = np.concatenate([self._latest[-_MOST_RECENT:], rows])
            self._seen += new
        count = max(1, round(min(ticks, self.ticks)))
        return self._latest[-count:, self._session.columns.index(name)]

    def taken(self, since: int | None = None) -> Record:
        """All that has been logged under the present table, or since that `count`."""
        return self._session.record(self._began if since is None else since)

    def expect(self, ticks: float) -> None:
        """Tell the watcher about how much longer it will take."""
        self._session.total = self._session.count + round(ticks)

    def meanwhile[Result](self, work: Callable[[], Result]) -> Result:
        """Do the host's work while the present table holds the plant."""
        if self._receiving is None or getattr(self._board.link.port, "waits_for_host", False):
            return work()
        pool = ThreadPoolExecutor(1)
        try:
            job = pool.submit(work)
            while not job.done() and not self._session.finished:
                next(self._receiving)
            return job.result()
        finally:
            pool.shutdown(wait=False)

    def stop(self) -> None:
        if self._receiving is not None:
            self._receiving.close()
            self._receiving = None
