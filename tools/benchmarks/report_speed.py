"""CPU time and size of a page and of a picture of a long record with its model."""

from pathlib import Path
from tempfile import TemporaryDirectory
from time import process_time

import numpy as np

from plantfit.models.building import mass_spring_damper
from plantfit.records.record import Record
from plantfit.report.page import write_report


def main() -> None:
    model, rng = mass_spring_damper(1, 1, 1, 0.1), np.random.default_rng(1)
    with TemporaryDirectory() as folder:
        for samples in (1000, 10_000, 1_000_000):
            u = np.repeat(rng.uniform(-1, 1, samples // 10), 10)
            record = Record(u, model.simulate(u) + rng.normal(0, 0.01, samples), model.period)
            for out in (Path(folder, "report.html"), Path(folder, "report.png")):
                start = process_time()
                write_report([record, model], out)
                seconds, megabytes = process_time() - start, out.stat().st_size / 1e6
                if samples > 1000:  # The first round pays for the imports.
                    print(f"{samples:>9,} {out.suffix:5} {seconds:5.2f} s {megabytes:5.1f} MB")


if __name__ == "__main__":
    main()
