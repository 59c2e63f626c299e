"""Gain, time constants, dead time, and mass, damping and stiffness, with their uncertainty."""

import math
import re
from dataclasses import dataclass, replace

import numpy as np
from numpy.polynomial import polynomial as poly

from plantfit.models.linear import response_at
from plantfit.models.state_space import StateSpace
from plantfit.models.transfer import Transfer, coefficients, monic, transfer_of
from plantfit.units import is_temperature

_POSITION = re.compile(r"pos|angle|displace|travel|\((rad|deg|turn|[mc]?m)\)", re.IGNORECASE)


@dataclass(frozen=True)
class Quantity:
    """`error` is the standard error: NaN for a model that was not fitted."""

    value: float
    error: float = math.nan
    unit: str = ""

    @property
    def interval(self) -> tuple[float, float]:
        """The 95% confidence interval."""
        return self.value - 1.96 * self.error, self.value + 1.96 * self.error


def physical(model: StateSpace) -> dict[str, Quantity]:
    """The quantities that a linear model has, by name.

    "gain" is the static gain; with an integrator, "rate_gain" is the gain to the output's speed.
    Each real pole gives a "time_constant" and each complex pair a "natural_frequency" and a
    "damping_ratio", slowest first, with "_2", "_3" on the later ones. A second-order model also
    gives "m", "c" and "k" of m y'' + c y' + k y = u, from its poles and its gain.
    """
    transfer = transfer_of(model)
    errors, spread = {}, model.evidence.spread
    if spread is not None and len(spread) == 2 * transfer.order + 2:
        errors = _standard_errors(transfer, np.asarray(spread), model.period)
    ratio = f"{model.output.unit}/{model.input.unit}" if model.input.unit else model.output.unit
    ratio = ratio if model.output.unit else ""
    units = {"gain": ratio, "rate": f"{ratio} per s".strip(), "natural": "rad/s"}
    units |= {"acceleration": f"{ratio} per s^2".strip(), "time": "s", "dead": "s"}
    return {
        name: Quantity(value, errors.get(name, math.nan), units.get(name.split("_")[0], ""))
        for name, value in quantities(transfer, model.period).items()
    }


def telling(model: StateSpace) -> dict[str, Quantity]:
    """Those of `physical` that mean something for this plant, with an error on its dead time."""
    found = physical(model)
    swings = "time_constant_2" not in found or _POSITION.search(model.output.label)
    if "m" in found and (is_temperature(model.output.label) or not swings):
        hidden = ["m", "c", "k"] + ["natural_frequency", "damping_ratio"] * (
            "time_constant" in found
        )
        found = {name: quantity for name, quantity in found.items() if name not in hidden}
    if model.evidence.fit_percent is not None:
        found["dead_time"] = replace(found["dead_time"], error=_dead_time_error(model))
    return found


def _dead_time_error(model: StateSpace) -> float:
    """Its rounding to whole samples, and the least delay that the data's phase would show."""
    unseen = 0.0
    if model.uncertainty:
        hertz = model.uncertainty.hertz
        turned = math.tau * hertz * abs(response_at(model, hertz)[:, 0, 0])
        unseen = float((model.uncertainty.at(hertz)[:, 0, 0] / np.maximum(turned, 1e-200)).min())
    return math.hypot(model.period / math.sqrt(12), unseen)


def quantities(transfer: Transfer, period: float) -> dict[str, float]:
    integrators = transfer.integrators
    gain = transfer.gain / period**integrators
    found = {("gain", "rate_gain", "acceleration_gain")[min(integrators, 2)]: gain}
    roots = poly.polyroots(transfer.denominator[integrators:]).astype(complex)
    # A pole at z = 0, or on the negative axis, belongs to no continuous mode.
    roots = roots[(np.abs(1 + roots) > 1e-6) & ((roots.imag != 0) | (roots.real > -1))]
    rates = np.log1p(roots) / period
    rates = rates[np.argsort(np.abs(rates))]
    for i, rate in enumerate(rates[rates.imag == 0].real):
        found[_numbered("time_constant", i)] = -1 / rate
    for i, rate in enumerate(rates[rates.imag > 0]):
        found[_numbered("natural_frequency", i)] = abs(rate)
        found[_numbered("damping_ratio", i)] = -rate.real / abs(rate)
    found["dead_time"] = transfer.lag * period
    if len(rates) + integrators == 2 and gain:
        s = monic([*rates, *[0] * integrators])
        mass = 1 / (gain * s[integrators])
        found |= {"m": mass, "c": mass * s[1], "k": mass * s[0]}
        if not integrators and s[0] > 0:
            found["natural_frequency"] = math.sqrt(s[0])
            found["damping_ratio"] = s[1] / 2 / math.sqrt(s[0])
    return {name: float(value) + 0.0 for name, value in found.items()}


def _standard_errors(transfer: Transfer, spread: np.ndarray, period: float) -> dict[str, float]:
    """Carry the coefficients' uncertainty over to the quantities, to first order.

    Each column of `spread` is one independent standard deviation of (numerator, denominator).
    """
    centre, size, step = quantities(transfer, period), transfer.order + 1, 1e-3
    variances = {name: 0.0 for name in centre if name != "dead_time"}
    for change in step * spread.T:
        moved = replace(
            transfer,
            numerator=coefficients(transfer.numerator + change[:size]),
            denominator=coefficients(transfer.denominator + change[size:]),
        )
        values = quantities(moved, period)
        for name in variances:
            variances[name] += ((values.get(name, math.nan) - centre[name]) / step) ** 2
    return {name: math.sqrt(v) for name, v in variances.items() if math.isfinite(v)}


def _numbered(name: str, index: int) -> str:
    return f"{name}_{index + 1}" if index else name
