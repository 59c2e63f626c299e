"""Scores the default fit on real logs: a pendulum, and five sets with several channels.

    PLANTFIT_DATA=FOLDER python tools/benchmarks/real_accuracy.py [--method linear] [NAME ...]

docs/accuracy-nonlinear.md says what FOLDER holds.
"""

import argparse
import os
import time
from collections.abc import Callable
from pathlib import Path

import numpy as np

import plantfit
from plantfit.arrays import Floats
from plantfit.models.model import Model
from plantfit.records.record import Record

GIVEN = 50


def split(table: Floats, inputs: int, period: float, samples: int = 0) -> tuple[Record, Record]:
    parts = np.split(table, [samples or int(0.7 * len(table))])
    training, test = (Record(part[:, :inputs], part[:, inputs:], period) for part in parts)
    return training, test


def mirror(folder: Path) -> tuple[Record, Record]:
    data = np.load(folder / "mimo/mirror.npz")
    training, test = (Record(data[f"u_{k}"], data[f"y_{k}"], 1 / 6400) for k in ("train", "test"))
    return training, test


SETS: dict[str, Callable[[Path], tuple[Record, Record]]] = {
    "pendulum": lambda at: split(np.loadtxt(at / "more/disc.csv", delimiter=","), 1, 0.025, 25_000),
    "tclab": lambda at: split(
        np.loadtxt(at / "mimo/tclab.csv", delimiter=",", skiprows=1)[:, 1:], 2, 1
    ),
    "cd_arm": lambda at: split(np.loadtxt(at / "mimo/CD_player_arm.dat"), 2, 1),
    "winding": lambda at: split(np.loadtxt(at / "mimo/winding.dat"), 5, 0.1),
    "steam": lambda at: split(np.loadtxt(at / "mimo/steamgen.dat")[:, 1:], 4, 3),
    "mirror": mirror,
}


def score(model: Model, test: Record) -> float:
    """The RMSE of one output; of several, the mean of each RMSE over that output's spread."""
    errors = (model.simulate(test.u, test.y[:GIVEN]) - test.y)[GIVEN:]
    rmse = np.sqrt(np.mean(errors**2, axis=0))
    return float(rmse if test.siso else np.mean(rmse / test.y[GIVEN:].std(axis=0)))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("names", nargs="*", metavar="NAME", help=", ".join(SETS))
    parser.add_argument("--method", default="auto")
    asked = parser.parse_args()
    if "PLANTFIT_DATA" not in os.environ or not set(asked.names) <= SETS.keys():
        parser.error(f"set PLANTFIT_DATA, and choose from {', '.join(SETS)}")
    for name in asked.names or SETS:
        training, test = SETS[name](Path(os.environ["PLANTFIT_DATA"]))
        began = time.process_time()
        model = plantfit.fit(training, asked.method)
        print(
            f"{name:<10}{score(model, test):.4f}  {model.states} states, "
            f"{len(model.regions)} regions, {time.process_time() - began:.1f} s",
            flush=True,
        )


if __name__ == "__main__":
    main()
