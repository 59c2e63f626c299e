"""Fits each real set five times, each time without another fifth of its training data.

    PLANTFIT_DATA=FOLDER python tools/benchmarks/search_stability.py [--blind] [NAME ...]

Each fit is scored on the whole training record and, unless --blind, on the set's first test split.
Develop with --blind. Exits non-zero if the last scores of a set differ by over a factor of 1.5.
"""

import argparse
import os
from dataclasses import replace
from pathlib import Path

import numpy as np
from nonlinear_accuracy import BENCHMARKS
from real_accuracy import SETS, score

import plantfit
from plantfit.records.record import Record

NAMES = [*BENCHMARKS, *SETS]
FACTOR = 1.5


def splits(name: str, folder: Path) -> tuple[Record, Record]:
    if name in SETS:
        return SETS[name](folder)
    benchmark = BENCHMARKS[name](folder)
    return benchmark.training, benchmark.tests[0].record


def without_a_fifth(record: Record, fifth: int) -> list[Record]:
    first, last = len(record) * fifth // 5, len(record) * (fifth + 1) // 5
    parts = slice(first), slice(last, None)
    return [replace(record, u=record.u[p], y=record.y[p]) for p in parts if len(record.u[p])]


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("names", nargs="*", metavar="NAME", help=", ".join(NAMES))
    parser.add_argument("--blind", action="store_true", help="leave the test splits unseen")
    asked, steady = parser.parse_args(), True
    if "PLANTFIT_DATA" not in os.environ or not set(asked.names) <= set(NAMES):
        parser.error(f"set PLANTFIT_DATA, and choose from {', '.join(NAMES)}")
    for name in asked.names or NAMES:
        training, test = splits(name, Path(os.environ["PLANTFIT_DATA"]))
        models = [plantfit.fit(without_a_fifth(training, fifth)) for fifth in range(5)]
        for label, record in [("training", training), ("test", test)][: 1 if asked.blind else 2]:
            scores = np.array([score(model, record) for model in models])
            factor, listed = scores.max() / scores.min(), " ".join(f"{s:9.3g}" for s in scores)
            print(f"{name:<19}{label:<9}{listed}  a factor of {factor:.2f}", flush=True)
        steady &= bool(factor <= FACTOR)
    return int(not steady)


if __name__ == "__main__":
    raise SystemExit(main())
