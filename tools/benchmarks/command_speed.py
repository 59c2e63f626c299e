"""Times each command in a fresh process, on a small and a large input, and the emulator's pace.

    python tools/benchmarks/command_speed.py

Times are on the wall clock, the best of two, after a first run that fills numba's cache.
"""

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
    "design small.json -o controller.json",
    "upload controller.table --port emulator:rc",
    "download --port emulator:rc -o back.table",
    "run --port emulator:rc --steps 1,2 -o run.csv",
    "run --port emulator:rc --setpoint 1 --duration 10min -o long-run.csv",
    "report small.csv small.json -o page.html",
    "report large.csv large.json -o page.html",
    "sweep --port emulator:msd --periods 0.25s,0.5s,1s,2s -o sweep.png",
    "tune --port emulator:motor --yes --out tuned",
    "demo heater --out demo",
    "demo --out demo",
]
PLANTFIT = [sys.executable, "-m", "plantfit"]


def seconds(line: str, **variables: str) -> float:
    began = time.perf_counter()
    done = subprocess.run(
        [*PLANTFIT, *line.split()],
        capture_output=True,
        text=True,
        stdin=subprocess.DEVNULL,
        env=os.environ | variables,
    )
    if done.returncode:
        raise SystemExit(f"plantfit {line}\n{done.stderr}")
    return time.perf_counter() - began


def main() -> None:
    with tempfile.TemporaryDirectory() as folder:
        os.chdir(folder)
        os.environ["PLANTFIT_EMULATOR_HOME"] = folder
        seconds("demo --out demo")
        pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.DEVNULL}
        with subprocess.Popen([*PLANTFIT, "emulate", "rc"], text=True, **pipes) as server:  # type: ignore[call-overload]
            try:
                served = server.stdout.readline().strip()
                for line in COMMANDS:
                    best = min(seconds(line.format(unique=i, served=served)) for i in range(2))
                    print(f"{best:7.2f} s  plantfit {line}", flush=True)
                    if line.startswith("stop"):
                        server.terminate()
            finally:
                server.terminate()
        cold = seconds("demo --out demo", NUMBA_CACHE_DIR=str(Path(folder, "cold")))
        print(f"{cold:7.2f} s  plantfit demo, with nothing compiled")
        with plantfit.connect("emulator:arm") as board:
            began = time.perf_counter()
            run = plantfit.run(board, "demo/controller.table", **REFERENCE_STEPS)
            pace = len(run) * run.period / (time.perf_counter() - began)
        print(f"The emulator runs the arm's 1 kHz loop {pace:.1f} times faster than real time.")
        os.chdir(Path(folder).parent)


if __name__ == "__main__":
    main()
