"""Random plants with bounds: the table's error on full moves, over that of MPC solved exactly.

python tools/benchmarks/constrained_plants.py [--count 50] [--seed 0]

With no noise and the true model, MPC with an endless horizon follows the best whole trajectory, so
one quadratic programme gives it. Its cost is the regulator's own, with no reference model.
"""

import argparse

import numpy as np
from scipy.linalg import block_diag, cholesky, solve_triangular
from scipy.optimize import nnls

import plantfit
from plantfit.arrays import Floats
from plantfit.control.multivariable.controller import MultivariableController
from plantfit.control.multivariable.plant import held
from plantfit.control.multivariable.simulation import Simulation
from plantfit.models.equilibria import equilibrium
from plantfit.models.evidence import Evidence
from plantfit.models.model import Model
from plantfit.models.transfer import zero_order_hold

TICKS = 160


def random_plant(seed: int) -> tuple[Model, dict[str, object]]:
    """One or two loops of lags, resonances or integrators, and a sensor that must be kept."""
    draw = np.random.default_rng(seed)
    loops = 1 + seed % 2
    blocks, pushes, readings, inner = [], [], [], []
    for _ in range(loops):
        slow, quick = 1 / draw.uniform(15, 50), 1 / draw.uniform(1.5, 8)
        kind = draw.choice(["lags", "resonance", "integrator"])
        block = {
            "lags": [[-slow, slow], [0, -quick]],
            "resonance": [[0, 3 * slow], [-3 * slow, -6 * slow * draw.uniform(0.2, 0.8)]],
            "integrator": [[0, 2 * slow], [0, -quick / 2]],
        }[str(kind)]
        blocks.append(np.array(block))
        pushes.append([[0], [-block[1][0] or -block[1][1]]])
        readings.append([[1, 0]])
        inner.append([0, 1])
    mixing = np.eye(loops) + draw.uniform(-0.4, 0.4, (loops, loops)) * (1 - np.eye(loops))
    A, B = zero_order_hold(block_diag(*blocks), block_diag(*pushes) @ mixing)
    C = np.vstack([block_diag(*readings), np.pad(inner[0], (0, 2 * loops - 2))])
    names = [f"y{i + 1}" for i in range(loops)]
    model = Model(
        0.01,
        plantfit.Region(A, B, np.zeros(len(A))),
        C,
        input_lag=int(draw.choice([0, 0, 1, 3])),
        output=[*names, "inner"],
        output_range=(-1, 1),
        evidence=Evidence(noise=[draw.uniform(2e-4, 1e-3)] * len(C)),
    )
    reach = draw.uniform(0.2, 0.45)
    steady = max(
        abs(np.ravel(equilibrium(model, output=[*ends, np.nan]).output)[-1])
        for ends in reach * np.eye(loops)
    )
    bound = steady + draw.uniform(0.12, 0.35)
    options: dict[str, object] = {"setpoints": (-reach, reach), "keep": {"inner": (-bound, bound)}}
    if draw.random() < 0.3:
        options["rate_limit"] = draw.uniform(0.15, 0.5) / model.period
    return model, options | {"states": ["inner"], "limits": (-1, 1)}


def least_squares_within(J: Floats, target: Floats, G: Floats, h: Floats) -> Floats:
    """The x with least |J x - target| for which G x <= h, as Lawson and Hanson find it."""
    R = cholesky(J.T @ J)
    free = np.linalg.solve(J.T @ J, J.T @ target)
    rows = np.vstack([-solve_triangular(R, G.T, trans="T"), G @ free - h])
    rows /= np.linalg.norm(rows, axis=0) + 1e-12
    last = np.eye(len(rows))[-1]
    residual = rows @ nnls(rows, last, maxiter=50 * rows.shape[1])[0] - last
    return np.asarray(free + solve_triangular(R, -residual[:-1] / residual[-1]))


def exact(controller: MultivariableController, start: Floats, end: Floats) -> Floats:
    """The readings under MPC."""
    model, asked, plant = controller.model, controller.specification, controller.law.plant
    first, last = (held(model, asked, setpoints) for setpoints in (start, end))
    m, p = len(model.inputs), len(model.outputs)
    idle = model.simulate(np.zeros((TICKS + 1, m)))
    pulses = np.zeros((TICKS, p, TICKS, m))
    for j in range(m):
        pulse = np.zeros((TICKS + 1, m))
        pulse[1, j] = 1
        response = (model.simulate(pulse) - idle)[1:]
        for k in range(TICKS):
            pulses[k:, :, k, j] = response[: TICKS - k]
    answers = pulses.reshape(TICKS, p, -1)
    same = np.eye(TICKS * m)
    change = same - np.eye(TICKS * m, k=-m)
    weights = np.append(controller.weights, 1) / plant.scale
    J = np.vstack([(answers * weights[:, None]).reshape(-1, TICKS * m), same, 2 * change])
    target = np.concatenate(
        [
            np.tile((last.output - first.output) * weights, TICKS),
            np.tile(last.input - first.input, TICKS),
            np.zeros(TICKS * m),
        ]
    )
    drives = np.tile(first.input, TICKS)
    bounded = [
        (same, drives, 1.0),
        (answers[:, -1], np.ravel(first.output)[-1], asked.keep["inner"][1]),
    ]
    bounded += [(change, 0.0, rate * model.period) for rate in set(asked.rate_limit.values())]
    G = np.vstack([sign * rows for rows, _, _ in bounded for sign in (1, -1)])
    h = np.concatenate(
        [np.full(len(rows), most - sign * now) for rows, now, most in bounded for sign in (1, -1)]
    )
    return np.asarray(first.output + answers @ least_squares_within(J, target, G, h))


def compared(seed: int) -> tuple[float, float, float, float]:
    """The ratios of RMS and of mean errors, the share past `keep`, and a step's seconds."""
    model, options = random_plant(seed)
    controller = plantfit.design(model, **options)
    table, asked = plantfit.compile_table(controller), controller.specification
    errors, beyond = [], 0.0
    for name, move in controller.full_moves.items():
        start, end = (
            np.array(list((controller.centre | {name: at}).values()))
            for at in (move.start, move.target)
        )
        ours = Simulation(table.start(), model, asked, start).run(TICKS, end)[1]
        errors.append([abs(y[:, :-1] - end) for y in (ours, exact(controller, start, end))])
        beyond = max(beyond, abs(ours[:, -1]).max() / asked.keep["inner"][1] - 1)
    own, best = np.swapaxes(errors, 0, 1)
    rms = float(np.linalg.norm(own) / np.linalg.norm(best))
    return rms, own.sum() / best.sum(), beyond, table.machine_seconds


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--count", type=int, default=50)
    parser.add_argument("--seed", type=int, default=0)
    given = parser.parse_args()
    rows = []
    for seed in range(given.seed, given.seed + given.count):
        try:
            rows.append(compared(seed))
        except plantfit.PlantfitError as error:
            print(f"{seed:4} refused: {error}", flush=True)
        else:
            rms, mean, beyond, seconds = rows[-1]
            print(
                f"{seed:4} {rms:6.3f} {mean:6.3f} {beyond:7.2%} {seconds * 1e6:5.0f} us", flush=True
            )
    *ratios, beyonds, steps = np.transpose(rows)
    print(f"{len(rows)} of {given.count} designed. Over exact MPC's:")
    for name, each in zip(("RMS error", "mean absolute error"), ratios, strict=True):
        within = sum(each <= 1.15)
        print(
            f"  {name}: median {np.median(each):.3f}, worst {each.max():.3f}; {within} within 15%"
        )
    print(f"Furthest past keep: {beyonds.max():.1%}. Median step: {np.median(steps) * 1e6:.0f} us.")


if __name__ == "__main__":
    main()
