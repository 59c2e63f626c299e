"""Coupling, feedforward and a bounded current, each after an unattended `tune` on the emulator.

python tools/benchmarks/channel_control.py [--keep FOLDER]

Every figure is from the plant's true outputs. `--keep` holds the controllers between runs.
"""

import argparse
import tempfile
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
from channel_rigs import BLOWERS, BLOWERS_RIG, Loop, tuned
from numba import njit
from scipy.optimize import differential_evolution

import plantfit
from plantfit.arrays import Floats
from plantfit.control.metrics import settling_ticks
from plantfit.control.multivariable.design import Designer
from plantfit.control.multivariable.specification import specified
from plantfit.emulator.coupled_plants import COUPLED_PLANTS
from plantfit.emulator.plant import Motion, Plant
from plantfit.models.transfer import zero_order_hold
from plantfit.rigs.rig import parse_rig
from plantfit.rigs.templates import template, template_text
from plantfit.workflow.channels.designing import compiled

PEAK = 2.0  # Of the PIDs' sensitivity
TICKS = 400
REPEATS = 16  # Of a step, averaged so that noise is not taken for coupling


@njit(cache=False)
def pid(gains: Floats, state: Floats, setpoint: float, y: float, low: float, high: float) -> float:
    """(kp, ki, kd, the derivative's filter, the setpoint's weight), in ticks; no wind-up."""
    kp, ki, kd, smoothing, weight = gains
    slope = (y - state[1]) * smoothing
    state[1] += slope
    wanted = kp * (weight * setpoint - y) + state[0] - kd * slope
    if low < wanted < high or (wanted >= high) == (setpoint < y):
        state[0] += ki * (setpoint - y)
    return float(min(high, max(low, wanted)))


@njit(cache=False)
def pair_error(gains: Floats, A: Floats, B: Floats, ends: Floats, step: float) -> float:
    """The summed absolute error of both outputs, over a step of each and a load on each."""
    total = 0.0
    for case in range(4):
        x, states, u = np.zeros(len(A)), np.zeros((2, 2)), np.zeros(2)
        for _ in range(TICKS):
            for i in range(2):
                wanted = step * (case == i)
                u[i] = pid(gains[i], states[i], wanted, x[i], ends[i, 0], ends[i, 1])
                u[i] += 0.1 * (ends[i, 1] - ends[i, 0]) * (case == 2 + i) / 2
                total += abs(wanted - x[i])
            x += A @ x + B @ u
    return total


def best_pair(A: Floats, B: Floats, ends: Floats, step: float, noises: Floats) -> Floats:
    """On the true plant's slopes. `noises` is each drive's allowed noise over its sensor's."""
    angles = np.geomspace(1e-4, np.pi, 150)
    z = np.exp(1j * angles)
    G = np.linalg.solve((z - 1)[:, None, None] * np.eye(len(A)) - A, B[None])[:, :2]

    def gains_of(point: Floats) -> Floats:
        kp, ti, td, smoothing, weight = point.reshape(5, 2)
        return np.column_stack([10**kp, 10 ** (kp - ti), 10 ** (kp + td), 10**smoothing, weight])

    def cost(point: Floats) -> float:
        gains = gains_of(point)
        kp, ki, kd, smoothing, _ = gains.T[:, None]
        delta = (z - 1)[:, None]
        C = (kp + ki / delta + kd * smoothing * delta / (delta + smoothing))[:, :, None] * np.eye(2)
        S = np.linalg.inv(np.eye(2) + G @ C)
        noise = np.sqrt(np.trapezoid((abs(C @ S) ** 2).sum(axis=2), angles, axis=0) / np.pi)
        excess = max(1, *(noise / noises), abs(np.einsum("fii->fi", S)).max() / PEAK)
        return float(np.log(pair_error(gains, A, B, ends, step)) + 20 * np.log(excess))

    bounds = np.repeat([(-1, 2.5), (0.3, 2.7), (-2, 1.3), (-1.5, 0), (0, 1)], 2, axis=0)
    return gains_of(differential_evolution(cost, bounds, popsize=6, maxiter=120, tol=1e-4, rng=0).x)


def coupling(name: str, folder: Path, with_pids: bool = True) -> None:
    plant = COUPLED_PLANTS[name]()
    rig = template(plant.rig)
    controller = tuned(plant, rig, folder / name)
    centre, period, limits = controller.centre, controller.period, [d.limits for d in rig.drives]
    loop, names, middle = Loop(plant, rig, controller), list(centre), np.array([*centre.values()])
    loop.hold(centre, 3000)
    rest = loop.hold(centre, 2000)
    x0, u0, noise = (
        list(loop.wiring.motion.state),
        rest.drives.mean(axis=0),
        rest.drives.std(axis=0),
    )
    sensor_noise = np.array(controller.model.evidence.noise)
    step = controller.specification.step[names[0]]
    if with_pids:
        ends = np.array(limits) - u0[:, None]
        gains = best_pair(*slopes(plant, x0, u0, period), ends, step, noise / sensor_noise)

    def ours(wanted: Floats, _: int) -> Floats:
        y = loop.hold(dict(zip(names, wanted, strict=True)), ticks * period).truth
        loop.hold(centre, ticks * period)
        return y

    def theirs(wanted: Floats, seed: int) -> Floats:
        motion, states, rows = Motion(replace(plant, initial=tuple(x0))), np.zeros((2, 2)), []
        for tick, misread in enumerate(np.random.default_rng(seed).normal(size=(ticks, 2))):
            rows.append(plant.output(motion.state))
            seen, asked = rows[-1] - middle + misread * sensor_noise, wanted - middle
            u = [pid(gains[i], states[i], asked[i], seen[i], *ends[i]) for i in range(2)]
            motion.drive(u0 + u)
            motion.advance((tick + 1) * period)
        return np.array(rows)

    ticks, repeats = (TICKS // 3, REPEATS) if with_pids else (4 * TICKS, 1)
    for index, size in ((0, step), (1, step), (0, -step), (1, -step)):
        wanted, found = middle + size * np.eye(2)[index], []
        for run in (ours, theirs)[: 1 + with_pids]:
            y = np.mean([run(wanted, seed) for seed in range(repeats)], axis=0)
            settled = settling_ticks((y[:, index] - middle[index]) / size) or np.inf
            found.append((abs(y - middle)[:, 1 - index].max(), settled * period))
        said = "; PIDs ".join(f"{moved:.3g} and {time:.1f} s" for moved, time in found)
        said += "; ratios {:.2f} and {:.2f}".format(*np.divide(found[0], found[-1])) * with_pids
        print(f"{name}, {names[index]} by {size:+.3g}: the other moves, and it settles: {said}")


def bent(folder: Path) -> None:
    """The law that follows the operating point, beside the best linear one on the same model."""
    rig, size = parse_rig(BLOWERS_RIG), 0.15
    own = tuned(BLOWERS, rig, folder / "blowers")
    linear = Designer(own.model, specified(own.model), compiled, True, False).best(1.0)[1]
    for label, controller in ("following", own), ("linear", linear):
        loop, said = Loop(BLOWERS, rig, controller), []
        for level in 0.35, 1.2, 2.2:
            loop.hold({"y1": level, "y2": level}, 0.5)
            runs = []
            for _ in range(REPEATS):
                runs.append(loop.hold({"y1": level + size}, 0.1).truth - level)
                loop.hold({"y1": level}, 0.1)
            moved, other = np.mean(runs, axis=0).T / size
            took = settling_ticks(moved) or np.inf
            said.append(f"from {level:g}, {took:.1f} ms and {abs(other).max():.1%}")
        print(f"blowers, {label}: it settles, and the other moves: {'; '.join(said)}")


def slopes(plant: Plant, x: Sequence[float], u: Floats, period: float) -> tuple[Floats, Floats]:
    point, n = np.append(x, u), len(x)
    moved = [[point + sign * 1e-5 * way for way in np.eye(len(point))] for sign in (1, -1)]
    up, down = (np.array([plant.derivative(p[:n], p[n:]) for p in side]).T for side in moved)
    both = (up - down) / 2e-5 * period
    A, B = zero_order_hold(both[:, :n], both[:, n:])
    return np.ascontiguousarray(A), np.ascontiguousarray(B)


def fan(folder: Path) -> None:
    """Against the same law with the fan hidden from it, and a single loop tuned without it."""
    plant, rig = COUPLED_PLANTS["hot-end"](), template("hot-end")
    controller = tuned(plant, rig, folder / "hot-end")
    hidden = replace(plant, output=lambda x: (x[0], 50.0))
    peaks = []
    for each in (plant, hidden):
        loop = Loop(each, rig, controller)
        loop.hold({"nozzle": 210}, 280)
        peaks.append(abs(loop.hold({}, 560).truth[:, 0] - 210).max())
    print(f"hot-end: peak error {peaks[0]:.3f} degC; {peaks[1]:.3f} with the fan hidden from it")
    text = template_text("hot-end")
    alone = parse_rig(
        text[: text.index('[[sensor]]\nname = "fan"')] + text[text.index("[[drive") :]
    )
    blind = replace(plant, output=lambda x: x[0], noise=0.05)
    try:
        single = tuned(blind, alone, folder / "hot-end-blind")
        y = plantfit.run(blind, single, setpoint=210, duration=1120, rig=alone).y
    except plantfit.PlantfitError as error:
        print(f"  without a fan sensor: {error}")
    else:
        print(f"  {abs(y[len(y) // 2 :] - 210).max():.3f} when tuned without a fan sensor")


def motor(folder: Path) -> None:
    plant, rig, currents = COUPLED_PLANTS["motor-current"](), template("motor-current"), [0.0]

    def watched(x: Sequence[float], u: float) -> Any:
        currents[0] = max(currents[0], abs(x[1]))
        return plant.derivative(x, u)

    spied = replace(plant, derivative=watched, step=plant.step / 2)
    controller = tuned(spied, rig, folder / "motor-current")
    tuning, currents[0] = currents[0], 0.0
    loop = Loop(spied, rig, controller)
    loop.hold({"angle": 0}, 0.1)
    took = settling_ticks(loop.hold({"angle": 100}, 2).truth[:, 0] / 100) or np.inf
    for target in (0, 5, 60, 59, 100, 20):
        loop.hold({"angle": target}, 0.3)
    # At the bound throughout, friction hinders the first half as much as it helps the second.
    speeding, braking = ((0.03 * 8 + sign * 0.005) / 3e-4 for sign in (-1, 1))
    least = (200 * (1 / speeding + 1 / braking)) ** 0.5 - (4 / braking) ** 0.5
    print(
        f"motor-current: peak {currents[0]:.2f} A in control, {tuning:.2f} A in tuning (keep: 8); "
        f"within 2% of a full move in {took * loop.period:.3f} s, against {least:.3f} s when "
        "speeding up and braking at the bound"
    )


def pendulum(folder: Path) -> None:
    plant, rig = COUPLED_PLANTS["pendulum"](), template("pendulum")
    controller = tuned(plant, rig, folder / "pendulum")
    loop = Loop(replace(plant, initial=(0.0, 0.15, 0.0, 0.0)), rig, controller)
    for start, target in ((None, 0), (0, 10), (10, -10), (-10, -9)):
        trace = loop.hold({"cart": target}, 10)
        y, said = trace.truth, "from its prop"
        if start is not None:
            took = settling_ticks((y[:, 0] - start) / (target - start)) or np.inf
            said = f"from {start} to {target} in {took * loop.period:.2f} s"
        print(
            f"pendulum: {said}, tilting {abs(y[:, 1]).max():.3f} rad at most; ends "
            f"{y[-1, 0] - target:+.3f} rad off; fault {trace.fault}"
        )


def rubbing(folder: Path) -> None:
    """Beside the controller that was tuned without friction. The signal is twice the friction."""
    plain = tuned(COUPLED_PLANTS["pendulum"](), template("pendulum"), folder / "pendulum")
    for newtons in 0.2, 0.6:
        plant = COUPLED_PLANTS["pendulum"](friction=newtons)
        text = template_text("pendulum").replace("amplitude = 0.3", f"amplitude = {2 * newtons}")
        own = tuned(plant, rig := parse_rig(text), folder / f"pendulum-{newtons}")
        traces = (Loop(plant, rig, each).hold({"cart": 5}, 40) for each in (own, plain))
        ours, theirs = (abs(trace.truth[1000:, 0] - 5).max() for trace in traces)
        print(f"pendulum with {newtons} N: hunts by {ours:.3f} rad; {theirs:.3f} uncompensated")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("parts", nargs="*")
    parser.add_argument("--keep", type=Path)
    given = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        folder = given.keep or Path(scratch)
        jobs = {
            "heaters": lambda: coupling("two-heaters", folder),
            "tanks": lambda: coupling("four-tanks", folder),
            "crossed": lambda: coupling("four-tanks-crossed", folder, with_pids=False),
            "bent": lambda: bent(folder),
            "fan": lambda: fan(folder),
            "motor": lambda: motor(folder),
            "pendulum": lambda: pendulum(folder),
            "rubbing": lambda: rubbing(folder),
        }
        for part in given.parts or jobs:
            jobs[part]()


if __name__ == "__main__":
    main()
