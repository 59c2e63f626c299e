"""Start the emulated Pico from Python. See docs/pico-rig.md."""

import json
import os
import subprocess
import time
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

_HERE = Path(__file__).parent
_VARIABLES = {"--uf2": "PLANTFIT_PICO_UF2", "--rom": "PLANTFIT_PICO_ROM"}


def is_configured() -> bool:
    return all(os.environ.get(name) for name in _VARIABLES.values())


class Pico:
    """A running rig. `port` is its pyserial URL."""

    def __init__(self, process: subprocess.Popen[str]) -> None:
        assert process.stdin and process.stdout
        self._requests, self._answers = process.stdin, process.stdout
        self.port: str = self._answer()["port"]

    def state(self) -> dict[str, Any]:
        """The board's `seconds` and `resets`, and the plant's exact `input` and `output`."""
        return self._ask("state")

    def timing(self) -> dict[str, Any]:
        """The ticks since the last call: `period_us`, and a count, min, mean and max (or None)
        for each of `duration_us`, `period_error_us` and `output_period_error_us`."""
        return self._ask("timing")

    def reset(self) -> None:
        """Cut the power for an instant. Flash is kept, and the port drops."""
        self._ask("reset")

    def wait(self, seconds: float) -> None:
        """Let this much of the board's time pass, which can take longer on the wall clock."""
        until = self.state()["seconds"] + seconds
        while (left := until - self.state()["seconds"]) > 0:
            time.sleep(left)

    def _ask(self, request: str) -> dict[str, Any]:
        print(request, file=self._requests, flush=True)
        return self._answer()

    def _answer(self) -> dict[str, Any]:
        line = self._answers.readline()
        if not line:
            raise RuntimeError("The Pico rig has stopped. Its reason is on standard error.")
        return dict(json.loads(line))


@contextmanager
def pico(plant: str = "rc", **options: float) -> Iterator[Pico]:
    """A Pico with nothing but MicroPython on it. docs/pico-rig.md lists the options."""
    if not is_configured():
        raise RuntimeError(f"Set {' and '.join(_VARIABLES.values())}: see docs/pico-rig.md.")
    if not (_HERE / "node_modules").is_dir():
        raise RuntimeError(f"Run `npm install` in {_HERE}.")
    command = ["node", str(_HERE / "serve.mjs"), f"--plant={plant}"]
    command += [f"{option}={os.environ[name]}" for option, name in _VARIABLES.items()]
    command += [f"--{name}={value}" for name, value in options.items()]
    pipe = subprocess.PIPE
    with subprocess.Popen(command, stdin=pipe, stdout=pipe, text=True) as process:
        try:
            yield Pico(process)
        finally:
            process.terminate()
