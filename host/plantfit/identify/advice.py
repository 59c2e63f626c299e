"""Advice on the sample period, the PRBS's hold and the length of an experiment."""

import math
from dataclasses import dataclass

import numpy as np

from plantfit.errors import FitError
from plantfit.identify.fitting import fit
from plantfit.identify.sampling import continuous_poles, round_time
from plantfit.records.record import Record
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
    model = fit(probe, "linear", max_order=2)
    gain = next(iter(model.physical().values()))
    unsure = model.evidence.poor and not abs(gain.value) > gain.error
    if unsure or not (model.evidence.fit_percent or 0) > 5:
        raise FitError(
            "The probe shows no response above the noise. Check the wiring, raise the amplitude, "
            "or give a longer period."
        )
    rates, length = continuous_poles(model), len(probe) * probe.period
    rates = rates[rates != 0]
    slowest = (
        min(1 / np.abs(rates).min(initial=math.inf), 2 * length) if len(rates) else length / 20
    )
    slowest = max(slowest, probe.period / 4)
    quickest = min(1 / np.abs(rates).max(), slowest) if len(rates) else slowest
    dead_time = model.input_lag * model.period
    period = round_time(max(min(slowest / 10, quickest / 3), slowest / 50, dead_time / 100))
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
