"""Scores the default fit, with no options, on four benchmarks of nonlinearbenchmark.org.

    PLANTFIT_DATA=FOLDER python tools/benchmarks/nonlinear_accuracy.py [NAME ...]

docs/accuracy-nonlinear.md says what FOLDER holds. Exits non-zero if a score is past its limit.
"""

import argparse
import os
import sys
import time
from collections.abc import Callable
from pathlib import Path
from typing import NamedTuple

import numpy as np
from scipy.io import loadmat

import plantfit
from plantfit.arrays import Floats
from plantfit.models.equilibria import linearise
from plantfit.models.model import Model
from plantfit.models.simulation import trajectory
from plantfit.records.record import Record

KERNEL_TOLERANCE = 0.05
EMPS_NEWTONS_A_VOLT = 35.15


class Test(NamedTuple):
    name: str
    record: Record
    limit: float


class Benchmark(NamedTuple):
    """A model gets all of a test's input and its first `given` outputs. Scores are in `unit`."""

    training: Record
    tests: list[Test]
    given: int
    unit: str


def columns(path: Path, *names: str) -> list[Floats]:
    variables = loadmat(path)
    return [variables[name].ravel() for name in names]


def silverbox(folder: Path) -> Benchmark:
    u, y = columns(folder / "silverbox/SNLS80mV.mat", "V1", "V2")

    def part(first: int, end: int) -> Record:
        return Record(u[first:end], y[first:end], 1 / 610.35)

    tests = [
        Test("multisine", part(105712, 127400), 0.23),
        Test("arrow", part(100, 40575), 0.55),
        Test("arrow within range", part(100, 32100), 0.24),
    ]
    return Benchmark(part(40650, 105712), tests, 50, "mV")


def tanks(folder: Path) -> Benchmark:
    path = folder / "cascaded_tanks/dataBenchmark.mat"
    u, y, u_test, y_test = columns(path, "uEst", "yEst", "uVal", "yVal")
    return Benchmark(Record(u, y, 4.0), [Test("test", Record(u_test, y_test, 4.0), 0.28)], 50, "V")


def emps(folder: Path) -> Benchmark:
    u, y = columns(folder / "emps/DATA_EMPS.mat", "vir", "qm")
    u_test, y_test = columns(folder / "emps/DATA_EMPS_PULSES.mat", "vir", "qm")
    return Benchmark(
        Record(u, y, 1e-3), [Test("test", Record(u_test, y_test, 1e-3), 8.4)], 20, "mm"
    )


def wiener_hammerstein(folder: Path) -> Benchmark:
    path = folder / "wiener_hammerstein/WienerHammerBenchMark.mat"
    u, y = columns(path, "uBenchMark", "yBenchMark")
    parts = slice(5200, 105200), slice(105200, 184000)
    training, test = (Record(u[part], y[part], 1 / 51200) for part in parts)
    return Benchmark(training, [Test("test", test, 0.29)], 50, "mV")


BENCHMARKS: dict[str, Callable[[Path], Benchmark]] = {
    load.__name__: load for load in (silverbox, tanks, emps, wiener_hammerstein)
}


def emps_physics_hold(model: Model, training: Record) -> bool:
    """Reads the published model's terms off ours, over the speeds that the experiment had."""
    speeds = trajectory(model, training.u, training.y[:20])[::20, 1]
    changes, slopes = zip(*(linearise(model, np.array([0, v]), 0.0) for v in speeds), strict=True)
    mass = EMPS_NEWTONS_A_VOLT * model.period / np.median([slope[1, -1] for slope in slopes])
    losses = -mass * np.array(changes)[:, 1] / model.period
    terms = np.column_stack([speeds, np.sign(speeds), np.ones(len(speeds))])
    viscous, coulomb, offset = np.linalg.lstsq(terms, losses)[0]
    print(f"  mass {mass:.2f} kg (published 95.11), Coulomb friction {coulomb:.2f} N (20.39)")
    print(f"  viscous friction {viscous:.1f} N s/m (203.5), offset {offset:.2f} N (-3.16)")
    return bool(abs(mass / 95.11 - 1) <= 0.03 and abs(coulomb / 20.39 - 1) <= 0.10)


def holds(name: str, benchmark: Benchmark) -> bool:
    began = time.process_time()
    model = plantfit.fit(benchmark.training)
    seconds = time.process_time() - began
    table = plantfit.compile_table(model)
    print(
        f"{name}: {model.states} states, {len(model.regions)} regions, fitted in {seconds:.1f} s; "
        f"table of {table.size:,} bytes, {table.step_seconds * 1e6:.0f} us a step (predicted)"
    )
    good, given = True, benchmark.given
    for test in benchmark.tests:
        u, y = test.record.u, test.record.y
        errors = ((run.simulate(u, y[:given]) - y)[given:] for run in (model, table))
        scale = 1000 if benchmark.unit.startswith("m") else 1
        floats, kernel = (scale * np.sqrt(np.mean(error**2)) for error in errors)
        met = floats <= test.limit and abs(kernel / floats - 1) <= KERNEL_TOLERANCE
        good &= bool(met)
        print(
            f"  {test.name:<19} float {floats:.4g} {benchmark.unit}, kernel {kernel:.4g}, "
            f"limit {test.limit:g}{'' if met else '  MISSED'}"
        )
    return (name != "emps" or emps_physics_hold(model, benchmark.training)) and good


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("names", nargs="*", metavar="NAME", help=", ".join(BENCHMARKS))
    names = parser.parse_args().names or list(BENCHMARKS)
    if "PLANTFIT_DATA" not in os.environ or not set(names) <= BENCHMARKS.keys():
        parser.error(f"set PLANTFIT_DATA, and choose from {', '.join(BENCHMARKS)}")
    folder = Path(os.environ["PLANTFIT_DATA"])
    results = [holds(name, BENCHMARKS[name](folder)) for name in names]
    return int(not all(results))


if __name__ == "__main__":
    sys.exit(main())
