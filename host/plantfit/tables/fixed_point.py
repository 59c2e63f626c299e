"""A table against the floats of its program, with a load and noise to work its feedback.

Each check gives its error as a share of what is allowed.
"""

from itertools import takewhile

import numpy as np

from plantfit.arrays import Floats
from plantfit.blocks.floating import FloatRun
from plantfit.blocks.program import Program
from plantfit.control.controller import Controller
from plantfit.control.simulation import Runner, simulate_loop
from plantfit.control.specification import span
from plantfit.records.record import Record
from plantfit.tables.table import Table

_STEP_TOLERANCE = 0.005  # Of the checked step
_FEEDBACK_TOLERANCE = 0.2  # Of what the load and the noise do
_DIP_TOLERANCE = 0.5
_MOST_TICKS = 2500  # For each half; `design` also holds the whole step, on the table alone.
_LOAD = 0.03  # Of the drive's span
_PORT_TICKS = 400


def _usual(values: Floats) -> float:
    """Not the largest: at a dead zone's edge, the least rounding sends two sound runs apart."""
    return float(np.median(abs(values)))


class LoopCheck:
    """A controller's checked step on its model, and then a load and noise."""

    def __init__(self, controller: Controller) -> None:
        self._controller, asked = controller, controller.specification
        settling = min(asked.settling / controller.period, _MOST_TICKS)
        self._loaded_from = round(1.2 * settling) + 5
        self._later = np.arange(round(2.5 * settling) + 10) >= self._loaded_from
        self._exact = self.run(FloatRun(controller.program()))

    def run(self, runner: Runner) -> Record:
        controller, later = self._controller, self._later
        step, asked = controller.predicted, controller.specification
        noise = controller.model.evidence.noise or 1e-4 * asked.step
        return simulate_loop(
            runner,
            controller.model,
            np.full(len(later), step.target),
            start=step.start,
            load=later * _LOAD * span(asked.limits),
            noise=later * np.random.default_rng(0).normal(0, noise, len(later)),
        )

    def error(self, table: Table) -> float:
        exact, fixed, later = self._exact, self.run(table.start()), self._later
        step = abs(self._controller.predicted.target - self._controller.predicted.start)
        errors: list[float] = [abs(fixed.y - exact.y)[~later].max() / (_STEP_TOLERANCE * step)]
        dip, own = (abs(run.y - exact.extras["prediction"])[later].max() for run in (exact, fixed))
        effort = _usual(exact.u[later] - exact.u[self._loaded_from - 1])
        # Runs that stay close are alike, and so are ones that part but dip as far.
        # Within half a count of its setpoint a shaft may rest anywhere.
        unseen = float(self._controller.model.resolution) / 2
        apart = np.maximum(abs(fixed.y - exact.y)[later] - unseen, 0)
        sized = max(abs(own - dip), 3 * _usual(apart)) / (min(dip, own) + 1e-300)
        errors.append(min(apart.max() / (dip + 1e-300), sized) / _DIP_TOLERANCE)
        errors.append(_usual((fixed.u - exact.u)[later]) / (_FEEDBACK_TOLERANCE * effort + 1e-300))
        return float(max(errors))


def _untripped(program: Program, reading: float, drive: float) -> float:
    """A first reading that is near enough to the rest for this drive."""
    for _ in range(_PORT_TICKS):
        run = FloatRun(program)
        run["measured"], run["drive"] = reading, drive
        if not run.step():
            break
        reading = run["prediction"]
    return reading


class PortCheck:
    """For a program with no model to close its loop on. Floats and table get the same inputs.

    The reading follows the program's own prediction, but for noise and an offset that grow.
    """

    def __init__(self, program: Program) -> None:
        ports, exact, random = program.ports, FloatRun(program), np.random.default_rng(0)
        self._outputs = [name for name in ("drive", "prediction") if name in ports]
        self._spans = np.array([ports[name].high - ports[name].low for name in self._outputs])
        middle = {name: (port.low + port.high) / 2 for name, port in ports.items()}
        reading = middle.get("setpoint", middle["measured"])
        sizes = np.geomspace(1e-6, 1e-3, _PORT_TICKS) * (
            ports["measured"].high - middle["measured"]
        )
        self._start = exact["drive"] = middle["drive"]
        if "prediction" in ports:
            reading = _untripped(program, reading, self._start)
        self._inputs: list[dict[str, float]] = []
        rows: list[list[float]] = []
        for size in sizes.tolist():
            given = {"measured": reading + size * random.normal(1)}
            if "setpoint" in ports:
                given["setpoint"] = middle["setpoint"]
            elif "dither" in ports:
                given["dither"] = random.uniform(ports["dither"].low, ports["dither"].high)
            if "prediction" in ports and rows:
                ahead = exact.copy()
                self._tick(ahead, given)
                given["measured"] += ahead["prediction"] - reading
            if not (row := self._tick(exact, given)):
                break
            self._inputs.append(given)
            rows.append(row)
            reading = exact["prediction"] if "prediction" in ports else reading
        self._exact = np.reshape(rows, (-1, len(self._outputs)))

    def _tick(self, runner: Runner, given: dict[str, float]) -> list[float]:
        for name, value in given.items():
            runner[name] = value
        return [] if runner.step() else [runner[name] for name in self._outputs]

    def error(self, table: Table) -> float:
        fixed = table.start()
        fixed["drive"] = self._start
        # A guard may trip a tick sooner in one than in the other.
        rows = list(takewhile(bool, (self._tick(fixed, given) for given in self._inputs)))
        if len(rows) < 0.9 * len(self._inputs):
            return np.inf
        if not rows:  # So tight a guard lets nothing through that could be wrong.
            return 0.0
        exact = self._exact[: len(rows)]
        misses = np.sqrt(np.mean((np.reshape(rows, exact.shape) - exact) ** 2, axis=0))
        return float(
            np.max(misses / (_FEEDBACK_TOLERANCE * exact.std(axis=0) + 1e-6 * self._spans))
        )
