"""What control engineers ask of a linear model."""

import math
from typing import Any

import numpy as np
from numpy.polynomial import polynomial as poly
from numpy.typing import ArrayLike

from plantfit.arrays import Complexes, Floats
from plantfit.errors import PlantfitError
from plantfit.models.model import Model
from plantfit.models.transfer import only_region, transfer_of


def gain(model: Model) -> float:
    transfer = transfer_of(model)
    return math.copysign(math.inf, transfer.gain) if transfer.integrators else transfer.gain


def poles(model: Model) -> Complexes:
    return _slowest_first(1 + np.linalg.eigvals(only_region(model).A))


def zeros(model: Model) -> Complexes:
    roots = 1 + poly.polyroots(transfer_of(model).numerator)
    return _slowest_first(roots[np.abs(roots) > 1e-9])


def frequency_response(model: Model, hertz: ArrayLike) -> Complexes:
    transfer = transfer_of(model)
    turn = 2j * np.pi * np.asarray(hertz, dtype=float) * model.period
    top, bottom = (
        poly.polyval(np.expm1(turn), p) for p in (transfer.numerator, transfer.denominator)
    )
    with np.errstate(divide="ignore", invalid="ignore"):
        return np.asarray(top / bottom * np.exp(-turn * transfer.lag))


def difference_equation(model: Model) -> tuple[Floats, Floats, float]:
    """(b, a, offset). A least-squares ARX fit keeps the very numbers and lengths that it found."""
    transfer = transfer_of(model)
    if model.evidence.method == "arx" and {"a", "b", "offset"} <= model.evidence.details.keys():
        found = model.evidence.details
        return np.array(found["b"]), np.array(found["a"]), float(found["offset"])
    b, a = (np.trim_zeros(np.where(_negligible(p), 0, p), "b") for p in transfer.coefficients())
    return b, a, transfer.constant


def to_scipy(model: Model) -> Any:
    from scipy.signal import dlti

    return dlti(*_in_powers_of_z(model), dt=model.period)


def to_control(model: Model) -> Any:
    try:
        import control
    except ImportError:
        raise PlantfitError("This needs python-control: pip install control.") from None
    return control.tf(*_in_powers_of_z(model), model.period)


def _in_powers_of_z(model: Model) -> tuple[Floats, Floats]:
    b, a, _ = difference_equation(model)
    b, a = (np.pad(p, (0, max(len(a), len(b)) - len(p))) for p in (b, a))
    return np.trim_zeros(b, "f"), a


def _negligible(coefficients: Floats) -> Any:
    return np.abs(coefficients) < 1e-13 * np.abs(coefficients).max()


def _slowest_first(roots: Any) -> Complexes:
    return np.asarray(roots[np.lexsort((-roots.imag, -np.abs(roots)))])
