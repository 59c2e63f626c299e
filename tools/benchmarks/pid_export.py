"""The exported PID against relay autotuning, on the true plants of a lab.

    PLANTFIT_LAB=FOLDER python tools/benchmarks/pid_export.py [--keep FOLDER] [NAME ...]

Each rig is recorded and fitted by `plantfit.tune`, with no options. `--keep` holds the models
between runs. Errors are over those of a PID that the lab optimised on the true plant for the task.
"""

import argparse
import math
import os
import runpy
import sys
import tempfile
from collections import deque
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import Any

import numpy as np

import plantfit
from plantfit.arrays import Floats
from plantfit.models.equilibria import equilibrium
from plantfit.models.model import Model
from plantfit.pid.law import Gains, RunningPid

Law = Callable[[int, float], float]  # The drive, from the sample's number and the reading


def on_the_plant(case: Any, law: Law, samples: int, load_at: float = math.inf) -> Floats:
    """Rows of the true output and the drive, by the midpoint rule, with the rig's sensor."""
    random, x = np.random.default_rng(0), np.array(case.initial, dtype=float)
    parts = math.ceil(2 * case.period / case.step)
    h, rows, counted = case.period / parts, [], 0.0
    on_the_way = deque([0.0] * round(case.dead_time / case.period))
    is_encoder = isinstance(case.sensor, int)
    grain = math.tau / case.sensor if is_encoder else np.ptp(case.sensor) / 4095
    for k in range(samples):
        truth, reading = x[0], grain * round((x[0] + case.noise * random.normal()) / grain)
        if case.unit == "rpm":
            reading, counted = (reading - counted) / case.period * 30 / math.pi, reading
            truth = x[1] * 30 / math.pi
        on_the_way.append(law(k, reading))
        rows.append((truth, on_the_way[-1]))
        u, load = on_the_way.popleft(), float(k * case.period >= load_at)
        for _ in range(parts):
            middle = x + h / 2 * np.array(case.physics(x.tolist(), u, load))
            x += h * np.array(case.physics(middle.tolist(), u, load))
    return np.array(rows)


def score(case: Any, gains: Gains) -> dict[str, float]:
    hold = round(case.every / case.period)
    setpoints = np.repeat([*case.setpoints, case.setpoints[-1]], hold)
    pid = RunningPid(gains, case.drive)

    def law(k: int, reading: float) -> float:
        pid["setpoint"], pid["measured"] = float(setpoints[k]), reading
        pid.step()
        return pid["drive"]

    y, u = on_the_plant(case, law, len(setpoints), case.every * len(case.setpoints)).T
    found: dict[str, float] = case.scores(y, u)
    found["ratio"] = math.sqrt(found["steps"] * found["load"] / math.prod(case.pid_scores))
    # Stiction may leave a small limit cycle.
    found["stable"] = found["rest"] < 5 and found["chatter"] < 0.1
    return found


def relay_autotuning(case: Any, rest: float, sign: float) -> Gains:
    """Astrom and Hagglund's relay, about the drive `rest`, with Ziegler and Nichols's rules."""
    setpoint, (low, high) = case.setpoints[-1], case.drive
    swing = min(rest - low, high - rest, (high - low) / 4)
    hysteresis, state, switches = max(3 * case.noise, case.band / 4), [1.0], []

    def law(k: int, reading: float) -> float:
        if state[0] * (reading - setpoint) > hysteresis:
            state[0] = -state[0]
            switches.append(k)
        return float(rest + sign * state[0] * swing)

    y = on_the_plant(case, law, round(3 * case.every / case.period))[:, 0]
    cycles = (len(switches) - 1) // 4
    if cycles < 1:
        raise plantfit.PlantfitError("the relay finds no oscillation")
    first, last = switches[-1 - 2 * cycles], switches[-1]
    period, amplitude = (last - first) / cycles * case.period, np.ptp(y[first:last]) / 2
    kp = sign * 0.6 * 4 * swing / (math.pi * amplitude)
    return Gains(kp, kp / (period / 2), kp * period / 8, period / 80, 1.0, case.period)


def model_of(case: Any, folder: Path) -> Model:
    folder.mkdir(parents=True, exist_ok=True)
    if not (folder / "model.json").exists():
        (folder / "rig.toml").write_text(case.rig())
        with suppress(plantfit.PlantfitError):  # A failed trial still leaves its model.
            plantfit.tune(case.plant(), folder, rig=folder / "rig.toml")
    model: Model = plantfit.load(max(folder.glob("model*.json"), default=folder / "model.json"))
    return model


def compare(name: str, case: Any, folder: Path) -> tuple[float, float, float]:
    """Both errors, and whether the relay's loop is stable."""
    model = model_of(case, folder / name)
    gains = plantfit.design_pid(model).gains
    results = {"exported": score(case, gains)}
    rest = float(np.clip(equilibrium(model, output=case.setpoints[-1]).input, *case.drive))
    with suppress(plantfit.PlantfitError):
        results["relay"] = score(case, relay_autotuning(case, rest, math.copysign(1, gains.kp)))
    texts = [
        f"{who} {each['ratio']:6.2f} {'stable  ' if each['stable'] else 'UNSTABLE'} overshoot "
        f"{each['overshoot']:4.0%} chatter {each['chatter']:5.1%}"
        for who, each in results.items()
    ]
    print(f"{name:11}", ";  ".join(texts), flush=True)
    relay = results.get("relay", {"ratio": math.nan, "stable": False})
    return results["exported"]["ratio"], relay["ratio"], relay["stable"]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("names", nargs="*")
    parser.add_argument("--keep", type=Path)
    asked = parser.parse_args()
    if "PLANTFIT_LAB" not in os.environ:
        parser.error("set PLANTFIT_LAB")
    sys.path.append(os.environ["PLANTFIT_LAB"])
    cases = runpy.run_path(str(Path(os.environ["PLANTFIT_LAB"], "rigs.py")))["CASES"]
    ratios = []
    with tempfile.TemporaryDirectory() as folder:
        for name in asked.names or cases:
            try:
                ratios.append(compare(name, cases[name], asked.keep or Path(folder)))
            except plantfit.PlantfitError as error:
                print(f"{name:11} {' '.join(str(error).split())[:100]}")
    ours, relay, stable = np.array(ratios).T
    print(f"Geometric means. Over the optimised PID: {np.exp(np.log(ours).mean()):.2f}")
    for which, rigs in (("oscillates", np.isfinite(relay)), ("gives a stable loop", stable > 0)):
        ratio = np.exp(np.log(ours / relay)[rigs].mean())
        print(f"Over the relay, on the {rigs.sum()} rigs where it {which}: {ratio:.2f}")


if __name__ == "__main__":
    main()
