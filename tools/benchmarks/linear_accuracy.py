"""How often the default fit is right, over seeded random stable plants.

python tools/benchmarks/linear_accuracy.py [--plants 200] [--seed 0] [--method auto]

The method "oracle" is told the structure, and so shows what the data allow.
"""

import argparse
import time
from typing import Any

import numpy as np
from scipy import optimize, signal

import plantfit
from plantfit.arrays import Floats
from plantfit.models.model import Model
from plantfit.records.record import Record


def random_plant(rng: np.random.Generator) -> tuple[Floats, Floats]:
    """(b, a): orders 1 to 4, time constants of 1 to 50 samples, some zeros, delays of 1 to 20."""
    order, poles = rng.integers(1, 5), list[complex]()
    while len(poles) < order:
        rate = np.exp(rng.uniform(np.log(0.02), 0))
        if order - len(poles) > 1 and rng.random() < 0.5:
            damping = rng.uniform(0.1, 0.9)
            pole = np.exp(rate * (-damping + 1j * np.sqrt(1 - damping**2)))
            poles += [pole, pole.conjugate()]
        else:
            poles.append(np.exp(-rate))
    a = np.real(np.poly(poles))
    b = np.atleast_1d(np.poly(rng.uniform(-0.9, 0.9, rng.integers(order))))
    gain = rng.choice([-1, 1]) * np.exp(rng.uniform(-2, 3))
    return np.pad(b * gain * a.sum() / b.sum(), (int(rng.integers(1, 21)), 0)), a.astype(float)


def oracle(record: Record, b: Floats, a: Floats, colour: float) -> Model:
    """Maximum likelihood from the true poles, given the orders, the delay and the noise's pole."""
    delay, centre = int(np.flatnonzero(b)[0]), record.u.mean()
    taps, y = len(b) - delay, record.y[len(b) :]

    def solved(tail: Floats) -> tuple[Floats, Floats]:
        """The numerator, the offset and the initial state, and the whitened errors."""
        driven = signal.lfilter([1], [1, *tail], record.u - centre)
        free = signal.lfilter([1], [1, *tail], np.eye(len(tail), len(y)))
        inputs = [driven[taps - i : len(driven) - delay - i] for i in range(taps)]
        columns = np.nan_to_num([*inputs, np.ones(len(y)), *free, y]).clip(-1e50, 1e50)
        white = signal.lfilter([1, -colour], [1], columns).T
        white[0] *= np.sqrt(1 - colour**2)
        weights = np.linalg.lstsq(white[:, :-1], white[:, -1])[0]
        return weights, white[:, -1] - white[:, :-1] @ weights

    tail = optimize.least_squares(lambda t: solved(t)[1], a[1:], method="lm", diff_step=1e-10).x
    weights = solved(tail)[0]
    offset = weights[taps] * (1 + tail.sum()) - centre * weights[:taps].sum()
    model: Model = plantfit.from_discrete(
        np.pad(weights[:taps], (delay, 0)), [1, *tail], 1.0, offset
    )
    return model


def trial(seed: int, method: str, samples: int, colour: float) -> dict[str, Any]:
    """The log starts in mid-run, and the truth is scored on a fresh input."""
    rng = np.random.default_rng(seed)
    b, a = random_plant(rng)
    hold, centre, offset = rng.integers(1, 11), rng.uniform(-2, 2), rng.uniform(-50, 50)

    def experiment() -> tuple[Floats, Floats]:
        u = centre + np.repeat(rng.choice([-1.0, 1.0], samples + 1000), hold)[: samples + 1000]
        return np.asarray(u[1000:], float), signal.lfilter(b, a, u)[1000:] + offset

    u, y = experiment()
    noise = signal.lfilter([1], [1, -colour], rng.standard_normal(samples))
    record = plantfit.Record(u, y + noise * y.std() / noise.std() / 10, 1.0)
    start = time.process_time()
    model = oracle(record, b, a, colour) if method == "oracle" else plantfit.fit(record, method)
    took = time.process_time() - start
    u, y = experiment()
    error = (model.simulate(u, y[:100]) - y)[100:]
    linear = len(model.regions) == 1
    gain = model.physical().get("gain") if linear else None
    return {
        "error": np.sqrt(np.mean(error**2)) / y.std(),
        "covered": gain is not None and gain.interval[0] <= b.sum() / a.sum() <= gain.interval[1],
        "stable": not linear or np.abs(model.poles()).max() < 1,
        "linear": linear,
        "delay": abs(model.delay - np.flatnonzero(b)[0]) <= 1,
        "seconds": took,
    }


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--plants", type=int, default=200)
    parser.add_argument("--seed", type=int, default=0, help="of the first plant")
    parser.add_argument("--samples", type=int, default=2000)
    parser.add_argument("--colour", type=float, default=0.0, help="the noise's pole, 0 for white")
    parser.add_argument("--method", default="auto")
    asked = parser.parse_args()
    seeds = range(asked.seed, asked.seed + asked.plants)
    trials = [trial(seed, asked.method, asked.samples, asked.colour) for seed in seeds]
    found = {key: np.array([t[key] for t in trials]) for key in trials[0]}
    close = found["error"] < 0.05
    figures = {
        "free-run error under 5% of the spread": close.mean(),
        "median error": np.median(found["error"]),
        "worst error": found["error"].max(),
        "95% interval covers the gain": found["covered"].mean(),
        "delay within one sample": found["delay"].mean(),
        "stable": found["stable"].mean(),
        "linear": found["linear"].mean(),
    }
    for name, share in figures.items():
        print(f"{name:<40}{share:.1%}")
    print(f"{'median CPU time of a fit':<40}{np.median(found['seconds']):.2f} s")
    print("seeds that missed:", [seed for seed, good in zip(seeds, close, strict=True) if not good])
    return 0 if close.mean() >= 0.95 and found["covered"].mean() >= 0.88 else 1


if __name__ == "__main__":
    raise SystemExit(main())
