"""Every fault, at warm-up, at rest and in mid-move, and honest disturbances, on tuned rigs.

python tools/benchmarks/fault_matrix.py [RIG...] [--seed 0] [--repeats 2] [--keep FOLDER]

With PLANTFIT_LAB set, that lab's rigs join in. `--keep` holds the controllers between runs.
"""

import argparse
import math
import tempfile
from collections import Counter
from dataclasses import dataclass, replace
from itertools import product
from pathlib import Path
from typing import Any

import numpy as np
from fault_cases import (
    DISTURBANCES,
    MOMENTS,
    Conditions,
    Subject,
    Trace,
    faulty_case,
    healthy_case,
    klipper_trip,
    simulate,
)
from lab_rigs import lab_tasks
from random_rigs import KINDS, drawn
from rig_kinds import Task

import plantfit
from plantfit.control.metrics import swings
from plantfit.emulator import plants
from plantfit.emulator.plant import Plant
from plantfit.rigs.templates import template_text

OVERHEAT = 10.0  # Degrees past limits.max
RUNAWAY_SECONDS = 1.0
RINGING_SWINGS = 4


def _loaded(plant: Plant, load: float) -> Plant:
    return replace(plant, derivative=lambda x, u: plant.derivative(x, u - load))


def built_in_tasks() -> dict[str, Task]:
    def wiring(name: str) -> str:
        return template_text(name).partition("[experiment]")[0]

    def heater(fan: float, inertia: float) -> Plant:
        return plants.heater(0.9 / (1 + 0.4 * fan), 60 * inertia / (1 + 0.4 * fan))

    def motor(load: float, inertia: float) -> Plant:
        return plants.geared_motor(tau=0.08 * inertia, load=3 * load)

    rpm = wiring("motor").replace('unit = "rad"', 'unit = "rpm"')
    return {
        "heater": Task(heater, wiring("heater"), (50, 70, 68, 35, 60), 240, 0.3),
        "motor": Task(motor, wiring("motor"), (1, 6, -3, 0.05, 0), 2, 0.02),
        "rpm": Task(motor, rpm, (60, 140, 20, -80, 0), 1.5, 4),
        "arm": Task(
            lambda load, inertia: _loaded(plants.arm(inertia=inertia), 0.15 * load),
            *(wiring("arm"), (0.5, -0.4, 0.1, 0.12, 2), 1, 0.003),
        ),
        "rc": Task(
            lambda load, inertia: _loaded(plants.rc_circuit(0.1 * inertia), 0.4 * load),
            *(wiring("rc"), (1, 2.2, 0.4, 1.5), 1, 0.02),
        ),
        "msd": Task(
            lambda load, inertia: _loaded(plants.mass_spring_damper(inertia), 0.5 * load),
            *(wiring("msd"), (0.5, -1, 1.2, 0), 25, 0.02),
        ),
    }


def subject(name: str, task: Task, folder: Path) -> Subject:
    rig, kept = task.rig(), folder / f"{name}.json"
    if not kept.exists():
        plantfit.tune(task.make(0, 1), folder / name, rig=rig).controller.save(kept)
    return Subject(task, rig, plantfit.load_controller(kept))


@dataclass(frozen=True)
class Result:
    """`miss` says which promise was broken. The rest is NaN where it does not apply."""

    fault: str | None
    miss: str = ""
    overheat: float = math.nan
    runaway: float = math.nan
    of_klipper: float = math.nan
    ringing_of_klipper: float = math.nan


def fault_cases(subject: Subject, seeds: range) -> list[tuple[Any, ...]]:
    """A sensor that reads half from the start cannot be told from a weaker supply."""
    cases = product(subject.faults, MOMENTS, seeds)
    return [case for case in cases if case[:2] != ("halved", "warm-up")]


def faulty(subject: Subject, fault: str, moment: str, seed: int) -> Result:
    setpoints, course, onset = faulty_case(subject, fault, moment, seed)
    trace, rig = simulate(subject, subject.table, setpoints, course, seed), subject.rig
    if trace.fault and trace.end < onset:
        return Result(trace.fault, "tripped before the fault")
    result = Result(trace.fault, "" if trace.fault else _left_running(subject, trace))
    if rig.is_heater:
        over = trace.peak - (rig.limits.max or math.inf)
        share = math.nan
        sound = simulate(subject, subject.unguarded, setpoints, lambda _: Conditions(), seed)
        # A slow heater gets a bed's allowance. If that too stops it when sound, there is no rule.
        for gain_time in (20, 60):
            if math.isinf(klipper_trip(sound, gain_time)):
                free = simulate(subject, subject.unguarded, setpoints, course, seed)
                if math.isfinite(theirs := klipper_trip(free, gain_time)):
                    share = ((trace.end if trace.fault else math.inf) - onset) / (theirs - onset)
                break
        late = share > 1 and not _klipper_stops_a_sound_run(subject, setpoints, gain_time, seed)
        miss = "overheats" if over > OVERHEAT else "later than Klipper" if late else ""
        if fault == "ringing":  # Its first swings cannot be told from a door, so it is apart.
            return replace(
                result,
                miss=result.miss or "overheats" * (over > OVERHEAT),
                overheat=over,
                ringing_of_klipper=share,
            )
        return replace(result, miss=result.miss or miss, overheat=over, of_klipper=share)
    if rig.motion != "level" and fault != "ringing":
        time = _runaway(subject, trace, onset)
        miss = "runs away" * (time > RUNAWAY_SECONDS)
        return replace(result, miss=result.miss or miss, runaway=time)
    return result


def _klipper_stops_a_sound_run(
    subject: Subject, setpoints: list[float], gain_time: float, seed: int
) -> bool:
    """If so, no guard can be as quick as that rule and also spare the healthy runs."""
    for change in (Conditions(inertia=2), Conditions(supply=0.64)):
        trace = simulate(subject, subject.unguarded, setpoints, lambda _, c=change: c, seed)  # type: ignore[misc]
        warming = round(subject.task.every / trace.period / 10)
        if klipper_trip(trace, gain_time) < warming * trace.period:
            return True
    return False


def _left_running(subject: Subject, trace: Trace) -> str:
    """What is wrong with a run that no guard stopped: nothing, if the plant is in no danger."""
    rig, last = subject.rig, slice(-len(trace.truth) // 8, None)
    low, high = rig.allowed(trace.period)
    off = abs(trace.drive[last] - rig.drive.safe_value)
    if np.ptp(np.quantile(trace.drive[last], [0.1, 0.9])) > 0.6 * np.ptp(rig.drive.limits):
        return "rings"
    if not low <= trace.truth[-1] <= high and off.mean() > 0.02 * np.ptp(rig.drive.limits):
        return "is driven beyond its limits"
    return ""


def _runaway(subject: Subject, trace: Trace, onset: float) -> float:
    """For how long the shaft turned, far from its setpoint, at over a tenth of its top speed."""
    rig, error = subject.rig, trace.truth - trace.setpoint
    lost = abs(error) > 0.25 * np.ptp(subject.task.setpoints)
    if rig.motion == "position":
        turned = subject.task.make(0, 1).respond([rig.drive.limits[1]] * 3, 0.5)
        away = np.diff(trace.truth, prepend=0) * np.sign(error) / trace.period
        lost &= away > 0.1 * (turned[2] - turned[1]) / 0.5
    else:
        lost &= abs(trace.drive) > 0.1 * rig.drive.limits[1]
    return float(lost[round(onset / trace.period) :].sum() * trace.period)


def healthy(subject: Subject, disturbance: str, seed: int) -> Result:
    setpoints, course = healthy_case(subject, disturbance, seed)
    trace = simulate(subject, subject.table, setpoints, course, seed)
    reached = int(trace.end / subject.task.every) + 1
    for count in range(max(1, reached - 1), reached + 1) if trace.fault else ():
        until = setpoints[:count]
        free = simulate(subject, subject.unguarded, until + 2 * until[-1:], course, seed)
        if _keeps_ringing(free, subject):
            return Result(trace.fault)
    return Result(trace.fault, f"false trip at {trace.end:.3g} s" if trace.fault else "")


def _keeps_ringing(trace: Trace, subject: Subject) -> bool:
    """Whether the change has made the loop unstable, so that a trip is no false one."""
    last = slice(-round(subject.task.every / trace.period), None)
    drive, truth = (each[last] - each[last].mean() for each in (trace.drive, trace.truth))
    swinging = swings(drive, np.ptp(subject.rig.drive.limits) / 8)
    return min(swinging, swings(truth, 2 * subject.task.band)) >= RINGING_SWINGS


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("rigs", nargs="*")
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--repeats", type=int, default=2)
    parser.add_argument("--keep", type=Path)
    parser.add_argument("--only", choices=["faults", "healthy"])
    options = parser.parse_args()
    random = {f"{kind} {options.seed}": drawn(kind, options.seed) for kind in KINDS}
    tasks = built_in_tasks() | random | lab_tasks()
    faults: list[Result] = []
    sound: list[Result] = []
    with tempfile.TemporaryDirectory() as folder:
        for name in options.rigs or tasks:
            try:
                tuned = subject(name, tasks[name], options.keep or Path(folder))
            except plantfit.PlantfitError as error:
                print(f"{name}: not tuned: {error}", flush=True)
                continue
            seeds = range(options.seed, options.seed + 2 * options.repeats)
            cases: list[Any] = [(faulty, faults, case) for case in fault_cases(tuned, seeds[::2])]
            cases *= options.only != "healthy"
            if options.only != "faults":
                cases += [(healthy, sound, c) for c in product(DISTURBANCES, seeds)]
            for judge, results, case in cases:
                results.append(judge(tuned, *case))
                if results[-1].miss:
                    print(name, *case, results[-1], flush=True)
    _summarise(faults, sound)
    raise SystemExit(any(result.miss for result in faults + sound))


def _summarise(faults: list[Result], sound: list[Result]) -> None:
    print(f"{len(faults)} faults, {sum(bool(r.miss) for r in faults)} missed; ended by", end=" ")
    print(dict(Counter(result.fault for result in faults)))
    for name in ("overheat", "runaway", "of_klipper", "ringing_of_klipper"):
        values = [value for r in faults if not math.isnan(value := getattr(r, name))]
        if values:
            middle, worst = np.median(values), max(values)
            print(f"{name}: {len(values)} cases, median {middle:.2f}, worst {worst:.2f}")
    print(f"{sum(r.of_klipper > 1 for r in faults)} trip later than Klipper, excused or not")
    false, ringing = sum(bool(r.miss) for r in sound), sum(bool(r.fault) for r in sound)
    print(f"{len(sound)} healthy runs, {false} false trips; {ringing - false} more truly rang")


if __name__ == "__main__":
    main()
