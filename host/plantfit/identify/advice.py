"""Advice on the sample period, the PRBS's hold and the length of an experiment."""

import math
from dataclasses import dataclass

import numpy as np

from plantfit.errors import FitError
from plantfit.models.model import Model
from plantfit.records.record import Finding, Record
from plantfit.units import time_text

_FEWEST, _MOST = 500, 20_000


@dataclass(frozen=True)
class Advice:
    """`hold` and `samples` count periods. `settled` is False if the probe was too short to show
    the slowest mode, or too slow to show the quickest: then probe again at the advised period."""

    period: float
    hold: int
    samples: int
    reason: str
    settled: bool = True

    @property
    def duration(self) -> float:
        return self.period * self.samples


def advise(probe: Record, shortest_period: float = 0.0) -> Advice:
    """Plan a PRBS experiment from a short probe, such as a step or a few pulses.

    Raises FitError if the probe shows no response above the noise.
    """
    from plantfit.identify.fitting import fit

    model = fit(probe, "linear", max_order=2)
    gain = next(iter(model.physical().values()))
    unsure = model.evidence.poor and not abs(gain.value) > gain.error
    if unsure or not (model.evidence.fit_percent or 0) > 5:
        raise FitError(
            "The probe shows no response above the noise. Check the wiring, raise the amplitude, "
            "or give a longer period."
        )
    rates, length = _rates(model), len(probe) * probe.period
    rates = rates[rates != 0]
    slowest = (
        min(1 / np.abs(rates).min(initial=math.inf), 2 * length) if len(rates) else length / 20
    )
    slowest = max(slowest, probe.period / 4)
    quickest = min(1 / np.abs(rates).max(), slowest) if len(rates) else slowest
    dead_time = model.input_lag * model.period
    period = _round(max(min(slowest / 10, quickest / 3), slowest / 50, dead_time / 100))
    period = max(period, shortest_period)
    hold = max(1, round(slowest / 2 / period))
    fading = min(1 / max(-rates.real.max(), 1e-300), 5 * slowest) if len(rates) else slowest
    duration = 40 * max(fading, slowest) + 10 * dead_time
    samples = min(max(math.ceil(duration / period), _FEWEST), _MOST)
    reason = (
        f"The probe shows a response time of about {time_text(slowest)}, so: a period of "
        f"{time_text(period)}, each level held for {time_text(hold * period)}, and "
        f"{time_text(samples * period)} in all."
    )
    return Advice(period, hold, samples, reason, 2 * probe.period < slowest < length / 2)


def period_findings(model: Model) -> list[Finding]:
    """Whether the period suits a linear model's slowest mode."""
    rates = _rates(model)
    rates = rates[rates != 0]
    if not len(rates):
        return [_too_slow(model.period)] if not np.any(model.poles() == 1) else []
    rate = rates[np.argmin(np.abs(rates))]
    turn, period = abs(rate.imag) * model.period, model.period
    if turn > 0.9 * math.pi:
        message = (
            "The period is near pi/wd, half a cycle of the plant's ringing. There both poles and "
            "the zero meet, the samples see a first-order plant, and the regression loses rank."
        )
        return [Finding("period", message, f"Record again at {time_text(period / 4)} or less.")]
    if turn > math.pi / 2:
        limit = math.pi / 2 / abs(rate.imag)
        message = (
            f"The period is above pi/(2 wd) = {time_text(limit)}, a quarter cycle of the plant's "
            "ringing, so the model may be an alias."
        )
        return [Finding("period", message, f"Record again at {time_text(limit / 4)} or less.")]
    if abs(rate) * period > 3:
        return [_too_slow(period)]
    noise, travel = model.evidence.noise, np.ptp(model.output_range or (0, 0))
    if (
        noise
        and np.abs(rates).max() * period * travel < noise / 20
        and np.abs(rates).max() * period < 2e-3
    ):
        message = (
            "The period is far shorter than the noise allows to be of use: in one sample the "
            "output moves much less than the noise."
        )
        return [
            Finding(
                "period",
                message,
                f"A period of {time_text(_round(0.05 / np.abs(rates).max()))} would do as well.",
            )
        ]
    return []


def _too_slow(period: float) -> Finding:
    message = "The plant settles within one sample, so the data show its gain but not its speed."
    return Finding("period", message, f"Record again at {time_text(period / 10)} or less.")


def _rates(model: Model) -> np.ndarray:
    """The continuous poles."""
    poles = model.poles().astype(complex)
    return np.asarray(np.log(poles[np.abs(poles) > 1e-6]) / model.period)


def _round(time: float) -> float:
    """Down to 1, 2 or 5 times a power of ten."""
    power = math.floor(math.log10(time))
    return next(r for digit in (5, 2, 1) if (r := float(f"{digit}e{power}")) <= time * 1.001)
