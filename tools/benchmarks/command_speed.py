"""Times each command in a fresh process, on a small and a large input, and the emulator's pace.

    python tools/benchmarks/command_speed.py [--repeats 2]

Each time is the best of so many, after a first run that fills numba's cache.
"""

import argparse
import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import plantfit
from plantfit.workflow.demonstration import REFERENCE_STEPS

SMALL, LARGE = 2000, 1_000_000
COMMANDS = [
    "--help",
    "init rc -o {unique}.toml",
    "status --port {served}",
    "stop --port {served}",
    "status --port emulator:rc",
    "check --port emulator:rc",
    f"record --port emulator:rc --samples {SMALL} -o small.csv",
    f"record --port emulator:rc --samples {LARGE} --period 1ms -o large.csv",
    "fit small.csv -o small.json",
    "fit large.csv -o large.json",
    "validate small.json small.csv",
    "validate large.json large.csv",
    "simulate small.json small.csv -o free.csv",
    "simulate large.json large.csv -o free.csv",
    "design demo/model.json -o arm.json",
    "design small.json -o controller.json",
    "export controller.json --to c --name small",
    "export arm.json --to c --name large",
    "export small.json --to pid",
    "export demo/model.json --to pid",
    "upload controller.table --port emulator:rc",
    "upload arm.table --port emulator:arm",
    "download --port emulator:rc -o back.table",
    "download --port emulator:arm -o back.table",
    "zero --port emulator:arm",
    "run --port emulator:rc --steps 1,2 -o run.csv",
    "run --port emulator:rc --setpoint 1 --duration 10min -o long-run.csv",
    "report small.csv small.json -o page.html",
    "report large.csv large.json -o page.html",
    "sweep --port emulator:msd --periods 0.25s,0.5s,1s,2s -o sweep.png",
    "tune --port emulator:motor --yes --out tuned",
    "tune --port emulator:two-heaters --yes --out both",
    "demo heater --out heater",
    "demo --out demo",
]
PLANTFIT = [sys.executable, "-m", "plantfit"]


def seconds(line: str, **variables: str) -> tuple[float, float]:
    """Of the processor, and on the wall clock."""
    began, before = time.perf_counter(), sum(os.times()[2:4])
    done = subprocess.run(
        [*PLANTFIT, *line.split()],
        capture_output=True,
        text=True,
        stdin=subprocess.DEVNULL,
        env=os.environ | variables,
    )
    if done.returncode:
        raise SystemExit(f"plantfit {line}\n{done.stderr}")
    return sum(os.times()[2:4]) - before, time.perf_counter() - began


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--repeats", type=int, default=2)
    repeats = range(parser.parse_args().repeats)
    print("    CPU    wall")
    with tempfile.TemporaryDirectory() as folder:
        os.chdir(folder)
        os.environ["PLANTFIT_EMULATOR_HOME"] = folder
        seconds("demo --out demo")
        pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.DEVNULL}
        with subprocess.Popen([*PLANTFIT, "emulate", "rc"], text=True, **pipes) as server:  # type: ignore[call-overload]
            try:
                served = server.stdout.readline().strip()
                for line in COMMANDS:
                    cpu, wall = min(seconds(line.format(unique=i, served=served)) for i in repeats)
                    print(f"{cpu:7.2f} {wall:7.2f} s  plantfit {line}", flush=True)
                    if line.startswith("stop"):
                        server.terminate()
            finally:
                server.terminate()
        cpu, wall = seconds("demo --out demo", NUMBA_CACHE_DIR=str(Path(folder, "cold")))
        print(f"{cpu:7.2f} {wall:7.2f} s  plantfit demo, with nothing compiled")
        with plantfit.connect("emulator:arm") as board:
            began = time.process_time()
            run = plantfit.run(board, "demo/controller.table", **REFERENCE_STEPS)
            pace = len(run) * run.period / (time.process_time() - began)
        print(f"The emulator runs the arm's 1 kHz loop {pace:.1f} times faster than real time.")
        os.chdir(Path(folder).parent)


if __name__ == "__main__":
    main()
