"""The default fit's free-run error over seeded random nonlinear plants.

python tools/benchmarks/random_nonlinear.py [--plants 30] [--seed 1000] [FAMILY ...]
"""

import argparse
import time

import loaded_plants
import nonlinear_plants
import numpy as np

import plantfit
from plantfit.identify.holdout import WARM_UP, score_of
from plantfit.models.model import Model
from plantfit.records.record import Record

FAMILIES = {each.__name__: each for each in (*nonlinear_plants.FAMILIES, *loaded_plants.FAMILIES)}


def error(model: Model, record: Record) -> float:
    """As a share of the output's spread."""
    run = model.simulate(record.u, record.y[:WARM_UP])
    return 1 - score_of(record.y[WARM_UP:], run[WARM_UP:]).fit_percent / 100


def trial(family: str, seed: int) -> tuple[float, ...]:
    log, fresh, larger = FAMILIES[family](np.random.default_rng([seed, *family.encode()]))
    linear, began = plantfit.fit(log, "linear"), time.process_time()
    model = plantfit.fit(log)
    seconds = time.process_time() - began
    return error(linear, fresh), error(model, fresh), error(model, larger), seconds


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("families", nargs="*", metavar="FAMILY", help=", ".join(FAMILIES))
    parser.add_argument("--plants", type=int, default=30, help="of each family")
    parser.add_argument("--seed", type=int, default=1000, help="of the first plant")
    asked = parser.parse_args()
    if not set(asked.families) <= FAMILIES.keys():
        parser.error(f"choose from {', '.join(FAMILIES)}")
    print("family        linear  default  larger input  under 5%    worst  fit, s   (medians)")
    for family in asked.families or FAMILIES:
        found = np.array([trial(family, asked.seed + i) for i in range(asked.plants)])
        linear, fresh, larger, seconds = np.median(found, axis=0)
        print(
            f"{family:<12}{linear:8.1%}{fresh:9.2%}{larger:14.2%}{np.sum(found[:, 1] < 0.05):10}"
            f"{found[:, 1].max():9.1%}{seconds:8.1f}",
            flush=True,
        )


if __name__ == "__main__":
    main()
