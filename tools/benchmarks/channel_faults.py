"""A fault on each channel of each tuned rig, and honest disturbances, as in fault_matrix.py.

python tools/benchmarks/channel_faults.py [RIG...] [--seeds 1] [--keep FOLDER]
"""

import argparse
import tempfile
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
from channel_rigs import Loop, tuned

from plantfit.arrays import Floats
from plantfit.control.multivariable.controller import MultivariableController
from plantfit.emulator.coupled_plants import COUPLED_PLANTS
from plantfit.emulator.plant import Plant
from plantfit.rigs import parts
from plantfit.rigs.rig import Rig
from plantfit.rigs.templates import template

MOMENTS = ("warm-up", "rest", "mid-move")
AT_ONCE = "past a limit within a tick"  # A supply that drops at speed does that to a current.
HEAVIER: dict[str, dict[str, float]] = {
    "two-heaters": {"coupling": 2},
    "hot-end": {"every": 11},
    "four-tanks": {"split_1": 0.62},
    "motor-current": {"inertia": 6e-4, "load": 0.05},
    "pendulum": {"bob": 0.2},
}


def breaks(rig: Rig) -> Iterator[str]:
    for sensor in rig.sensors:
        analogue = ("open", "short", "stuck", "loose", "halved")
        for kind in ("stuck", "channel") if isinstance(sensor, parts.Encoder) else analogue:
            yield f"{sensor.name}:{kind}"
    for drive in rig.drives:
        yield from (f"{drive.name}:{kind}" for kind in ("dead", "reversed"))


def course(controller: MultivariableController, draw: Any) -> tuple[list[dict[str, float]], float]:
    """Three sets of setpoints near the centre, and the time that each is held."""
    moves = controller.full_moves
    sets = [
        {n: m.start + (m.target - m.start) * draw.uniform(0.25, 0.75) for n, m in moves.items()}
        for _ in range(3)
    ]
    return sets, 3 * max(move.settling or 0 for move in moves.values())


def faulty(
    plant: Plant, rig: Rig, controller: Any, broken: str, moment: str, seed: int
) -> tuple[str | None, float, dict[str, float], float]:
    """The fault, the seconds until it, and how far each sensor's truth passed its limits.

    A reading that trips `limit` is left out of that, since no guard can act between ticks, and
    how far it lies beyond comes last.
    """
    draw, loop = np.random.default_rng(seed), Loop(plant, rig, controller, seed)
    sets, every = course(controller, draw)
    early = draw.uniform(0.01, 0.1)
    onset = every * {"warm-up": early, "rest": draw.uniform(1.7, 2), "mid-move": 2 + early}[moment]

    def each_tick(time: float) -> None:
        loop.wiring.broken = broken if time >= onset else None

    truths = []
    for setpoints in sets:
        trace = loop.hold(setpoints, 2 * every, each_tick)
        truths.append(trace.truth[: -1 if trace.fault == "limit" else None])
        if trace.fault:
            break
    delay = loop.ticks * loop.period - onset
    if rig.is_heater:  # The heat that is on its way still arrives.
        later = (loop.ticks + np.arange(60)) * loop.period
        truths.append(np.vstack([loop.wiring.output(time) for time in later]))
    return (
        trace.fault,
        delay,
        beyond(rig, np.vstack(truths)),
        max(beyond(rig, trace.truth[-1:]).values()),
    )


def beyond(rig: Rig, truth: Floats) -> dict[str, float]:
    passed = {}
    for one, values in zip(rig.loops, truth.T, strict=True):
        least, most = one.limits.min, one.limits.max
        above = 0.0 if most is None else values.max() - most
        passed[one.sensor.name] = max(0.0, above, 0.0 if least is None else least - values.min())
    return passed


def healthy(name: str, rig: Rig, controller: Any, kind: str, seed: int) -> str | None:
    draw = np.random.default_rng(seed)
    plant = COUPLED_PLANTS[name](**(HEAVIER[name] if kind == "other plant" else {}))
    sets, every = course(controller, draw)
    onset, which = draw.uniform(0, 3) * every, draw.integers(len(rig.drives))
    low, high = rig.drives[which].limits
    size = (0.01 if rig.plant == "motor" else 0.1) * (high - low) * draw.choice([-1, 1])
    now = [0.0]

    def derivative(x: Sequence[float], u: Any) -> Any:
        values, since = np.array(u, ndmin=1, dtype=float), now[0] - onset
        if kind == "sag":
            values *= 1 - 0.2 * (since > 0)
        elif kind == "slow sag":
            values *= 1 - 0.2 * min(1, max(0, since / every))
        elif kind == "load":
            values[which] += size * (since > 0)
        return plant.derivative(x, values.tolist() if len(values) > 1 else values.item())

    loop = Loop(replace(plant, derivative=derivative), rig, controller, seed)
    for setpoints in sets:
        trace = loop.hold(setpoints, 1.5 * every, lambda time: now.__setitem__(0, time))
        if trace.fault == "limit" and now[0] - onset < 2 * loop.period:
            return AT_ONCE
        if trace.fault:
            return trace.fault
    return None


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("rigs", nargs="*", default=list(HEAVIER))
    parser.add_argument("--seeds", type=int, default=1)
    parser.add_argument("--keep", type=Path)
    given = parser.parse_args()
    totals: Counter[str] = Counter()
    with tempfile.TemporaryDirectory() as scratch:
        for name in given.rigs:
            plant, rig = COUPLED_PLANTS[name](), template(name)
            controller = tuned(plant, rig, (given.keep or Path(scratch)) / name)
            for number, broken in enumerate(breaks(rig)):
                seeds = range(number * given.seeds, (number + 1) * given.seeds)
                found = [
                    faulty(plant, rig, controller, broken, m, s) for m in MOMENTS for s in seeds
                ]
                worst = {key: max(each[2][key] for each in found) for key in found[0][2]}
                latest = max((delay for fault, delay, *_ in found if fault), default=0)
                sudden = max((one[3] for one in found if one[0] == "limit"), default=0)
                print(
                    f"{name} {broken}: {dict(Counter(one[0] for one in found))}, by {latest:.3g} s"
                    + "".join(f"; {key} past its limit by {x:.3g}" for key, x in worst.items() if x)
                    + f"; {sudden:.3g} past it at the reading that tripped" * bool(sudden),
                    flush=True,
                )
                totals["faults"] += len(found)
                totals["tripped"] += sum(bool(each[0]) for each in found)
                for fault, _, passed, _ in found:
                    totals["passed a limit " + ("first" if fault else "untripped")] += any(
                        passed.values()
                    )
            for kind in ("load", "sag", "slow sag", "other plant"):
                trips = [healthy(name, rig, controller, kind, s) for s in range(3 * given.seeds)]
                totals["healthy"] += len(trips)
                totals["false trips"] += sum(trip not in (None, AT_ONCE) for trip in trips)
                totals[AT_ONCE] += trips.count(AT_ONCE)
                if any(trips):
                    print(f"{name}, {kind}: tripped: {dict(Counter(trips))}", flush=True)
    print(dict(totals))


if __name__ == "__main__":
    main()
