"""Runs on the board: times `Controller`'s steps, and the PID that they replace."""

import gc
import json
from time import ticks_diff, ticks_us

from plantfit_board.controller import Controller

if False:
    from collections.abc import Callable
    from typing import Any

COUNT = 0.000767  # Radians


def timed(step: "Any", samples: "list[list[Any]]") -> "list[int]":
    times = [0] * len(samples)
    for at, (setpoint, measured) in enumerate(samples):
        if step is None:
            start = ticks_us()
        elif setpoint is None:
            start = ticks_us()
            step(measured)
        else:
            start = ticks_us()
            step(setpoint, measured)
        times[at] = ticks_diff(ticks_us(), start)
    return times


def measure(step: "Any", samples: "list[list[Any]]", reset: "Callable[[], object]") -> "list[Any]":
    """The mean and the worst microseconds, and heap bytes, of a call.

    Each sample counts with its quickest of five runs, which leaves out interrupts.
    """
    runs, heap = [], []
    for each in (None, step, step, step, step, step):
        reset()
        gc.collect()
        before = gc.mem_alloc()
        runs.append(timed(each, samples))
        heap.append(gc.mem_alloc() - before)
    idle = sum(runs[0]) / len(samples)
    quickest = [min(run[at] for run in runs[1:]) for at in range(len(samples))]
    mean = sum(sum(run) for run in runs[1:]) / 5 / len(samples)
    return [mean - idle, max(quickest) - idle, (heap[-1] - heap[0]) / len(samples)]


with open("job.json") as file:
    job = json.load(file)
floats = job["samples"]
counts = [[round(value / COUNT) for value in sample] for sample in floats]
results = []
for kind in ("machine", "viper"):
    controller = Controller(kind + ".table")
    assert controller.machine_code == (kind == "machine")
    controller.use_counts((COUNT, 0), (1 / 65535, 0))
    for name, samples in (("step_counts", counts), ("step", floats)):
        figures = measure(getattr(controller, name), samples, controller.reset)
        assert controller.fault is None, controller.fault
        results.append(["Controller." + name + ", " + kind] + figures)  # noqa: RUF005
if job["pid"]:
    pid = __import__("PID").PID(2.0, 13.0, 0.1, setpoint=0.5, scale="us", output_limits=[-1, 1])
    figures = measure(pid, [[None, measured] for _, measured in floats], pid.reset)
    results.append(["simple-pid"] + figures)  # noqa: RUF005
print(json.dumps(results))
