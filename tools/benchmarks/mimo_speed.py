"""Linear fits of several channels, each with its search for the order, beside jax-sysid's.

    PLANTFIT_DATA=FOLDER python tools/benchmarks/mimo_speed.py [NAME ...]

It needs jax-sysid. That tries each order once on the first three quarters of the training data,
keeps the one that runs best over the last quarter, and fits it again to all.
"""

import contextlib
import io
import os
import sys
import time
from importlib import import_module
from pathlib import Path
from typing import Any

import numpy as np
from real_accuracy import GIVEN, SETS, score

import plantfit
from plantfit.arrays import Floats
from plantfit.records.record import Record

ORDERS = {"mirror": (18, 22, 26, 30)}
USUAL_ORDERS = 2, 4, 6, 8


def fitted(u: Floats, y: Floats, order: int) -> Any:
    model = import_module("jax_sysid.models").LinearModel(
        order, y.shape[1], u.shape[1], feedthrough=True
    )
    model.loss(rho_x0=1e-4, rho_th=1e-4)
    model.optimization(adam_epochs=0, lbfgs_epochs=1000, iprint=-1)
    model.fit(y, u)
    return model


def error(model: Any, u: Floats, y: Floats) -> float:
    """As `real_accuracy.score`: the first outputs set the state."""
    modelled = np.array(model.predict(model.learn_x0(u[:GIVEN], y[:GIVEN]), u)[0])
    rmse = np.sqrt(np.mean((modelled - y)[GIVEN:] ** 2, axis=0))
    return float(np.nan_to_num(np.mean(rmse / y[GIVEN:].std(axis=0)), nan=np.inf))


def theirs(training: Record, test: Record, orders: tuple[int, ...]) -> tuple[float, int, float]:
    """The score, the order and the CPU seconds."""
    (u, test_u), (y, test_y) = (
        [(signal - own.mean(axis=0)) / own.std(axis=0) for signal in (own, other)]
        for own, other in ((training.U, test.U), (training.Y, test.Y))
    )
    began, cut = time.process_time(), len(u) * 3 // 4
    with contextlib.redirect_stdout(io.StringIO()):
        order = min(orders, key=lambda n: error(fitted(u[:cut], y[:cut], n), u[cut:], y[cut:]))
        model = fitted(u, y, order)
        seconds = time.process_time() - began
        return error(model, test_u, test_y), order, seconds


def main() -> None:
    folder = Path(os.environ["PLANTFIT_DATA"])
    plantfit.fit(SETS["cd_arm"](folder)[1], "linear")  # Loads the compiled code.
    print("| Set | plantfit: score, states, CPU seconds | jax-sysid | Share of its time |")
    for name in sys.argv[1:] or [name for name in SETS if name != "pendulum"]:
        training, test = SETS[name](folder)
        began = time.process_time()
        model = plantfit.fit(training, "linear")
        seconds = time.process_time() - began
        both = (
            (score(model, test), model.states, seconds),
            theirs(training, test, ORDERS.get(name, USUAL_ORDERS)),
        )
        cells = [f"{result:.3f}, {states}, {spent:.1f}" for result, states, spent in both]
        print(f"| {name} | {' | '.join(cells)} | {seconds / both[1][2]:.2f} |", flush=True)


if __name__ == "__main__":
    main()
