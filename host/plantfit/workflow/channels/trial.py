"""The steps with which the plant proves a controller of several channels."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from plantfit.arrays import Floats
from plantfit.control.multivariable.controller import MultivariableController
from plantfit.control.multivariable.plant import held
from plantfit.control.multivariable.ranges import accepted
from plantfit.device.board import Board
from plantfit.identify.holdout import cut
from plantfit.models.equilibria import equilibrium
from plantfit.records.record import Finding, Record
from plantfit.report.judging import Verdict, judge
from plantfit.workflow.running import run
from plantfit.workflow.session import Watch

_JOLT = 0.05  # Of half of a drive's span
_NEAR = 0.03  # Of a step, for most of the trial
_ENDS = 0.1, 0.9  # Of the way through the setpoints


@dataclass(frozen=True)
class Trial:
    """`run` has the steps. `restless` names the outputs that kept moving at an end of the range."""

    controller: MultivariableController
    run: Record
    restless: tuple[str, ...]

    @cached_property
    def verdict(self) -> Verdict:
        if not self.restless:
            return judge(self.run)
        message = f"{', '.join(self.restless)} does not come to rest near an end of its range."
        finding = Finding("ringing", message, "Give it a narrower range, or record for longer.")
        verdict = judge(self.run)
        findings = finding, *verdict.findings
        return replace(verdict, level="bad", verdict=message, findings=findings, passed=False)

    @property
    def passed(self) -> bool:
        """Under a disturbance that never rests nothing settles, so staying near will do."""
        if self.verdict.passed or self.verdict.level == "bad":
            return self.verdict.passed
        rings = any(finding.code == "ringing" for finding in self.verdict.findings)
        return not rings and self.distance < _NEAR

    @property
    def distance(self) -> float:
        """The share of its step within which each output mostly keeps to its reference."""
        steps, shares = self.controller.predicted, []
        for name, step in steps.items():
            error = abs(np.subtract(*following(self.run, name)))[
                len(self.run) // (len(steps) + 1) :
            ]
            shares.append(np.nanquantile(error, 0.7) / abs(step.target - step.start))
        return float(max(shares))


def tried(
    board: Board, controller: MultivariableController, watch: Watch | None, ends: bool
) -> Trial:
    """Every output's checked step backwards at once, and then forwards for one after another.

    With `ends`, all are then held near each end of their setpoints.
    """
    steps = controller.predicted
    now = {name: step.start for name, step in steps.items()}
    course = [{name: step.target for name, step in steps.items()}, now]
    for name, step in steps.items():
        course.append(course[-1] | {name: step.target})
    corners = _corners(controller) * ends
    longest = max(step.longest for step in (*steps.values(), *controller.full_moves.values()))
    seconds = max(3 * longest, 8 / controller.margins.bandwidth)
    hold, whole = (
        round(seconds / controller.period) + 10,
        course + corners + parking(board, controller),
    )
    setpoints = {name: [each[name] for each in whole] for name in now}
    record = run(board, controller, setpoint=setpoints, every=hold * controller.period, watch=watch)

    def holds(first: float, end: int) -> Record:
        return cut(record, int(len(record) * first / len(whole)), len(record) * end // len(whole))

    tails = [holds(len(course) + k + 0.75, len(course) + k + 1) for k in range(len(corners))]
    restless = [n for n in steps if any(_keeps_moving(controller, tail, n) for tail in tails)]
    # The plant may still be moving from the last experiment, so the first hold proves nothing.
    return Trial(controller, holds(1, len(course)), tuple(restless))


def _corners(controller: MultivariableController) -> list[dict[str, float]]:
    """Those that the drives can hold."""
    model, asked, found = controller.model, controller.specification, []
    for share in _ENDS:
        moves = controller.full_moves.items()
        corner = {name: m.start + share * (m.target - m.start) for name, m in moves}
        inputs = np.ravel(held(model, asked, np.array([*corner.values()])).input)
        drives = zip(inputs[list(controller.law.plant.drives)], asked.limits.values(), strict=True)
        found += [corner] * all(low < drive < high for drive, (low, high) in drives)
    return found


def _keeps_moving(controller: MultivariableController, tail: Record, name: str) -> bool:
    plant, step = controller.law.plant, controller.predicted[name]
    noise = (plant.noise * plant.scale)[[c.name for c in tail.outputs].index(name)]
    allowed = _NEAR / 2 * abs(step.target - step.start) + 2 * noise
    return bool(np.nanstd(following(tail, name)[0]) > allowed)


def following(trial: Record, name: str) -> tuple[Floats, Floats]:
    """An output's readings, and its reference."""
    names = [channel.name for channel in trial.outputs]
    return trial.Y[:, names.index(name)], trial.extras["reference" + f" {name}" * (len(names) > 1)]


def parking(board: Board, controller: MultivariableController) -> list[dict[str, float]]:
    """The setpoints at which a run can end, if letting go elsewhere might jolt a kept state.

    A motor that is let go at speed brakes with far more current than it ran on.
    """
    model, asked = controller.model, controller.specification
    rests = {drive.name: drive.rest for drive in board.rig().drives}
    idle = np.array([rests.get(channel.name, np.nan) for channel in model.inputs])
    corners = np.transpose(list(asked.setpoints.values()))
    apart = [abs(held(model, asked, ends).input - idle) for ends in corners]
    if set(asked.keep) <= set(asked.setpoints) or (
        np.nanmax(apart / controller.law.plant.input_scale) < _JOLT
    ):
        return []
    outputs = np.atleast_1d(equilibrium(model, input=idle).output)
    return [
        {
            channel.name: float(np.clip(value, *accepted(model, asked, channel.name)))
            for channel, value in zip(model.outputs, outputs, strict=True)
            if channel.name in asked.setpoints
        }
    ]
