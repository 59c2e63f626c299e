"""What went wrong in one loop of a run, and why.

An overshoot or an oscillation counts however short or small the step. A step counts as passed only
if it was held for long enough, and was large enough, for a miss to have shown.
"""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from plantfit.arrays import Floats
from plantfit.control.metrics import (
    BAND,
    Hold,
    StepMetrics,
    holds,
    out_of_reach,
    settling_ticks,
    step_of,
    swings,
)
from plantfit.identify.statistics import white_level
from plantfit.records.record import Finding, Record
from plantfit.units import amount, time_text

SLOWER = 1.5  # A step may take this many times the settling time asked,
MORE_OVERSHOOT = 0.05  # and overshoot by this much more, as a share of the step.
_FAR = 0.1  # A miss by this share of the step is a problem.
_RINGING_SWINGS = 3
_RINGING_DRIVE = 0.15  # Of the drive's span, either side of its mean
_PROFILE_CHANGES = 12
_REFIT = (
    "The plant is not as its model. Record and fit again round these setpoints, or design for a "
    "longer --settling."
)
_CALM = (
    "The plant has more lag, delay or gain than its model. Record and fit again, or design with a "
    "lower --feedback."
)


@dataclass(frozen=True)
class Miss:
    """`serious` makes the run a Problem; any other miss is to be checked."""

    serious: bool
    finding: Finding


@dataclass(frozen=True)
class Loop:
    """`run` has one output, with its "setpoint". `drives` is samples by drives.

    `cuts` are the samples at which another loop's setpoint changes.
    """

    run: Record
    drives: Floats
    asked: Mapping[str, Any]
    cuts: tuple[int, ...] = ()

    @cached_property
    def noise(self) -> float:
        residual = self.run.y - self.run.extras.get("prediction", 0.0)
        residual = residual[np.isfinite(residual)][:100_000]
        # A quick oscillation passes for noise between samples, but not in the spectrum's median.
        window = np.hanning(len(residual))
        power = abs(np.fft.rfft(window * (residual - residual.mean()))) ** 2 / (window @ window)
        return min(white_level(residual), 1.25 * float(np.sqrt(np.median(power) / np.log(2))))

    @property
    def resolution(self) -> float:
        return float(self.run.info.get("resolution") or 0)

    @cached_property
    def measured(self) -> list[tuple[Hold, StepMetrics | None]]:
        found = holds(self.run, self.cuts)
        return [(hold, step_of(self.run, hold, self.noise, self.resolution)) for hold in found]

    @cached_property
    def is_profile(self) -> bool:
        """A setpoint that keeps moving is followed, not settled on."""
        setpoint = self.run.extras["setpoint"]
        changes = np.count_nonzero(np.diff(setpoint[np.isfinite(setpoint)]))
        moves = self._is_large(np.nanmax(setpoint) - np.nanmin(setpoint))
        settles = any(self._is_long(hold) for hold, _ in self.measured)
        return bool(changes > _PROFILE_CHANGES and moves and not settles)

    @cached_property
    def unreached(self) -> Floats:
        """The setpoints beyond all that the output ever did."""
        setpoint, low, high = (
            self.run.extras["setpoint"],
            np.nanmin(self.run.y),
            np.nanmax(self.run.y),
        )
        near = self.noise + self.resolution + BAND / 10 * (high - low)
        return np.asarray(setpoint[(setpoint < low - near) | (setpoint > high + near)])

    def outcomes(self) -> list[tuple[StepMetrics | None, Miss | bool]]:
        """For each setpoint held: its step, and a miss or else whether it can be said to pass."""
        found = [self._outcome(hold, step) for hold, step in self.measured]
        later_pass = True in found[1:] and not any(isinstance(o, Miss) for o in found[1:])
        first = found[0] if later_pass and isinstance(found[0], Miss) else None
        if first and first.finding.code != "saturation" and self._began_moving(self.measured[0][0]):
            advice = "The plant was still moving when the run began; later steps went as designed."
            found[0] = Miss(False, Finding("start", first.finding.message, advice))
        return [(step, outcome) for (_, step), outcome in zip(self.measured, found, strict=True)]

    def _outcome(self, hold: Hold, step: StepMetrics | None) -> Miss | bool:
        if out_of_reach(hold.target, self.asked.get("reach")) and hold.target in self.unreached:
            return False
        if miss := self._ringing(hold) or (step and self._missed(hold, step)):
            return miss
        return bool(step) and self._is_long(hold) and abs(hold.size) >= self._least_step

    def _began_moving(self, hold: Hold) -> bool:
        """The output left its prediction at once, by more than that moved, and then calmed down."""
        y = self.run.y[hold.ticks]
        model = self.run.extras.get("prediction", self.run.y)[hold.ticks]
        early = slice(max(3, round(self.asked["settling"] / self.run.period / 10)))
        left = abs(y - model)[early].max() > np.ptp(model[early]) + 4 * self.noise
        first, _, last = np.array_split(y - model, 3)
        return bool(left and np.ptp(last) < np.ptp(first) / 2)

    @property
    def _least_step(self) -> float:
        """In which a miss would show. Noise averages out, and so do a speed's whole counts."""
        averaged = max(1.0, (self.asked.get("settling") or 0) / self.run.period / 8)
        counts = self.resolution * (self.run.info.get("motion") != "speed")
        return float(max(counts, self.noise / np.sqrt(averaged)) / MORE_OVERSHOOT)

    def why_unjudged(self) -> Finding:
        stepped = [hold for hold, step in self.measured if step]
        if not self.asked.get("settling"):
            reason = "the run does not say what its design asked"
            advice = "Run a controller from `plantfit design`."
        elif any(map(self._is_long, stepped)) or (self.measured and not stepped):
            reason = "the setpoint moved too little for this sensor to show a miss"
            advice = f"Try a step of over {amount(self._least_step, self.run.output.unit, 2)}."
        else:
            reason = "no setpoint was held for long enough"
            advice = f"Hold each for over {time_text(SLOWER * self.asked['settling'])}."
        return Finding("unjudged", f"The response cannot be judged: {reason}.", advice)

    def _is_long(self, hold: Hold) -> bool:
        settling = self._due(hold) if self.asked.get("settling") else np.inf
        return bool(hold.samples * self.run.period > SLOWER * settling)

    def _due(self, hold: Hold) -> float:
        """The settling time asked or, for a move that takes the whole drive, the model's own."""
        model, settling = self.run.extras.get("prediction"), float(self.asked["settling"])
        if by_size := self.asked.get("by_size"):
            return max(settling, float(np.interp(abs(hold.size), *by_size)))
        if model is None or not hold.size or not self.asked.get("whole_drive"):
            return settling
        ticks = settling_ticks((model[hold.ticks] - hold.start) / hold.size)
        return settling if ticks is None else max(settling, ticks * self.run.period)

    def _is_large(self, move: float) -> bool:
        return MORE_OVERSHOOT * abs(move) >= max(self.resolution, self.noise)

    def _swings(self, hold: Hold, error: Floats, share: float) -> int:
        return swings(error, share * abs(hold.size) + 4 * self.noise + 2 * self.resolution)

    def _ringing(self, hold: Hold) -> Miss | None:
        """The output or a drive still swings once it should have settled."""
        run, settling = self.run, self.asked.get("settling")
        late = hold.ticks[
            round(self._due(hold) / run.period) if settling else len(hold.ticks) // 2 :
        ]
        if len(late) < 2 * _RINGING_SWINGS:
            return None
        when = f"At the setpoint {hold.target:.4g}, from {hold.ticks[0] * run.period:.6g} s,"
        if self._swings(hold, run.y[late] - np.median(run.y[late]), BAND) >= _RINGING_SWINGS:
            size = amount(float(np.ptp(run.y[late])), run.output.unit)
            message = f"{when} the loop rings: {run.output.name} keeps swinging by {size}."
            return Miss(True, Finding("ringing", message, _CALM))
        for drive, limits in zip(self.drives[late].T, self._limits, strict=False):
            least, centred = _RINGING_DRIVE * np.ptp(limits), drive - np.nanmean(drive)
            if np.nanstd(drive) > least and swings(centred, least) >= _RINGING_SWINGS:
                share = (np.nanmax(drive) - np.nanmin(drive)) / np.ptp(limits)
                message = f"{when} the loop rings: the drive swings over {share:.0%} of its range."
                return Miss(True, Finding("ringing", message, _CALM))
        return None

    @property
    def _limits(self) -> Floats:
        """Drives by (low, high), where the run says."""
        return np.reshape(self.asked.get("limits") or (), (-1, 2)).astype(float)

    def saturated(self, ticks: Any) -> Floats:
        """For each sample, whether a drive is at one of its limits."""
        found = np.zeros(len(ticks), dtype=bool)
        for drive, (low, high) in zip(self.drives[ticks].T, self._limits, strict=False):
            found |= np.minimum(drive - low, high - drive) < 0.002 * (high - low)
        return found.astype(float)

    def _missed(self, hold: Hold, step: StepMetrics) -> Miss | None:
        size = abs(hold.size)
        excess = step.overshoot / 100 - self._allowed_overshoot(hold) - self.resolution / size
        settling = self.asked.get("settling") and self._due(hold)
        taken = np.inf if step.settling is None else step.settling
        late = self._is_long(hold) and taken > SLOWER * (settling or 0)
        if not (excess > MORE_OVERSHOOT or late):
            return None
        outcome = "does not settle" if step.settling is None else f"settles in {time_text(taken)}"
        message = f"The step at {step.time:.6g} s {outcome}, with {step.overshoot:.1f}% overshoot"
        if settling:
            overshoot = self.asked.get("overshoot") or 0
            message += f"; the design asked for {time_text(settling)} and {overshoot:.2g}%"
        far = late and abs(step.steady_error) > _FAR * size + self.noise + self.resolution
        serious = bool(far or excess > _FAR) and self._is_large(size * max(1.0, excess))
        code, serious, advice = self._cause(hold, excess > MORE_OVERSHOOT, far, serious)
        return Miss(serious, Finding(code, f"{message}.", advice))

    def _allowed_overshoot(self, hold: Hold) -> float:
        """What was asked or, for a step that began in mid-move, what the model did too."""
        allowed = (self.asked.get("overshoot") or 0) / 100
        model = self.run.extras.get("prediction", self.run.y)[hold.ticks]
        if abs(model[0] - hold.start) > BAND * abs(hold.size) + self.resolution + 3 * self.noise:
            allowed = max(allowed, np.nanmax((model - hold.target) / hold.size))
        return float(allowed)

    def _cause(
        self, hold: Hold, overshoots: bool, far: bool, serious: bool
    ) -> tuple[str, bool, str]:
        run, ticks, size = self.run, hold.ticks, abs(hold.size)
        y, ending = run.y[ticks], ticks[-max(2, len(ticks) // 5) :]
        band = BAND * size + 4 * self.noise + self.resolution
        if self.saturated(ending).mean() > 0.9 and far:
            first, last = np.array_split(run.y[ending], 2)
            if abs(first.mean() - hold.target) - abs(last.mean() - hold.target) < band / 4:
                advice = (
                    "The drive stays at its limit, so the setpoint is out of reach. Check the "
                    "supply and the load, or ask for less."
                )
                return "out-of-reach", True, advice
        if self._was_settled(y - hold.target, band):
            advice = "It had settled as designed, and then a load or friction moved it."
            return "disturbed", far and serious, advice
        expected = run.extras.get("reference", run.extras["setpoint"])[ticks]
        if self._swings(hold, y - expected, MORE_OVERSHOOT) >= _RINGING_SWINGS:
            return "ringing", serious, f"The loop rings. {_CALM}"
        if not overshoots and self.saturated(ticks).mean() > 0.05:
            return "saturation", False, "The drive was at its limit. Take smaller steps."
        return "step", serious, _REFIT

    def _was_settled(self, error: Floats, band: float) -> bool:
        """Whether the output stayed inside the band from the time asked to half as long again."""
        ticks = (self.asked.get("settling") or np.inf) / self.run.period
        if len(error) <= SLOWER * ticks:
            return False
        early = error[: round(ticks)] * np.sign(error[0])
        window = error[round(1.1 * ticks) : round(SLOWER * ticks) + 1]
        most = (self.asked.get("overshoot") or 0) / 100 * abs(error[0]) + 2 * band
        return bool((abs(window) <= band).all() and early.min(initial=0) >= -most)
