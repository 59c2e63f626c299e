"""How often the default fit finds the growing mode of a random unstable plant under feedback.

python tools/benchmarks/unstable_accuracy.py [--plants 100] [--seed 1000]
"""

import argparse
import time

import numpy as np
from scipy import linalg, signal

import plantfit
from plantfit.records.record import Record

SAMPLES = 3000


def experiment(seed: int) -> tuple[Record, complex]:
    """A log that does not say that a controller ran, and the growing mode's rate a sample.

    The plant has a growing pole or pair, up to two more poles, and up to three samples of delay.
    An optimal regulator holds it against a load and the sensor's noise, with dither added.
    """
    rng = np.random.default_rng(seed)

    def between(low: float, high: float) -> float:
        return float(np.exp(rng.uniform(np.log(low), np.log(high))))

    size = between(0.01, 0.15)
    rate = size * (np.exp(1j * rng.uniform(0.5, 1.3)) if rng.random() < 0.25 else 1 + 0j)
    rates = [rate, rate.conjugate()] if rate.imag else [rate]
    rates += [-size * between(0.7, 8) for _ in range(rng.integers(3))]
    A, B, C, D = signal.tf2ss([1.0], np.poly(np.array(rates) / size).real)
    A, B, C, _, _ = signal.cont2discrete((A, B, C / np.abs(C @ np.linalg.solve(A, B)), D), size)
    for _ in range(rng.integers(4)):
        A, B = np.block([[A, B], [np.zeros((1, len(A) + 1))]]), np.eye(len(A) + 1)[:, -1:]
        C = np.pad(C, ((0, 0), (0, 1)))
    P = linalg.solve_discrete_are(A, B, C.T @ C * between(0.3, 5), 1.0)
    feedback = (B.T @ P @ A / (1 + B.T @ P @ B))[0]
    P = linalg.solve_discrete_are(A.T, C.T, B @ B.T * between(1, 100), 1.0)
    observer = (A @ P @ C.T / (1 + C @ P @ C.T))[:, 0]
    dither = np.repeat(rng.choice([-1.0, 1.0], SAMPLES), rng.integers(1, 1 + int(1 / size)))[
        :SAMPLES
    ]
    loads, noises = rng.normal(size=(2, SAMPLES)) * [[between(0.01, 0.2)], [between(0.001, 0.02)]]
    state, estimate, rows = np.zeros(len(A)), np.zeros(len(A)), []
    for extra, load, noise in zip(dither, loads, noises, strict=True):
        u, y = extra - feedback @ estimate, C[0] @ state + noise
        rows.append((u, y))
        state = A @ state + B[:, 0] * (u + load)
        estimate = A @ estimate + B[:, 0] * (u - extra) + observer * (y - C[0] @ estimate)
    u, y = np.array(rows).T
    return Record(u + rng.uniform(-5, 5), y * between(0.1, 100) + rng.uniform(-50, 50), 1.0), rate


def trial(seed: int) -> tuple[float, int, float]:
    """The growing mode's error as a share of its size, the regions, and the CPU time."""
    record, rate = experiment(seed)
    began = time.process_time()
    model = plantfit.fit(record)
    seconds = time.process_time() - began
    poles = 1 + np.linalg.eigvals(model.regions[0].A).astype(complex)
    errors = np.abs(np.log(poles[np.abs(poles) > 1]) / rate - 1)
    return float(errors.min(initial=1.0)), len(model.regions), seconds


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--plants", type=int, default=100)
    parser.add_argument("--seed", type=int, default=1000, help="of the first plant")
    asked = parser.parse_args()
    seeds = np.arange(asked.seed, asked.seed + asked.plants)
    errors, regions, seconds = np.array([trial(seed) for seed in seeds]).T
    print(
        f"within 10%: {np.sum(errors < 0.1)} of {len(seeds)}; median error {np.median(errors):.2%}"
    )
    print(f"linear: {np.sum(regions == 1)}; median CPU time of a fit {np.median(seconds):.2f} s")
    print("seeds that missed:", seeds[errors >= 0.1].tolist())
    return int(np.mean(errors < 0.1) < 0.95)


if __name__ == "__main__":
    raise SystemExit(main())
