"""Exciting each drive with a signal of its own, and within the bounds to keep."""

from collections.abc import Mapping
from dataclasses import asdict, replace
from typing import Any

import numpy as np

from plantfit.blocks.excitations import Excitation
from plantfit.device.board import Board
from plantfit.errors import RigError
from plantfit.records.record import Record
from plantfit.rigs.experiments import Pace, is_held
from plantfit.storage import PathLike
from plantfit.tables.channel_ports import require_same_channels
from plantfit.tables.linking import Plan
from plantfit.tables.table import Table
from plantfit.workflow.channels.plans import held
from plantfit.workflow.channels.probing import allowed_share, experiment_table, quick_answers
from plantfit.workflow.session import Session, Watch

_INDEPENDENT = ("prbs", "multilevel", "multisine")
_MOVES = 10  # Of each setpoint in an experiment under control
_HELD_RANGE = 0.6  # The share of an output's range that rough gains are asked to cover


def independent(signals: list[Excitation]) -> list[Excitation]:
    """Shift registers of different lengths, and sines of different frequencies, are unrelated."""
    if len(signals) > 1 and signals[0].shape not in _INDEPENDENT:
        raise RigError(
            f"Several drives must move independently, which a {signals[0].shape} cannot make them. "
            f"Choose from {', '.join(_INDEPENDENT)}."
        )
    return [
        replace(one, seed=one.seed + k, samples=one.samples << k * (one.shape != "multisine"))
        for k, one in enumerate(signals)
    ]


def moves(
    ranges: Mapping[str, Any],
    samples: int,
    share: float,
    seed: int,
    last: Mapping[str, float] | None = None,
) -> dict[str, Excitation]:
    """Setpoints that visit levels all over that share of each range, at different moments."""
    random, found = np.random.default_rng(seed), {}
    for k, (name, (low, high)) in enumerate(ranges.items()):
        levels = [0.0, *random.permutation(np.linspace(-1, 1, _MOVES + k))]
        values = [(low + high) / 2 + share * (high - low) / 2 * level for level in levels]
        values += [last[name]] if last else []
        hold = max(1, samples // len(values))
        found[f"setpoint {name}"] = Excitation("sequence", 0, 0, samples, hold, values=values)
    return found


def record_open(
    board: Board,
    period: float,
    signals: list[Excitation],
    out: PathLike | None,
    watch: Watch | None,
) -> Record:
    """`signals` are the drives' own values. The rig's rough gains, if any, hold the plant."""
    rig, samples, hold = board.rig(), signals[0].samples, signals[0].hold
    assert rig.channels
    for drive, signal in zip(rig.drives, signals, strict=True):
        low, high = drive.limits
        if not low - 1e-9 <= signal.span[0] <= signal.span[1] <= high + 1e-9:
            raise RigError(f"The signal for {drive.name} goes beyond {low:g} to {high:g}.")
    bases = [s.centre if is_held(rig) else d.rest for s, d in zip(signals, rig.drives, strict=True)]
    signals = [_scaled(signal, base, 1.0) for signal, base in zip(signals, bases, strict=True)]
    share = 1.0
    if any(sensor.keep for sensor in rig.channels.sensors) and not is_held(rig):
        share = allowed_share(board, period, signals, watch)
    pace = Pace(hold, samples // _MOVES // 2, ending=samples)
    table = experiment_table(rig, period, pace, *quick_answers(board, period, watch))
    played = _by_port(table, independent([_scaled(signal, 0.0, share) for signal in signals]))
    ranges = {s.part.name: s.range for s in rig.channels.sensors if s.pid and s.range}
    played |= moves(ranges, samples, _HELD_RANGE, signals[0].seed)
    info = {"excitation": _described(signals[0]), "signal_share": share}
    info["closed_loop"] = is_held(rig)
    return Session(board, table, Plan(samples, signals=played), info).complete(out, watch)


def record_under(
    board: Board,
    table: Table,
    signals: list[Excitation],
    setpoints: Any,
    out: PathLike | None,
    watch: Watch | None,
) -> Record:
    """`signals` are the dithers, in the rig's order. `setpoints` is by name, or from `moves`."""
    require_same_channels(table, board.rig())
    names = [f"dither {drive.name}" for drive in board.rig().drives]
    plan = Plan(signals[0].samples, signals=dict(zip(names, independent(signals), strict=True)))
    if isinstance(setpoints, Mapping) and all(
        isinstance(s, Excitation) for s in setpoints.values()
    ):
        plan = replace(plan, signals={**plan.signals, **setpoints})
    else:
        plan = replace(plan, setpoints=held(table, setpoints))
    return Session(board, table, plan, {"excitation": _described(signals[0])}).complete(out, watch)


def _by_port(table: Table, signals: list[Excitation]) -> dict[str, Excitation]:
    ports = [name for name in table.ports if name.startswith(("signal ", "dither "))]
    return dict(zip(ports, signals, strict=True))


def _described(signal: Excitation) -> dict[str, Any]:
    return {key: value for key, value in asdict(signal).items() if key != "values"}


def _scaled(signal: Excitation, base: float, share: float) -> Excitation:
    return replace(
        signal,
        centre=(signal.centre - base) * share,
        amplitude=signal.amplitude * share,
        values=[(value - base) * share for value in signal.values],
    )
