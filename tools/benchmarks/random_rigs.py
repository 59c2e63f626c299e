"""An unattended `tune` on rigs with random parameters, and then a task from a fresh power-up.

python tools/benchmarks/random_rigs.py [KIND...] [--rigs 200] [--seed 0] [--keep FOLDER]

With PLANTFIT_LAB set, a KIND may also be one of that lab's rigs, such as "lab tube".
"""

import argparse
import math
import tempfile
import time
from collections import Counter
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import rig_kinds
from fault_cases import Conditions, Subject, Trace, simulate
from lab_rigs import lab_tasks
from other_rig_kinds import OTHER_KINDS
from rig_kinds import Draw, Task
from true_margins import true_sensitivity_peak

import plantfit


@dataclass(frozen=True)
class Score:
    """On the true output, over the task's setpoints and then a load.

    `steps` is the mean absolute error over the steps' sizes, and `load` that under the load.
    `rest` is the worst error in the last fifth of a hold, in bands, and `chatter` the drive's
    deviation there as a share of its span.
    """

    steps: float
    load: float
    overshoot: float
    rest: float
    chatter: float

    @property
    def holds(self) -> bool:
        return self.overshoot <= 0.1 and self.rest <= 1 and self.chatter <= 0.03

    def __str__(self) -> str:
        return (
            f"steps {self.steps:.3g}, load {self.load:.3g}, overshoot {self.overshoot:.0%}, "
            f"rest {self.rest:.2g}, chatter {self.chatter:.1%}"
        )


def task_run(subject: Subject) -> Trace:
    task = subject.task
    loaded = len(task.setpoints) * task.every
    setpoints = [*task.setpoints, task.setpoints[-1]]
    return simulate(subject, subject.table, setpoints, lambda t: Conditions(float(t >= loaded)), 1)


def score(subject: Subject, trace: Trace) -> Score:
    task = subject.task
    errors = (trace.truth - trace.setpoint).reshape(len(task.setpoints) + 1, -1)
    last = slice(-errors.shape[1] // 5, None)
    moves = np.diff([trace.truth[0], *task.setpoints])
    sizes = np.maximum(abs(moves), 0.15 * abs(moves).max())
    past = (errors[:-1] * np.sign(moves)[:, None]).max(axis=1) - task.band
    drives = trace.drive.reshape(errors.shape)[:, last]
    return Score(
        float(np.mean(abs(errors[:-1]).mean(axis=1) / sizes)),
        float(abs(errors[-1]).mean()),
        max(0.0, float(np.max(past / abs(moves)))),
        float(abs(errors[:, last]).max() / task.band),
        float(drives.std(axis=1).max() / np.ptp(subject.rig.drive.limits)),
    )


@dataclass(frozen=True)
class Result:
    """`outcome` is "holds", "refused", "stored but fails" or "passed a limit".

    `plant_time` is a share of eight holds or 90 s, and `peak_error` of the true sensitivity peak.
    """

    outcome: str
    text: str
    plant_time: float
    cpu: float
    peak_error: float = math.nan


def trial(task: Task, folder: Path) -> Result:
    rig, began = task.rig(), time.process_time()
    port = plantfit.emulate(task.make(0, 1), rig)
    with plantfit.connect(port) as board:
        try:
            tuning, problem = plantfit.tune(board, folder), ""
        except plantfit.PlantfitError as error:
            tuning, problem = None, " ".join(str(error).split())
        spent = port.emulator.time / max(8 * task.every, 90), time.process_time() - began
    if not tuning or not tuning.verified:
        outcome = "passed a limit" if "'limit'" in problem else "refused"
        return Result(outcome, tuning.problem if tuning else problem, *spent)
    subject = Subject(task, rig, tuning.controller)
    trace = task_run(subject)
    if trace.fault:
        return Result("stored but fails", f"{trace.fault} at {trace.end:.3g} s", *spent)
    scored = score(subject, trace)
    truths = [true_sensitivity_peak(subject, each.setpoint) for each in tuning.margins]
    told = max(each.measured.sensitivity_peak for each in tuning.margins)
    outcome = "holds" if scored.holds else "stored but fails"
    return Result(outcome, str(scored), *spent, told / max(truths) - 1)


KINDS = rig_kinds.KINDS | OTHER_KINDS


def drawn(kind: str, seed: int) -> Task:
    return KINDS[kind](Draw(f"{kind} {seed}"))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("kinds", nargs="*")
    parser.add_argument("--rigs", type=int)
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--keep", type=Path)
    options, lab, results = parser.parse_args(), lab_tasks(), []
    kinds = options.kinds or list(KINDS)
    for index in range(options.rigs or len(options.kinds) or 200):
        kind, seed = kinds[index % len(kinds)], options.seed + index // len(kinds)
        name = kind if kind in lab else f"{kind} {seed}"
        with tempfile.TemporaryDirectory() as folder:
            task = lab.get(kind) or drawn(kind, seed)
            results.append(result := trial(task, (options.keep or Path(folder)) / name))
        print(
            f"{name:18} {result.outcome}: {result.text[:200]}; time {result.plant_time:.2f}, "
            f"CPU {result.cpu:.0f} s, peak {result.peak_error:+.0%}",
            flush=True,
        )
    print(dict(Counter(result.outcome for result in results)))
    times, cpus, peaks = np.array([(r.plant_time, r.cpu, r.peak_error) for r in results]).T
    print(f"Plant time over its allowance: median {np.median(times):.2f}, worst {times.max():.2f}")
    print(f"CPU, the emulator's included: median {np.median(cpus):.0f} s, worst {cpus.max():.0f} s")
    print(
        f"Sensitivity peak within 25%: {np.sum(abs(peaks) <= 0.25)} of {np.isfinite(peaks).sum()}"
    )


if __name__ == "__main__":
    main()
