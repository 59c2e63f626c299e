"""Whether a controller passed on the plant, and what `tune` has to say of it."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from plantfit.control.controller import Controller
from plantfit.control.designer import Trials
from plantfit.control.response import settling_and_overshoot
from plantfit.control.specification import Range, span
from plantfit.records.record import Record
from plantfit.report.judging import Verdict, judge
from plantfit.tables.table import Table
from plantfit.units import time_text
from plantfit.workflow.checking import Checkup
from plantfit.workflow.tuning.exploration import Exploration
from plantfit.workflow.tuning.proving import MeasuredMargins, Proof

# What is aimed for, and what still passes
_OVERSHOOT = 0.04, 0.09  # Of a step, beyond what was asked
_ERROR = 0.003, 0.01  # Of the range, at rest
_BUZZ = 0.004, 0.01
_CHATTER = 0.025, 0.03  # Of the drive's span, at rest
_HUNTING = 0.013, 0.03
_PEAK = 2.6, 4.0
_STICKING_GAIN = 0.2  # What is left of a plant's gain in a small move against friction


@dataclass(frozen=True)
class Attempt:
    """`misses` has, for each figure, its share of what is aimed for and of what still passes."""

    controller: Controller
    table: Table
    margins: list[MeasuredMargins]
    proof: Proof | None
    run: Record
    verdict: Verdict
    misses: Mapping[str, tuple[float, float]]

    @classmethod
    def of(
        cls,
        controller: Controller,
        table: Table,
        margins: list[MeasuredMargins],
        proof: Proof | None,
        run: Record,
        asked: Mapping[str, Any],
    ) -> Attempt:
        told = {"design": controller.summary(), "asked": table.description["design"]}
        run = replace(run, info={**run.info, **told})
        verdict, misses = judge(run), {}
        if proof:
            figures = {
                "overshoot": (
                    proof.overshoot - controller.specification.overshoot / 100,
                    _OVERSHOOT,
                ),
                "error": (proof.error, _ERROR),
                "buzz": (proof.buzz, _BUZZ),
                "chatter": (proof.chatter, _CHATTER),
                "hunting": (proof.hunting * (run.info["motion"] == "position"), _HUNTING),
                "peak": (max(each.measured.sensitivity_peak for each in margins), _PEAK),
            }
            misses = {
                key: (value / aim, value / most) for key, (value, (aim, most)) in figures.items()
            }
        promised = "settling" in asked or "reference" in asked
        if verdict.level == "bad" or (promised and not verdict.passed):
            misses["verdict"] = 2.0, 2.0
        return cls(controller, table, margins, proof, run, verdict, misses)

    @property
    def passed(self) -> bool:
        return all(most <= 1 for _, most in self.misses.values())

    @property
    def is_good(self) -> bool:
        return self.rank <= (False, 1)

    @property
    def rank(self) -> tuple[bool, float]:
        return not self.passed, max(aim for aim, _ in self.misses.values())

    def amended(self, trials: Trials) -> Trials:
        """What to design with next, for each figure that missed its aim."""
        missed = {key for key, (aim, _) in self.misses.items() if aim > 1}
        ringing = any(finding.code == "ringing" for finding in self.verdict.findings)
        if self.proof and self.run.info["motion"] == "position" and missed & {"hunting", "error"}:
            assert trials.outputs
            band = max(
                0.45 * self.proof.error * span(trials.outputs), 2 * self.run.info["resolution"]
            )
            band = max(band, 1.6 * trials.dead_band) * ("hunting" in missed)
            trials = replace(trials, dead_band=band, least_gain=_STICKING_GAIN)
            missed -= {"chatter", "error", "buzz"} if "hunting" in missed else {"error"}
        if (
            not self.proof
            or missed & {"buzz", "chatter", "peak"}
            or self._rattles
            or (ringing and "hunting" not in missed)
        ):
            play = self._rattles or ("buzz" in missed and self.run.info["motion"] != "level")
            trials = replace(trials, caution=trials.caution * 1.7, play=trials.play or play)
            missed &= {"overshoot"} if self._rattles else set()
        if missed & {"overshoot", "error", "verdict"}:
            ticks = settling_and_overshoot(self.controller.response.reference)[0]
            trials = replace(trials, least_ticks=1.35 * ticks)
        return trials

    @property
    def _rattles(self) -> bool:
        """Whether a shaft overshoots on a small step, as one does whose gears part."""
        if not self.proof or self.run.info["motion"] != "speed":
            return False
        asked = self.controller.specification.overshoot / 100
        return self.proof.small_overshoot - asked > _OVERSHOOT[0]

    @property
    def blames_the_model(self) -> bool:
        moving = any(self.misses.get(key, (0.0,))[0] > 1 for key in ("buzz", "hunting"))
        if self._rattles or moving:  # On a shaft that is play or stiction, which no model has.
            return bool(self.run.info["motion"] == "level")
        return self._worst in ("overshoot", "verdict", "error")

    @property
    def _worst(self) -> str:
        return max(self.misses, key=self.misses.__getitem__)

    @property
    def shortfall(self) -> str:
        if not self.proof or self._worst == "verdict":
            return " ".join([self.verdict.verdict, *(f.message for f in self.verdict.findings[:1])])
        return {
            "overshoot": f"A step overshot by {self.proof.overshoot:.0%}.",
            "error": f"At rest the output strayed by {self.proof.error:.1%} of the range.",
            "chatter": f"At rest the drive kept moving by {self.proof.chatter:.1%} of its span.",
            "buzz": f"At rest the output buzzed by {self.proof.buzz:.1%} of the range.",
            "hunting": "At rest the shaft kept sticking and slipping.",
            "peak": "The measured loop has too little margin.",
        }[self._worst]

    @property
    def remedy(self) -> str:
        if self._worst == "verdict":
            return " ".join(finding.advice for finding in self.verdict.findings[:1])
        return {
            "overshoot": "Narrow experiment.range, or ask for a longer --settling.",
            "error": "Look for friction, play or a disturbance that keeps moving the plant.",
            "chatter": "Look for play or a noisy sensor; sensor.oversample may help.",
            "buzz": "Look for play in the gears, or a loose part.",
            "hunting": "Look for stiction and play in the gears.",
            "peak": "A shorter period, or a quieter sensor, leaves more.",
        }[self._worst]


@dataclass(frozen=True)
class Tuning:
    """`verified` says that the controller passed its trial on the plant, and is stored.

    `outputs` is the range that it was tried over, and `margins` were measured there by injection.
    `record` is the exploration. `problem` says what stood in the way, if it did not pass.
    """

    checkup: Checkup
    controller: Controller
    run: Record
    verdict: Verdict
    verified: bool
    files: dict[str, Path]
    outputs: Range | None = None
    margins: tuple[MeasuredMargins, ...] = ()
    problem: str = ""
    record: Record | None = None

    @classmethod
    def of(cls, explored: Exploration, best: Attempt, files: dict[str, Path]) -> Tuning:
        problem = "" if best.passed else f"{best.shortfall} {best.remedy}"
        tried = best.controller, best.run, best.verdict, best.passed
        return cls(
            explored.checkup,
            *tried,
            files,
            explored.outputs,
            tuple(best.margins),
            problem,
            explored.records[0],
        )

    def __str__(self) -> str:
        model, lines = self.controller.model, []
        if self.outputs:
            fit = model.evidence.fit_percent
            kind = "linear model" if model.linear else f"model of {len(model.regions)} regions"
            basis = f"fits {fit:.1f}% of held-out data" if fit else "follows the measured response"
            lines += [
                f"{model.output.label} from {self.outputs[0]:.4g} to {self.outputs[1]:.4g}, every "
                f"{time_text(model.period)}. A {kind} {basis}.",
                "",
                "    setpoint  sensitivity peak       gain margin      phase margin",
                "              measured (model)  measured (model)  measured (model)",
            ]
        for each in self.margins:
            pairs = [
                [
                    form.format(value) if (value := getattr(m, name)) else "-"
                    for m in (each.measured, each.predicted)
                ]
                for name, form in (
                    ("sensitivity_peak", "{:.2f}"),
                    ("gain", "{:.1f}"),
                    ("phase", "{:.0f}"),
                )
            ]
            lines.append(
                f"{each.setpoint:12.4g}" + "".join(f"{f'{a} ({b})':>18}" for a, b in pairs)
            )
        return "\n".join([*lines, "", str(self.verdict)])
