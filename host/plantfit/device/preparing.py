"""Suits a linked table to one board: how it logs, and its machine code."""

import math
from collections.abc import Callable, Mapping
from concurrent.futures import ThreadPoolExecutor
from dataclasses import asdict, replace
from functools import partial
from typing import Any

from plantfit.device.board import Board
from plantfit.device.capacity import Capacity, Logging
from plantfit.device.pins import require_usable_pins
from plantfit.errors import RigError, TableError
from plantfit.rigs import parts
from plantfit.tables.native import carrying
from plantfit.tables.table import Table
from plantfit_wire import messages

_CODE_BYTES_A_WORD = 6  # The most machine code that a word of instructions makes


def capacity(board: Board, linked: Table) -> Capacity:
    return _capacity(board, linked, board.report())


def _capacity(board: Board, linked: Table, report: Mapping[str, Any]) -> Capacity:
    rig, identity = board.rig(), board.identity
    require_usable_pins(identity["machine"], rig)
    emulated = identity["platform"] == "emulator"  # It accepts what a Pico would.
    if report["rig"] == rig.checksum and not emulated:
        whole_tick = carrying.takes_whole_tick(report["wiring"])
    else:  # The drivers are not open yet, so this is a forecast.
        pico = emulated or "RP2040" in identity["machine"]
        whole_tick = pico and not rig.has(parts.THROUGH_PYTHON)
    return Capacity(identity, rig, linked, whole_tick)


def send(board: Board, action: int, linked: Table, like: Table | None = None) -> Table:
    """Store, start or swap in a table, and return it as sent. One to swap logs `like` the last.

    What the board cannot hold is refused, and leaves it as it was.
    """
    report = board.report()
    _planned(_capacity(board, linked, report), report, like)
    with board.taking_rig(action):
        report = board.report()
        able = _capacity(board, linked, report)
        try:
            table = _planned(able, report, like)
            if able.identity["chip"] and able.machine_code:
                make = partial(_with_machine_code, able, table, report["wiring"])
                table = make() if like is None else _while_running(board, make)
        except TableError:  # There is no room for it beside a very large table.
            portable = replace(able, identity={**able.identity, "chip": None}, whole_tick=False)
            table = _planned(portable, report, like)
        if action == messages.START:
            board.link.unasked.clear()
        board.upload(action, table.content)
    return table


def _planned(able: Capacity, report: Mapping[str, Any], like: Table | None) -> Table:
    able.require_time()
    words, code, description = able.linked.parts()
    if like is None:
        size = able.linked.size + _CODE_BYTES_A_WORD * len(code[1])
        logging = able.logging(report["free_bytes"] + report["log_bytes"] - size)
    else:
        logging = _as_before(able, like.description["plan"])
    emulated = able.identity["platform"] == "emulator"
    description["plan"] = description["plan"] | {
        "samples": math.ceil(description["plan"]["samples"] / logging.every),
        **asdict(logging),
        "least_portable_us": 0 if emulated else math.ceil(1e6 * able.least_period("")),
    }
    return Table.assemble(words, code, description)


def _with_machine_code(able: Capacity, planned: Table, wiring: list[int]) -> Table:
    if able.machine_code == "tick":
        return carrying.with_tick(planned, wiring)
    return carrying.with_kernel(planned, able.identity["chip"])


def _while_running(board: Board, make: Callable[[], Table]) -> Table:
    """Compiling takes longer than the loop's lease."""
    with ThreadPoolExecutor(1) as compiler:
        made = compiler.submit(make)
        board.link.keep_alive(lambda: not made.done())
        return made.result()


def _as_before(able: Capacity, plan: Mapping[str, Any]) -> Logging:
    if not plan["burst"] and able.least_every() > plan["every"]:
        raise RigError(
            "The new controller would leave the board too little time to send its samples. "
            "Stop the loop, and start that one."
        )
    return Logging(plan["every"], plan["slots"], plan["burst"])
