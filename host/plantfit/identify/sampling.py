"""Whether the sample period suits a model."""

import math

import numpy as np

from plantfit.models.model import Model
from plantfit.records.record import Finding
from plantfit.units import time_text


def period_findings(model: Model) -> list[Finding]:
    """Whether the period suits a linear model's slowest mode."""
    rates = continuous_poles(model)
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
        model.siso
        and noise
        and np.abs(rates).max() * period * travel < noise / 20
        and np.abs(rates).max() * period < 2e-3
    ):
        enough = round_time(0.05 / np.abs(rates).max())
        message = (
            "The period is far shorter than the noise allows to be of use: in one sample the "
            "output moves much less than the noise."
        )
        return [
            Finding(
                "period",
                message,
                f"A period of {time_text(enough)} would do as well.",
            )
        ]
    return []


def _too_slow(period: float) -> Finding:
    message = "The plant settles within one sample, so the data show its gain but not its speed."
    return Finding("period", message, f"Record again at {time_text(period / 10)} or less.")


def continuous_poles(model: Model) -> np.ndarray:
    """The continuous poles."""
    poles = model.poles().astype(complex)
    return np.asarray(np.log(poles[np.abs(poles) > 1e-6]) / model.period)


def round_time(time: float) -> float:
    """Down to 1, 2 or 5 times a power of ten."""
    power = math.floor(math.log10(time))
    return next(r for digit in (5, 2, 1) if (r := float(f"{digit}e{power}")) <= time * 1.001)
