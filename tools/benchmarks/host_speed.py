"""Host speed beside SysIdentPy, SIPPY and numpy, in CPU time on one thread.

pip install -e '.[bench]'
python tools/benchmarks/host_speed.py [arx] [default] [scaling] [memory] [ekf]

With PLANTFIT_DATA set to the folder of real measurements, "default" also times Silverbox.
"""

import os

os.environ.update(OMP_NUM_THREADS="1", OPENBLAS_NUM_THREADS="1")

import json
import runpy
import subprocess
import sys
import tempfile
import time
import warnings
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
from scipy import signal

import plantfit
from plantfit.arrays import Floats

Call = Callable[..., Any]


def cpu(function: Call, *arguments: Any, budget: float = 1.0) -> float:
    """The least CPU time of as many calls as fit the budget, and at least one."""
    times: list[float] = []
    while sum(times) < budget and len(times) < 200:
        start = time.process_time()
        function(*arguments)
        times.append(time.process_time() - start)
    return min(times)


def experiment(samples: int) -> tuple[Floats, Floats]:
    rng = np.random.default_rng(0)
    u = np.repeat(rng.choice([-1.0, 1.0], samples // 2), 2)
    y = signal.lfilter([0, 0.1, 0.09], [1, -1.41, 0.6], u) + 0.02 * rng.standard_normal(samples)
    return np.asarray(u, float), y


def contenders(u: Floats, y: Floats, n: int) -> dict[str, tuple[Call, Call | None]]:
    """For each name, a function that fits ARX(n, n) and one that runs the result freely."""
    from sippy_unipi import system_identification
    from sysidentpy.basis_function import Polynomial
    from sysidentpy.model_structure_selection import FROLS
    from sysidentpy.parameter_estimation import LeastSquares

    def by_numpy() -> Any:
        columns = [s[n - lag : -lag] for s in (y, u) for lag in range(1, n + 1)]
        return np.linalg.lstsq(np.column_stack(columns), y[n:])[0]

    def by_sysidentpy() -> Any:
        options = {"order_selection": False, "n_terms": 2 * n, "ylag": n, "xlag": n}
        model = FROLS(**options, estimator=LeastSquares(), basis_function=Polynomial(degree=1))
        return model.fit(X=u[:, None], y=y[:, None])

    return {
        "plantfit": (
            lambda: plantfit.fit(plantfit.Record(u, y, 1.0), "arx", na=n, nb=n),
            lambda model: model.simulate(u),
        ),
        "numpy, scipy": (by_numpy, lambda c: signal.lfilter([0, *c[n:]], [1, *-c[:n]], u)),
        "SysIdentPy": (by_sysidentpy, lambda model: model.predict(X=u[:, None], y=y[:n, None])),
        "SIPPY": (lambda: system_identification(y, u, "ARX", ARX_orders=[n, n, 0]), None),
    }


def arx() -> None:
    print("ARX: time to fit and to run freely, in ms, and how many times plantfit's that is")
    for samples, n in [(1000, 2), (1000, 10), (1_000_000, 2), (1_000_000, 10)]:
        ours: tuple[float, ...] = ()
        for name, (fitted, run) in contenders(*experiment(samples), n).items():
            model = fitted()
            if run and not ours:
                run(model)
            times = np.array([cpu(fitted), cpu(run, model) if run else np.nan])
            ours = ours or tuple(times)
            cells = [f"{1e3 * t:10.2f} {t / own:7.1f}x" for t, own in zip(times, ours, strict=True)]
            print(f"  ARX({n},{n}) {samples:>9,}  {name:<13}", *cells, flush=True)


def default() -> None:
    record = plantfit.Record(*experiment(10_000), 1.0)
    plantfit.fit(record)
    print(f"Default fit, 10,000 samples: {cpu(plantfit.fit, record):.2f} s")
    arms = [plantfit.record(f"emulator:arm?seed={seed}", seed=seed) for seed in range(1, 6)]
    plantfit.fit(arms[0])
    times = ", ".join(f"{cpu(plantfit.fit, arm):.1f}" for arm in arms)
    print(f"Default fit, 10,000 samples of the arm, five seeds: {times} s")
    if folder := os.environ.get("PLANTFIT_DATA"):
        whole = plantfit.read(Path(folder, "silverbox/SNLS80mV.mat"), "V1", "V2", period="610.35Hz")
        train = plantfit.Record(whole.u[40650:105712], whole.y[40650:105712], whole.period)
        print(f"Default fit, Silverbox: {cpu(plantfit.fit, train):.1f} s")


def scaling() -> None:
    for method in ("arx", "auto"):
        records = [plantfit.Record(*experiment(10**power), 1.0) for power in range(3, 8)]
        plantfit.fit(records[0], method)
        times = np.array([cpu(plantfit.fit, r, method) for r in records])
        print(
            f"{method}, 1e3 to 1e7 samples: {', '.join(f'{t:.3g}' for t in times)} s; "
            f"ten times the samples cost at most {(times[1:] / times[:-1]).max():.1f} times the "
            "time"
        )


def memory() -> None:
    """Runs the command in a process of its own, whose peak is then its alone."""
    probe = (
        "import atexit, sys; from plantfit.cli import main\n"
        "peak = lambda: [s for s in open('/proc/self/status') if 'VmHWM' in s][0].split()[1]\n"
        "atexit.register(lambda: print(peak(), __import__('time').process_time())); main()"
    )
    u, y = experiment(10_000_000)
    with tempfile.TemporaryDirectory() as folder:
        with open(Path(folder, "log.csv"), "w") as log:
            log.write("time_ms,u,y\n")
            for part in np.split(np.column_stack([np.arange(len(u)), u, y]), 100):
                log.write("%d,%g,%.5f\n" * len(part) % tuple(part.ravel().tolist()))
        command = [sys.executable, "-c", probe, "fit", "log.csv", "--json"]
        lines = subprocess.check_output(command, cwd=folder, text=True).splitlines()
    kilobytes, seconds = map(float, lines[1].split())
    print(
        f"Read and fit 10,000,000 samples: {seconds:.1f} s, {kilobytes / 2**20:.2f} GB at most, "
        f"gain {json.loads(lines[0])['gain']:.4f} (true 1)"
    )


def ekf() -> None:
    sys.argv[1:] = []
    runpy.run_path(str(Path(__file__).with_name("ekf_speed.py")), run_name="__main__")


if __name__ == "__main__":
    warnings.simplefilter("ignore")
    parts = {part.__name__: part for part in (arx, default, scaling, memory, ekf)}
    for asked in sys.argv[1:] or parts:
        parts[asked]()
