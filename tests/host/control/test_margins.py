import control
import numpy as np
import pytest
from hypothesis import assume, given
from hypothesis import strategies as st

from plantfit.control.margins import Loop, frequency_grid
from plantfit.control.transfer import Transfer, coefficients, sampled
from plantfit.models.transfer import monic


def in_z(transfer):
    above, below = (
        np.polynomial.Polynomial(p)(np.polynomial.Polynomial([-1, 1])).coef[::-1]
        for p in (transfer.numerator, transfer.denominator)
    )
    return control.tf(above, np.pad(below, (0, transfer.lag)), 1)


@given(st.floats(0.02, 1), st.floats(-0.1, 0.9), st.integers(0, 15), st.floats(-4, 1))
def test_stability_agrees_with_the_closed_loops_poles(rate, damping, lag, log_gain):
    pair = sampled(rate * (-damping + np.array([1j, -1j]) * np.sqrt(1 - damping**2)))
    plant = Transfer((rate**2,), coefficients(monic(pair)), lag)
    law = Transfer(coefficients(np.exp(log_gain) * np.array([0.02, 1, 4])), (0.0, 0.8, 1.0))
    radius = abs(control.feedback(in_z(plant) * in_z(law)).poles()).max()
    assume(abs(radius - 1) > 1e-3)
    assert Loop(plant, law, frequency_grid(plant, 0.01)).stable == (radius < 1)


def test_the_margins_of_an_integrator_with_delay():
    plant, law = Transfer((1.0,), (1.0, 1.0), 9), Transfer((0.05,), (0.0, 1.0))
    margins = Loop(plant, law, frequency_grid(plant, 0.05)).margins(0.1)
    assert margins.crossover == pytest.approx(0.5, rel=0.01)
    assert margins.phase == pytest.approx(90 - np.degrees(0.05 * 10.5), abs=0.1)
    assert margins.gain == pytest.approx(np.pi / 2 / 10.5 / 0.05, rel=0.01)
    assert margins.delay == pytest.approx(np.radians(margins.phase) / 0.5, rel=0.01)
