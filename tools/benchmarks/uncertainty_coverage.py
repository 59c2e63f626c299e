"""How often a fitted model's stated uncertainty covers its true error, on random linear plants."""

import numpy as np
from scipy import signal

import plantfit
from plantfit.arrays import Floats
from plantfit.models.building import from_continuous
from plantfit.models.model import Model

PLANTS, SAMPLES = 30, 3000


def plant(random: np.random.Generator) -> Model:
    """Two lags and, in every other plant, a resonance above them."""
    denominator = np.poly(-(10 ** random.uniform(-1.7, -0.5, 2)))
    if random.random() < 0.5:
        rate = random.uniform(0.3, 1.5)
        denominator = np.polymul(denominator, [1, 0.1 * rate, rate**2])
    return from_continuous(denominator[-1:], denominator, 1, int(random.integers(5)))


def excitation(kind: str, random: np.random.Generator) -> Floats:
    if kind == "smooth noise":
        return np.asarray(
            signal.sosfilt(signal.butter(4, 0.03, output="sos"), random.normal(size=SAMPLES))
        )
    hold = 300 if kind == "ten steps" else 5
    return np.repeat(random.uniform(-1, 1, SAMPLES // hold), hold)


def main() -> None:
    hertz = np.geomspace(2 / SAMPLES, 0.4, 60)
    print("| Input | Noise | Frequencies within 2 standard deviations | In the worst plant |")
    for kind in ("random levels", "ten steps", "smooth noise"):
        for name, pole in (("white", 0.0), ("coloured", 0.95)):
            covered = []
            for seed in range(PLANTS):
                random = np.random.default_rng(seed)
                true, u = plant(random), excitation(kind, random)
                y = true.simulate(u)
                noise = signal.lfilter([1], [1, -pole], random.normal(size=SAMPLES))
                y += noise * 0.05 * y.std() / noise.std()
                model = plantfit.fit(plantfit.Record(u, y, 1), "linear")
                assert model.uncertainty
                error = np.abs(true.frequency_response(hertz) - model.frequency_response(hertz))
                covered.append(np.mean(error < 2 * model.uncertainty.at(hertz).ravel()))
            print(f"| {kind} | {name} | {np.mean(covered):.1%} | {min(covered):.0%} |")


if __name__ == "__main__":
    main()
