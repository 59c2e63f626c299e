"""Two loops with bounds on the emulated Pico: flashed, tuned, timed and run standalone.

python tools/benchmarks/channel_speed.py [--keep FOLDER]

Needs the Pico rig (docs/pico-rig.md). The law that follows the operating point is tuned on the
emulator, since the rig has no such plant, and only timed here.
"""

import argparse
import sys
import tempfile
from contextlib import suppress
from pathlib import Path

from channel_rigs import BLOWERS, BLOWERS_RIG, tuned

sys.path.insert(0, str(Path(__file__).parents[1]))

from pico.rig import pico

import plantfit
from plantfit.rigs.rig import parse_rig


def timed(folder: Path) -> None:
    wired = parse_rig(BLOWERS_RIG)
    following = tuned(BLOWERS, wired, folder / "blowers")
    with pico("two-rc", tau=0.03) as rig:
        plantfit.flash(rig.port)
        with plantfit.connect(rig.port, wired) as board:
            tuning = plantfit.tune(board, folder / "two-rc")
            print(f"two-rc: tuned, {'verified' if tuning.verified else 'NOT verified'}")
            for name, controller in ("linear", tuning.controller), ("following", following):
                rig.timing()
                with suppress(plantfit.FaultError):
                    steps = {"y1": [0.5, 2.7, 1.2, 1.3], "y2": [2.2, 0.6, 1.2, 1.1]}
                    plantfit.run(board, controller, setpoint=steps, every=0.25)
                board.stop()
                took = rig.timing()["duration_us"]
                print(
                    f"{name}: {took['count']} ticks of {took['mean']:.1f} us, "
                    f"at most {took['max']:.1f}"
                )
            plantfit.upload(board, tuning.controller, standalone=True, setpoint={"y1": 1, "y2": 2})
        rig.reset()
        rig.wait(3)
        print("standalone at 1 V and 2 V, after a power cut:", rig.state()["output"])


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--keep", type=Path)
    with tempfile.TemporaryDirectory() as scratch:
        timed(parser.parse_args().keep or Path(scratch))


if __name__ == "__main__":
    main()
