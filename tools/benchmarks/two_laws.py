"""The law of one plain loop beside that of several channels, on single-loop plants.

python tools/benchmarks/two_laws.py [PLANT...]

Both are designed by default on the same fitted model, and run on it as their tables. The second
gets a bound too wide to matter.
"""

import argparse

import numpy as np

import plantfit
from plantfit.arrays import Floats
from plantfit.control.multivariable.simulation import Simulation
from plantfit.control.simulation import simulate_loop


def compared(name: str) -> str:
    model = plantfit.fit(plantfit.record(f"emulator:{name}"))
    plain = plantfit.design(model)
    step, limits = plain.predicted, plain.specification.limits
    start, size = float(np.mean(model.output_range)), np.ptp(model.output_range) / 10
    ends = start - 2 * size, start + 2 * size
    other = plantfit.design(model, setpoints=ends, keep=(start - 50 * size, start + 50 * size))
    ticks = round(
        10 * max(step.settling or 0, other.predicted[model.output.name].longest) / model.period
    )
    tables = [plantfit.compile_table(each) for each in (plain, other)]

    def errors(setpoint: float, load: Floats) -> float:
        setpoints = np.full(ticks, setpoint)
        first = simulate_loop(tables[0].start(), model, setpoints, start=start, load=load).y
        loop = Simulation(tables[1].start(), model, other.specification, np.array([start]))
        second = loop.run(ticks, setpoint, load[:, None])[1]
        return float(abs(second - setpoint).sum() / abs(first - setpoint).sum())

    load = np.where(np.arange(ticks) > 10, float(np.ptp(limits)) / 20, 0.0)
    return (
        f"step {errors(start + size, np.zeros(ticks)):.2f}, load {errors(start, load):.2f}, "
        f"drive noise {max(other.drive_noise.values()) / plain.drive_noise:.2f}, "
        f"tick {tables[1].machine_seconds / tables[0].machine_seconds:.2f}"
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("plants", nargs="*", default=["rc", "heater", "msd", "motor", "arm"])
    print("Summed errors and costs under the law of several channels, over the plain loop's")
    for name in parser.parse_args().plants:
        try:
            print(f"{name}: {compared(name)}", flush=True)
        except plantfit.PlantfitError as error:
            print(f"{name}: {error}", flush=True)


if __name__ == "__main__":
    main()
