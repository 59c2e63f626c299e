"""Tasks from a lab of rigs that is kept outside the repository, in the folder PLANTFIT_LAB."""

import os
import runpy
import sys
from functools import partial
from typing import Any

from rig_kinds import Task

from plantfit.emulator.plant import Plant


def lab_tasks() -> dict[str, Task]:
    """None without that variable. A lab's rigs have no inertia to change."""
    folder = os.environ.get("PLANTFIT_LAB")
    if not folder:
        return {}
    sys.path.append(folder)
    cases = runpy.run_path(os.path.join(folder, "rigs.py"))["CASES"]
    return {f"lab {name}": _task(case) for name, case in cases.items()}


def _task(case: Any) -> Task:
    def make(load: float, inertia: float) -> Plant:
        physics = partial(case.physics, **{case.physics.__code__.co_varnames[2]: load})
        return Plant(
            physics, case.initial, step=case.step, dead_time=case.dead_time, noise=case.noise
        )

    wiring = case.rig().partition("[experiment]")[0]
    return Task(make, wiring, case.setpoints, case.every, case.band, case.experiment)
