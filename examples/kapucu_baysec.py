"""Kapucu and Baysec's Figs. 2 to 5, from the emulated mass-spring-damper with m = c = k = 1.

python examples/kapucu_baysec.py [FOLDER]
"""

import sys
from pathlib import Path

import numpy as np
from matplotlib.figure import Figure

import plantfit
from plantfit.arrays import Floats
from plantfit.models.building import mass_spring_damper
from plantfit.report.figures import response_figure, sweep_figure

BOARD = "emulator:msd"
DAMPED_FREQUENCY = np.sqrt(0.75)
PAPERS_ERRORS = {0.083: 0.0008, 0.5: 0.014, 1.0: 0.027}


def exact(period: float) -> tuple[Floats, Floats]:
    model = mass_spring_damper(1, 1, 1, period)
    return model.a, model.b


def identified(period: float, seed: int) -> plantfit.Model:
    """The paper's experiment: a 0.5 V PRBS, and 42 equations in a1, a2, b0, b1 and b2."""
    record = plantfit.record(
        f"{BOARD}?seed={seed}",
        signal="prbs",
        period=period,
        amplitude=0.5,
        hold=1,
        samples=44,
        seed=seed,
    )
    model: plantfit.Model = plantfit.fit(record, "arx", na=2, nb=3, delay=0, offset=False)
    return model


def analytic_coefficients() -> Figure:
    periods = np.linspace(0.01, 8, 300)
    curves = np.array([np.concatenate(exact(period))[[1, 2, 4, 5]] for period in periods])
    figure = Figure(layout="constrained")
    axes = figure.subplots()
    axes.plot(periods, curves, label=["a1", "a2", "b1", "b2"])
    for share, name in ((0.5, "pi/(2 wd)"), (1, "pi/wd")):
        axes.axvline(share * np.pi / DAMPED_FREQUENCY, color="grey", linestyle=":")
        axes.annotate(f" {name}", (share * np.pi / DAMPED_FREQUENCY, -1.9))
    axes.set(xlabel="period T (s)", ylabel="coefficient", title="Exact coefficients")
    axes.legend()
    return figure


def three_models(sines: list[tuple[float, complex]]) -> Figure:
    figure = Figure(figsize=(6.4, 6), layout="constrained")
    gain, phase = figure.subplots(2, sharex=True)
    hertz, measured = map(np.array, zip(*sines, strict=True))
    curves = [("stepped sine", "ko", hertz, measured)]
    for period in PAPERS_ERRORS:
        grid = np.geomspace(hertz[0], min(hertz[-1], 0.49 / period), 200)
        curves.append(
            (f"T = {period:g} s", "-", grid, identified(period, 1).frequency_response(grid))
        )
    for label, style, at, response in curves:
        gain.semilogx(at, 20 * np.log10(np.abs(response)), style, label=label)
        phase.semilogx(at, np.degrees(np.unwrap(np.angle(response))), style)
    gain.set(ylabel="gain (dB)", title="Models from three periods: the hold adds a lag of T/2")
    phase.set(xlabel="frequency (Hz)", ylabel="phase (degrees)")
    phase.tick_params(which="minor", labelbottom=False)
    gain.legend()
    return figure


def print_errors() -> None:
    print("Worst coefficient error, median of 15 emulated runs")
    for period, papers in PAPERS_ERRORS.items():
        found = [identified(period, seed) for seed in range(1, 16)]
        errors = np.abs(
            [np.r_[model.a, model.b] - np.concatenate(exact(period)) for model in found]
        )
        print(f"  T = {period:g} s: {np.median(errors.max(axis=1)):.4f} (the paper's: {papers})")
    print("Worst error of m, c and k with 5 mV of noise, 1,000 samples at T = 0.083 s, 15 runs")
    records = [
        plantfit.record(
            f"{BOARD}?seed={seed}&noise=0.005",
            signal="prbs",
            period=0.083,
            amplitude=0.5,
            hold=1,
            samples=1000,
            seed=seed,
        )
        for seed in range(1, 16)
    ]
    for method in ("arx", "auto"):
        fits = [plantfit.fit(record, method).physical() for record in records]
        worst = [max(abs(fit[name].value - 1) for name in "mck") for fit in fits]
        print(f"  {method}: median {np.median(worst):.2%}, largest {max(worst):.2%}")


def main(folder: Path) -> None:
    print_errors()
    sines = plantfit.stepped_sine(
        BOARD, np.geomspace(0.02, 0.8, 16).tolist(), amplitude=0.5, period=0.02, settle=15
    )
    periods = [0.083, *np.arange(0.5, 7.1, 0.5).tolist(), np.pi / DAMPED_FREQUENCY]
    points = plantfit.sweep(BOARD, sorted(periods), [0.25, 0.5, 1.0])
    figures = {
        "figure-2": response_figure(mass_spring_damper(1, 1, 1, 0.02), sines=sines),
        "figure-3": analytic_coefficients(),
        "figure-4": sweep_figure(points, exact),
        "figure-5": three_models(sines),
    }
    folder.mkdir(parents=True, exist_ok=True)
    for name, figure in figures.items():
        figure.savefig(folder / f"{name}.png")
    print(f"The figures are in {folder}")


if __name__ == "__main__":
    main(Path(sys.argv[1] if len(sys.argv) > 1 else "kapucu-baysec"))
