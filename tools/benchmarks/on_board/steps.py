"""Runs on the board: times one step of the kernel, and of the float code that it replaces."""

import gc
import json
from time import ticks_diff, ticks_us

from plantfit_board.controller import Controller
from plantfit_board.kernel import run

if False:
    from collections.abc import Callable
    from typing import Any

REPEATS = 50


def measure(
    step: "Callable[[Any], object]", argument: object, before: "Callable[[], object]"
) -> "list[float]":
    """Microseconds and heap bytes a call, with the loop and `before` taken off."""
    spent = []
    for call in (False, True):
        gc.collect()
        used, start = gc.mem_alloc(), ticks_us()
        for _ in range(REPEATS):
            before()
            if call:
                step(argument)
        spent.append((ticks_diff(ticks_us(), start), gc.mem_alloc() - used))
    return [(spent[1][i] - spent[0][i]) / REPEATS for i in (0, 1)]


def nothing() -> None:
    pass


def kernel(name: str, starts: "list[list[int]]") -> "list[float]":
    """The worst of several starting points, each a list of byte offsets and values in turn."""
    with open(name, "rb") as file:
        table = bytearray(file.read())
    worst = [0.0, 0.0]
    for start in starts:
        for i in range(0, len(start), 2):
            table[start[i] : start[i] + 4] = start[i + 1].to_bytes(4, "little")
        signals = table[:200]

        def restore(signals: bytearray = signals) -> None:
            table[:200] = signals

        worst = max(worst, measure(run, table, restore))
    return worst


def unrolled_arx() -> "Callable[[float], float]":
    y1 = y2 = u1 = u2 = 0.1

    def step(u: float) -> float:
        nonlocal y1, y2, u1, u2
        y = 1.4138 * y1 - 0.6065 * y2 + 0.1044 * u1 + 0.0883 * u2
        y2, y1, u2, u1 = y1, y, u1, u
        return y

    return step


def box_search(boxes: "list[list[float]]") -> "Callable[[Any], float]":
    def step(point: "list[float]") -> float:
        x1, x2, u = point
        for low1, high1, low2, high2, a1, a2, b, c in boxes:
            if low1 <= x1 < high1 and low2 <= x2 < high2:
                return a1 * x1 + a2 * x2 + b * u + c
        return 0.0

    return step


with open("job.json") as file:
    job = json.load(file)
search = box_search(job["boxes"])
controller = Controller("control.table")
controller.use_counts((0.000767, 0), (1 / 65535, 0))
results = {
    "arx": kernel("arx.table", [[]]),
    "arx peer": measure(unrolled_arx(), 0.5, nothing),
    "regions": kernel("regions.table", job["starts"]),
    "regions peer": max(measure(search, [box[0], box[2], 0.1], nothing) for box in job["boxes"]),
    "step": measure(lambda y: controller.step(0.1, y), 0.0, nothing),
    "step_counts": measure(lambda y: controller.step_counts(130, y), 0, nothing),
}
if job["pid"]:
    pid = __import__("PID").PID(2.0, 13.0, 0.1, setpoint=0.5, scale="us", output_limits=[-1, 1])
    results["pid peer"] = measure(pid, 0.25, nothing)
print(json.dumps(results))
